"""This module adds up who held what, and for how long."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from raykueue.forecast.waits import mean, p95
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.runs import Held, Run

HOUR = 3600
SLICES = 96
UNKNOWN = "(not known)"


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
        return (queue.parent or "(no cohort)") if queue else UNKNOWN
    name: str = getattr(labels, "cluster_queue" if by == "queue" else by)
    return name or UNKNOWN


def own_gpus(state: ClusterState) -> Counter[tuple[str, str]]:
    """This gives each ClusterQueue's own quota on each flavor, as it is today."""
    quotas = Counter[tuple[str, str]]()
    for name, queue in state.cluster_queues.items():
        for (flavor, resource), quota in queue.quotas.items():
            quotas[name, flavor] += gpus({resource: quota.nominal})
    return quotas


class _Part(NamedTuple):
    """This is what one run held of one flavor within the period, in seconds from its start."""

    run: Run
    labels: Labels
    held: Held
    start: float
    end: float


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
    parts = list(_parts(runs, period))
    quotas = own_gpus(state)
    groups: dict[str, list[int]] = {}
    for index, part in enumerate(parts):
        if namespace in (None, part.run.namespace):
            groups.setdefault(group_of(state, by, part.labels), []).append(index)
    borrowed = _borrowed(parts, quotas) if has_every_run else {}
    rows = []
    for name, indexes in groups.items():
        row = _summed(name, [parts[index] for index in indexes], period)
        with_gpus = [index for index in indexes if parts[index].held.gpus]
        if with_gpus and all(index in borrowed for index in with_gpus):
            row.borrowed = sum(borrowed[index] for index in with_gpus) / HOUR
            queues = {parts[index].labels.cluster_queue for index in with_gpus}
            add_own_quota(row, _quota_of(state, quotas, by, name, queues), period)
        rows.append(row)
    return rows


def _quota_of(
    state: ClusterState,
    quotas: Mapping[tuple[str, str], int],
    by: str,
    name: str,
    used_queues: set[str],
) -> int:
    """A namespace or a user has the quota of the ClusterQueues that it ran in."""
    return sum(
        amount
        for (queue, flavor), amount in quotas.items()
        if (
            queue in used_queues
            if by in ("namespace", "user")
            else group_of(state, by, Labels("", queue, flavor)) == name
        )
    )


def add_own_quota(row: Usage, quota: float, period: Period) -> None:
    if quota and period.seconds and row.borrowed is not None:
        row.own_quota = quota
        row.own_quota_used = (row.gpu_hours - row.borrowed) * HOUR / (quota * period.seconds)


def _parts(runs: Iterable[Run], period: Period) -> Iterator[_Part]:
    for run in runs:
        start, end = ((moment - period.start).total_seconds() for moment in (run.start, run.end))
        if start <= period.seconds and (end > 0 or start == 0):
            for flavor, held in (run.held or {"": Held()}).items():
                labels = Labels(run.namespace, run.cluster_queue, flavor, run.user)
                yield _Part(run, labels, held, max(0, start), min(period.seconds, end))


def _summed(name: str, parts: Sequence[_Part], period: Period) -> Usage:
    # A run on several flavors has a part for each, and waited only once.
    begun = {id(part.run): part.run for part in parts if part.run.start >= period.start}
    waits: dict[str, float] = {}
    for run in begun.values():
        waits[run.job] = waits.get(run.job, 0) + run.wait

    def hours(amounts: Iterable[tuple[_Part, float]]) -> float:
        return sum(amount * (part.end - part.start) for part, amount in amounts) / HOUR

    devices = [(part, float(part.held.gpus)) for part in parts]
    cores = [(part, part.held.millicores / 1000) for part in parts]
    return Usage(
        name,
        jobs=len({part.run.job for part in parts}),
        gpu_hours=hours(devices),
        cpu_hours=hours(cores),
        lost=hours(pair for pair in devices if pair[0].run.was_preempted),
        mean_wait=mean(waits.values()),
        p95_wait=p95(waits.values()),
        gpu_curve=_curve(devices, period),
        cpu_curve=_curve(cores, period),
    )


def _curve(amounts: Iterable[tuple[_Part, float]], period: Period) -> list[float]:
    curve = [0.0] * SLICES
    if not (width := period.seconds / SLICES):
        return curve
    for part, amount in amounts:
        first, last = part.start / width, part.end / width
        for index in range(int(first), min(SLICES, int(last) + 1)):
            curve[index] += amount * (min(last, index + 1) - max(first, index))
    return curve


def _borrowed(parts: Sequence[_Part], quotas: Mapping[tuple[str, str], int]) -> dict[int, float]:
    """This gives the GPU-seconds that each part borrowed, by its index, where they are known.

    What a queue holds beyond its own quota is shared among its runs, by what each holds.
    """
    moments = sorted(
        (part.labels[1:3], at, change, index)
        for index, part in enumerate(parts)
        if part.held.gpus and part.labels[1:3] in quotas
        for at, change in ((part.start, -1), (part.end, 1))
    )
    borrowed = dict.fromkeys((index for *_, index in moments), 0.0)
    for key, changes in groupby(moments, key=lambda moment: moment[0]):
        # This is how long a GPU that was held from the start would have been a borrowed one.
        held, last, borrowed_seconds = 0, 0.0, 0.0
        for _, at, change, index in changes:
            if held > quotas[key]:
                borrowed_seconds += (at - last) * (held - quotas[key]) / held
            size = parts[index].held.gpus
            borrowed[index] += change * size * borrowed_seconds
            held, last = held - change * size, at
    return borrowed
