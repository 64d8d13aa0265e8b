"""This module adds up who held what, and for how long."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from math import inf
from typing import NamedTuple

from msgspec import Struct

from raykueue.forecast.replaying.waits import mean, p95
from raykueue.kueue.cohorts import CohortMember
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names, may_be_gpus
from raykueue.state.runs import Held, Run
from raykueue.views.bounds import Bound, Range

HOUR = 3600
SLICES = 96
UNKNOWN = "(not known)"
NO_COHORT = "(no cohort)"


class Period(NamedTuple):
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return max(0, (self.end - self.start).total_seconds())

    def at(self, slice_index: float) -> datetime:
        return self.start + timedelta(seconds=self.seconds * slice_index / SLICES)


class Usage(Struct):
    """Each figure that its source cannot know is None. Hours are GPU-hours unless they say."""

    name: str
    jobs: int | None = None
    gpu_hours: float = 0
    cpu_hours: float = 0
    borrowed: float | None = None
    idle: float | None = None
    lost: float | None = None
    # This is in GPUs, and the part of it that was used is from 0 to 1.
    own_quota: float | None = None
    own_quota_used: float | None = None
    mean_wait: float | None = None
    p95_wait: float | None = None
    # These are the mean GPUs and CPUs in each slice of the period.
    gpu_curve: list[float] = []
    cpu_curve: list[float] = []
    # The figures that are not exact, by the names of their fields.
    bounds: dict[str, Bound] = {}
    # What is sure of `gpu_hours`, where that is not exact.
    least_gpu_hours: float | None = None
    most_gpu_hours: float | None = None

    def mark(self, bound: Bound | None, *figures: str) -> None:
        if bound:
            self.bounds |= {name: bound for name in figures if getattr(self, name) is not None}


class Report(NamedTuple):
    rows: Sequence[Usage]
    by: str
    period: Period
    source: str
    # Each is a sentence on what the source cannot know.
    notes: Sequence[str]


class Labels(NamedTuple):
    namespace: str
    cluster_queue: str
    flavor: str
    user: str = ""


def group_of(state: ClusterState, by: str, labels: Labels) -> str:
    if by == "cohort":
        queue = state.cluster_queues.get(labels.cluster_queue)
        return (queue.parent or NO_COHORT) if queue else UNKNOWN
    name: str = getattr(labels, "cluster_queue" if by == "queue" else by)
    return name or UNKNOWN


def own_gpus(state: ClusterState, members: Iterable[CohortMember]) -> Counter[tuple[str, str]]:
    """Return each member's own quota on each flavor, as it is today."""
    names = gpu_names(state).counted
    quotas = Counter[tuple[str, str]]()
    in_doubt = set()
    for member in members:
        for (flavor, resource), quota in member.quotas.items():
            quotas[member.name, flavor] += gpus({resource: quota.nominal}, names)
            if not gpus({resource: 1}, names) and may_be_gpus(state, resource):
                in_doubt.add((member.name, flavor))
    # Quota under a name that cannot be told to be GPUs is unknown, and not 0.
    return Counter({key: size for key, size in quotas.items() if size or key not in in_doubt})


def cohorts_gpus(state: ClusterState, by: str, name: str) -> int:
    """Return the part of a row's quota that belongs to Cohorts, and to none of their queues."""
    quotas = own_gpus(state, state.cohorts.values()) if by in ("cohort", "flavor") else {}
    return sum(size for key, size in quotas.items() if key[by == "flavor"] == name)


class _Part(NamedTuple):
    """What one run held of one flavor within the period, in seconds from its start."""

    run: Run
    labels: Labels
    held: Held
    least_held: Held
    start: float
    end: float
    # It lay somewhere between these, which are `start` and `end` if its time is known.
    earliest: float
    latest: float
    # The least and the most of its seconds that can have been within the period.
    shortest: float
    longest: float


# The name of the quota that a ClusterQueue's work on a flavor is set against, and its size.
_Pools = Mapping[tuple[str, str], tuple[str, int]]


def usage_in(
    state: ClusterState,
    runs: Iterable[Run],
    period: Period,
    by: str,
    namespace: str | None,
    *,
    has_every_run: bool,
) -> list[Usage]:
    """What a queue borrowed can be told only from all of its runs, of whichever namespace."""
    parts = [part for run in runs for part in _parts(run, period)]
    quotas = own_gpus(state, state.cluster_queues.values())
    groups: dict[str, list[int]] = {}
    for index, part in enumerate(parts):
        if namespace in (None, part.run.namespace):
            groups.setdefault(group_of(state, by, part.labels), []).append(index)
    beyond = _borrowed(parts, _pools(state, quotas, by)) if has_every_run else {}
    # A flavor borrows from nobody, so its row says what the queues borrowed of it.
    borrowed = _borrowed(parts, _pools(state, quotas, "")) if by == "flavor" and beyond else beyond
    unplaced = [parts[index] for index in groups.get(UNKNOWN, ())] if by == "flavor" else []
    rows = []
    for name, indexes in groups.items():
        own = [parts[index] for index in indexes]
        row = _summed(name, own, _may_be_on(state, name, unplaced), period)
        with_gpus = [index for index in indexes if parts[index].held.gpus]
        if with_gpus and all(index in borrowed for index in with_gpus):
            lent, over = (_hours(of[index] for index in with_gpus) for of in (borrowed, beyond))
            if row.bounds.get("gpu_hours") and row.most_gpu_hours is None:
                lent = lent._replace(most=inf)
            row.borrowed = lent.figure
            row.mark(lent.bound, "borrowed")
            queues = {parts[index].labels.cluster_queue for index in with_gpus}
            quota = _quota_of(state, quotas, by, name, queues)
            add_own_quota(row, quota, row.gpu_hours - over.figure, period)
            bound = row.bounds.get("gpu_hours")
            row.mark(bound if over.bound in (None, bound) else Bound.ESTIMATE, "own_quota_used")
        rows.append(row)
    return rows


