"""What the scheduler does to Workloads, and the record of it."""

from collections.abc import Container, Mapping
from enum import StrEnum
from typing import NamedTuple

from raykueue.kueue.topologies import Placement
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.cache.workload_info import Flavors


class EventType(StrEnum):
    ADMITTED = "Admitted"
    # It holds quota, and has admission checks to pass.
    QUOTA_RESERVED = "QuotaReserved"
    PREEMPTED = "Preempted"
    # For any reason but preemption.
    EVICTED = "Evicted"
    FINISHED = "Finished"


STARTS = (EventType.ADMITTED, EventType.QUOTA_RESERVED)


class Event(NamedTuple):
    # 0 is Kueue's first reaction. Each later round begins as the victims of the last one stop.
    round: int
    type: EventType
    workload: Workload
    flavors: Flavors | None = None
    placements: Mapping[str, Placement] | None = None
    by: Workload | None = None
    reason: str | None = None


class EventLog:
    def __init__(self) -> None:
        self.events: list[Event] = []
        # The next event is of this round.
        self.round = 0
        self._involving: dict[Workload, list[Event]] = {}

    def record(self, event: Event) -> None:
        self.events.append(event)
        self._involving.setdefault(event.workload, []).append(event)
        if event.by:
            self._involving.setdefault(event.by, []).append(event)

    def involving(self, workload: Workload) -> list[Event]:
        """Return the events that befell the Workload, and those that it caused."""
        return self._involving.get(workload, [])

    def take(self) -> list[Event]:
        events = self.events
        self.events = []
        self._involving = {}
        return events

    def erase(self, workloads: Container[Workload]) -> None:
        for event in self.take():
            if event.workload not in workloads:
                self.record(event)
