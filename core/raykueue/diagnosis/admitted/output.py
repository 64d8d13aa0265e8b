"""The line that matters in what a failed program wrote."""

import re
from typing import NamedTuple

from raykueue.text import sentence

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# A Python exception, an error of pip's or a logger's, or the shell's word for a kill.
_ERROR = re.compile(
    r"[\w.]*(Error|Exception|Exit|Interrupt)(\([\w.]+\))?(:|$)|(ERROR|error|fatal):|Killed"
)
# Ray ends its own first line with this, and the job's output follows.
_BEFORE_LOGS = re.compile(r", last available logs.*| ?Traceback \(most recent call last\):")
_LONGEST_LINE = 400


class Output(NamedTuple):
    # The line that matters comes first, and then what the program led with.
    summary: str
    # There are none where the summary has it all.
    lines: tuple[str, ...] = ()


def read_output(text: str) -> Output:
    lines = [line.rstrip() for line in without_colours(text).splitlines() if line.strip()]
    if not lines:
        return Output("")
    if len(lines) == 1 and len(lines[0]) <= _LONGEST_LINE:
        return Output(sentence(lines[0]))
    first = _BEFORE_LOGS.sub("", lines[0]).rstrip(":")
    rest = [line.strip() for line in lines[1:]]
    # A program can go on printing as it shuts down.
    if error := next((line for line in reversed(rest) if _ERROR.match(line)), None):
        parts = [error, first]
    else:
        parts = [first, *(f"Its last line was: {line}" for line in rest[-1:])]
    return Output(" ".join(sentence(_shortened(part)) for part in parts if part), tuple(lines))


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
