"""Who held what, and for how long: the one sum, whichever source its runs come from."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from math import inf

from raykueue.history.borrowing import Borrowing, Load
from raykueue.history.quota import Quota, QuotaBook, Stay
from raykueue.history.runs import Gap, Part, Run, parts_of
from raykueue.history.spans import HOUR, SLICES, Interval, Total, add_to_curve, common, joined
from raykueue.views.bounds import Bound, Figure, in_hours
from raykueue.views.usage_keys import Grouping, Names
from raykueue.views.usage_report import Job, Key, Period, Report, Usage, largest_first
from raykueue.views.usage_tally import Tally


def usage_in(
    runs: Iterable[Run],
    period: Period,
    by: Sequence[Key],
    namespace: str | None,
    quotas: Iterable[Quota],
    *,
    source: str,
    gaps: Iterable[Gap] = (),
    has_every_run: bool = True,
    may_have_lost_runs: bool = False,
    with_curves: bool = False,
) -> Report:
    """Sum the runs in one pass, in any order, and keep none of them.

    Give the runs of every namespace, also for a report on one: what a job borrowed depends on all
    that its queue held. Without `has_every_run`, nothing that rests on quota is given. If it
    `may_have_lost_runs`, at times that are not known, every row is marked as a gap would mark it.
    """
    interval = period.interval
    unseen = joined(both for gap in gaps if (both := common(gap.interval, interval)))
    book = QuotaBook(quotas, interval)
    summing = _Sum(
        Grouping(by),
        namespace,
        book,
        [interval] if may_have_lost_runs else unseen,
        with_curves=with_curves,
    )
    for number, run in enumerate(runs):
        summing.add(number, run)
    rows = largest_first(summing.rows(period, knows_quota=has_every_run))
    listed = [Gap(*(datetime.fromtimestamp(at, UTC) for at in gap)) for gap in unseen]
    return Report(rows, tuple(by), period, namespace, source, listed)


class _Sum:
    def __init__(
        self,
        grouping: Grouping,
        namespace: str | None,
        book: QuotaBook,
        gaps: Sequence[Interval],
        *,
        with_curves: bool,
    ) -> None:
        self._grouping, self._namespace, self._book, self._gaps = grouping, namespace, book, gaps
        self._with_curves = with_curves
        self._is_by_job = Key.JOB in grouping.by
        self._is_by_flavor = Key.FLAVOR in grouping.by
        # Only rows by cohort need a run to be cut where its queue moved.
        self._one_stay: list[Stay] = [] if Key.COHORT in grouping.by else [(None, book.period)]
        self._borrowing = Borrowing(book)
        self._tallies: dict[Names, Tally] = {}
        # The work of other namespaces, which has no row.
        self._others = Tally(0)
        # For each flavor's row, the work that may have been on it.
        self._unplaced: dict[Names, Tally] = {}

    def add(self, number: int, run: Run) -> None:
        queue = run.cluster_queue
        is_reported = self._namespace is None or self._namespace == run.namespace
        for part in parts_of(run):
            first, last = part.gpus.extent
            for cohort, stay in self._one_stay or self._book.stays_of(queue):
                start, end = stay
                # A period has its first moment, and not its last.
                if not (first < end and (last > start or first >= start)):
                    continue
                tally = self._count(number, run, part, cohort, stay) if is_reported else None
                if part.gpus.amount:
                    load = self._borrowing.load(queue, cohort, part.flavor, stay)
                    _hold(tally or self._others, queue, load, part, stay)

    def _count(
        self, number: int, run: Run, part: Part, cohort: str | None, stay: Interval
    ) -> Tally:
        names = self._names(run, cohort, part.flavor)
        if not (tally := self._tallies.get(names)):
            tally = self._tallies[names] = self._new_tally()
        tally.add(run, part, stay)
        job = hash((run.namespace, run.job))
        tally.jobs.add(job)
        # A run of several parts waited only once.
        is_new = run.wait is not None and tally.last_waiter != number
        if is_new and stay[0] <= run.start.timestamp() < stay[1]:
            tally.jobs.add_wait(job, run.wait or 0)
            tally.last_waiter = number
        if self._is_by_job:
            if not (tally.job and tally.job.kind):
                tally.job = Job(run.namespace, run.kind, run.name, run.job)
            tally.is_in_gap = tally.is_in_gap or self._may_have_run_unseen(run)
        if self._is_by_flavor and not part.flavor:
            for flavor in self._book.flavors_of(run.cluster_queue):
                possible = self._unplaced.setdefault(self._names(run, cohort, flavor), Tally(0))
                possible.add(run, part, stay)
        if self._with_curves:
            add_to_curve(tally.gpu_curve, part.gpus, self._book.period, stay)
            add_to_curve(tally.cpu_curve, part.cpus, self._book.period, stay)
        return tally

    def _names(self, run: Run, cohort: str | None, flavor: str) -> Names:
        job = f"{run.namespace}/{run.job}" if self._is_by_job else ""
        return self._grouping.names(run.namespace, run.cluster_queue, cohort, flavor, run.user, job)

    def _new_tally(self) -> Tally:
        # Any team may have had a job that came and went within a gap.
        tally = Tally(len(self._tallies) + 1, is_in_gap=bool(self._gaps) and not self._is_by_job)
        if self._with_curves:
            tally.gpu_curve, tally.cpu_curve = [0.0] * SLICES, [0.0] * SLICES
        return tally

    def _may_have_run_unseen(self, run: Run) -> bool:
        """Return whether there was a gap while the job waited or ran, or after it was evicted."""
        first = run.earliest.timestamp() - (run.wait or 0)
        last = inf if run.was_preempted or run.was_partly_preempted else run.latest.timestamp()
        index = bisect_left(self._gaps, first, key=lambda gap: gap[1])
        return index < len(self._gaps) and self._gaps[index][0] <= last

    def rows(self, period: Period, *, knows_quota: bool) -> Iterator[Usage]:
        grouping = self._grouping
        levels = {grouping.borrows_at, grouping.owns_at} if knows_quota else set()
        beyond = {level: self._borrowing.by_holder(level) for level in levels}
        while self._tallies:
            names, tally = self._tallies.popitem()
            if possible := self._unplaced.get(names):
                tally.allow_for(possible)
            row = tally.row(names)
            if knows_quota and tally.queues and not tally.lacks_quota:
                borrowed = beyond[grouping.borrows_at][tally.number]
                self._add_quota(
                    row, tally, borrowed, beyond[grouping.owns_at][tally.number], period
                )
            if job := tally.job:
                pairs = zip(grouping.by, names, strict=True)
                row.names = tuple(job.name if key == Key.JOB else name for key, name in pairs)
            yield row

    def _add_quota(
        self, row: Usage, tally: Tally, borrowed: Total, not_own: Total, period: Period
    ) -> None:
        used = row.gpu_hours
        if tally.without_quota and tally.without_quota >= tally.gpus.figure:
            return
        least, figure, most = borrowed.range
        is_open = used.bound and used.most is None
        row.borrowed = in_hours((least, figure, inf if is_open else most + tally.without_quota))
        over = in_hours(not_own.range)
        is_like_used = over.bound in (None, used.bound) and not tally.without_quota
        own_hours = used.value - over.value - tally.without_quota / HOUR
        owned = self._grouping.own_quota(self._book, row.names, tally.queues)
        row.set_own_quota(
            sum(quota.gpu_seconds for quota in owned) / period.seconds,
            Figure(own_hours, used.bound if is_like_used else Bound.ESTIMATE),
            period,
        )


def _hold(tally: Tally, queue: str, load: Load, part: Part, stay: Interval) -> None:
    span = part.gpus
    load.add(tally.number, span)
    tally.queues.add(queue)
    if not load.known:
        tally.lacks_quota = True
    elif load.has_holes:
        known = sum(span.seconds_in(interval)[1] for interval in load.known)
        tally.without_quota += span.amount * (span.seconds_in(stay)[1] - known)
