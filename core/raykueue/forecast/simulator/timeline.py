"""The scheduler with a clock: work arrives, runs for its time, and ends."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta

from raykueue.forecast.simulator.simulation import Simulation
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.workload_info import Admission
from raykueue.scheduler.events import STARTS, Event, EventType

# How many more seconds it runs, given how many it has run. None if it has no known end.
Remaining = Callable[[Workload, float], float | None]
# Dates end with the year 9999.
_LAST_SECOND = 10**11


class Timeline:
    """A clock in seconds from when the state was taken. Kueue's own reactions take none."""

    def __init__(self, simulation: Simulation, remaining: Remaining) -> None:
        self._simulation = simulation
        self._remaining = remaining
        self._ends: list[tuple[float, int, Workload, Admission]] = []
        self._turns = itertools.count()

    def include(self, root: ResourceNode) -> None:
        """Take in the work that is in the tree already."""
        simulation = self._simulation
        simulation.wake(root)
        for info in simulation.snapshot.holders_under(root):
            self._plan_end(info.workload, 0, info.elapsed)

    def run(
        self, arrivals: Iterable[tuple[float, Workload]] = ()
    ) -> Iterator[tuple[float, list[Event]]]:
        """Yield each instant at which something happens, with its events.

        `arrivals` are in order.
        """
        simulation = self._simulation
        coming = iter(arrivals)
        arrival = next(coming, None)
        now = 0.0
        while now < math.inf:
            simulation.advance(
                simulation.state.taken_at + timedelta(seconds=min(now, _LAST_SECOND))
            )
            ended = list(self._end_all_due(now))
            while arrival and arrival[0] <= now:
                simulation.submit(arrival[1])
                arrival = next(coming, None)
            simulation.settle(keeps_false_starts=True)
            events = simulation.log.take()
            for workload in dict.fromkeys(
                event.workload for event in events if event.type in STARTS
            ):
                self._plan_end(workload, now, 0)
            yield now, ended + events
            now = min(
                arrival[0] if arrival else math.inf, self._ends[0][0] if self._ends else math.inf
            )

    def _plan_end(self, workload: Workload, now: float, elapsed: float) -> None:
        admission = self._simulation.workloads.infos[workload].admission
        if admission and (left := self._remaining(workload, elapsed)) is not None:
            # Sums of fractions would otherwise miss the instant at which another job arrives.
            at = round(now + max(0, left), 6)
            heapq.heappush(self._ends, (at, next(self._turns), workload, admission))

    def _end_all_due(self, now: float) -> Iterator[Event]:
        while self._ends and self._ends[0][0] <= now:
            _, _, workload, admission = heapq.heappop(self._ends)
            # Work that was preempted since has another admission, or none.
            if self._simulation.workloads.infos[workload].admission is admission:
                self._simulation.delete(workload)
                yield Event(0, EventType.FINISHED, workload)
