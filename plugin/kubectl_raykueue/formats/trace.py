"""This module reads a trace: CSV, as a spreadsheet or a script saved it."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import islice

from kubectl_raykueue.formats import trace_cells as cells
from kubectl_raykueue.formats.documents import BrokenFile, read_bytes, text_of
from raykueue.forecast.traces import TracedJob
from raykueue.text import did_you_mean, listed, nearest, shown

LARGEST_TRACE = 512 * 2**20
REQUIRED = TracedJob._fields[:5]
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50


def read_trace(
    file: str, priorities: Mapping[str, int], notify: Callable[[str], None]
) -> list[TracedJob]:
    """`priorities` are the classes that a row may name in place of a number."""
    text = text_of(file, read_bytes(file, LARGEST_TRACE))
    try:
        separator, header_row, header = _header(file, text)
        for name in filter(None, header):
            if name in TracedJob._fields and header.count(name) > 1:
                raise BrokenFile(file, header_row, f'the column "{name}" is there twice')
            if name not in TracedJob._fields and (
                meant := nearest(name, set(TracedJob._fields) - set(header), 0.8)
            ):
                raise BrokenFile(
                    file, header_row, f'there is no column "{name}"; did you mean "{meant}"?'
                )
        if unknown := [name for name in header if name and name not in TracedJob._fields]:
            notify(f"{file}: these columns are not used: {listed(unknown)}")
        reader = _Reader(file, header, has_commas=separator == ",", priorities=priorities)
        arrivals = [
            reader.arrival(*numbered)
            for numbered in islice(_rows(text, separator), header_row, None)
            if any(numbered[1]) and _names(numbered[1]) != header
        ]
    except csv.Error as error:
        raise BrokenFile(file, None, f"not valid CSV: {error}") from None
    if not arrivals:
        raise BrokenFile(file, None, "it has no row under its header")
    return reader.from_start(arrivals)


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row comes with the number that a spreadsheet shows beside it."""
    rows = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=False
    )
    return enumerate(([cell.strip().lstrip("\ufeff") for cell in row] for row in rows), 1)


def _names(row: list[str]) -> list[str]:
    return [cell.casefold() for cell in row]


def _header(file: str, text: str) -> tuple[str, int, list[str]]:
    """This gives the row, under any separator, that has most of the columns."""
    if not (top := text[: 2**16]).strip():
        raise BrokenFile(file, None, "there is nothing in it")
    rows = [
        (separator, number, _names(row))
        for separator in _SEPARATORS
        for number, row in islice(_rows(top, separator), _MOST_TITLE_ROWS)
    ]
    separator, number, header = max(
        rows,
        key=lambda candidate: len(set(candidate[2]) & set(TracedJob._fields)),
        default=(",", 1, []),
    )
    if missing := [name for name in REQUIRED if name not in header]:
        near = did_you_mean(missing[0], set(header) - set(TracedJob._fields)).replace(
            "did you mean", "should that replace"
        )
        raise BrokenFile(file, number, f"its header lacks the column {listed(missing)}{near}")
    return separator, number, header


class _Reader:
    def __init__(
        self, file: str, header: list[str], *, has_commas: bool, priorities: Mapping[str, int]
    ) -> None:
        self._file = file
        self._header = header
        self._has_commas = has_commas
        self._priorities = priorities
        # For each row whose `submit` is a date: its number, its text, and how it can be read.
        self._dates: list[tuple[int, str, dict[bool, datetime]]] = []
        self._first_in_seconds = 0
        self._value = lru_cache(2**16)(self._parse)

    def arrival(self, number: int, row: list[str]) -> TracedJob:
        if any(row[len(self._header) :]):
            raise BrokenFile(
                self._file,
                number,
                f"row {number} has more cells than the header, as when a number has a comma in it",
            )
        given = {
            name: text
            for name, text in zip(self._header, row, strict=False)
            if text and name in TracedJob._fields
        }
        if missing := [name for name in REQUIRED if name not in given]:
            raise BrokenFile(self._file, number, f"row {number} has no {listed(missing)}")
        values = {}
        for name, text in given.items():
            try:
                values[name] = self._value(name, text)
            except cells.BadCell as error:
                raise self._bad(number, name, text, str(error)) from None
        if isinstance(readings := values["submit"], dict):
            self._dates.append((number, given["submit"], readings))
        else:
            self._first_in_seconds = self._first_in_seconds or number
        return TracedJob(**values)  # type: ignore[arg-type]

    def from_start(self, arrivals: list[TracedJob]) -> list[TracedJob]:
        """One date that can be read in only one way settles the order for all."""
        if not self._dates:
            return arrivals
        if self._first_in_seconds:
            raise self._bad(
                self._dates[0][0],
                "submit",
                self._dates[0][1],
                f"is a date, and row {self._first_in_seconds} has seconds",
            )
        orders = {True, False}
        for number, text, readings in self._dates:
            if not (orders := orders & readings.keys()):
                raise self._bad(
                    number,
                    "submit",
                    text,
                    "has its day and month in another order than the rows above",
                )
        for number, text, readings in self._dates:
            if len({readings[order] for order in orders}) > 1:
                ways = " or ".join(f"{reading:%B %-d}" for reading in readings.values())
                raise self._bad(
                    number, "submit", text, f"could be {ways}; save dates as 2026-01-31"
                )
        moments = [readings[min(orders)] for _, _, readings in self._dates]
        start = min(moments)
        return [
            row._replace(submit=(at - start).total_seconds())
            for row, at in zip(arrivals, moments, strict=True)
        ]

    def _parse(self, name: str, text: str) -> object:
        if name in ("submit", "duration"):
            value = cells.seconds(text, has_commas=self._has_commas)
            if value is None and not (name == "submit" and (readings := cells.times(text))):
                raise cells.BadCell(
                    "is not a number of seconds, or "
                    + ("a date and time" if name == "submit" else "a duration such as 1h30m")
                )
            return readings if value is None else value
        if name in ("cpu", "memory"):
            return cells.amount(text, has_commas=self._has_commas, resource=name)
        if name == "priority" and text in self._priorities:
            return self._priorities[text]
        if name in ("priority", "workers", "gpu"):
            return cells.whole(
                text,
                has_commas=self._has_commas,
                least={"priority": -(2**31), "workers": 1}.get(name, 0),
            )
        if name != "name":
            # Kubernetes has only lower-case names, and a spreadsheet capitalises as one types.
            return text.lower()
        # An apostrophe keeps a spreadsheet from running a cell, and is no part of it.
        return re.sub("^'(?=[-=+@])", "", text)

    def _bad(self, number: int, name: str, text: str, problem: str) -> BrokenFile:
        return BrokenFile(self._file, number, f"row {number}: {name} {shown(text)} {problem}")
