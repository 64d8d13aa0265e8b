"""Jobs of many sizes come down to a few, once what is plentiful is left out of account."""

from collections.abc import Hashable
from typing import Any

from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import total_usage
from raykueue.scheduler.quota_tree import QueueNode
from raykueue.scheduler.workload_info import WorkloadInfo


class Twins:
    """Twins get the same flavors and meet the same obstacles, as long as neither preempts.

    They may differ in a resource of which their queue has enough of its own on every flavor. That
    is often all but GPUs. It holds for as long as nothing starts or stops.
    """

    def __init__(self) -> None:
        self._plenty: dict[QueueNode, dict[str, int]] = {}
        self._first: dict[Hashable, WorkloadInfo] = {}
        self._known: dict[WorkloadInfo, WorkloadInfo] = {}
        # What has been worked out for the first of them holds for the others.
        self.answers: dict[Hashable, Any] = {}

    def first_like(self, info: WorkloadInfo) -> WorkloadInfo:
        # On a node every resource counts, and a scale-up depends on what it holds.
        if info.queue.has_topology or info.workload.replaces:
            return info
        if info not in self._known:
            self._known[info] = self._first.setdefault(self._likeness(info), info)
        return self._known[info]

    def _likeness(self, info: WorkloadInfo) -> Hashable:
        if (queue := info.queue) not in self._plenty:
            self._plenty[queue] = _unborrowed_everywhere(queue)
        plenty, total = self._plenty[queue], total_usage([it.usage for it in info.pod_sets])
        scarce = [name for name, size in total.items() if size > plenty.get(name, -1)]
        sizes = [(it.frame, *it.usage, *map(it.usage.get, scarce)) for it in info.pod_sets]
        return queue, *scarce, *sizes


def _unborrowed_everywhere(queue: QueueNode) -> dict[str, int]:
    """For each resource, how much could start on any of its flavors with no borrowing."""

    def unborrowed(key: FlavorResource) -> int:
        return min(queue.quota(key).nominal - queue.usage.get(key, 0), queue.headroom(key))

    return {
        name: min((unborrowed(FlavorResource(it, name)) for it in group.flavors), default=-1)
        for group in queue.spec.groups
        for name in group.resources
    }