def _may_be_on(state: ClusterState, flavor: str, unplaced: Iterable[_Part]) -> list[_Part]:
    queues = {name for name, queue in state.cluster_queues.items() if flavor in queue.flavors}
    return [part for part in unplaced if part.labels.cluster_queue in queues]


def _pools(state: ClusterState, quotas: Mapping[tuple[str, str], int], by: str) -> _Pools:
    """Return the pools for rows of that kind. What is lent within a row is still its own."""
    of_cohorts = own_gpus(state, state.cohorts.values())
    names = {}
    sizes = Counter[str]()
    for (queue, flavor), size in quotas.items():
        cohort = state.cluster_queues[queue].parent
        if by == "flavor":
            name, shared = flavor, cohorts_gpus(state, by, flavor)
        elif by == "cohort" and cohort:
            name, shared = f"{cohort}/{flavor}", of_cohorts[cohort, flavor]
        else:
            name, shared = f"/{queue}/{flavor}", 0
        names[queue, flavor] = name
        sizes[name] = sizes.get(name, shared) + size
    return {key: (name, sizes[name]) for key, name in names.items()}


def _quota_of(
    state: ClusterState,
    quotas: Mapping[tuple[str, str], int],
    by: str,
    name: str,
    used_queues: set[str],
) -> int:
    """A namespace or a user has the quota of the ClusterQueues that it ran in."""
    return cohorts_gpus(state, by, name) + sum(
        amount
        for (queue, flavor), amount in quotas.items()
        if (
            queue in used_queues
            if by in ("namespace", "user")
            else group_of(state, by, Labels("", queue, flavor)) == name
        )
    )


def add_own_quota(row: Usage, quota: float, own_hours: float, period: Period) -> None:
    if quota and period.seconds:
        row.own_quota = quota
        row.own_quota_used = own_hours * HOUR / (quota * period.seconds)


def _parts(run: Run, period: Period) -> Iterator[_Part]:
    def offsets(*moments: datetime) -> list[float]:
        return [(moment - period.start).total_seconds() for moment in moments]

    def clipped(*times: float) -> list[float]:
        return [min(period.seconds, max(0, time)) for time in times]

    steps = [(run.start, run.held), *run.changes]
    ends = [*(at for at, _ in run.changes), run.end]
    for index, ((since, holding), until) in enumerate(zip(steps, ends, strict=True)):
        start, end = offsets(since, until)
        first, last = offsets(*run.window) if run.window else (start, end)
        # A period has its first moment, and not its last.
        if first >= period.seconds or (last <= 0 and first < 0):
            continue
        earliest, latest = clipped(first, last)
        outside = (last - first) - (latest - earliest)
        shortest, longest = max(0, end - start - outside), min(end - start, latest - earliest)
        start, end = clipped(start, end)
        least = holding if index or run.least_held is None else run.least_held
        for flavor, held in (holding or {"": Held()}).items():
            labels = Labels(run.namespace, run.cluster_queue, flavor, run.user)
            sizes = held, least.get(flavor, Held())
            yield _Part(run, labels, *sizes, start, end, earliest, latest, shortest, longest)


def _hours(seconds: Iterable[Range]) -> Range:
    return Range(*(sum(column) / HOUR for column in zip(Range(0, 0, 0), *seconds, strict=True)))


def _seconds(part: _Part, size: Callable[[Held], float]) -> Range:
    most = inf if part.run.is_partial else size(part.held) * part.longest
    figure = size(part.held) * (part.end - part.start)
    return Range(size(part.least_held) * part.shortest, figure, most)


def _gpu_seconds(part: _Part) -> Range:
    seconds = _seconds(part, lambda held: held.gpus)
    return seconds._replace(most=inf) if part.held.may_have_more_gpus else seconds


def _cpu_seconds(part: _Part) -> Range:
    return _seconds(part, lambda held: held.millicores / 1000)


