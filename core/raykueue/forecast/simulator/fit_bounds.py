"""Bounds on what preemption could free, which rule out much work with no search for victims."""

from collections import Counter
from collections.abc import Mapping

from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo

# For each flavor of a resource group, the most of each resource that could be had.
_GroupBounds = list[list[tuple[str, int]]]


class FitBounds:
    """Bounds that hold for as long as no work starts or stops."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._bounds: dict[tuple[QueueNode, int], list[_GroupBounds]] = {}
        self._borrowers: dict[ResourceNode, list[QueueNode]] = {}

    def ruled_out_at(self, info: WorkloadInfo) -> tuple[int, int] | None:
        """Return the indexes of a pod set, and of a resource group with no flavor it fits."""
        self._snapshot.effort += 1
        # A scale-up asks for less than its pod sets say, and so may partial admission.
        if info.workload.replaces:
            return None
        key = info.queue, info.priority
        if key not in self._bounds:
            self._bounds[key] = self._bounds_for(*key)
        # The workers come last, and are the likeliest not to fit.
        for index in reversed(range(len(info.pod_sets))):
            pod_set = info.pod_sets[index]
            if pod_set.min_count is not None:
                continue
            for group_index, group in enumerate(self._bounds[key]):
                if not _is_within_some_flavor(pod_set.usage, group):
                    return index, group_index
        return None

    def lacking(self, info: WorkloadInfo) -> list[str]:
        """Name a resource that it lacks on each flavor, if it is ruled out."""
        if not (ruled_out := self.ruled_out_at(info)):
            return []
        usage = info.pod_sets[ruled_out[0]].usage
        return [
            next(resource for resource, most in flavor if usage.get(resource, 0) > most)
            for flavor in self._bounds[info.queue, info.priority][ruled_out[1]]
        ]

    def _bounds_for(self, queue: QueueNode, priority: int) -> list[_GroupBounds]:
        self._snapshot.effort += len(queue.spec.quotas) // 4
        preemptible = self._preemptible(queue, priority)

        def most(key: FlavorResource) -> int:
            return min(queue.available(key) + preemptible[key], queue.maximum.get(key, 0))

        return [
            [
                [(resource, most(FlavorResource(flavor, resource))) for resource in group.resources]
                for flavor in group.flavors
            ]
            for group in queue.spec.groups
        ]

    def _preemptible(self, queue: QueueNode, priority: int) -> Counter[FlavorResource]:
        """Return no less than all that work of this priority in this queue may preempt."""
        policies = queue.spec.preemption
        usage = Counter[FlavorResource]()
        if policies.within_cluster_queue != NEVER:
            highest = priority if policies.goes_by_age else priority - 1
            for holder in self._snapshot.holders_in(queue):
                if holder.admission and holder.priority <= highest:
                    usage.update(holder.admission.usage)
        if policies.reclaim_within_cohort != NEVER:
            for borrower in self._borrowers_under(queue.root):
                if borrower is not queue:
                    usage.update(borrower.usage)
        return usage

    def _borrowers_under(self, root: ResourceNode) -> list[QueueNode]:
        if root not in self._borrowers:
            borrowers = [queue for queue in root.queues if any(map(queue.borrowed, queue.usage))]
            self._borrowers[root] = borrowers
        return self._borrowers[root]


def _is_within_some_flavor(usage: Mapping[str, int], group: _GroupBounds) -> bool:
    for flavor in group:
        for resource, most in flavor:
            if usage.get(resource, 0) > most:
                break
        else:
            return True
    return False
