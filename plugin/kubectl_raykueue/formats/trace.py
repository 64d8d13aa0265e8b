"""This module reads a trace: CSV from a spreadsheet, sacct's output, or the monitor's log."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from kubectl_raykueue.formats import monitor_log, sacct
from kubectl_raykueue.formats.documents import BrokenFile, read_bytes, text_of
from kubectl_raykueue.formats.trace_columns import AMOUNTS, FIXED, BadHeader, Column, columns_in
from kubectl_raykueue.formats.trace_rows import Cells, RowReader
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.text import counted, listed

LARGEST_TRACE = 512 * 2**20
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_TOP = 2**16


class Layout(NamedTuple):
    """This is what the user has said of the file."""

    columns: Mapping[str, Column] = {}
    # Amounts are for each "pod", or for the whole "job".
    per: str | None = None


class Trace(NamedTuple):
    jobs: list[TracedJob]
    # It is from another system, so its jobs may have no namespace, or no queue that Kueue knows.
    is_foreign: bool = False


def read_trace(
    file: str, priorities: Mapping[str, int], notify: Callable[[str], None], layout: Layout
) -> Trace:
    """`priorities` are the classes that a row may name in place of a number."""
    text = text_of(file, read_bytes(file, LARGEST_TRACE))
    if not text[:_TOP].strip():
        raise BrokenFile(file, None, "there is nothing in it")
    if monitor_log.read_log(text[:_TOP]).lines:
        reader = RowReader(file, priorities, has_commas=True, is_per_job=False)
        trace = Trace(reader.jobs(_logged(file, text, notify)))
    else:
        try:
            reader, trace = _read_table(file, text, priorities, notify, layout)
        except csv.Error as error:
            raise BrokenFile(file, None, f"not valid CSV: {error}") from None
    if not trace.jobs:
        raise BrokenFile(file, None, "it has no row under its header, or no job that ran")
    if not _asks_for_anything(trace.jobs):
        notify(f"{file}: no job asks for a GPU, a CPU or memory, so none has to wait")
    for notice in reader.notices():
        notify(f"{file}: {notice}")
    return trace


def _asks_for_anything(jobs: list[TracedJob]) -> bool:
    return any(job.gpu or job.cpu or job.memory for job in jobs)


def _logged(file: str, text: str, notify: Callable[[str], None]) -> Iterator[tuple[int, Cells]]:
    log = monitor_log.read_log(text)
    for notice in log.notices():
        notify(f"{file}: {notice}")
    for number, line in monitor_log.ended_lines(log):
        if line.get("duration") is not None:
            yield number, {field: str(line.get(field, "")) for field in TracedJob._fields}


def _read_table(
    file: str,
    text: str,
    priorities: Mapping[str, int],
    notify: Callable[[str], None],
    layout: Layout,
) -> tuple[RowReader, Trace]:
    separator, header_row, header = _header(text[:_TOP], layout)
    is_sacct = sacct.is_sacct(header) and "submit" not in layout.columns
    named = layout.columns
    try:
        if is_sacct:
            sacct.require_fields(header)
            named = {"submit": Column("submit"), "duration": Column("submit"), **named}
        columns = columns_in(header, named)
        if is_sacct:
            columns = {field: columns[field] for field in layout.columns if field in columns}
        elif "workers" in named and named.keys() & AMOUNTS and not layout.per:
            raise BadHeader("say with --per job or --per pod what its amounts are for")
    except BadHeader as error:
        raise BrokenFile(file, header_row, str(error)) from None
    used = {name for name, _ in columns.values()}
    if (unused := [name for name in header if name and name not in used]) and not named:
        notify(f"{file}: these columns are not used: {listed(unused)}")
    left_out = Counter[str]()

    def cells_of_rows() -> Iterator[tuple[int, Cells]]:
        for number, row in islice(_rows(text, separator), header_row, None):
            if not any(row) or _names(row) == header:
                continue
            if any(row[len(header) :]):
                problem = "has more cells than the header, as when a number has a comma in it"
                raise BrokenFile(file, number, f"row {number} {problem}")
            by_name = dict(zip(header, row, strict=False))
            if is_sacct and sacct.is_step(by_name):
                continue
            cells = sacct.cells_of(by_name) if is_sacct else {}
            if cells is None or any(
                field in named and not by_name.get(named[field].name) for field in ("start", "end")
            ):
                left_out["unrun"] += 1
                continue
            for field, (name, unit) in columns.items():
                cell = name[1:] if name.startswith(FIXED) else by_name.get(name, "")
                cells[field] = cell and cell + unit
            yield number, cells

    is_per_job = is_sacct or layout.per == "job"
    reader = RowReader(file, priorities, has_commas=separator == ",", is_per_job=is_per_job)
    jobs = reader.jobs(cells_of_rows(), needs_names=not named)
    if jobs and unused and not (columns.keys() & AMOUNTS or is_sacct):
        problem = (
            f"it has no column of GPUs, CPUs or memory; if one of {listed(unused)} is, name it "
            "with --columns"
        )
        raise BrokenFile(file, header_row, problem)
    if left_out:
        notify(f"{file}: left out {counted(left_out.total(), 'job')} with no start or no end")
    return reader, Trace(jobs, is_foreign=bool(named))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row comes with the number that a spreadsheet shows beside it."""
    rows = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=False
    )
    return enumerate(([cell.strip().lstrip("\ufeff") for cell in row] for row in rows), 1)


def _names(row: list[str]) -> list[str]:
    return [cell.casefold() for cell in row]


def _header(top: str, layout: Layout) -> tuple[str, int, list[str]]:
    """This gives the row, under any separator, that has most of the columns."""
    known = {*TracedJob._fields, "jobid", *(name for name, _ in layout.columns.values() if name)}
    rows = [
        (separator, number, _names(row))
        for separator in _SEPARATORS
        for number, row in islice(_rows(top, separator), _MOST_TITLE_ROWS)
    ]
    return max(rows, key=lambda row: len(known.intersection(row[2])), default=(",", 1, []))
