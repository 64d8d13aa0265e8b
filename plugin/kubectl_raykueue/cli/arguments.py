"""Command lines as kubectl takes them, put as click wants them."""

import re
from collections.abc import Sequence

import click

_ASSIGNMENT = re.compile(r"(-\w|--[\w-]+)=(.*)", re.DOTALL)


def flags_taking_values(cli: click.Group) -> dict[str, bool]:
    """Return whether each flag of any command takes a value."""
    return {
        flag: not option.is_flag
        for command in cli.commands.values()
        for option in command.params
        if isinstance(option, click.Option)
        for flag in option.opts
    }


def as_click_expects(cli: click.Group, arguments: Sequence[str]) -> list[str]:
    """Rewrite what kubectl allows: flags before the command, `-o=json`, and `--flag=true`."""
    takes_value = flags_taking_values(cli)
    command: list[str] = []
    words: list[str] = []
    is_value = False
    for word in arguments or ["--help"]:
        assignment = None if is_value else _ASSIGNMENT.fullmatch(word)
        if assignment and assignment[1] in takes_value:
            flag, value = assignment.groups()
            if takes_value[flag]:
                words += [flag, value]
            elif value != "false":
                words.append(flag if value == "true" else word)
        elif command or is_value or word.startswith("-"):
            words.append(word)
        else:
            command = [word]
        is_value = not is_value and takes_value.get(word, False)
    return command + words
