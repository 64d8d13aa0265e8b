"""A ClusterQueue's pending Workloads, as in Kueue's `pkg/cache/queue/cluster_queue.go`."""

from bisect import insort
from collections.abc import Hashable
from datetime import datetime

from raykueue.kueue.features import Feature
from raykueue.scheduler.cycle import Entry, Outcome
from raykueue.scheduler.ordering import queue_order
from raykueue.scheduler.quota_tree import QueueNode
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import WorkloadInfo


class PendingQueue:
    def __init__(self, snapshot: Snapshot, node: QueueNode) -> None:
        self._snapshot, self._spec = snapshot, node.spec
        self._groups_shapes = snapshot.state.kueue.features.has(Feature.EQUIVALENCE_HASHING)
        # Those that Kueue will try, in order.
        self._active: list[WorkloadInfo] = []
        # Those that failed, which it tries again only once quota or the queues change.
        self.inadmissible: dict[WorkloadInfo, None] = {}
        self._failed_shapes: set[Hashable] = set()
        # It waits for its victims, and nothing overtakes it meanwhile.
        self._sticky: WorkloadInfo | None = None

    @property
    def head(self) -> WorkloadInfo | None:
        if self._sticky and self._sticky in self._active:
            return self._sticky
        if self._snapshot.state.orders_by_past_usage(self._spec):
            return min(self._active, key=self._snapshot.place_in_line, default=None)
        return self._active[0] if self._active else None

    def would_be_head(self, info: WorkloadInfo) -> bool:
        head, place = self.head, self._snapshot.place_in_line
        return not head or head is info or (head is not self._sticky and place(info) <= place(head))

    def push(self, info: WorkloadInfo) -> None:
        if self._failed_shapes and info.shape in self._failed_shapes:
            self.inadmissible[info] = None
        else:
            insort(self._active, info, key=_place)

    def remove(self, info: WorkloadInfo) -> None:
        if info in self._active:
            self._active.remove(info)
        self.inadmissible.pop(info, None)

    def forget(self, info: WorkloadInfo) -> None:
        self.remove(info)
        self._sticky = None if self._sticky is info else self._sticky

    def requeue(self, entry: Entry) -> None:
        info = entry.info
        info.resume = {} if entry.outcome == Outcome.PREEMPTING else entry.assignment.resume
        if entry.outcome == Outcome.PREEMPTING:
            self.stick(info)
        elif entry.outcome == Outcome.INADMISSIBLE and not (info.resume or self._spec.strict_fifo):
            self.set_aside(info)

    def stick(self, info: WorkloadInfo) -> None:
        self._sticky = None if self._spec.strict_fifo else info

    def set_aside(self, info: WorkloadInfo) -> None:
        """With it go all of its shape, untried."""
        self.remove(info)
        self.inadmissible[info] = None
        if self._groups_shapes and info.shape not in self._failed_shapes:
            self._failed_shapes.add(info.shape)
            self.inadmissible |= {each: None for each in self._active if each.shape == info.shape}
            self._active = [each for each in self._active if each not in self.inadmissible]

    def retry(self) -> None:
        self._active = sorted([*self._active, *self.inadmissible], key=_place)
        self.inadmissible, self._failed_shapes = {}, set()


def _place(info: WorkloadInfo) -> tuple[int, datetime, str]:
    return queue_order(info.state, info.workload)
