"""The reclaimer warns an idle RayCluster by an Event, and later deactivates its Workload."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from raykueue.client.api import Api
from raykueue.client.ray.asking import ask
from raykueue.k8s.objects import NO_TIME, uid_of
from raykueue.k8s.resources import WORKLOADS
from raykueue.logs import log
from raykueue.ray.runtime.report import read_report
from raykueue.state.work import Work
from raykueue.text import timestamp
from raykueue.watch.idle_timeout import IdleSpell
from raykueue.watch.monitor_events import about
from raykueue_monitor.guard import Guard
from raykueue_monitor.metrics import Metrics
from raykueue_monitor.plain_events import write_event

_WARNING = "IdleTimeoutApproaching"
_RECLAIMED = "IdleQuotaReclaimed"
_RETRY_AFTER = timedelta(seconds=30)


@dataclass(slots=True)
class _Case:
    spell: IdleSpell
    # It is set only once the Event has been written. After a restart, the warning is given anew.
    warned_at: datetime | None = None
    retry_at: datetime = NO_TIME
    is_reclaimed: bool = False


class Reclaimer:
    def __init__(
        self, api: Api, is_up_to_date: Callable[[], bool], guard: Guard, metrics: Metrics
    ) -> None:
        self._api = api
        self._is_up_to_date = is_up_to_date
        self._guard = guard
        self._metrics = metrics
        # The monitor's loop writes this, and only `run` touches the cases.
        self._spells: dict[str, IdleSpell] = {}
        self._cases: dict[str, _Case] = {}

    def note(self, work: Work, spell: IdleSpell | None) -> None:
        if spell:
            self._spells[uid_of(work.obj)] = spell
        else:
            self._spells.pop(uid_of(work.obj), None)

    def run(self) -> None:
        while True:
            time.sleep(1)
            for uid in self._spells.copy().keys() | self._cases.keys():
                with self._guard("cannot reclaim idle quota"):
                    self._look_at(uid)

    def _look_at(self, uid: str) -> None:
        spell = self._spells.get(uid)
        case = self._cases.get(uid)
        if case and not (spell and spell.continues(case.spell)):
            del self._cases[uid]
            if case.warned_at and not case.is_reclaimed:
                message = "That is over. Ray is no longer known to be idle, so nothing is stopped."
                self._write(case.spell, _WARNING, message, is_warning=False)
        if not (spell and self._is_up_to_date()):
            return
        case = self._cases.setdefault(uid, _Case(spell))
        now = datetime.now(UTC)
        if case.is_reclaimed or now < case.retry_at:
            return
        if not case.warned_at and now >= spell.warns_at:
            case.retry_at = now + _RETRY_AFTER
            if self._write(spell, _WARNING, spell.warning(now), is_warning=True):
                case.warned_at = now
        elif case.warned_at and now >= spell.ends_at(case.warned_at):
            case.retry_at = now + _RETRY_AFTER
            case.is_reclaimed = self._reclaim(spell)

    def _reclaim(self, spell: IdleSpell) -> bool:
        """Ray is asked once more, as a job may have begun since its last report."""
        work = spell.work
        if not spell.is_confirmed_by(read_report(ask(self._api, spell.head))):
            return False
        stored = self._api.get(WORKLOADS, work.namespace, spell.workload.name)
        if not (patch := stored and spell.deactivation(stored)):
            return False
        path = self._api.path(WORKLOADS, work.namespace, spell.workload.name)
        self._api.client.send("PATCH", path, patch, None, "application/merge-patch+json")
        self._metrics.count_reclaim(spell.workload)
        log("reclaimed", namespace=work.namespace, name=work.name, idleSince=timestamp(spell.since))
        self._write(spell, _RECLAIMED, spell.farewell(), is_warning=True)
        return True

    def _write(self, spell: IdleSpell, reason: str, message: str, *, is_warning: bool) -> bool:
        return write_event(self._api, about(spell.work), reason, message, is_warning=is_warning)
