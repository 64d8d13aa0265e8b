"""This module says which column of a CSV file holds each field of a job."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from raykueue.errors import RaykueueError
from raykueue.forecast.replaying.traces import HISTORY, TracedJob
from raykueue.text import did_you_mean, listed, nearest, shown

# A job's length can also be told from when it started and ended.
FIELDS = (*TracedJob._fields, *HISTORY, "start", "end")
AMOUNTS = ("gpu", "cpu", "memory")
# After this comes a value for every row, in place of the name of a column.
FIXED = "@"
_OWN = (*TracedJob._fields, *HISTORY)
_REQUIRED = TracedJob._fields[:5]
_LOOKS_LIKE = {"gpu": "gpu", "cpu": "cpu|core", "memory": "mem"}


class Column(NamedTuple):
    name: str
    # This is put after each of its numbers.
    unit: str = ""


class BadHeader(Exception):
    pass


def parse_columns(flags: Iterable[str]) -> dict[str, Column]:
    """A field with no column after it is left out, even if a column has its name."""
    columns = {}
    for pair in (pair for flag in flags for pair in flag.split(",")):
        field, equals, column = (part.strip() for part in pair.partition("="))
        if not equals or field not in FIELDS:
            hint = did_you_mean(field, FIELDS) or f"; the fields are {listed(FIELDS, 20)}"
            raise RaykueueError(f"--columns: {shown(pair)} is not FIELD=COLUMN{hint}")
        name, unit = re.fullmatch("(.*?)(?::([A-Za-z]{1,2}))?", column).groups("")  # type: ignore[union-attr]
        columns[field] = Column(name.casefold(), unit)
    return columns


def columns_in(header: Sequence[str], named: Mapping[str, Column]) -> dict[str, Column]:
    """A field that the user has not `named` is in the column of its own name."""
    for name, _ in named.values():
        if name and name not in header and not name.startswith(FIXED):
            raise BadHeader(f"there is no column {shown(name)}{did_you_mean(name, header)}")
    taken = {name for name, _ in named.values()}
    own = {field: Column(field) for field in _OWN if field in header and field not in taken}
    columns = {field: column for field, column in (own | dict(named)).items() if column.name}
    for name, _ in columns.values():
        if header.count(name) > 1:
            raise BadHeader(f'the column "{name}" is there twice')
    if named:
        has_length = "duration" in columns or "end" in columns
        if "submit" not in columns or not has_length:
            raise BadHeader("--columns has to name submit, and duration or else start and end")
    else:
        _require_own_columns(header)
    return columns


def _require_own_columns(header: Sequence[str]) -> None:
    unknown = [name for name in header if name and name not in _OWN]
    if missing := [name for name in _REQUIRED if name not in header]:
        near = did_you_mean(missing[0], unknown).replace("did you mean", "should that replace")
        hint = near or "; if it has them under other names, give those with --columns"
        raise BadHeader(f"its header lacks the column {listed(missing)}{hint}")
    for name in unknown:
        if meant := nearest(name, set(TracedJob._fields) - set(header), 0.8):
            raise BadHeader(f'there is no column "{name}"; did you mean "{meant}"?')
        for field, pattern in _LOOKS_LIKE.items():
            if field not in header and re.search(pattern, name):
                raise BadHeader(
                    f"{shown(name)} is not a known column; if it is what jobs ask for, add "
                    f"--columns {field}=COLUMN, and if not, --columns {field}="
                )
