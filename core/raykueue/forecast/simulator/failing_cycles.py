"""A shortcut past the cycles in which nothing can happen: most of a long replay.

The queues have to stay in step, though: which heads meet in a later cycle decides who goes first
there, and who keeps quota back.
"""

import math
from collections.abc import Collection, Sequence
from itertools import count

from raykueue.forecast.simulator.failures import AT_ONCE, Failure, Failures, fails_unnoticed
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import Resume, WorkloadInfo
from raykueue.scheduler.queues import PendingQueue
from raykueue.scheduler.scheduler import Scheduler


class FailingCycles:
    """The shortcut for the queues of one tree, for as long as no work starts or stops."""

    def __init__(
        self,
        snapshot: Snapshot,
        scheduler: Scheduler,
        queues: Sequence[PendingQueue],
        failures: Failures,
    ) -> None:
        self._snapshot = snapshot
        self._scheduler = scheduler
        self._queues = queues
        self._failures = failures
        # Work further back that may start. While it waits, no search need go that far.
        self._hopeful: tuple[PendingQueue, WorkloadInfo] | None = None

    def skip(self, last_cycle: Collection[tuple[WorkloadInfo, Resume]]) -> bool:
        """Leave the queues as the long way would have them at the next cycle that counts.

        `last_cycle` has the heads of the cycle before, as they were when it began. Return False
        if every cycle from here on would only repeat that one.
        """
        standing = self._standing(last_cycle)
        moving, strict = [], []
        for queue in self._queues:
            if not queue.firsts or queue in standing:
                continue
            if not queue.has_plain_order:
                return True
            if not queue.is_strict:
                moving.append(queue)
            elif self._failures.of(queue.firsts[0]) == AT_ONCE:
                strict.append(queue.firsts[0])
            else:
                # Such a head stays, and where its search gets to depends on the number of cycles.
                return True
        cycles, failures = self._count(moving)
        if cycles:
            self._note_failed(strict)
            for queue in moving:
                self._advance(queue, failures[queue], cycles)
        return cycles < math.inf

    def _standing(self, last_cycle: Collection[tuple[WorkloadInfo, Resume]]) -> set[PendingQueue]:
        """Return the queues whose heads would only do again what they did, such as await victims.

        That holds for as long as the heads that come and go beside them fail unnoticed.
        """
        if not last_cycle:
            return set()
        queues = {queue.head: queue for queue in self._queues}
        standing = set()
        for head, resume in last_cycle:
            if head in queues and head.resume == resume:
                standing.add(queues[head])
            elif not (fails_unnoticed(self._snapshot, head.queue) and self._failures.of(head)):
                return set()
        # Where every head fails, none bears on another anyway.
        may_act = (queue.head and self._failures.of(queue.head) is None for queue in standing)
        return standing if any(may_act) else set()

    def _count(
        self, moving: Sequence[PendingQueue]
    ) -> tuple[float, dict[PendingQueue, list[Failure]]]:
        """Return in how many cycles every head fails, and how those of each queue do."""
        failures: dict[PendingQueue, list[Failure]] = {queue: [] for queue in moving}
        taken = dict.fromkeys(moving, 0)
        in_step = until_a_hope = math.inf
        for place in count():
            moving = [
                queue
                for queue in moving
                if place < len(queue.firsts) and taken[queue] < until_a_hope
            ]
            if not moving:
                break
            self._snapshot.effort += len(moving) // 2 + 1
            for queue in moving:
                head = queue.firsts[place]
                if failure := self._failures.of(head):
                    failures[queue].append(failure)
                    taken[queue] += len(failure)
                    continue
                in_step = min(in_step, taken[queue])
                if failure is None:
                    self._hopeful = queue, head
                if self._hopeful and not self._hopeful[0].is_set_aside(self._hopeful[1]):
                    until_a_hope = in_step
                    if not in_step:
                        return 0, failures
        # If nothing at all can start, it does not matter how many cycles each head takes to fail.
        return until_a_hope, failures

    def _advance(self, queue: PendingQueue, failures: Sequence[Failure], cycles: float) -> None:
        done = len(queue.firsts)
        if cycles < math.inf:
            done, left = 0, int(cycles)
            for failure in failures:
                if left < len(failure):
                    if left:
                        queue.firsts[done].resume = failure[left - 1]
                    break
                done, left = done + 1, left - len(failure)
        self._note_failed(queue.firsts[:done])
        queue.set_aside_first(done)

    def _note_failed(self, heads: Sequence[WorkloadInfo]) -> None:
        for head in heads:
            head.resume = {}
            self._scheduler.skipped.pop(head, None)
