"""A quick test that rules out work which could not start even by preempting all that it may."""

from collections import Counter

from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.quota_tree import QueueNode
from raykueue.scheduler.workload_info import WorkloadInfo


class Hopes:
    """It holds for as long as nothing starts or stops."""

    def __init__(self) -> None:
        self._rooms: dict[tuple[QueueNode, int], list[list[dict[str, int]]]] = {}

    def has_hope(self, info: WorkloadInfo) -> bool:
        if (key := (info.queue, info.priority)) not in self._rooms:
            self._rooms[key] = self._room(*key)
        return bool(info.workload.replaces) or all(
            pod_set.min_count is not None
            or any(
                all(size <= room.get(name, size) for name, size in pod_set.usage.items())
                for room in flavors
            )
            for pod_set in info.pod_sets
            for flavors in self._rooms[key]
        )

    def _room(self, queue: QueueNode, priority: int) -> list[list[dict[str, int]]]:
        """For each flavor of each resource group, the most that it could have."""
        policies, freed = queue.spec.preemption, Counter[FlavorResource]()
        for each in queue.workloads.values() if policies.within_cluster_queue != NEVER else ():
            if each.admission and each.priority < priority + policies.goes_by_age:
                freed.update(each.admission.usage)
        for other in queue.root.queues if policies.reclaim_within_cohort != NEVER else ():
            if other is not queue and any(map(other.borrowed, other.usage)):
                freed.update(other.usage)

        def most(key: FlavorResource) -> int:
            return min(queue.available(key) + freed[key], queue.maximum.get(key, 0))

        return [
            [
                {name: most(FlavorResource(flavor, name)) for name in group.resources}
                for flavor in group.flavors
            ]
            for group in queue.spec.groups
        ]
