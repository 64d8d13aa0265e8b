"""A duty is something that the monitor does on time, for each piece of work that calls for it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from raykueue.client.api import Api
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import NO_TIME
from raykueue.state.cluster_state import ClusterState
from raykueue_monitor.events import EventWriter
from raykueue_monitor.metrics import Metrics

Facts = TypeVar("Facts")

DONE = datetime.max.replace(tzinfo=UTC)


@dataclass(slots=True)
class Case(Generic[Facts]):
    facts: Facts
    due_at: datetime = NO_TIME
    # It is set only once the Event has been written. After a restart, the warning is given anew.
    warned_at: datetime | None = None


class Duty(ABC, Generic[Facts]):
    """The cases of one duty, on a thread of their own, so that a slow duty delays no other."""

    name: str
    failure: str
    tick_seconds = 1.0
    retry_after = timedelta(seconds=10)

    def __init__(self, api: Api, events: EventWriter, metrics: Metrics) -> None:
        self._api = api
        self._events = events
        self._metrics = metrics
        # By UID. The monitor's loop writes the facts, and only `run` touches the cases.
        self._facts: dict[str, Facts] = {}
        self._cases: dict[str, Case[Facts]] = {}

    @abstractmethod
    def facts_of(self, state: ClusterState, row: Diagnosis) -> Facts | None:
        """Return None for work that calls for nothing."""

    @abstractmethod
    def attend(self, case: Case[Facts], now: datetime) -> datetime | None:
        """Do what is due, and return when to come back, or None if it failed."""

    def continues(self, facts: Facts, earlier: Facts) -> bool:
        return facts == earlier

    def call_off(self, case: Case[Facts]) -> None:
        """Take back a warning that no longer holds."""

    def note(self, uid: str, facts: Facts | None) -> None:
        if facts:
            self._facts[uid] = facts
        else:
            self._facts.pop(uid, None)

    def run(self, is_up_to_date: Callable[[], bool]) -> None:
        while True:
            time.sleep(self.tick_seconds)
            for uid in self._facts.copy().keys() | self._cases.keys():
                with self._metrics.guard(self.failure):
                    self.look_at(uid, datetime.now(UTC), is_up_to_date)

    def look_at(self, uid: str, now: datetime, is_up_to_date: Callable[[], bool]) -> None:
        facts, case = self._facts.get(uid), self._cases.get(uid)
        if case and not (facts and self.continues(facts, case.facts)):
            self.call_off(self._cases.pop(uid))
        if not facts:
            return
        case = self._cases.setdefault(uid, Case(facts))
        case.facts = facts
        if now >= case.due_at and is_up_to_date():
            # The retry stands if `attend` raises.
            case.due_at = now + self.retry_after
            case.due_at = self.attend(case, now) or case.due_at
