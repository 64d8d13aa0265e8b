"""Which column of a CSV file holds each field of a job."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kubectl_raykueue.formats.trace_table import Table
from raykueue.errors import RaykueueError
from raykueue.forecast.replaying.traces import HISTORY, TracedJob
from raykueue.text import did_you_mean, listed, nearest, shown

# A job's length can also be told from when it started and ended.
FIELDS = (*TracedJob._fields, *HISTORY, "start", "end")
AMOUNTS = ("gpu", "cpu", "memory")
# After this comes a value for every row, in place of the name of a column.
_FIXED = "@"
_OWN = (*TracedJob._fields, *HISTORY)
_REQUIRED = ("name", "namespace", "queue", "submit", "duration")
_LOOKS_LIKE = {"gpu": "gpu", "cpu": "cpu|core", "memory": "mem"}


class Column(NamedTuple):
    name: str
    # Put after each of its numbers.
    unit: str = ""


def parse_columns(flags: Iterable[str]) -> dict[str, Column]:
    """Parse `--columns`. A field with no column is left out, even if a column has its name."""
    columns = {}
    for pair in (pair for flag in flags for pair in flag.split(",")):
        field, equals, column = (part.strip() for part in pair.partition("="))
        if not equals or field not in FIELDS:
            hint = did_you_mean(field, FIELDS) or f"; the fields are {listed(FIELDS, 20)}"
            raise RaykueueError(f"--columns: {shown(pair)} is not FIELD=COLUMN{hint}")
        name, unit = re.fullmatch("(.*?)(?::([A-Za-z]{1,2}))?", column).groups("")  # type: ignore[union-attr]
        columns[field] = Column(name.casefold(), unit)
    return columns


def columns_named(table: Table, named: Mapping[str, Column]) -> dict[str, Column]:
    """Return the columns that are not left out, once each is known to be there once."""
    header = table.header
    columns = {field: column for field, column in named.items() if column.name}
    for name, _ in columns.values():
        if name not in header and not name.startswith(_FIXED):
            raise table.bad_header(f"there is no column {shown(name)}{did_you_mean(name, header)}")
        if header.count(name) > 1:
            raise table.bad_header(f'the column "{name}" is there twice')
    return columns


def columns_in(table: Table, named: Mapping[str, Column]) -> dict[str, Column]:
    """Return each field's column: the one that the user has `named`, or that of its own name."""
    free = set(table.header) - {column.name for column in named.values()}
    own = {field: Column(field) for field in _OWN if field in free}
    columns = columns_named(table, {**own, **named})
    if not named:
        _require_own_columns(table)
    elif "submit" not in columns or not columns.keys() & {"duration", "end"}:
        raise table.bad_header("--columns has to name submit, and duration or else start and end")
    return columns


def cells_in(row: Mapping[str, str], columns: Mapping[str, Column]) -> dict[str, str]:
    cells = {}
    for field, (name, unit) in columns.items():
        cell = name.removeprefix(_FIXED) if name.startswith(_FIXED) else row.get(name, "")
        cells[field] = cell and cell + unit
    return cells


def is_unrun(row: Mapping[str, str], named: Mapping[str, Column]) -> bool:
    return any(field in named and not row.get(named[field].name) for field in ("start", "end"))


def _require_own_columns(table: Table) -> None:
    header = table.header
    unknown = [name for name in header if name and name not in _OWN]
    if missing := [name for name in _REQUIRED if name not in header]:
        hint = "; if it has them under other names, give those with --columns"
        if near := nearest(missing[0], unknown):
            hint = f'; should that replace "{near}"?'
        raise table.bad_header(f"its header lacks the column {listed(missing)}{hint}")
    for name in unknown:
        if meant := nearest(name, set(TracedJob._fields) - set(header), 0.8):
            raise table.bad_header(f'there is no column "{name}"; did you mean "{meant}"?')
        for field, pattern in _LOOKS_LIKE.items():
            if field not in header and re.search(pattern, name):
                raise table.bad_header(
                    f"{shown(name)} is not a known column; if it is what jobs ask for, add "
                    f"--columns {field}=COLUMN, and if not, --columns {field}="
                )
