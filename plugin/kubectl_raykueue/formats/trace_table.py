"""A table of jobs as text, under whichever separator and below whichever titles."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice

from kubectl_raykueue.formats.documents import BrokenFile
from raykueue.forecast.replaying.traces import TracedJob

# A file's format is told from this many characters.
TOP = 2**16
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50


class Table:
    """A table whose header is the row that has most of a trace's columns, or of those `named`."""

    def __init__(self, file: str, text: str, named: Iterable[str]) -> None:
        self._file, self._text = file, text
        known = {*TracedJob._fields, "jobid", *filter(None, named)}
        tops = [
            (separator, number, _names(row))
            for separator in _SEPARATORS
            for number, row in islice(_rows(text[:TOP], separator), _MOST_TITLE_ROWS)
        ]
        self.separator, self._header_row, self.header = max(
            tops, key=lambda top: len(known.intersection(top[-1]))
        )
        self.has_known_column = not known.isdisjoint(self.header)

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        for number, row in islice(_rows(self._text, self.separator), self._header_row, None):
            if any(row[len(self.header) :]):
                problem = "has more cells than the header, as when a number has a comma in it"
                raise BrokenFile(self._file, number, f"row {number} {problem}")
            if any(row) and _names(row) != self.header:
                yield number, dict(zip(self.header, row, strict=False))

    def bad_header(self, problem: str) -> BrokenFile:
        return BrokenFile(self._file, self._header_row, problem)


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number that a spreadsheet shows beside it."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return enumerate(([cell.strip().lstrip("\ufeff") for cell in row] for row in rows), 1)


def _names(row: list[str]) -> list[str]:
    return [cell.casefold() for cell in row]
