"""Bounds on what preemption could free, which rule out much work with no search for victims."""

from collections.abc import Mapping
from typing import NamedTuple

from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.fair_sharing import Rank, most_borrowed_at
from raykueue.scheduler.share_order import borrowers_in


class RuledOut(NamedTuple):
    """The indexes of a pod set, and of a resource group with no flavor that it could get."""

    pod_set: int
    group: int
    # Then the same goes for all work of its queue and priority that asks for as many.
    by_accelerators: bool


class FitBounds:
    """Bounds that hold for as long as no work starts or stops."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._bounds: dict[tuple[QueueNode, int, FlavorResource], int] = {}
        self._used_by_borrowers: dict[tuple[ResourceNode, FlavorResource], int] = {}
        self._plenty: dict[QueueNode, dict[str, int]] = {}

    def plenty_in(self, queue: QueueNode) -> Mapping[str, int]:
        """Return how much of each resource any flavor has, with no node above having to borrow."""
        if queue not in self._plenty:
            self._snapshot.effort += len(queue.spec.quotas) // 2
            plenty = self._plenty[queue] = {}
            for node in queue.lineage():
                for key in queue.spec.quotas:
                    unused = node.subtree[key] - node.usage.get(key, 0)
                    if unused <= plenty.get(key.resource, unused):
                        plenty[key.resource] = unused
        return self._plenty[queue]

    def ruled_out_at(self, info: WorkloadInfo) -> RuledOut | None:
        self._snapshot.effort += 1
        # A scale-up asks for less than its pod sets say, and so may partial admission.
        if info.workload.replaces:
            return None
        # The workers come last, and are the likeliest not to fit.
        for index in reversed(range(len(info.pod_sets))):
            pod_set = info.pod_sets[index]
            if pod_set.min_count is not None:
                continue
            for group_index, flavors in enumerate(info.queue.keys_by_group):
                by_accelerators = True
                for keys in flavors:
                    if not (lacking := self._lacking(info, pod_set.usage, keys)):
                        break
                    by_accelerators = by_accelerators and "/" in lacking
                else:
                    return RuledOut(index, group_index, by_accelerators)
        return None

    def _lacking(
        self, info: WorkloadInfo, usage: Mapping[str, int], keys: list[FlavorResource]
    ) -> str | None:
        queue = info.queue
        for key in keys:
            if size := usage.get(key.resource):
                known = queue, info.workload.priority, key
                if (most := self._bounds.get(known)) is None:
                    # Most work lacks accelerators or nothing, so the rest seldom needs a bound.
                    if "/" not in key.resource and size <= self.plenty_in(queue)[key.resource]:
                        continue
                    most = self._bounds[known] = self._most(*known)
                if size > most:
                    return key.resource
        return None

    def _most(self, queue: QueueNode, priority: int, key: FlavorResource) -> int:
        """Return no less than all that work of this priority in this queue could come by."""
        self._snapshot.effort += 2
        policies, maximum = queue.spec.preemption, queue.maximum.get(key, 0)
        freed = 0
        if policies.within_cluster_queue != NEVER:
            highest = priority if policies.goes_by_age else priority - 1
            freed = self._snapshot.held_up_to(queue, highest).get(key, 0)
        most = queue.available(key) + freed
        if most >= maximum or policies.reclaim_within_cohort == NEVER or not queue.parent:
            return min(most, maximum)
        if not self._snapshot.state.fair_sharing:
            return min(most + self._held_by_others(queue, queue.root, key), maximum)
        outside = 0
        if queue.parent is not queue.root:
            outside = self._held_by_others(queue, queue.root, key)
            outside -= self._held_by_others(queue, queue.parent, key)
        # A sibling loses work only while its share is no lower than the preemptor's.
        limit = most_borrowed_at(queue, key.resource, self._highest_beside(queue))
        fair = queue.subtree[key] + limit - (queue.usage.get(key, 0) - freed - outside)
        most += outside
        if fair > most:
            most = min(fair, most + self._held_by_others(queue, queue.parent, key))
        return min(most, maximum)

    def _held_by_others(self, queue: QueueNode, cohort: ResourceNode, key: FlavorResource) -> int:
        """Return all that is used by the other queues beneath the Cohort that borrow anything."""
        if (cohort, key) not in self._used_by_borrowers:
            borrowers = self._borrowers_beneath(cohort)
            self._snapshot.effort += len(borrowers) // 8
            self._used_by_borrowers[cohort, key] = sum(each.usage.get(key, 0) for each in borrowers)
        own = queue.usage.get(key, 0) if queue.borrows else 0
        return self._used_by_borrowers[cohort, key] - own

    def _borrowers_beneath(self, cohort: ResourceNode) -> list[ResourceNode]:
        if cohort.height == 1:
            return [child for _, _, child in borrowers_in(self._snapshot, cohort)]
        return [queue for queue in cohort.queues if queue.borrows]

    def _highest_beside(self, queue: QueueNode) -> Rank:
        assert queue.parent
        for rank, _, node in reversed(borrowers_in(self._snapshot, queue.parent)):
            if node is not queue:
                return rank
        return False, 0.0
