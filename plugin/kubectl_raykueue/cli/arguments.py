"""This module takes command lines as kubectl does, and puts them as click wants them."""

import re
from collections.abc import Sequence

import click

_ASSIGNMENT = re.compile(r"(-\w|--[\w-]+)=(.*)", re.DOTALL)


def as_click_expects(cli: click.Group, arguments: Sequence[str]) -> list[str]:
    """kubectl allows flags before the command, `-o=json`, and `--flag=true`."""
    options = [parameter for command in cli.commands.values() for parameter in command.params]
    takes_value = {
        flag: not option.is_flag
        for option in options
        if isinstance(option, click.Option)
        for flag in option.opts
    }
    command: list[str] = []
    words: list[str] = []
    is_value = False
    for word in arguments:
        assignment = None if is_value else _ASSIGNMENT.fullmatch(word)
        if assignment and assignment[1] in takes_value:
            flag, value = assignment.groups()
            if takes_value[flag]:
                words += [flag, value]
            elif value != "false":
                words.append(flag if value == "true" else word)
        elif not (command or is_value or word.startswith("-")):
            command = [word]
        else:
            words.append(word)
        is_value = not is_value and takes_value.get(word, False)
    return command + words
