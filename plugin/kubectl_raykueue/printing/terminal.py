"""Everything that is printed passes through here, so no control character gets out raw."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from operator import getitem
from typing import NamedTuple

import yaml

from kubectl_raykueue.sources.go_yaml import GoDumper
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
    """In a watch, rows come later. If one of them widens a column, the header is printed again."""

    def __init__(
        self, headers: Sequence[str], with_headers: bool = True, least: Mapping[str, int] = {}
    ) -> None:
        self._headers = [list(map(Styled, headers))] if with_headers else []
        self._widths = [least.get(name, 0) for name in headers]
        self._has_begun = False

    def print(self, rows: Iterable[Sequence[Text]]) -> None:
        safe, colour = cache(_safe), has_colour()
        lines = [*self._headers, *(list(map(safe, row)) for row in rows)]
        columns = [set(each) for each in zip(*lines, strict=True)] or [set() for _ in self._widths]
        widths = [
            max([least, *(len(cell.text) for cell in column)])
            for least, column in zip(self._widths, columns, strict=True)
        ]
        is_aligned = self._has_begun and widths[:-1] == self._widths[:-1]
        self._widths, self._has_begun = widths, True
        # Most columns have few values.
        padded = [
            {
                it: _painted(it.text, it.style, colour) + " " * (width - len(it.text))
                for it in column
            }
            for width, column in zip(widths, columns, strict=True)
        ]
        shown = lines[len(self._headers) :] if is_aligned else lines
        print("".join(f"{'  '.join(map(getitem, padded, it)).rstrip()}\n" for it in shown), end="")


def is_data(output: str | None) -> bool:
    return output in ("json", "yaml") or "=" in (output or "")


def print_data(data: object, output: str | None, with_headers: bool = True) -> None:
    """JSON and YAML escape everything but printable ASCII."""
    form, _, template = (output or "json").partition("=")
    if form == "json":
        print(json.dumps(data, indent=2))
        return
    plain = json.loads(json.dumps(data))
    if form == "yaml":
        print(yaml.dump(plain, Dumper=GoDumper, sort_keys=False), end="")
        return
    from kubectl_raykueue.printing import templates

    if form == "jsonpath":
        print(*templates.filled(templates.parse_template(template), plain, plain), sep="", end="")
    else:
        headers, paths = zip(*templates.parse_columns(template), strict=True)
        items = plain.get("items", [plain])
        Table(headers, with_headers).print(
            [templates.cell(it, item) for it in paths] for item in items
        )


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
