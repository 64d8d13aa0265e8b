"""The monitor warns of time limits, holds some of them, and takes idle quota back."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from raykueue.client.api import Api
from raykueue.client.ray.asking import ask
from raykueue.diagnosis.deadlines import time_left_in_words
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.errors import ApiError
from raykueue.k8s.objects import Obj, text_at, uid_of
from raykueue.k8s.resources import RAY_JOBS, WORKLOADS
from raykueue.kueue.workloads import Workload, read_workload
from raykueue.logs import log
from raykueue.ray.kinds import is_suspended
from raykueue.ray.runtime.report import read_report
from raykueue.ray.status import awaits_job_id
from raykueue.state.cluster_state import ClusterState
from raykueue.state.time_limits import TimeLimit
from raykueue.state.work import Work
from raykueue.text import timestamp
from raykueue.watch.held_limits import HeldLimit, held_limit
from raykueue.watch.idle_timeout import IdleSpell, idle_spell, notice_of
from raykueue.watch.monitor_events import about
from raykueue_monitor.duty import DONE, Case, Duty

_IDLE_WARNING = "IdleTimeoutApproaching"


class _Limited(NamedTuple):
    subject: Obj
    limit: TimeLimit
    ends_at: datetime


class TimeWarnings(Duty[_Limited]):
    name = "warns of limits"
    failure = "cannot warn of a time limit"

    def facts_of(self, state: ClusterState, row: Diagnosis) -> _Limited | None:
        limit = row.time_limit
        return _Limited(about(row.work), limit, limit.ends_at) if limit and limit.ends_at else None

    def attend(self, case: Case[_Limited], now: datetime) -> datetime | None:
        subject, limit, ends_at = case.facts
        if now < (warns_at := ends_at - notice_of(timedelta(seconds=limit.seconds / 10))):
            return warns_at
        if now >= ends_at:
            return DONE
        message = f"{time_left_in_words(limit, now)} Save what you need before then."
        is_written = self._events.post(subject, "TimeLimitApproaching", message).result()
        return DONE if is_written else None


class LimitHolder(Duty[HeldLimit]):
    """The duty to stop work at a time limit that Kueue cannot hold by itself."""

    name = "holds limits"
    failure = "cannot hold a time limit"
    tick_seconds = 0.5

    def facts_of(self, state: ClusterState, row: Diagnosis) -> HeldLimit | None:
        return held_limit(state, row.work)

    def continues(self, facts: HeldLimit, earlier: HeldLimit) -> bool:
        return True

    def attend(self, case: Case[HeldLimit], now: datetime) -> datetime:
        limit, work = case.facts, case.facts.work
        for workload, patch in limit.patches(now):
            stored = _unchanged(self._api, workload)
            path = self._api.path(WORKLOADS, workload.namespace, workload.name)
            if stored and _patch(self._api, path, stored, patch) and "spec" in patch:
                log("stopped at its time limit", namespace=work.namespace, name=work.name)
                message = f"It has used its time limit of {limit.seconds} seconds, and is stopped."
                self._events.post(about(work), "TimeLimitReached", message)
        if limit.ignores_its_suspension:
            self._suspend(work)
        return now

    def _suspend(self, work: Work) -> None:
        """Take the step that KubeRay takes from its other states. It then does the rest."""
        job = self._api.get(RAY_JOBS, work.namespace, work.name) or {}
        if uid_of(job) == uid_of(work.obj) and awaits_job_id(job) and is_suspended(job):
            path = f"{self._api.path(RAY_JOBS, work.namespace, work.name)}/status"
            if _patch(self._api, path, job, {"status": {"jobDeploymentStatus": "Suspending"}}):
                log(
                    "stopped a job that waited for its jobId",
                    namespace=work.namespace,
                    name=work.name,
                )


class Reclaimer(Duty[IdleSpell]):
    """The duty to warn an idle RayCluster, and later to deactivate its Workload."""

    name = "reclaims quota"
    failure = "cannot reclaim idle quota"
    retry_after = timedelta(seconds=30)

    def facts_of(self, state: ClusterState, row: Diagnosis) -> IdleSpell | None:
        return idle_spell(state, row)

    def continues(self, facts: IdleSpell, earlier: IdleSpell) -> bool:
        return facts.identity == earlier.identity

    def call_off(self, case: Case[IdleSpell]) -> None:
        if case.warned_at and case.due_at != DONE:
            message = "That is over. Ray is no longer known to be idle, so nothing is stopped."
            self._events.post(about(case.facts.work), _IDLE_WARNING, message, is_warning=False)

    def attend(self, case: Case[IdleSpell], now: datetime) -> datetime | None:
        spell = case.facts
        if case.warned_at:
            return DONE if self._reclaim(spell) else None
        if now < spell.warns_at:
            return spell.warns_at
        if not self._events.post(about(spell.work), _IDLE_WARNING, spell.warning(now)).result():
            return None
        # The notice counts from when the Event was written, however long that took.
        case.warned_at = max(now, datetime.now(UTC))
        return spell.ends_at(case.warned_at)

    def _reclaim(self, spell: IdleSpell) -> bool:
        work, workload = spell.work, spell.workload
        # A job may have begun since Ray's last report.
        if not spell.is_confirmed_by(read_report(ask(self._api, spell.head))):
            return False
        stored = _unchanged(self._api, workload)
        patch = stored and spell.deactivation(read_workload(stored))
        path = self._api.path(WORKLOADS, workload.namespace, workload.name)
        if not (stored and patch and _patch(self._api, path, stored, patch)):
            return False
        self._metrics.count_reclaim(workload)
        log("reclaimed", namespace=work.namespace, name=work.name, idleSince=timestamp(spell.since))
        self._events.post(about(work), "IdleQuotaReclaimed", spell.farewell())
        return True


def _unchanged(api: Api, seen: Workload) -> Obj | None:
    """Return the Workload as it is stored, unless it has moved on since it was seen."""
    if not (stored := api.get(WORKLOADS, seen.namespace, seen.name)):
        return None
    now = read_workload(stored)
    is_same = (now.uid, now.state, now.admitted_at) == (seen.uid, seen.state, seen.admitted_at)
    return stored if is_same else None


def _patch(api: Api, path: str, stored: Obj, patch: Obj) -> bool:
    """Merge the patch, and return False if the object has changed or gone since it was read."""
    version = {"resourceVersion": text_at(stored, "metadata", "resourceVersion")}
    guarded = patch | {"metadata": patch.get("metadata", {}) | version}
    try:
        api.client.send("PATCH", path, guarded, None, "application/merge-patch+json")
    except ApiError as error:
        if error.status in (404, 409):
            return False
        raise
    return True
