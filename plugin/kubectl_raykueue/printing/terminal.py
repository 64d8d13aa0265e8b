"""Everything that is printed passes through here, so no control character gets out raw."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import yaml

from raykueue.text import printable

_CODES = {"red": "31", "green": "32", "yellow": "33", "bold": "1", "dim": "2"}
WIDTH = 100
SEVERITY_STYLES = {"error": "red", "warning": "yellow", "ok": "green"}


class Styled(NamedTuple):
    text: str
    style: str = ""


Text = str | Styled


def is_terminal() -> bool:
    return sys.stdout.isatty()


def has_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width() -> int:
    return min(shutil.get_terminal_size((WIDTH, 0)).columns, 120) if is_terminal() else WIDTH


def say(*parts: Text) -> None:
    colour = has_colour()
    print("".join(_painted(*_safe(part), colour) for part in parts).rstrip())


def say_wrapped(lead: Text, text: str, hanging: str | None = None) -> None:
    """Later lines start with `hanging`, or else line up under the first."""
    start = " " * len(_safe(lead).text)
    first, *rest = textwrap.wrap(
        printable(text),
        max(width(), len(start) + 30),
        initial_indent=start,
        subsequent_indent=start if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    ) or [""]
    say(lead, first.removeprefix(start))
    for line in rest:
        say(line)


def notify(notices: Iterable[str], prefix: str = "notice: ") -> None:
    sys.stdout.flush()
    for notice in notices:
        print(prefix + printable(notice), file=sys.stderr, flush=True)


def no_resources(namespace: str | None) -> None:
    notify(
        [f"No resources found in {namespace} namespace." if namespace else "No resources found"], ""
    )


class Table:
    """Columns only grow, so that rows printed later, as in a watch, still line up."""

    def __init__(self, headers: Sequence[str], with_headers: bool = True) -> None:
        self._headers = [headers] if with_headers else []
        self._widths = [0] * len(headers)

    def print(self, rows: Iterable[Sequence[Text]]) -> None:
        columns = zip(*self._headers, *rows, strict=True)
        self._headers = []
        padded = [self._padded(index, column) for index, column in enumerate(columns)]
        for cells in zip(*padded, strict=True):
            print("  ".join(cells).rstrip())

    def _padded(self, index: int, column: Sequence[Text]) -> list[str]:
        safe = {cell: _safe(cell) for cell in set(column)}
        size = self._widths[index] = max(
            self._widths[index], *(len(text) for text, _ in safe.values())
        )
        colour = has_colour()
        shown = {
            cell: _painted(text, style, colour) + " " * (size - len(text))
            for cell, (text, style) in safe.items()
        }
        return [shown[cell] for cell in column]


def print_data(data: object, output: str) -> None:
    """Both formats escape everything but printable ASCII."""
    if output == "yaml":
        plain = json.loads(json.dumps(data))
        print(yaml.dump(plain, Dumper=yaml.CSafeDumper, sort_keys=False), end="")
    else:
        print(json.dumps(data, indent=2))


def print_diff(lines: Iterable[str]) -> None:
    """Tabs and line ends pass, so that `patch` can apply it."""
    for line in lines:
        pieces = re.split("(\t|\r?\n|\ufeff)", line)
        text = "".join(piece if n % 2 else printable(piece) for n, piece in enumerate(pieces))
        print(_painted(text, {"+": "green", "-": "red"}.get(line[0], ""), has_colour()), end="")


def _safe(part: Text) -> Styled:
    text, style = (part, "") if isinstance(part, str) else part
    return Styled(printable(text), style)


def _painted(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and colour else text
