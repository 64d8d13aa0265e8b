"""The holder stops work at a time limit that Kueue cannot hold by itself."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from raykueue.client.api import Api
from raykueue.errors import ApiError
from raykueue.k8s.objects import Obj, text_at, uid_of
from raykueue.k8s.resources import RAY_JOBS, WORKLOADS
from raykueue.kueue.workloads import Workload, read_workload
from raykueue.logs import log
from raykueue.ray.kinds import is_suspended
from raykueue.ray.status import awaits_job_id
from raykueue.state.work import Work
from raykueue.watch.held_limits import HeldLimit
from raykueue.watch.monitor_events import about
from raykueue_monitor.guard import Guard
from raykueue_monitor.plain_events import write_event

_REASON = "TimeLimitReached"
_RETRY_SECONDS = 10


class LimitHolder:
    def __init__(self, api: Api, is_up_to_date: Callable[[], bool], guard: Guard) -> None:
        self._api = api
        self._is_up_to_date = is_up_to_date
        self._guard = guard
        # The monitor's loop writes this, and only `run` touches the times.
        self._limits: dict[str, HeldLimit] = {}
        self._retry_at: dict[str, float] = {}

    def note(self, work: Work, limit: HeldLimit | None) -> None:
        if limit:
            self._limits[uid_of(work.obj)] = limit
        else:
            self._limits.pop(uid_of(work.obj), None)

    def run(self) -> None:
        while True:
            time.sleep(0.5)
            now = time.monotonic()
            self._retry_at = {uid: at for uid, at in self._retry_at.items() if at > now}
            for uid, limit in self._limits.copy().items():
                if uid not in self._retry_at and self._is_up_to_date():
                    self._retry_at[uid] = now + _RETRY_SECONDS
                    with self._guard("cannot hold a time limit"):
                        self._hold(limit)
                        del self._retry_at[uid]

    def _hold(self, limit: HeldLimit) -> None:
        work = limit.work
        for workload, patch in limit.patches(datetime.now(UTC)):
            if self._patch_workload(workload, patch) and "spec" in patch:
                log("stopped at its time limit", namespace=work.namespace, name=work.name)
                message = f"It has used its time limit of {limit.seconds} seconds, and is stopped."
                write_event(self._api, about(work), _REASON, message, is_warning=True)
        if limit.ignores_its_suspension:
            self._suspend(work)

    def _patch_workload(self, workload: Workload, patch: Obj) -> bool:
        """Return False if it has changed since the patch was worked out."""
        if not (stored := self._api.get(WORKLOADS, workload.namespace, workload.name)):
            return False
        now = read_workload(stored)
        if (now.uid, now.state, now.admitted_at) != (
            workload.uid,
            workload.state,
            workload.admitted_at,
        ):
            return False
        path = self._api.path(WORKLOADS, workload.namespace, workload.name)
        return self._patch(path, stored, patch)

    def _suspend(self, work: Work) -> None:
        """Take the step that KubeRay takes from its other states. It then does the rest."""
        job = self._api.get(RAY_JOBS, work.namespace, work.name) or {}
        if uid_of(job) == uid_of(work.obj) and awaits_job_id(job) and is_suspended(job):
            path = f"{self._api.path(RAY_JOBS, work.namespace, work.name)}/status"
            if self._patch(path, job, {"status": {"jobDeploymentStatus": "Suspending"}}):
                log("stopped at its time limit", namespace=work.namespace, name=work.name)

    def _patch(self, path: str, stored: Obj, patch: Obj) -> bool:
        version = {"resourceVersion": text_at(stored, "metadata", "resourceVersion")}
        guarded = patch | {"metadata": patch.get("metadata", {}) | version}
        try:
            self._api.client.send("PATCH", path, guarded, None, "application/merge-patch+json")
        except ApiError as error:
            if error.status in (404, 409):
                return False
            raise
        return True
