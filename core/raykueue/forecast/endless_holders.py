"""Work that no time can be given for, as holders with no known end have too much of its quota."""

from collections.abc import Sequence

from raykueue.forecast.simulator.timeline import Remaining
from raykueue.kueue.cluster_queues import NEVER, Policy
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo


def kept_waiting(
    snapshot: Snapshot, waiting: Sequence[WorkloadInfo], remaining: Remaining
) -> set[WorkloadInfo]:
    """Return those that would lack quota even if all that can end, or be preempted, were gone.

    `waiting` is all the waiting work of one tree.
    """
    holders = snapshot.holders_under(waiting[0].queue.root)
    threats = _Threats(holders, waiting)
    replaced = set(map(snapshot.replaced_by, waiting))

    def may_leave(holder: WorkloadInfo) -> bool:
        if holder.evicted or holder in replaced or threats.may_preempt(holder):
            return True
        return remaining(holder.workload, holder.elapsed) is not None

    leaving = list(filter(may_leave, holders))
    if len(leaving) == len(holders):
        return set()
    with snapshot.without(leaving):
        return set(filter(_lacks_quota, waiting))


class _Threats:
    """Who might come to preempt whom. A holder counts, as it waits again if it is evicted."""

    def __init__(self, holders: Sequence[WorkloadInfo], waiting: Sequence[WorkloadInfo]) -> None:
        stopping = (holder for holder in holders if holder.evicted)
        self._with_work_to_start = {info.queue for info in (*waiting, *stopping)}
        self._highest: dict[QueueNode, int] = {}
        for info in (*holders, *waiting):
            self._highest[info.queue] = max(
                info.priority, self._highest.get(info.queue, info.priority)
            )
        self._reclaimers = [
            queue for queue in self._highest if queue.spec.preemption.reclaim_within_cohort != NEVER
        ]

    def may_preempt(self, holder: WorkloadInfo) -> bool:
        own = holder.queue
        if not (own.borrows or own in self._with_work_to_start):
            return False
        return self._allows(own, own.spec.preemption.within_cluster_queue, holder) or any(
            self._allows(queue, queue.spec.preemption.reclaim_within_cohort, holder)
            for queue in self._reclaimers
            if queue is not own
        )

    def _allows(self, queue: QueueNode, policy: str, holder: WorkloadInfo) -> bool:
        if policy in (NEVER, Policy.ANY):
            return policy == Policy.ANY
        if policy == Policy.LOWER_OR_NEWER:
            return holder.priority <= self._highest[queue]
        return holder.priority < self._highest[queue]


def _lacks_quota(info: WorkloadInfo) -> bool:
    """Return whether some pod set lacks something on every flavor of a resource group."""
    # A scale-up asks for less than its pod sets say, and so may partial admission.
    if info.workload.replaces or info.may_shrink:
        return False
    queue = info.queue
    return any(
        all(
            any(pod_set.usage.get(key.resource, 0) > queue.available(key) for key in keys)
            for keys in flavors
        )
        for pod_set in info.pod_sets
        for flavors in queue.keys_by_group
        if flavors
    )
