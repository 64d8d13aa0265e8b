"""The cells of a trace, from whichever format, as jobs."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from kubectl_raykueue.formats import trace_cells as cells
from kubectl_raykueue.formats.documents import BrokenFile
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.text import counted, listed, shown

# The text of each field.
Cells = dict[str, str]
# Seconds, or else the date as read with the day first and with the month first.
_Time = float | dict[bool, datetime]

_TIMES = ("submit", "start", "end")
_LENGTHS = ("duration", "earlier", "estimate")
_NAMES = ("name", "namespace", "queue")
_YEARS = 20
_LONGEST = _YEARS * 365.25 * 86400
# Seconds from this many on are taken to count from 1970.
_UNIX_TIMES_FROM = 10**8
# A spreadsheet keeps a date of this century as so many days, with the time as a fraction.
_SERIAL_DATE = re.compile(r"[4-6][0-9]{4}([.,][0-9]+)?")


class Rows(NamedTuple):
    # Each with the number of its row or line. A job that never ran has None.
    cells: Sequence[tuple[int, Cells | None]]
    has_commas: bool = True
    # Its amounts are for the whole job, and not for each pod.
    is_per_job: bool = False
    # It is from another system, whose jobs need no name, namespace or queue.
    is_foreign: bool = False


class _Row(NamedTuple):
    number: int
    given: Cells
    values: dict[str, Any]


class RowReader:
    def __init__(self, file: str, priorities: Mapping[str, int], rows: Rows) -> None:
        self._file = file
        self._priorities = priorities
        self._rows = rows
        self._value = lru_cache(2**16)(self._parse)
        self._fractions = self._estimates = 0

    def jobs(self) -> list[TracedJob]:
        rows = [self._row(number, given) for number, given in self._rows.cells if given]
        if not rows:
            return []
        has_dates = isinstance(rows[0].values["submit"], dict)
        self._refuse_serial_dates(rows)
        self._to_seconds(rows)
        times = sorted(row.values["submit"] for row in rows)
        origin = times[0] if times[0] >= _UNIX_TIMES_FROM or has_dates else 0
        if times[-1] - origin > _LONGEST:
            middle = times[(len(times) - 1) // 2]
            odd = max(rows, key=lambda row: abs(row.values["submit"] - middle))
            raise self._bad(odd, "submit", f"makes the trace longer than {_YEARS} years")
        return [self._job(row, origin) for row in rows]

    def notices(self) -> Iterator[str]:
        if self._fractions:
            yield (
                f"Kubernetes gives whole GPUs, so a fraction is rounded up in "
                f"{counted(self._fractions, 'job')}"
            )
        if self._estimates:
            yield f"{counted(self._estimates, 'job')} had not ended, and each runs for its estimate"

    def _row(self, number: int, given: Cells) -> _Row:
        row = _Row(number, given, {})
        names = () if self._rows.is_foreign else _NAMES
        required = *names, "submit", "end" if given.get("end") else "duration"
        if missing := [field for field in required if not given.get(field)]:
            raise BrokenFile(self._file, number, f"row {number} has no {listed(missing)}")
        for field, text in given.items():
            try:
                if text:
                    row.values[field] = self._value(field, text)
            except cells.BadCell as error:
                raise self._bad(row, field, str(error)) from None
        return row

    def _refuse_serial_dates(self, rows: Sequence[_Row]) -> None:
        if not all(_SERIAL_DATE.fullmatch(row.given["submit"]) for row in rows):
            return
        for row in rows:
            if re.search("[.,][0-9]{3}", row.given["submit"]):
                problem = (
                    "could be seconds, or a spreadsheet's count of days; save dates as "
                    "2026-01-31 09:00, or give --columns submit=COLUMN:s"
                )
                raise self._bad(row, "submit", problem)

    def _to_seconds(self, rows: Sequence[_Row]) -> None:
        """Turn dates into seconds. One that can be read in only one way settles it for all."""
        times = [(row, field) for row in rows for field in _TIMES if field in row.values]
        dates = [(row, field) for row, field in times if isinstance(row.values[field], dict)]
        if dates and len(dates) < len(times):
            other = next(row for row, field in times if not isinstance(row.values[field], dict))
            raise self._bad(*dates[0], f"is a date, and row {other.number} has seconds")
        orders = {True, False}
        for row, field in dates:
            if not (orders := orders & row.values[field].keys()):
                problem = "has its day and month in another order than the rows above"
                raise self._bad(row, field, problem)
        for row, field in dates:
            readings = row.values[field]
            if len({readings[order] for order in orders}) > 1:
                ways = " or ".join(f"{reading:%B %-d}" for reading in readings.values())
                raise self._bad(row, field, f"could be {ways}; save dates as 2026-01-31")
            row.values[field] = readings[min(orders)].timestamp()

    def _job(self, row: _Row, origin: float) -> TracedJob:
        values = row.values
        workers = values.get("workers", 1)
        gpu, cpu, memory = (values.get(field, 0) for field in ("gpu", "cpu", "memory"))
        if self._rows.is_per_job and gpu % workers:
            # Pods are all alike, so a job whose GPUs do not divide becomes one pod.
            workers = 1
        elif self._rows.is_per_job:
            gpu, cpu, memory = gpu // workers, math.ceil(cpu / workers), math.ceil(memory / workers)
        self._fractions += gpu != math.ceil(gpu)
        return TracedJob(
            values.get("name", f"row-{row.number}"),
            values.get("namespace", ""),
            values.get("queue", ""),
            values["submit"] - origin,
            self._length(row),
            values.get("priority", 0),
            workers,
            math.ceil(gpu),
            cpu,
            memory,
            values.get("flavor", ""),
        )

    def _length(self, row: _Row) -> float:
        values: Mapping[str, float] = row.values
        if "estimate" in values:
            self._estimates += 1
            return values["estimate"]
        if "duration" in values and "end" not in values:
            # A preempted job starts again, so its earlier runs are no part of its length.
            return max(0, values["duration"] - values.get("earlier", 0)) or values["duration"]
        length = values["end"] - values.get("start", values["submit"])
        if not 0 <= length <= _LONGEST:
            problem = "is before its start" if length < 0 else f"is over {_YEARS} years after it"
            raise self._bad(row, "end", problem)
        return length

    def _parse(self, field: str, text: str) -> object:
        if field in _TIMES:
            return self._time(text)
        if field in _LENGTHS:
            seconds = cells.seconds(text, has_commas=self._rows.has_commas)
            if seconds is None:
                raise cells.BadCell("is not a number of seconds, or a duration such as 1h30m")
            if seconds > _LONGEST:
                raise cells.BadCell(f"is longer than {_YEARS} years")
            return seconds
        if field in ("cpu", "memory"):
            return cells.amount(text, has_commas=self._rows.has_commas, resource=field)
        if field == "gpu":
            return cells.devices(text, has_commas=self._rows.has_commas)
        if field == "priority" and text in self._priorities:
            return self._priorities[text]
        if field in ("priority", "workers"):
            least = 1 if field == "workers" else -(2**31)
            return cells.whole(text, has_commas=self._rows.has_commas, least=least)
        if field != "name":
            # Kubernetes has only lower-case names, and a spreadsheet capitalises as one types.
            return text.lower()
        # An apostrophe keeps a spreadsheet from running a cell, and is no part of it.
        return re.sub("^'(?=[-=+@])", "", text)

    def _time(self, text: str) -> _Time:
        if milliseconds := re.fullmatch("([0-9]{1,14})ms", text):
            return int(milliseconds[1]) / 1000
        if (seconds := cells.seconds(text, has_commas=self._rows.has_commas)) is not None:
            return seconds
        if readings := cells.times(text):
            return readings
        raise cells.BadCell("is not a number of seconds, or a date and time")

    def _bad(self, row: _Row, field: str, problem: str) -> BrokenFile:
        message = f"row {row.number}: {field} {shown(row.given[field])} {problem}"
        return BrokenFile(self._file, row.number, message)
