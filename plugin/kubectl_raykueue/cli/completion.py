"""kubectl gives `kubectl_complete-raykueue` the words so far, and reads one candidate a line."""

import sys
from collections.abc import Iterable, Sequence

import click

from kubectl_raykueue.cli.arguments import as_click_expects
from kubectl_raykueue.cli.definitions import cli
from raykueue.errors import RaykueueError

# Cobra's directives.
_OFFER_FILES = 0
_NO_FILES = 4


def complete(words: Sequence[str]) -> tuple[list[str], int]:
    *typed, partial = words or [""]
    if partial.startswith("-") and "=" in partial:
        flag, _, partial = partial.partition("=")
        typed.append(flag)
    name, *rest = as_click_expects(cli, typed) or [""]
    command = cli.commands.get(name)
    flags = {
        flag: option
        for option in (command or cli.commands["version"]).params
        if isinstance(option, click.Option) and not option.hidden
        for flag in option.opts
    }
    pending = flags.get(typed[-1]) if typed else None
    candidates: Iterable[str]
    if pending and not pending.is_flag:
        if isinstance(pending.type, click.Path):
            return [], _OFFER_FILES
        if isinstance(pending.type, click.Choice):
            candidates = pending.type.choices
        else:
            candidates = _look_up(str(pending.name), command, rest[:-1], partial)
    elif partial.startswith("-"):
        candidates = [*flags, "--help"]
    elif not command or name == "help":
        candidates = [name for name, command in cli.commands.items() if not command.hidden]
    elif name == "check":
        return [], _OFFER_FILES
    else:
        arguments = [
            argument for argument in command.params if isinstance(argument, click.Argument)
        ]
        candidates = _look_up(str(arguments[0].name), command, rest, partial) if arguments else []
    offered = {
        candidate
        for candidate in candidates
        if candidate.startswith(partial) and candidate.isprintable()
    }
    return sorted(offered), _NO_FILES


def _look_up(
    subject: str, command: click.Command | None, words: list[str], partial: str
) -> list[str]:
    from kubectl_raykueue.cli.suggestions import suggestions

    context = (command or cli.commands["version"]).make_context("", words, resilient_parsing=True)
    try:
        return suggestions(subject, context.params, partial)
    except (RaykueueError, click.UsageError):
        # Anything on stderr would land in the middle of the user's prompt.
        return []


def main() -> None:
    candidates, directive = complete(sys.argv[1:])
    # Each candidate is printable, and the shell needs it as it is.
    print(*candidates, f":{directive}", sep="\n")  # noqa: T201
