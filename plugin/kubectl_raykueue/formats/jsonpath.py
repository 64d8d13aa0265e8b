"""JSONPath as kubectl takes it, in `-o jsonpath`, `-o custom-columns` and `--sort-by`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from jsonpath_ng import JSONPath
from jsonpath_ng.exceptions import JSONPathError
from jsonpath_ng.ext import parse

from raykueue.errors import RaykueueError
from raykueue.text import printable

_ACTION = re.compile(r"""\{((?:"(?:\\.|[^"\\])*"|[^{}"])*)\}""")
# kubectl takes a key with a slash as it is, and one with a dot if that has a backslash before it.
_ODD_KEY = re.compile(r"""("[^"]*"|'[^']*')|\.([\w-]+(?:(?:\\\.|/)[\w-]+)+)""")


class _Range(NamedTuple):
    over: JSONPath
    body: list["Part"]


Part: TypeAlias = str | JSONPath | _Range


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


def filled(parts: Sequence[Part], current: object) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield part
        elif isinstance(part, _Range):
            # A match knows what it was found in, so `$` still leads to the top.
            for match in part.over.find(current):
                yield from filled(part.body, match)
        else:
            yield " ".join(_as_text(match.value) for match in part.find(current))


def parse_columns(text: str) -> list[tuple[str, JSONPath]]:
    columns = [column.partition(":") for column in re.split(r",(?![^\[]*\])", text)]
    for header, _, path in columns:
        if not path:
            raise RaykueueError(f"{header!r} is not HEADER:PATH, as in NAME:.name")
    return [(header, parse_path(path)) for header, _, path in columns]


def parse_path(text: str) -> JSONPath:
    """Parse a path that stands alone, with or without braces."""
    return _path(text.strip().removeprefix("{").removesuffix("}"))


def cell(path: JSONPath, item: object) -> str:
    texts = (_as_text(match.value) for match in path.find(item) if match.value is not None)
    return ",".join(texts) or "<none>"


def _literal(action: str) -> str:
    try:
        return str(json.loads(action))
    except ValueError:
        raise RaykueueError(f"{action} is not a quoted text") from None


def _path(text: str) -> JSONPath:
    steps = (text := text.strip()).lstrip("$@")
    if steps == ".":
        steps = ""
    elif steps and not steps.startswith((".", "[")):
        steps = f".{steps}"
    steps = _ODD_KEY.sub(lambda key: key[1] or '."' + key[2].replace("\\", "") + '"', steps)
    try:
        return parse(("$" if text.startswith("$") else "@") + steps)
    except JSONPathError as error:
        raise RaykueueError(f"{text!r} is not a path: {error}") from None


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    return "" if value is None else json.dumps(value, separators=(",", ":"))
