"""What each ClusterQueue and Cohort owned, and when."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from math import inf
from typing import NamedTuple

from msgspec import Struct

from raykueue.history.spans import Interval, common, joined


class Quota(Struct, frozen=True):
    """What one ClusterQueue or Cohort owned for a time. A later record ends an earlier one."""

    # "ClusterQueue" or "Cohort".
    kind: str
    name: str
    # The cohort that it was in, if any.
    parent: str
    # Its nominal GPUs on each of its flavors. None is quota that may or may not be GPUs.
    gpus: dict[str, int | None]
    # With no start it was always so, and with no end it still is.
    start: datetime | None = None
    end: datetime | None = None

    @property
    def interval(self) -> Interval:
        start = self.start.timestamp() if self.start else -inf
        return start, self.end.timestamp() if self.end else inf


class Owned(NamedTuple):
    """The GPUs of one flavor that one record gives, within a period."""

    # None for quota that a Cohort has itself.
    cluster_queue: str | None
    cohort: str
    flavor: str
    gpus: int
    interval: Interval

    @property
    def gpu_seconds(self) -> float:
        start, end = self.interval
        return self.gpus * (end - start)


# A time for which a queue was in one cohort. That is "" for none, and None if it is not known.
Stay = tuple[str | None, Interval]


class QuotaBook:
    """The quota of one period, arranged for looking up."""

    def __init__(self, quotas: Iterable[Quota], period: Interval) -> None:
        self.period = period
        self.owned: list[Owned] = []
        self._of_queue = defaultdict[str | None, list[Owned]](list)
        self._flavors = defaultdict[str, set[str]](set)
        stays = defaultdict[str, list[Stay]](list)
        for quota, interval in _in_force(quotas, period):
            queue = None if quota.kind == "Cohort" else quota.name
            cohort = quota.name if queue is None else quota.parent
            for flavor, gpus in quota.gpus.items():
                if gpus is not None:
                    self.owned.append(Owned(queue, cohort, flavor, gpus, interval))
                    self._of_queue[queue].append(self.owned[-1])
            if queue is not None:
                self._flavors[queue].update(quota.gpus)
                stays[queue].append((cohort, interval))
        self._stays = {queue: _without_holes(own, period) for queue, own in stays.items()}

    def owned_by(self, queue: str) -> list[Owned]:
        return self._of_queue.get(queue, [])

    def flavors_of(self, queue: str) -> set[str]:
        return self._flavors.get(queue, set())

    def stays_of(self, queue: str) -> list[Stay]:
        """Return the cohorts that a queue was in, which together cover the period."""
        return self._stays.get(queue) or [(None, self.period)]

    def known_times(self, queue: str, flavor: str) -> list[Interval]:
        """Return when it is known how many GPUs of that flavor the queue owned."""
        return joined(owned.interval for owned in self.owned_by(queue) if owned.flavor == flavor)


def _in_force(quotas: Iterable[Quota], period: Interval) -> list[tuple[Quota, Interval]]:
    """Return each record with its part of the period, the earliest first."""
    next_starts: dict[tuple[str, str], float] = {}
    records = []
    for quota in sorted(quotas, key=lambda quota: quota.interval, reverse=True):
        start, end = quota.interval
        end = min(end, next_starts.get((quota.kind, quota.name), inf))
        next_starts[quota.kind, quota.name] = start
        if interval := common((start, end), period):
            records.append((quota, interval))
    return records[::-1]


def _without_holes(stays: Iterable[Stay], period: Interval) -> list[Stay]:
    def filled() -> Iterator[Stay]:
        reached, last = period
        for cohort, (start, end) in stays:
            yield from ((None, (reached, start)), (cohort, (start, end)))
            reached = end
        yield None, (reached, last)

    whole: list[Stay] = []
    for cohort, (start, end) in filled():
        if start == end:
            continue
        if whole and whole[-1][0] == cohort:
            _, (start, _) = whole.pop()
        whole.append((cohort, (start, end)))
    return whole