def _summed(name: str, parts: Sequence[_Part], perhaps: Sequence[_Part], period: Period) -> Usage:
    """Return the row of `parts`. It is not known whether those in `perhaps` belong in it."""
    # A run on several flavors has a part for each, and waited only once.
    begun = {id(it.run): it.run for it in parts if period.start <= it.run.start < period.end}
    waits: dict[str, float] = {}
    for run in begun.values():
        waits[run.job] = waits.get(run.job, 0) + run.wait

    def hours(of: Callable[[_Part], Range], sure: Iterable[_Part], other: Iterable[_Part]) -> Range:
        return _hours([*map(of, sure), *(Range(0, 0, of(part).most) for part in other)])

    devices, cores = (hours(of, parts, perhaps) for of in (_gpu_seconds, _cpu_seconds))
    lost = hours(
        _gpu_seconds,
        (part for part in parts if part.run.was_preempted),
        [
            *(part for part in (*parts, *perhaps) if part.run.was_partly_preempted),
            *(part for part in perhaps if part.run.was_preempted),
        ],
    )
    row = Usage(
        name,
        jobs=len({part.run.job for part in parts}),
        gpu_hours=devices.figure,
        cpu_hours=cores.figure,
        lost=lost.figure,
        mean_wait=mean(waits.values()),
        p95_wait=p95(waits.values()),
        gpu_curve=_curve(((part, part.held.gpus) for part in parts), period),
        cpu_curve=_curve(((part, part.held.millicores / 1000) for part in parts), period),
    )
    for figure, known in (("gpu_hours", devices), ("cpu_hours", cores), ("lost", lost)):
        row.mark(known.bound, figure)
    if devices.bound:
        row.least_gpu_hours = devices.least
        row.most_gpu_hours = None if devices.most == inf else devices.most
    # A wait is what is left of a job's age once its runs are taken off.
    if any(part.run.is_partial and part.run.window for part in parts):
        row.mark(Bound.ESTIMATE, "mean_wait", "p95_wait")
    return row


def _curve(amounts: Iterable[tuple[_Part, float]], period: Period) -> list[float]:
    curve = [0.0] * SLICES
    if not (width := period.seconds / SLICES):
        return curve
    for part, amount in amounts:
        first, last = part.start / width, part.end / width
        for index in range(int(first), min(SLICES, int(last) + 1)):
            curve[index] += amount * (min(last, index + 1) - max(first, index))
    return curve


class _Span(NamedTuple):
    pool: tuple[str, int]
    start: float
    end: float
    gpus: int
    part: int


def _borrowed(parts: Sequence[_Part], pools: _Pools) -> dict[int, Range]:
    """Return the GPU-seconds that each part borrowed, by its index, where they are known."""
    flavors_of: dict[str, list[tuple[str, int]]] = {}
    for (queue, _), pool in pools.items():
        flavors_of.setdefault(queue, []).append(pool)
    placed, widest = [], []
    for index, part in enumerate(parts):
        if not (size := part.held.gpus):
            continue
        queue, flavor = part.labels[1:3]
        if own := pools.get((queue, flavor)):
            placed.append(_Span(own, part.start, part.end, size, index))
        # A run whose flavor is not known may have made those of any flavor borrow.
        for pool in [own] if own else [] if flavor else flavors_of.get(queue, []):
            widest.append(_Span(pool, part.earliest, part.latest, size, index))
    crowded = set(_beside_other_jobs(parts, widest))

    def is_fixed(span: _Span) -> bool:
        """Return whether it makes no difference where in its window a part lay."""
        part = parts[span.part]
        is_within = part.shortest == part.longest
        return not part.run.window or (is_within and span.part not in crowded)

    fixed = {span.part: span for span in placed if is_fixed(span)}
    least = _beyond_quota(it._replace(gpus=parts[it.part].least_held.gpus) for it in fixed.values())
    most = _beyond_quota(fixed.get(span.part, span) for span in widest)
    return {
        index: Range(least.get(index, 0), seconds, most[index])
        for index, seconds in _beyond_quota(placed).items()
    }


def _beside_other_jobs(parts: Sequence[_Part], spans: Iterable[_Span]) -> Iterator[int]:
    """Yield the parts in each unbroken stretch of a pool's time that has more than one job."""
    stretches: list[list[int]] = []
    pool, end = None, 0.0
    for span in sorted(spans):
        if span.pool != pool or span.start >= end:
            stretches.append([])
            pool, end = span.pool, span.end
        stretches[-1].append(span.part)
        end = max(end, span.end)
    for stretch in stretches:
        if len({parts[index].run.job for index in stretch}) > 1:
            yield from stretch


def _beyond_quota(spans: Iterable[_Span]) -> dict[int, float]:
    """Share what each pool holds beyond its quota among its parts, by what each holds."""
    moments = sorted(
        (span.pool, at, change, span.gpus, span.part)
        for span in spans
        for at, change in ((span.start, -1), (span.end, 1))
    )
    borrowed = dict.fromkeys((index for *_, index in moments), 0.0)
    for (_, quota), changes in groupby(moments, key=lambda moment: moment[0]):
        # This is how long a GPU that was held from the start would have been a borrowed one.
        held, last, borrowed_seconds = 0, 0.0, 0.0
        for _, at, change, size, index in changes:
            if held > quota:
                borrowed_seconds += (at - last) * (held - quota) / held
            borrowed[index] += change * size * borrowed_seconds
            held, last = held - change * size, at
    return borrowed
