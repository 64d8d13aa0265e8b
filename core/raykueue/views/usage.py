"""Who held what, and for how long, in a row for each team."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from math import inf
from typing import NamedTuple

from msgspec import Struct

from raykueue.history.runs import Part, Run, parts_of
from raykueue.history.spans import HOUR, SLICES, Interval, Range, Span, beyond_quota, curve, total
from raykueue.history.waits import mean, p95
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names, may_be_gpus
from raykueue.views.bounds import Bound, Figure, in_hours

UNKNOWN = "(not known)"
NO_COHORT = "(no cohort)"


class Period(NamedTuple):
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return max(0, (self.end - self.start).total_seconds())

    @property
    def interval(self) -> Interval:
        return self.start.timestamp(), self.end.timestamp()

    def at(self, slice_index: float) -> datetime:
        return self.start + timedelta(seconds=self.seconds * slice_index / SLICES)


class Usage(Struct):
    """A row. What its source cannot know is None, and hours are GPU-hours unless they say."""

    name: str
    gpu_hours: Figure = Figure(0)
    cpu_hours: Figure = Figure(0)
    jobs: int | None = None
    borrowed: Figure | None = None
    idle: Figure | None = None
    lost: Figure | None = None
    # In GPUs, and the part of it that was used is from 0 to 1.
    own_quota: float | None = None
    own_quota_used: Figure | None = None
    mean_wait: Figure | None = None
    p95_wait: Figure | None = None
    # The mean GPUs and CPUs in each slice of the period.
    gpu_curve: list[float] = []
    cpu_curve: list[float] = []

    def set_own_quota(self, quota: float, own_hours: Figure, period: Period) -> None:
        if quota and period.seconds:
            share = own_hours.value * HOUR / (quota * period.seconds)
            self.own_quota, self.own_quota_used = quota, Figure(share, own_hours.bound)


class Report(NamedTuple):
    rows: Sequence[Usage]
    by: str
    period: Period
    source: str
    # Each is a sentence on what the source cannot know.
    notes: Sequence[str]


class GpuQuota(NamedTuple):
    # None for quota that a Cohort has itself.
    cluster_queue: str | None
    cohort: str
    flavor: str
    gpus: int

    def belongs_to(self, by: str, row: str, used_queues: Container[str] = ()) -> bool:
        """Return whether it is a row's own. A namespace or a user owns the queues it ran in."""
        if by == "cohort":
            return (self.cohort or NO_COHORT) == row
        return self.flavor == row if by == "flavor" else self.cluster_queue in used_queues


def gpu_quotas(state: ClusterState) -> Iterator[GpuQuota]:
    """Yield each ClusterQueue's and each Cohort's own quota on each flavor, as it is today."""
    names = gpu_names(state).counted
    for member in state.hierarchy.members:
        queue = None if member.kind == "Cohort" else member.name
        sizes, in_doubt = Counter[str](), set()
        for (flavor, resource), quota in member.quotas.items():
            sizes[flavor] += gpus({resource: quota.nominal}, names)
            if not gpus({resource: 1}, names) and may_be_gpus(state, resource):
                in_doubt.add(flavor)
        for flavor, size in sizes.items():
            # Quota under a name that cannot be told to be GPUs is unknown, and not 0.
            if size or flavor not in in_doubt:
                yield GpuQuota(queue, member.parent if queue else member.name, flavor, size)


def row_of(
    state: ClusterState, by: str, namespace: str, queue: str, flavor: str, user: str = ""
) -> str:
    if by == "cohort":
        stored = state.cluster_queues.get(queue)
        return (stored.parent or NO_COHORT) if stored else UNKNOWN
    return {"namespace": namespace, "queue": queue, "flavor": flavor, "user": user}[by] or UNKNOWN


def usage_in(
    state: ClusterState,
    runs: Iterable[Run],
    period: Period,
    by: str,
    namespace: str | None,
    *,
    has_every_run: bool,
) -> list[Usage]:
    """Return the rows. What a queue borrowed is known only from every run of every namespace."""
    interval = period.interval
    parts = [part for run in runs for part in parts_of(run) if _touches(part.gpus, interval)]
    groups = defaultdict[str, list[Part]](list)
    for part in parts:
        run = part.run
        if namespace in (None, run.namespace):
            name = row_of(state, by, run.namespace, run.cluster_queue, part.flavor, run.user)
            groups[name].append(part)
    quotas = list(gpu_quotas(state)) if has_every_run else []
    beyond = _borrowed(parts, quotas, by, interval)
    # A flavor borrows from nobody, so its row says what the queues borrowed of it.
    borrowed = _borrowed(parts, quotas, "queue", interval) if by == "flavor" else beyond
    unplaced = groups.get(UNKNOWN, []) if by == "flavor" else []
    rows = []
    for name, own in groups.items():
        row = _summed(name, own, _may_be_on(state, name, unplaced), period)
        rows.append(row)
        with_gpus = [part for part in own if part.gpus.amount]
        if not (with_gpus and all(part in borrowed for part in with_gpus)):
            continue
        used, lent = row.gpu_hours, _added(borrowed, with_gpus)
        is_open = used.bound and used.most is None
        row.borrowed = in_hours(lent._replace(most=inf) if is_open else lent)
        over = in_hours(_added(beyond, with_gpus))
        bound = used.bound if over.bound in (None, used.bound) else Bound.ESTIMATE
        queues = {part.run.cluster_queue for part in with_gpus}
        size = sum(quota.gpus for quota in quotas if quota.belongs_to(by, name, queues))
        row.set_own_quota(size, Figure(used.value - over.value, bound), period)
    return rows


