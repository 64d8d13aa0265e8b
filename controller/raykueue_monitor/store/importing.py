"""The import of a monitor's log. What the history has already is left as it is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Column, Connection, Table, delete, insert, select

from raykueue.client.monitor_log import Log
from raykueue.errors import RaykueueError
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.history.records import WorkRecord
from raykueue.history.runs import Run
from raykueue.history.spans import Interval
from raykueue.k8s.objects import Obj, text_at, time_at
from raykueue.kueue.workloads import ENDED
from raykueue.watch.run_lines import Ending
from raykueue_monitor.store import jobs, sight, spans, tables, traces
from raykueue_monitor.store.database import Database
from raykueue_monitor.store.news import Traced

T = TypeVar("T")

# The monitor goes on writing between two batches.
_BATCH = 1000


class Imported(NamedTuple):
    runs: int
    known_runs: int
    jobs: int


def import_log(database: Database, log: Log) -> Imported:
    with database.reading() as connection:
        if not sight.beginning(connection):
            raise RaykueueError(
                "the monitor has not begun this history yet; wait until it is ready"
            )
    runs = known = new_jobs = 0
    for some_runs in _batches(log.runs_by_workload()):
        with database.writing() as connection:
            added = _add_runs(connection, some_runs)
        runs, known = runs + added, known + len(some_runs) - added
    for endings in _batches(log.endings()):
        with database.writing() as connection:
            new_jobs += _add_jobs(connection, endings)
    for lines in _batches(fields for _, fields in log.traced()):
        with database.writing() as connection:
            _add_new(connection, tables.traced_jobs.c.workload, map(_traced, lines))
    # A line that could not be read may have been a run, so that time stays a gap.
    if not log.unread:
        with database.writing() as connection:
            _begin_earlier(connection, log.first.timestamp(), log.last.timestamp())
    return Imported(runs, known, new_jobs)


def _add_runs(connection: Connection, runs: Sequence[tuple[str, Run]]) -> int:
    span = tables.spans.c
    query = select(span.workload, span.earliest, span.latest)
    stored = defaultdict[str, list[Interval]](list)
    for uid, *extent in connection.execute(
        query.where(span.workload.in_([uid for uid, _ in runs]))
    ):
        stored[uid].append((extent[0], extent[1]))
    new = [
        (uid, run) for uid, run in runs if not any(_overlaps(run, extent) for extent in stored[uid])
    ]
    _add(connection, tables.spans, [row for uid, run in new for row in spans.rows_of(uid, run)])
    return len(new)


def _overlaps(run: Run, extent: Interval) -> bool:
    (first, last), start, end = extent, run.start.timestamp(), run.end.timestamp()
    return start == first or (start < last and first < end)


def _add_jobs(connection: Connection, endings: Sequence[Ending]) -> int:
    span = tables.spans.c
    query = select(span.job, span.submitted_by, span.ended).order_by(span.ended)
    rows = connection.execute(query.where(span.job.in_([it.job for it in endings]))).all()
    users, run_ends = {it.job: it.submitted_by for it in rows}, {it.job: it.ended for it in rows}

    def ended_at(ending: Ending) -> datetime:
        """A line is logged late if the monitor was away, while its run has Kueue's own time."""
        run_end = run_ends.get(ending.job, tables.OPEN)
        return tables.time_of(min(run_end, ending.ended.timestamp()))

    records = (
        WorkRecord(
            ending.job,
            ending.kind,
            ending.namespace,
            ending.name,
            ending.submitted or ending.ended,
            ending.outcome,
            users.get(ending.job, ""),
            ending.local_queue,
            ending.cluster_queue,
            finished_at=ended_at(ending) if ending.outcome in ENDED else None,
            # The history has every job that is still there, so this one went at some time since.
            deleted_at=ending.ended,
        )
        for ending in endings
    )
    return _add_new(connection, tables.jobs.c.uid, map(jobs.row_of, records))


def _traced(line: Obj) -> dict[str, Any]:
    cells = {field: line[field] for field in TracedJob._fields if field in line}
    cells |= {"namespace": text_at(line, "namespace"), "duration": round(float(line["duration"]))}
    uid, kind, queue, outcome = (
        text_at(line, key) for key in ("uid", "kind", "clusterQueue", "outcome")
    )
    created = time_at(line, "submit") or tables.time_of(0)
    return traces.row_of(Traced(uid, kind, queue, outcome, created, cells))


def _begin_earlier(connection: Connection, first: float, last: float) -> None:
    if first < (began := sight.beginning(connection)):
        connection.execute(delete(tables.gaps).where(tables.gaps.c.began == 0))
        sight.note_gap(connection, 0, first)
        sight.note_gap(connection, last, began)


def _add_new(connection: Connection, key: Column[str], rows: Iterable[dict[str, Any]]) -> int:
    by_key = {row[key.name]: row for row in rows}
    for stored in connection.scalars(select(key).where(key.in_(by_key))):
        del by_key[stored]
    _add(connection, key.table, list(by_key.values()))
    return len(by_key)


def _add(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(insert(table), rows)


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, _BATCH)), [])
