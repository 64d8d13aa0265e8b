"""A trace: CSV from a spreadsheet, sacct's output, or the monitor's log."""

import csv
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from kubectl_raykueue.formats import monitor_log, sacct
from kubectl_raykueue.formats.documents import BrokenFile
from kubectl_raykueue.formats.trace_columns import AMOUNTS, Column, cells_in, columns_in, is_unrun
from kubectl_raykueue.formats.trace_rows import RowReader, Rows
from kubectl_raykueue.formats.trace_table import TOP, Table
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.text import counted, listed

LARGEST_TRACE = 512 * 2**20


class Trace(NamedTuple):
    jobs: list[TracedJob]
    # It is from another system, so its jobs may have no namespace, or no queue that Kueue knows.
    is_foreign: bool


def read_trace(
    file: str,
    priorities: Mapping[str, int],
    notify: Callable[[str], None],
    named: Mapping[str, Column],
    per: str | None,
) -> Trace:
    """Read a trace. `priorities` are the classes that a row may name in place of a number."""
    pieces = monitor_log.pieces_of(file)
    top = next(pieces, "")
    if not top.strip():
        raise BrokenFile(file, None, "there is nothing in it")
    try:
        if monitor_log.is_log(top[:TOP]):
            rows = _logged(file, chain([top], pieces), notify)
        else:
            text = _joined(file, chain([top], pieces))
            table = Table(file, text, (column.name for column in named.values()))
            sacct.refuse_other_forms(file, top[:TOP], table)
            read = sacct.read if sacct.is_sacct(table, named) else _tabled
            rows = read(table, named, per, notify)
    except csv.Error as error:
        raise BrokenFile(file, None, f"not valid CSV: {error}") from None
    reader = RowReader(file, priorities, rows)
    jobs = reader.jobs()
    if unrun := len(rows.cells) - len(jobs):
        notify(f"left out {counted(unrun, 'job')} with no start or no end")
    if not jobs:
        raise BrokenFile(file, None, "it has no row under its header, or no job that ran")
    if not any(job.gpu or job.cpu or job.memory for job in jobs):
        notify("no job asks for a GPU, a CPU or memory, so none has to wait")
    for notice in reader.notices():
        notify(notice)
    return Trace(jobs, rows.is_foreign)


def _joined(file: str, pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece)) > LARGEST_TRACE:
            raise BrokenFile(file, None, f"larger than the limit of {LARGEST_TRACE // 2**20} MiB")
    return "".join(kept)


def _logged(file: str, pieces: Iterable[str], notify: Callable[[str], None]) -> Rows:
    with monitor_log.open_log(file, pieces) as log:
        for notice in log.notices():
            notify(notice)
        rows = rows_of_fields(log.traced())
    if not rows.cells:
        raise BrokenFile(file, None, 'it is a log with no "ended" line of a job that ran')
    return rows


def rows_of_fields(numbered: Iterable[tuple[int, Mapping[str, object]]]) -> Rows:
    return Rows(
        [
            (number, {field: str(fields.get(field, "")) for field in TracedJob._fields})
            for number, fields in numbered
        ]
    )


def _tabled(
    table: Table, named: Mapping[str, Column], per: str | None, notify: Callable[[str], None]
) -> Rows:
    columns = columns_in(table, named)
    if "workers" in named and named.keys() & AMOUNTS and not per:
        raise table.bad_header("say with --per job or --per pod what its amounts are for")
    used = {column.name for column in columns.values()}
    if (unused := [name for name in table.header if name and name not in used]) and not named:
        notify(f"these columns are not used: {listed(unused)}")
    cells = [
        (number, None if is_unrun(row, named) else cells_in(row, columns))
        for number, row in table.rows()
    ]
    if unused and any(given for _, given in cells) and not columns.keys() & AMOUNTS:
        raise table.bad_header(
            f"it has no column of GPUs, CPUs or memory; if one of {listed(unused)} is, name it "
            "with --columns"
        )
    return Rows(cells, table.separator == ",", is_per_job=per == "job", is_foreign=bool(named))
