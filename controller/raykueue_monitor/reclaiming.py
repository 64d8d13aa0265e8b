"""The monitor takes idle quota back, and returns a cluster to its queue when its owner asks."""

from datetime import UTC, datetime, timedelta

from raykueue.client.api import Api
from raykueue.client.ray.asking import ask
from raykueue.diagnosis.admitted.reclaims import asks_to_resume
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import uid_of
from raykueue.k8s.resources import WORKLOADS
from raykueue.kueue.workloads import read_workload
from raykueue.logs import log
from raykueue.ray.runtime.report import read_report
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import timestamp
from raykueue.watch.idle_timeout import IdleSpell, ReclaimRules, idle_spell
from raykueue.watch.monitor_events import about
from raykueue_monitor.duty import DONE, Case, Duty
from raykueue_monitor.events import EventWriter
from raykueue_monitor.metrics import Metrics
from raykueue_monitor.writing import patch_as_read, unchanged

_WARNING = "IdleTimeoutApproaching"


class Reclaimer(Duty[IdleSpell]):
    """The duty to warn an idle RayCluster, and later to deactivate its Workload."""

    name = "reclaims quota"
    failure = "cannot reclaim idle quota"
    retry_after = timedelta(seconds=30)

    def __init__(
        self, api: Api, events: EventWriter, metrics: Metrics, rules: ReclaimRules
    ) -> None:
        super().__init__(api, events, metrics)
        self._rules = rules
        # By UID, the spells that the last look before a reclaim has shown to be over.
        self._broken: dict[str, IdleSpell] = {}

    def facts_of(self, state: ClusterState, row: Diagnosis) -> IdleSpell | None:
        uid = uid_of(row.work.obj)
        earlier = None if self._broken.pop(uid, None) else self._facts.get(uid)
        return idle_spell(state, row, self._rules, earlier)

    def continues(self, facts: IdleSpell, earlier: IdleSpell) -> bool:
        return facts.identity == earlier.identity

    def call_off(self, case: Case[IdleSpell]) -> None:
        if not case.warned_at or case.due_at == DONE:
            return
        spell = self._facts.get(uid_of(case.facts.work.obj))
        if spell and spell.since == case.facts.since:
            message = f"That has changed. It is kept at least until {timestamp(spell.due_at)}."
        else:
            message = "That is over. It is no longer known to be idle, so nothing is stopped."
        self._events.post(about(case.facts.work), _WARNING, message, is_warning=False)

    def attend(self, case: Case[IdleSpell], now: datetime) -> datetime | None:
        spell = case.facts
        if uid_of(spell.work.obj) in self._broken:
            return None
        if case.warned_at:
            return DONE if self._reclaim(spell) else None
        if now < spell.warns_at:
            return spell.warns_at
        if not self._events.post(about(spell.work), _WARNING, spell.warning(now)).result():
            return None
        # The notice counts from when the Event was written, however long that took.
        case.warned_at = max(now, datetime.now(UTC))
        return spell.ends_at(case.warned_at)

    def _reclaim(self, spell: IdleSpell) -> bool:
        work, workload = spell.work, spell.workload
        # Something may have begun since Ray's last report.
        report = read_report(ask(self._api, spell.head, spell.report))
        is_unbroken = report.asked_at - spell.report.asked_at <= self._rules.longest_gap
        if not (is_unbroken and spell.is_confirmed_by(report)):
            self._broken[uid_of(work.obj)] = spell
            return False
        stored = unchanged(self._api, workload)
        patch = stored and spell.deactivation(read_workload(stored))
        path = self._api.path(WORKLOADS, workload.namespace, workload.name)
        if not (stored and patch and patch_as_read(self._api, path, stored, patch)):
            return False
        self._metrics.count_reclaim(workload)
        log("reclaimed", namespace=work.namespace, name=work.name, idleSince=timestamp(spell.since))
        self._events.post(about(work), "IdleQuotaReclaimed", spell.farewell())
        return True


class Resumer(Duty[Work]):
    """The duty to undo a reclaim for an owner, who may edit the RayCluster and not its Workload."""

    name = "resumes clusters"
    failure = "cannot resume a cluster"

    def facts_of(self, state: ClusterState, row: Diagnosis) -> Work | None:
        return row.work if asks_to_resume(row.work) else None

    def continues(self, facts: Work, earlier: Work) -> bool:
        return True

    def attend(self, case: Case[Work], now: datetime) -> None:
        work, seen = case.facts, case.facts.workload
        if not (seen and (stored := unchanged(self._api, seen))):
            return
        # An admin may have switched it on and off since, and that is not the owner's to undo.
        if read_workload(stored).reclaimed_as_idle_since != seen.reclaimed_as_idle_since:
            return
        path = self._api.path(WORKLOADS, seen.namespace, seen.name)
        if patch_as_read(self._api, path, stored, {"spec": {"active": True}}):
            log("resumed", namespace=work.namespace, name=work.name)
            message = "Its owner has asked for it again, so it is back in its queue."
            self._events.post(about(work), "IdleClusterResumed", message, is_warning=False)
