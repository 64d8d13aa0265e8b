"""The runs and the endings in a monitor's log of any length."""

import io
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from math import inf
from typing import BinaryIO

import msgspec
import orjson
import webencodings

from raykueue.errors import RaykueueError
from raykueue.history.runs import Run
from raykueue.k8s.objects import Obj, text_at, time_at
from raykueue.text import counted, listed
from raykueue.watch import run_lines
from raykueue.watch.log_lines import Line, lines_in
from raykueue.watch.run_lines import BadLine, Ending

_MIB = 2**20
# A year of 500,000 jobs is under half a GiB, and a log store's wrapping can make that 3 GiB.
LARGEST_LOG = 16 * 2**30
_LONGEST_LINE = 16 * _MIB
_SHOWN_NUMBERS = 10
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32768;
CREATE TABLE runs (uid, start, job, packed, PRIMARY KEY (uid, start));
CREATE TABLE endings (
    uid, occasion, number, time, kind, has_run, fields, PRIMARY KEY (uid, occasion)
);
"""
_RUN = msgspec.msgpack.Decoder(Run)


class BadLog(RaykueueError):
    def __init__(self, number: int | None, problem: str) -> None:
        super().__init__(f"line {number}: {problem}" if number else problem)
        self.number = number
        self.problem = problem


class Log:
    """Each run and each ending once, however many monitors logged it or copies of the log have it.

    That is known only at the last line, and a pipe cannot be read twice. So they wait in a
    temporary database, and not in memory.
    """

    def __init__(self, database: sqlite3.Connection, texts: Iterable[str]) -> None:
        self._database = database
        self._first, self._last = inf, -inf
        # The lines that may be the monitor's and cannot be read, and the numbers of the first few.
        self.unread = 0
        self._unread_numbers: list[int] = []
        database.executescript(_SCHEMA)
        for number, text in enumerate(texts, 1):
            self._take(number, text)
        if self._first == inf:
            raise self._without_lines()
        self._add_runs_from_endings()

    @property
    def first(self) -> datetime:
        """The time of its oldest line."""
        return datetime.fromtimestamp(self._first, UTC)

    @property
    def last(self) -> datetime:
        return datetime.fromtimestamp(self._last, UTC)

    @property
    def earliest(self) -> datetime:
        """The start of its oldest run, or its first line if that is older."""
        [start] = self._database.execute("SELECT min(start) FROM runs").fetchone()
        return datetime.fromtimestamp(min(self._first, inf if start is None else start), UTC)

    def runs(self) -> Iterator[Run]:
        return (run for _, run in self.runs_by_workload())

    def runs_by_workload(self) -> Iterator[tuple[str, Run]]:
        for uid, packed in self._database.execute("SELECT uid, packed FROM runs"):
            run = _RUN.decode(packed)
            # An older monitor named the kind only in the `ended` line.
            yield uid, run if run.kind else run._replace(kind=self._one("kind", "endings", uid))

    def endings(self) -> Iterator[Ending]:
        query = "SELECT uid, time, fields FROM endings ORDER BY number"
        for uid, time, fields in self._database.execute(query):
            at = datetime.fromtimestamp(time, UTC)
            yield run_lines.ending_in(
                orjson.loads(fields), at, self._one("job", "runs", uid) or uid
            )

    def traced(self) -> Iterator[tuple[int, Obj]]:
        """Yield the number and the fields of each `ended` line of work that ran."""
        query = "SELECT number, fields FROM endings WHERE has_run ORDER BY number"
        for number, fields in self._database.execute(query):
            yield number, orjson.loads(fields)

    def notices(self) -> Iterator[str]:
        if self.unread:
            more = " and more" if self.unread > _SHOWN_NUMBERS else ""
            numbers = listed(map(str, self._unread_numbers), _SHOWN_NUMBERS)
            yield f"left out {counted(self.unread, 'line')}, cut off or not JSON: {numbers}{more}"

    def _take(self, number: int, text: str) -> None:
        lines, has_unread = lines_in(text)
        if has_unread:
            self.unread += 1
            if self.unread <= _SHOWN_NUMBERS:
                self._unread_numbers.append(number)
        for line in lines:
            time = line.time.timestamp()
            self._first, self._last = min(self._first, time), max(self._last, time)
            try:
                if line.event == run_lines.RAN:
                    run = run_lines.run_in(line.fields)
                    self._add_run(text_at(line.fields, "uid") or run.job, run)
                elif line.event == run_lines.ENDED:
                    self._add_ending(number, line)
            except BadLine as error:
                raise BadLog(number, str(error)) from None

    def _add_run(self, uid: str, run: Run) -> None:
        row = uid, run.start.timestamp(), run.job, msgspec.msgpack.encode(run)
        self._database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", row)

    def _add_ending(self, number: int, line: Line) -> None:
        fields = line.fields
        if not (uid := text_at(fields, "uid")):
            raise BadLine('it has no "uid"')
        # A deactivated job that is resumed ends twice. The time of a line cannot tell the two
        # apart, as each of two monitors has its own.
        admitted, duration = time_at(fields, "admittedAt"), fields.get("duration")
        occasion = str(admitted.timestamp() if admitted else (fields.get("evictions"), duration))
        about = line.time.timestamp(), text_at(fields, "kind"), duration is not None
        row = uid, occasion, number, *about, orjson.dumps(fields)
        self._database.execute("INSERT OR IGNORE INTO endings VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def _add_runs_from_endings(self) -> None:
        self._database.execute(
            "CREATE TABLE runless AS SELECT uid, number, time, fields FROM endings "
            "WHERE has_run AND uid NOT IN (SELECT uid FROM runs)"
        )
        for uid, number, time, fields in self._database.execute("SELECT * FROM runless"):
            try:
                run = run_lines.last_run_in(orjson.loads(fields), datetime.fromtimestamp(time, UTC))
            except BadLine as error:
                raise BadLog(number, str(error)) from None
            self._add_run(uid, run)

    def _one(self, column: str, table: str, uid: str) -> str:
        row = self._database.execute(
            f"SELECT {column} FROM {table} WHERE uid = ?", [uid]
        ).fetchone()
        return str(row[0]) if row else ""

    def _without_lines(self) -> BadLog:
        if not self.unread:
            return BadLog(None, "it has no line of the monitor's log")
        return BadLog(
            self._unread_numbers[0],
            "it looks like the monitor's log, but no line is a whole JSON object with a time; "
            "save it with one object on each line, as jq -c does, or jq -c '.[]' for an array",
        )


@contextmanager
def read_log(texts: Iterable[str]) -> Iterator[Log]:
    """Read the lines of a file, such as an open one, in one pass."""
    try:
        # With no name, SQLite makes a file of its own, which goes when the process does.
        with closing(sqlite3.connect("")) as database:
            yield Log(database, texts)
    except sqlite3.OperationalError as error:
        problem = f"cannot keep its runs in a temporary file ({error}); TMPDIR says where that goes"
        raise BadLog(None, problem) from None


def pieces_in(stream: BinaryIO) -> Iterator[str]:
    """Yield a stream's text, about a MiB at a time."""
    try:
        yield from webencodings.iter_decode(_blocks(stream), webencodings.UTF8, "surrogateescape")[
            0
        ]
    except UnicodeDecodeError as error:
        raise BadLog(None, f"not valid {error.encoding}: {error.reason}") from None


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    for count, block in enumerate(iter(lambda: stream.read(_MIB), b"")):
        if count * _MIB >= LARGEST_LOG:
            raise BadLog(None, f"larger than the limit of {LARGEST_LOG // 2**30} GiB")
        yield block


def lines_of(pieces: Iterable[str]) -> Iterator[str]:
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for piece in pieces:
        *lines, rest = (rest + newlines.decode(piece)).split("\n")
        yield from lines
        if len(rest) > _LONGEST_LINE:
            problem = f"it has a line of over {_LONGEST_LINE // _MIB} MiB; save one object on each"
            raise BadLog(None, problem)
    yield rest
