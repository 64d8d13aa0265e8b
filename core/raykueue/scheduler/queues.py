"""A ClusterQueue's pending Workloads, as in Kueue's `pkg/cache/queue/cluster_queue.go`."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from raykueue.kueue.features import Feature
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.cycle import Entry, Outcome

_PLACE = attrgetter("place")


class PendingQueue:
    """A queue with a line for each shape, as Kueue sets work aside a shape at a time."""

    def __init__(self, snapshot: Snapshot, node: QueueNode) -> None:
        self._snapshot = snapshot
        self.is_strict = node.spec.strict_fifo
        features = snapshot.state.kueue.features
        self._key: Callable[[WorkloadInfo], Hashable] = (
            attrgetter("shape") if features.has(Feature.EQUIVALENCE_HASHING) else lambda info: info
        )
        self._preserves_scan = features.has(Feature.PRESERVES_SCAN)
        self._keeps_preemptor_first = not self.is_strict and features.has(
            Feature.KEEPS_PREEMPTOR_FIRST
        )
        self._by_past_usage = snapshot.state.orders_by_past_usage(node.spec)
        self._lines: dict[Hashable, list[WorkloadInfo]] = {}
        # The first of each line, in order, and those of them that Kueue will try.
        self._all_firsts: list[WorkloadInfo] = []
        self._firsts: list[WorkloadInfo] = []
        # The lines that failed, which it tries again only once quota or the queues change.
        self._aside: set[Hashable] = set()
        # It waits for its victims, and nothing overtakes it meanwhile.
        self._sticky: WorkloadInfo | None = None

    @property
    def head(self) -> WorkloadInfo | None:
        if self._sticky and not self.is_set_aside(self._sticky):
            return self._sticky
        if self._by_past_usage:
            active = (info for first in self._firsts for info in self._lines[self._key(first)])
            return min(active, key=self._snapshot.place_in_line, default=None)
        return self._firsts[0] if self._firsts else None

    @property
    def waiting(self) -> list[WorkloadInfo]:
        return [info for line in self._lines.values() for info in line]

    def is_set_aside(self, info: WorkloadInfo) -> bool:
        return self._key(info) in self._aside

    def would_be_head(self, info: WorkloadInfo) -> bool:
        head, place = self.head, self._snapshot.place_in_line
        if not head or head is info:
            return True
        return head is not self._sticky and place(info) <= place(head)

    def push(self, info: WorkloadInfo) -> None:
        line = self._lines.setdefault(self._key(info), [])
        first = line[0] if line else None
        insort(line, info, key=_PLACE)
        if line[0] is info:
            self._replace_first(first, info)

    def forget(self, info: WorkloadInfo) -> None:
        if self._sticky is info:
            self._sticky = None
        key = self._key(info)
        line = self._lines.get(key, [])
        was_first = bool(line) and line[0] is info
        _take_out(line, info)
        if was_first:
            self._replace_first(info, line[0] if line else None)
        if not line:
            self._lines.pop(key, None)

    def requeue(self, entry: Entry) -> None:
        info = entry.info
        if entry.outcome == Outcome.PREEMPTING:
            info.resume = {}
            self.stick(info)
            return
        starts_over = entry.outcome == Outcome.SKIPPED and not self._preserves_scan
        info.resume = {} if starts_over else entry.assignment.resume
        has_tried_all = entry.outcome == Outcome.INADMISSIBLE and not info.resume
        if has_tried_all and not self.is_strict:
            self.set_aside(info)

    def stick(self, info: WorkloadInfo) -> None:
        self._sticky = info if self._keeps_preemptor_first else None

    def set_aside(self, info: WorkloadInfo) -> None:
        """Set it aside, and with it all the work of its shape, untried."""
        self._aside.add(key := self._key(info))
        _take_out(self._firsts, self._lines[key][0])

    @property
    def firsts(self) -> Sequence[WorkloadInfo]:
        """The work that becomes the head in turn, if each fails and `has_plain_order` holds."""
        return self._firsts

    @property
    def has_plain_order(self) -> bool:
        """Whether the head is simply the first in line."""
        return not (self._by_past_usage or (self._sticky and not self.is_set_aside(self._sticky)))

    def set_aside_first(self, count: int) -> None:
        self._aside.update(map(self._key, self._firsts[:count]))
        del self._firsts[:count]

    def retry(self) -> None:
        if self._aside:
            self._firsts = self._all_firsts.copy()
            self._aside = set()

    def _replace_first(self, old: WorkloadInfo | None, new: WorkloadInfo | None) -> None:
        if old:
            _take_out(self._all_firsts, old)
            _take_out(self._firsts, old)
        if new:
            insort(self._all_firsts, new, key=_PLACE)
            if not self.is_set_aside(new):
                insort(self._firsts, new, key=_PLACE)


def _take_out(line: list[WorkloadInfo], info: WorkloadInfo) -> None:
    index = bisect_left(line, info.place, key=_PLACE)
    if index < len(line) and line[index] is info:
        del line[index]
