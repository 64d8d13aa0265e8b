"""Quick tests that rule out work which could not start even by preempting."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.preemption import Preemptor
from raykueue.scheduler.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import WorkloadInfo


class _Room(NamedTuple):
    """Of one resource on one flavor: what is free, and the most that preemption could make."""

    key: FlavorResource
    free: int
    most: int


class Hopes:
    """It holds for as long as nothing starts or stops."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._rooms: dict[tuple[QueueNode, int], list[list[list[_Room]]]] = {}
        self._borrowing: dict[ResourceNode, list[QueueNode]] = {}
        self._known: dict[object, bool] = {}

    def has_hope(self, info: WorkloadInfo) -> bool:
        """False only for work that is sure to fail."""
        return self._fits(info, searches=False)

    def has_good_hope(self, info: WorkloadInfo) -> bool:
        """Stricter, and nearly exact: each resource that it lacks must by itself have victims."""
        if info not in self._known:
            self._known[info] = self._fits(info, searches=not info.queue.has_topology)
        return self._known[info]

    def _fits(self, info: WorkloadInfo, searches: bool) -> bool:
        self._snapshot.effort += 1
        if (key := (info.queue, info.priority)) not in self._rooms:
            self._rooms[key] = list(self._groups(*key))
        for pod_set in () if info.workload.replaces else reversed(info.pod_sets):
            for flavors in self._rooms[key] if pod_set.min_count is None else ():
                if not any(self._suits(info, pod_set.usage, each, searches) for each in flavors):
                    return False
        return True

    def _suits(
        self, info: WorkloadInfo, usage: Mapping[str, int], rooms: list[_Room], searches: bool
    ) -> bool:
        for key, free, most in rooms:
            if (size := usage.get(key.resource, 0)) > free and (
                size > most or (searches and not self._has_victims(info, key, size))
            ):
                return False
        return True

    def _has_victims(self, info: WorkloadInfo, key: FlavorResource, size: int) -> bool:
        if (search := (info.queue, info.rank, key, size)) not in self._known:
            self._known[search] = bool(
                Preemptor(self._snapshot, info, {key: size}, [key]).targets()
            )
        return self._known[search]

    def _groups(self, queue: QueueNode, priority: int) -> Iterator[list[list[_Room]]]:
        """For each resource group, for each flavor, its resources."""
        policies, freed = queue.spec.preemption, Counter[FlavorResource]()
        for each in queue.workloads.values() if policies.within_cluster_queue != NEVER else ():
            if each.admission and each.priority < priority + policies.goes_by_age:
                freed.update(each.admission.usage)
        if policies.reclaim_within_cohort != NEVER:
            for other in self._borrowers(queue):
                freed.update(other.usage if other is not queue else {})
        self._snapshot.effort += len(queue.spec.quotas) // 4
        for group in queue.spec.groups:
            keys = (
                [FlavorResource(flavor, name) for name in group.resources]
                for flavor in group.flavors
            )
            yield [
                [
                    _Room(
                        key,
                        free := queue.available(key),
                        min(free + freed[key], queue.maximum.get(key, 0)),
                    )
                    for key in own
                ]
                for own in keys
            ]

    def _borrowers(self, queue: QueueNode) -> list[QueueNode]:
        if queue.root not in self._borrowing:
            self._borrowing[queue.root] = [
                it for it in queue.root.queues if any(map(it.borrowed, it.usage))
            ]
        return self._borrowing[queue.root]
