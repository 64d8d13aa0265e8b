"""A shortcut past the cycles in which every head is sure to fail: most of a long replay.

In such a cycle no head bears on another. The queues have to stay in step, though: which heads meet
in a later cycle decides who goes first there, and who keeps quota back.
"""

from collections.abc import Sequence
from enum import IntEnum, auto

from raykueue.forecast.simulator.fit_bounds import FitBounds
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.queues import PendingQueue
from raykueue.scheduler.scheduler import Scheduler


class _Failure(IntEnum):
    """What can be said of a head without trying it, from the most to the least."""

    # It fails in one cycle, and is set aside.
    AT_ONCE = auto()
    # It fails on one flavor after another, a cycle each, and is set aside in the end.
    IN_THE_END = auto()
    # It may start, or go round its flavors for ever.
    NOT_SURE = auto()


class FailingCycles:
    """The shortcut for the queues of one tree, for as long as no work starts or stops."""

    def __init__(
        self, scheduler: Scheduler, queues: Sequence[PendingQueue], bounds: FitBounds
    ) -> None:
        self._scheduler = scheduler
        self._queues = queues
        self._bounds = bounds
        # Work further back that may start. While it waits, no search need go that far.
        self._hopeful: tuple[PendingQueue, WorkloadInfo] | None = None

    def skip(self) -> None:
        """Leave the queues as the long way would have them at the next cycle that counts."""
        busy = [queue for queue in self._queues if queue.firsts]
        if not (cycles := self._count(busy)):
            return
        for queue in busy:
            failing = queue.firsts[:1] if queue.is_strict else queue.firsts[:cycles]
            for head in failing:
                head.resume = {}
                self._scheduler.skipped.pop(head, None)
            if not queue.is_strict:
                queue.set_aside_first(cycles)

    def _count(self, busy: Sequence[PendingQueue]) -> int:
        """Return how many heads of each queue can be set aside untried."""
        for queue in busy:
            if not queue.has_plain_order:
                return 0
            # Such a head stays, and where its search has got to depends on the number of cycles.
            if queue.is_strict and _failure_of(queue.firsts[0], self._bounds) != _Failure.AT_ONCE:
                return 0
        moving = [queue for queue in busy if not queue.is_strict]
        longest = max((len(queue.firsts) for queue in moving), default=0)
        in_step = longest
        for place in range(longest):
            for queue in moving:
                if place >= len(queue.firsts):
                    continue
                failure = _failure_of(queue.firsts[place], self._bounds)
                if failure == _Failure.AT_ONCE:
                    continue
                in_step = min(in_step, place)
                if failure == _Failure.NOT_SURE:
                    self._hopeful = queue, queue.firsts[place]
                if self._hopeful and not self._hopeful[0].is_set_aside(self._hopeful[1]):
                    return in_step
        # Nothing at all can start, so it does not matter how many cycles each head takes to fail.
        return longest


def _failure_of(head: WorkloadInfo, bounds: FitBounds) -> _Failure:
    if head.has_group or (ruled_out := bounds.ruled_out_at(head)) is None:
        return _Failure.NOT_SURE
    # Where it is ruled out, one attempt tries every flavor. Elsewhere it may stop at the first.
    searches = 0
    for group_index, group in enumerate(head.queue.spec.groups):
        if len(group.flavors) < 2:
            continue
        for index, pod_set in enumerate(head.pod_sets):
            asks = "pods" in group.resources or not pod_set.usage.keys().isdisjoint(group.resources)
            if asks and (index, group_index) != ruled_out:
                searches += 1
    if searches == 0:
        return _Failure.AT_ONCE
    # Two searches can go round at different rates, and never end in the same cycle.
    return _Failure.IN_THE_END if searches == 1 else _Failure.NOT_SURE
