"""The monitor warns of time limits, and holds some of them."""

from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.diagnosis.deadlines import time_left_in_words
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import Obj, uid_of
from raykueue.k8s.resources import RAY_JOBS, WORKLOADS
from raykueue.logs import log
from raykueue.ray.kinds import is_suspended
from raykueue.ray.status import awaits_job_id
from raykueue.state.cluster_state import ClusterState
from raykueue.state.time_limits import TimeLimit
from raykueue.state.work import Work
from raykueue.watch.held_limits import HeldLimit, held_limit
from raykueue.watch.idle_timeout import notice_of
from raykueue.watch.monitor_events import about
from raykueue_monitor.duty import DONE, Case, Duty
from raykueue_monitor.writing import patch_as_read, unchanged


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
            stored = unchanged(self._api, workload)
            path = self._api.path(WORKLOADS, workload.namespace, workload.name)
            if stored and patch_as_read(self._api, path, stored, patch) and "spec" in patch:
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
            if patch_as_read(
                self._api, path, job, {"status": {"jobDeploymentStatus": "Suspending"}}
            ):
                log(
                    "stopped a job that waited for its jobId",
                    namespace=work.namespace,
                    name=work.name,
                )
