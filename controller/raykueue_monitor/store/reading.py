"""The history's answers: a page of records, one job's whole life, and a period's usage."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from heapq import nlargest
from math import inf
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, exists, func, select, tuple_

from raykueue.errors import RaykueueError
from raykueue.history.records import (
    KeptOutput,
    Overtaker,
    Overtaking,
    Preemption,
    QueueHistory,
    RunTime,
    WorkRecord,
)
from raykueue.history.runs import Gap, Run, gpus_in, parts_of
from raykueue.history.spans import Interval, total
from raykueue.kueue.workloads import Identity, State
from raykueue.text import counted, timestamp
from raykueue.views.usage import usage_in
from raykueue.views.usage_doubts import Doubts
from raykueue.views.usage_report import Key, Period, Report
from raykueue_monitor.store import jobs, sight, spans, tables, traces
from raykueue_monitor.store.database import Unavailable
from raykueue_monitor.store.quotas import quotas_between
from raykueue_monitor.store.tables import time_of

_MOST_STEPS = 5000
_MOST_NAMED = 5
_MOST_RUNS = 10_000
# A row takes about 2 KiB while it is summed, and the monitor has other work to do.
MOST_JOB_ROWS = 100_000


class Selection(NamedTuple):
    """Each field that is empty stands for any."""

    namespace: str | None = None
    kind: str = ""
    name: str = ""
    user: str = ""
    states: Sequence[str] = ()
    # It was there at some time between these.
    since: datetime | None = None
    until: datetime | None = None


class History:
    """One moment of the history. Work that is running is counted until `seen_until`."""

    def __init__(self, connection: Connection, now: datetime, *, is_up_to_date: bool) -> None:
        self._connection = connection
        self._now = now
        self._began = sight.beginning(connection)
        if not self._began:
            raise Unavailable("the monitor has not read the cluster yet")
        self.seen_until = now if is_up_to_date else time_of(sight.seen_until(connection))

    def records(
        self, selection: Selection, before: tuple[float, str] | None, limit: int
    ) -> list[WorkRecord]:
        """Return the newest first, from after that time of creation and UID."""
        job = tables.jobs.c
        wanted = {
            job.namespace: selection.namespace,
            func.lower(job.kind): selection.kind.lower(),
            job.name: selection.name,
            job.submitted_by: selection.user,
        }
        where = [column == value for column, value in wanted.items() if value]
        if selection.states:
            where.append(job.state.in_(selection.states))
        if selection.since:
            where.append(job.ended_at >= selection.since.timestamp())
        if selection.until:
            where.append(job.created < selection.until.timestamp())
        if before:
            where.append(tuple_(job.created, job.uid) < before)
        query = select(tables.jobs).where(*where).order_by(job.created.desc(), job.uid.desc())
        return self._with_use(
            list(map(jobs.record_in, self._connection.execute(query.limit(limit))))
        )

    def record(self, namespace: str, uid: str) -> WorkRecord | None:
        job = tables.jobs.c
        query = select(tables.jobs).where(job.uid == uid, job.namespace == namespace)
        if not (row := self._connection.execute(query).first()):
            return None
        [record] = self._with_use([jobs.record_in(row)])
        has_output = self._connection.scalar(select(exists().where(tables.outputs.c.job == uid)))
        return replace(
            record,
            efficiency=jobs.efficiency_of(self._connection, uid),
            timeline=tuple(jobs.timeline_of(self._connection, record, _MOST_STEPS)),
            has_output=bool(has_output),
        )

    def output(self, namespace: str, uid: str) -> KeptOutput | None:
        query = select(tables.outputs).where(
            tables.outputs.c.job == uid,
            tables.jobs.c.uid == tables.outputs.c.job,
            tables.jobs.c.namespace == namespace,
        )
        row = self._connection.execute(query).first()
        return KeptOutput(row.title, time_of(row.at), row.text) if row else None

    def overtaking(self, record: WorkRecord, shown: str | None) -> Overtaking | None:
        """Return what has overtaken waiting work. With `shown`, only that namespace is named."""
        if not (record.waiting_since and record.cluster_queue):
            return None
        span, since = tables.spans.c, record.waiting_since.timestamp()
        runs = spans.runs_where(
            self._connection,
            self.seen_until.timestamp(),
            span.earliest > since,
            span.began - span.waited > since,
            span.cluster_queue == record.cluster_queue,
            span.job != record.uid,
        )
        # Work that wants GPUs is not kept waiting by work that takes none.
        rivals = {run.job: run for run in runs if gpus_in(run.held) or not record.wants_gpus}
        if not rivals:
            return None
        latest = sorted(rivals.values(), key=lambda run: run.start, reverse=True)
        named = [run for run in latest if shown in (None, run.namespace)]
        teams = Counter((run.namespace, run.user) for run in named)
        teams["", ""] = len(latest) - len(named)
        return Overtaking(
            len(latest),
            max(gpus_in(run.held) for run in latest),
            [Overtaker(*team, count) for team, count in (+teams).most_common(_MOST_NAMED)],
            [Identity(run.kind, run.namespace, run.name) for run in named[:_MOST_NAMED]],
        )

    def usage(
        self,
        namespace: str | None,
        since: datetime | None,
        until: datetime | None,
        by: Sequence[Key],
        *,
        with_curves: bool,
    ) -> Report:
        span = tables.spans.c
        period = self._period(since, until)
        start, end = period.interval
        where = [span.latest >= start, span.earliest < end]
        own = [*where, span.namespace == namespace] if namespace else where
        if Key.JOB in by:
            count = self._connection.scalar(select(func.count(span.job.distinct())).where(*own))
            if count and count > MOST_JOB_ROWS:
                raise RaykueueError(
                    f"that period has {count:,} jobs, and one report by job can have "
                    f"{MOST_JOB_ROWS:,}; ask for a shorter period, or for one namespace"
                )
        if namespace and not {Key.COHORT, Key.FLAVOR} & {*by}:
            # What its work borrowed rests only on the queues that it ran in.
            queues = self._connection.scalars(select(span.cluster_queue).where(*own).distinct())
            where.append(span.cluster_queue.in_(queues.all()))
        doubts = Doubts(namespace)
        report = usage_in(
            doubts.noting(spans.runs_where(self._connection, self.seen_until.timestamp(), *where)),
            period,
            by,
            namespace,
            quotas_between(self._connection, period.start, period.end),
            source="history",
            gaps=self.gaps(period.start, period.end),
            with_curves=with_curves,
        )
        if jobs_cut := doubts.partly_known:
            report.notes.append(
                f"{counted(jobs_cut, 'job')} stopped while the monitor could not see. Each is "
                "counted until it was last seen."
            )
        report.notes += doubts.sentences(())
        return report

    def of_queue(
        self, queue: str, namespace: str | None, since: datetime, until: datetime
    ) -> QueueHistory:
        span, step, (start, end) = tables.spans.c, tables.steps.c, Period(since, until).interval
        where = [span.latest >= start, span.earliest < end, span.cluster_queue == queue]
        where += [span.namespace == namespace] if namespace else []
        every = spans.runs_where(self._connection, self.seen_until.timestamp(), *where)
        runs = nlargest(_MOST_RUNS, every, key=lambda run: run.end)
        victims = select(span.job).where(*where, span.was_preempted)
        query = select(step.job, step.at, step.preemptor).where(
            step.job.in_(victims), step.preemptor.is_not(None), step.at.between(start, end)
        )
        preemptions = [
            Preemption(job, time_of(at), msgspec.json.decode(by, type=Identity))
            for job, at, by in self._connection.execute(query.limit(_MOST_RUNS))
        ]
        quotas = quotas_between(self._connection, since, until)
        own = [quota for quota in quotas if (quota.kind, quota.name) == ("ClusterQueue", queue)]
        return QueueHistory(
            runs, len(runs) == _MOST_RUNS, preemptions, own, self.gaps(since, until)
        )

    def run_times(self, namespace: str | None) -> list[RunTime]:
        return traces.run_times(self._connection, namespace)

    def trace(
        self, namespace: str | None, period: Interval, after: tuple[float, str] | None, limit: int
    ) -> Sequence[Row[Any]]:
        return traces.page_of_trace(self._connection, namespace, period, after, limit)

    def gaps(self, since: datetime | None, until: datetime | None) -> list[Gap]:
        """Return those in that period. With no start, it begins with the history."""
        end = min(until or self._now, self._now)
        stored = sight.gaps_between(self._connection, since or time_of(self._began), end)
        return [*stored, Gap(self.seen_until, self._now)] if self.seen_until < end else stored

    def _period(self, since: datetime | None, until: datetime | None) -> Period:
        first_run = self._connection.scalar(select(func.min(tables.spans.c.earliest)))
        first = time_of(min(self._began, first_run or inf))
        start, end = max(since or first, first), min(until or self._now, self._now)
        if start > end:
            raise RaykueueError(
                f"the history has nothing in that period; it covers {timestamp(first)} to "
                f"{timestamp(self._now)}"
            )
        return Period(start, end)

    def _with_use(self, records: Sequence[WorkRecord]) -> list[WorkRecord]:
        uids = [record.uid for record in records]
        runs = defaultdict[str, list[Run]](list)
        of_these = tables.spans.c.job.in_(uids)
        for run in spans.runs_where(self._connection, self.seen_until.timestamp(), of_these):
            runs[run.job].append(run)
        sampled = tables.efficiencies.c
        query = select(sampled.job, sampled.utilization).where(sampled.job.in_(uids))
        utilizations = {job: mean for job, mean in self._connection.execute(query)}  # noqa: C416
        return [
            replace(_with_runs(record, runs[record.uid]), utilization=utilizations.get(record.uid))
            for record in records
        ]


def _with_runs(record: WorkRecord, runs: Sequence[Run]) -> WorkRecord:
    if not runs:
        # Kueue charges nothing for work outside it, and may have deleted an old job's Workload.
        is_unknown = not record.queue or record.has_ended or record.state == State.UNMANAGED
        zero = None if is_unknown else 0
        return replace(record, gpu_seconds=zero, least_gpu_seconds=zero, most_gpu_seconds=zero)
    least, figure, most = total(part.gpus for run in runs for part in parts_of(run))
    return replace(
        record,
        gpu_seconds=figure,
        least_gpu_seconds=least,
        most_gpu_seconds=None if most == inf else most,
        admitted_at=min(run.start for run in runs),
    )
