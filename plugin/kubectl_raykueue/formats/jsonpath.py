"""This is JSONPath as kubectl takes it, in `-o jsonpath`, `-o custom-columns` and `--sort-by`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jsonpath_ng import JSONPath
from jsonpath_ng.exceptions import JSONPathError
from jsonpath_ng.ext import parse

from raykueue.errors import RaykueueError
from raykueue.text import printable

_ACTION = re.compile(r"""\{((?:"(?:\\.|[^"\\])*"|[^{}"])*)\}""")
# kubectl takes a key with a slash as it is, and one with a dot if that has a backslash before it.
_ODD_KEY = re.compile(r"""("[^"]*"|'[^']*')|\.([\w-]+(?:(?:\\\.|/)[\w-]+)+)""")


class Path(NamedTuple):
    expression: JSONPath
    is_absolute: bool

    def values(self, current: object, root: object) -> list[Any]:
        return [
            match.value for match in self.expression.find(root if self.is_absolute else current)
        ]


class _Range(NamedTuple):
    over: Path
    body: list["Part"]


Part = str | Path | _Range


def parse_template(text: str) -> list[Part]:
    bodies: list[list[Part]] = [[]]
    for index, piece in enumerate(_ACTION.split(text)):
        action = piece.strip()
        if index % 2 == 0:
            if "{" in piece:
                raise RaykueueError(f"{piece[piece.index('{') :]!r} is not closed")
            bodies[-1].append(piece)
        elif action == "end":
            if len(bodies) == 1:
                raise RaykueueError("there is an {end} with no {range} before it")
            bodies.pop()
        elif action.startswith("range "):
            bodies[-1].append(loop := _Range(_path(action.removeprefix("range ")), []))
            bodies.append(loop.body)
        else:
            bodies[-1].append(_literal(action) if action.startswith('"') else _path(action))
    if len(bodies) > 1:
        raise RaykueueError("there is a {range} with no {end} after it")
    return bodies[0]


def filled(parts: Sequence[Part], current: object, root: object) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield part
        elif isinstance(part, Path):
            yield " ".join(map(_as_text, part.values(current, root)))
        else:
            for item in part.over.values(current, root):
                yield from filled(part.body, item, root)


def parse_columns(text: str) -> list[tuple[str, Path]]:
    columns = [column.partition(":") for column in re.split(r",(?![^\[]*\])", text)]
    for header, _, path in columns:
        if not path:
            raise RaykueueError(f"{header!r} is not HEADER:PATH, as in NAME:.name")
    return [(header, parse_path(path)) for header, _, path in columns]


def parse_path(text: str) -> Path:
    """A path that stands alone may have braces around it."""
    return _path(text.strip().removeprefix("{").removesuffix("}"))


def cell(path: Path, item: object) -> str:
    return (
        ",".join(_as_text(value) for value in path.values(item, item) if value is not None)
        or "<none>"
    )


def _literal(action: str) -> str:
    try:
        return str(json.loads(action))
    except ValueError:
        raise RaykueueError(f"{action} is not a quoted text") from None


def _path(text: str) -> Path:
    steps = (text := text.strip()).lstrip("$@")
    if steps == ".":
        steps = ""
    elif steps and not steps.startswith((".", "[")):
        steps = f".{steps}"
    steps = _ODD_KEY.sub(lambda key: key[1] or '."' + key[2].replace("\\", "") + '"', steps)
    try:
        return Path(parse(f"${steps}"), text.startswith("$"))
    except JSONPathError as error:
        raise RaykueueError(f"{text!r} is not a path: {error}") from None


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    return "" if value is None else json.dumps(value, separators=(",", ":"))
