"""The one way out for all that is printed, so that no control character gets out raw.

ruff refuses `print` and the standard streams elsewhere in the plugin. Here `_write` takes only
`_Safe` text, and mypy holds each caller to that.
"""

import csv
import io
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from operator import getitem
from typing import NamedTuple, NewType

import yaml

from kubectl_raykueue import progress
from kubectl_raykueue.formats.go_yaml import GoDumper
from raykueue.text import printable

_CODES = {"red": "31", "green": "32", "yellow": "33", "bold": "1", "dim": "2"}
WIDTH = 100
SEVERITY_STYLES = {"error": "red", "warning": "yellow", "ok": "green"}


class Styled(NamedTuple):
    text: str
    style: str = ""


Text = str | Styled
# Its only control characters are our own colours and line ends, and those of a user's template.
_Safe = NewType("_Safe", str)


def is_terminal() -> bool:
    return sys.stdout.isatty()


def has_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width() -> int:
    return min(shutil.get_terminal_size((WIDTH, 0)).columns, 120) if is_terminal() else WIDTH


def say(*parts: Text) -> None:
    colour = has_colour()
    _write(_line(_painted(part, colour=colour) for part in parts))


def say_wrapped(lead: Text, text: str, hanging: str | None = None) -> None:
    """Print a paragraph whose later lines start with `hanging`, or line up under the first."""
    start = " " * _width_of(lead)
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
    flush()
    for notice in notices:
        _write(_line([_painted(prefix + notice, colour=False)]), to_stderr=True)


def flush() -> None:
    sys.stdout.flush()


def no_resources(namespace: str | None) -> None:
    where = f" in {namespace} namespace." if namespace else ""
    notify([f"No resources found{where}"], "")


class Table:
    """A table that takes more rows in a watch, and repeats its header if a column widens."""

    def __init__(
        self, headers: Sequence[str], *, with_headers: bool = True, least: Mapping[str, int] = {}
    ) -> None:
        self._headers = [headers] if with_headers else []
        self._widths = [least.get(name, 0) for name in headers]
        self._has_begun = False

    def print(self, rows: Iterable[Sequence[Text]]) -> None:
        lines: list[Sequence[Text]] = [*self._headers, *rows]
        if not lines:
            return
        colour = has_colour()
        # Most columns have few values, and each is worked out once.
        columns = [set(cells) for cells in zip(*lines, strict=True)]
        widths = [
            max([least, *map(_width_of, column)])
            for least, column in zip(self._widths, columns, strict=True)
        ]
        is_aligned = self._has_begun and widths[:-1] == self._widths[:-1]
        self._widths = widths
        self._has_begun = True
        padded = [
            {cell: _painted(cell, colour=colour, width=width) for cell in column}
            for width, column in zip(widths, columns, strict=True)
        ]
        shown = lines[len(self._headers) :] if is_aligned else lines
        _write(*(_line(map(getitem, padded, cells), between="  ") for cells in shown))


def print_table(rows: Sequence[Mapping[str, Text]], *, with_headers: bool = True) -> None:
    """Print rows whose keys are the headers, or nothing if there are none."""
    if rows:
        Table(list(rows[0]), with_headers=with_headers).print(list(row.values()) for row in rows)


def is_data(output: str | None) -> bool:
    return output in ("json", "yaml") or "=" in (output or "")


def print_data(data: object, output: str | None, *, with_headers: bool = True) -> None:
    # JSON and YAML escape everything but printable ASCII.
    form, _, template = (output or "json").partition("=")
    if form == "json":
        _write(_Safe(json.dumps(data, indent=2) + "\n"))
        return
    plain = json.loads(json.dumps(data))
    if form == "yaml":
        _write(_Safe(yaml.dump(plain, Dumper=GoDumper, sort_keys=False)))
        return
    from kubectl_raykueue.formats import jsonpath

    if form == "jsonpath":
        # The values are escaped as they are filled in.
        _write(_Safe("".join(jsonpath.filled(jsonpath.parse_template(template), plain))))
    else:
        headers, paths = zip(*jsonpath.parse_columns(template), strict=True)
        items = plain.get("items", [plain])
        Table(headers, with_headers=with_headers).print(
            [jsonpath.cell(path, item) for path in paths] for item in items
        )


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    _write(as_csv(rows))


def as_csv(rows: Iterable[Iterable[object]]) -> _Safe:
    def as_text(cell: str) -> str:
        # A spreadsheet would run some texts as formulas.
        text = printable(cell.strip())
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
    return _Safe(text.getvalue())


def print_log(line: str) -> None:
    """Print a line with its tabs, and each state of a progress bar on a line of its own."""
    for part in line.rstrip("\r\n").split("\r"):
        _write(_Safe("\t".join(map(printable, part.split("\t"))) + "\n"))


def print_diff(lines: Iterable[str]) -> None:
    """Print a diff with its tabs and line ends, so that `patch` can apply it."""
    for line in lines:
        pieces = re.split("(\t|\r?\n|\ufeff)", line)
        text = "".join(piece if n % 2 else printable(piece) for n, piece in enumerate(pieces))
        style = {"+": "green", "-": "red"}.get(line[0], "")
        _write(_coloured(text, style if has_colour() else ""))


def _width_of(part: Text) -> int:
    return len(printable(part if isinstance(part, str) else part.text))


def _painted(part: Text, *, colour: bool, width: int = 0) -> _Safe:
    text, style = (part, "") if isinstance(part, str) else part
    text = printable(text)
    return _Safe(_coloured(text, style if colour else "") + " " * (width - len(text)))


def _coloured(escaped: str, style: str) -> _Safe:
    return _Safe(f"\x1b[{_CODES[style]}m{escaped}\x1b[0m" if style else escaped)


def _line(parts: Iterable[_Safe], between: str = "") -> _Safe:
    return _Safe(between.join(parts).rstrip() + "\n")


def _write(*texts: _Safe, to_stderr: bool = False) -> None:
    progress.make_way()
    stream = sys.stderr if to_stderr else sys.stdout
    stream.write("".join(texts))