def _touches(span: Span, period: Interval) -> bool:
    (first, last), (start, end) = span.extent, period
    # A period has its first moment, and not its last.
    return first < end and (last > start or first >= start)


def _may_be_on(state: ClusterState, flavor: str, unplaced: Iterable[Part]) -> list[Part]:
    queues = {name for name, queue in state.cluster_queues.items() if flavor in queue.flavors}
    return [part for part in unplaced if part.run.cluster_queue in queues]


def _added(ranges: Mapping[Part, Range], parts: Iterable[Part]) -> Range:
    return Range(*map(sum, zip(*(ranges[part] for part in parts), strict=True)))


def _summed(name: str, parts: Sequence[Part], perhaps: Sequence[Part], period: Period) -> Usage:
    """Return the row of `parts`. It is not known whether those in `perhaps` belong in it."""
    interval = period.interval

    def hours(sure: Iterable[Span], possible: Iterable[Span]) -> Figure:
        seconds = total(sure, interval)
        return in_hours(seconds._replace(most=seconds.most + total(possible, interval).most))

    devices, cores = [part.gpus for part in parts], [part.cpus for part in parts]
    maybe_lost = [part.gpus for part in (*parts, *perhaps) if part.run.was_partly_preempted]
    maybe_lost += (part.gpus for part in perhaps if part.run.was_preempted)
    # A run on several flavors has a part for each, and waited only once.
    runs = {id(part.run): part.run for part in parts}.values()
    waits = defaultdict[str, float](float)
    for run in runs:
        if period.start <= run.start < period.end:
            waits[run.job] += run.wait
    # A wait is what is left of a job's age once its runs are taken off.
    bound = Bound.ESTIMATE if any(run.is_partial and run.window for run in runs) else None
    return Usage(
        name,
        gpu_hours=hours(devices, (part.gpus for part in perhaps)),
        cpu_hours=hours(cores, (part.cpus for part in perhaps)),
        jobs=len({run.job for run in runs}),
        lost=hours((part.gpus for part in parts if part.run.was_preempted), maybe_lost),
        mean_wait=Figure(mean(waits.values()), bound) if waits else None,
        p95_wait=Figure(p95(waits.values()), bound) if waits else None,
        gpu_curve=curve(devices, interval),
        cpu_curve=curve(cores, interval),
    )


def _borrowed(
    parts: Iterable[Part], quotas: Iterable[GpuQuota], by: str, period: Interval
) -> dict[Part, Range]:
    """Return the GPU-seconds that each part borrowed, where they are known."""
    # What is lent within a row is still its own, so the row's quotas on a flavor are one pool.
    pools = defaultdict[object, list[GpuQuota]](list)
    for quota in quotas:
        if by == "flavor":
            pools[quota.flavor].append(quota)
        elif by == "cohort" and quota.cohort:
            pools[quota.cohort, quota.flavor].append(quota)
        else:
            pools[quota].append(quota)
    held_in = defaultdict[tuple[str | None, str], list[Part]](list)
    for part in parts:
        if part.gpus.amount:
            held_in[part.run.cluster_queue, part.flavor].append(part)
    borrowed = {}
    for pool in pools.values():
        own = [part for quota in pool for part in held_in[quota.cluster_queue, quota.flavor]]
        # A run whose flavor is not known may have made those of any flavor borrow.
        unplaced = [part for quota in pool for part in held_in[quota.cluster_queue, ""]]
        size = sum(quota.gpus for quota in pool)
        widest = {part: Span(*part.gpus.extent, part.gpus.amount) for part in own + unplaced}
        crowded = set(_beside_other_jobs(widest))
        fixed = {part: part.gpus for part in own if _is_fixed(part, crowded, period)}
        smallest = {part: Span(span.start, span.end, span.smallest) for part, span in fixed.items()}
        least, most = (beyond_quota(spans, size, period) for spans in (smallest, widest | fixed))
        for part, seconds in beyond_quota({part: part.gpus for part in own}, size, period).items():
            borrowed[part] = Range(least.get(part, 0), seconds, most[part])
    return borrowed


def _is_fixed(part: Part, crowded: Container[Part], period: Interval) -> bool:
    """Return whether it makes no difference where in its window a part lay."""
    if not part.run.window:
        return True
    seconds = part.gpus.seconds_in(period)
    return seconds.least == seconds.most and part not in crowded


def _beside_other_jobs(spans: Mapping[Part, Span]) -> Iterator[Part]:
    """Yield the parts in each unbroken stretch of time that has more than one job."""
    stretches: list[list[Part]] = []
    end = -inf
    for part in sorted(spans, key=lambda part: spans[part].extent):
        if spans[part].start >= end:
            stretches.append([])
        stretches[-1].append(part)
        end = max(end, spans[part].end)
    for stretch in stretches:
        if len({part.run.job for part in stretch}) > 1:
            yield from stretch
