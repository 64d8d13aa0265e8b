"""Jobs of many sizes, brought down to a few by leaving what is plentiful out of account."""

from collections.abc import Hashable

from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import total_usage
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.workload_info import WorkloadInfo


class Equivalence:
    """Classes of jobs that get the same flavors and meet the same obstacles, if none preempts.

    They may differ in a resource of which their queue has enough of its own on every flavor. That
    is often all but GPUs. It holds for as long as no work starts or stops.
    """

    def __init__(self) -> None:
        self._plenty: dict[QueueNode, dict[str, int]] = {}
        self._first_of_class: dict[Hashable, WorkloadInfo] = {}
        self._known: dict[WorkloadInfo, WorkloadInfo] = {}

    def representative(self, info: WorkloadInfo) -> WorkloadInfo:
        """Return the first equivalent job that was asked about."""
        # On a node every resource counts, and a scale-up depends on what it holds.
        if info.queue.has_topology or info.workload.replaces:
            return info
        if info not in self._known:
            self._known[info] = self._first_of_class.setdefault(self._class_of(info), info)
        return self._known[info]

    def _class_of(self, info: WorkloadInfo) -> Hashable:
        queue = info.queue
        if queue not in self._plenty:
            self._plenty[queue] = _unborrowed_everywhere(queue)
        plenty = self._plenty[queue]
        total = total_usage([pod_set.usage for pod_set in info.pod_sets])
        scarce = [resource for resource, size in total.items() if size > plenty.get(resource, -1)]
        pod_sets = [
            (pod_set.frame, *pod_set.usage, *map(pod_set.usage.get, scarce))
            for pod_set in info.pod_sets
        ]
        return queue, *scarce, *pod_sets


def _unborrowed_everywhere(queue: QueueNode) -> dict[str, int]:
    """Return how much of each resource could start on any of its flavors with no borrowing."""

    def unborrowed(flavor: str, resource: str) -> int:
        key = FlavorResource(flavor, resource)
        return min(queue.quota(key).nominal - queue.usage.get(key, 0), queue.headroom(key))

    return {
        resource: min((unborrowed(flavor, resource) for flavor in group.flavors), default=-1)
        for group in queue.spec.groups
        for resource in group.resources
    }
