"""Completion for kubectl, which gives the words so far and reads one candidate a line."""

import sys
from collections.abc import Sequence

from click.shell_completion import ShellComplete

from kubectl_raykueue.cli.arguments import as_click_expects, flags_taking_values
from kubectl_raykueue.cli.definitions import cli

# Cobra's directives.
_OFFER_FILES = 0
_NO_FILES = 4


def complete(words: Sequence[str]) -> tuple[list[str], int]:
    *typed, partial = words or [""]
    arguments = as_click_expects(cli, typed)
    is_in_a_flag = partial.startswith("-") or (typed and flags_taking_values(cli).get(typed[-1]))
    if is_in_a_flag and cli.commands.keys().isdisjoint(arguments[:1]):
        # No command is typed yet, and this one has little but the flags that all of them have.
        arguments = ["version", *typed]
    items = ShellComplete(cli, {}, "", "").get_completions(arguments, partial)
    if any(item.type == "file" for item in items):
        return [], _OFFER_FILES
    return sorted({item.value for item in items if item.value.isprintable()}), _NO_FILES


def main() -> None:
    candidates, directive = complete(sys.argv[1:])
    # Each candidate is printable, and the shell needs it as it is.
    print(*candidates, f":{directive}", sep="\n")  # noqa: T201
