"""KubeRay's own view of a Ray object."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from raykueue.k8s.objects import (
    Obj,
    condition,
    dig,
    int_at,
    kind_of,
    map_at,
    name_of,
    text_at,
    time_at,
)
from raykueue.ray.kinds import cluster_spec, is_suspended, worker_paths
from raykueue.text import timestamp

_SERVICE_CONDITIONS = {
    "Suspending": "Suspending",
    "Suspended": "Suspended",
    "RollbackInProgress": "RollingBack",
    "UpgradeInProgress": "Upgrading",
    "Ready": "Running",
}
_RUNNING = ("ready", "Running", "Waiting")
# These are Ray's own words for a job, which KubeRay copies into `jobStatus`.
JOB_FAILURES = ("FAILED", "STOPPED")
_JOB_NOT_RUNNING = ("PENDING", *JOB_FAILURES)
# It reads on from a comma.
SERVICE_GETS_STUCK = (
    "Kueue takes its Workload away for a change to its pods, while KubeRay keeps the old cluster "
    "serving outside quota and never starts the new one; submit the new version under another name"
)


class JobStatus(Struct, frozen=True):
    """A RayJob's status."""

    # KubeRay's word, such as `Initializing`, and Ray's, such as `PENDING`.
    deployment: str = ""
    in_ray: str = ""
    reason: str = ""
    message: str = ""
    failures: int = 0
    # When KubeRay began this attempt, and when Ray got the job.
    started_at: datetime | None = None
    submitted_at: datetime | None = None
    ended_at: datetime | None = None
    ended_in_ray_at: datetime | None = None

    @property
    def runs_in_ray(self) -> bool:
        return self.deployment == "Running" and self.in_ray == "RUNNING"


_NO_JOB = JobStatus()


def job_status(obj: Obj) -> JobStatus:
    """Return an empty status for any kind but a RayJob."""
    if kind_of(obj) != "RayJob" or not (status := map_at(obj, "status")):
        return _NO_JOB
    return JobStatus(
        deployment=_deployment_status(obj),
        in_ray=text_at(status, "jobStatus"),
        reason=text_at(status, "reason"),
        message=text_at(status, "message"),
        failures=int_at(status, "failed"),
        started_at=time_at(status, "startTime"),
        submitted_at=time_at(status, "rayJobInfo", "startTime"),
        ended_at=time_at(status, "endTime"),
        ended_in_ray_at=time_at(status, "rayJobInfo", "endTime"),
    )


def ray_status(obj: Obj) -> str | None:
    if not map_at(obj, "status"):
        return None
    if (kind := kind_of(obj)) == "RayCluster":
        return _cluster_status(obj)
    if validation_failure(obj) is not None:
        return "ValidationFailed"
    if kind == "RayService":
        held = (word for name, word in _SERVICE_CONDITIONS.items() if condition(obj, name))
        return next(held, None) or text_at(obj, "status", "serviceStatus") or "NotReady"
    return _deployment_status(obj) or None


def _cluster_status(cluster: Obj) -> str:
    # `state` is never cleared, so it stays `ready` after the head has failed.
    if condition(cluster, "RayClusterSuspending"):
        return "suspending"
    state = text_at(cluster, "status", "state")
    suspend = dig(cluster, "spec", "suspend")
    if suspend and condition(cluster, "RayClusterSuspended"):
        return "suspended"
    if state == "ready" and condition(cluster, "HeadPodReady", "False"):
        return "unhealthy"
    if state == "suspended" and not suspend:
        return "starting"
    return state or ("ready" if condition(cluster, "RayClusterProvisioned") else "starting")


def validation_failure(obj: Obj) -> str | None:
    if kind_of(obj) == "RayCluster":
        return None
    if _deployment_status(obj) == "ValidationFailed":
        return text_at(obj, "status", "message")
    not_ready = condition(obj, "Ready", "False")
    return text_at(not_ready, "message") if not_ready.get("reason") == "ValidationFailed" else None


def reports_running(obj: Obj) -> bool:
    if kind_of(obj) == "RayService" and condition(obj, "Ready"):
        return True
    in_ray = text_at(obj, "status", "jobStatus")
    return ray_status(obj) in _RUNNING and in_ray not in _JOB_NOT_RUNNING


def has_ended(obj: Obj) -> bool:
    return _deployment_status(obj) in ("Complete", "Failed")


def has_succeeded(obj: Obj) -> bool:
    """KubeRay also calls a job complete that someone has stopped in Ray."""
    is_complete = _deployment_status(obj) == "Complete"
    return is_complete and text_at(obj, "status", "jobStatus") not in JOB_FAILURES


def why_it_will_not_run_again(job: Obj) -> str:
    """Return words about a RayJob that has ended, which read on from "it"."""
    ending = "succeeded" if has_succeeded(job) else "failed"
    at = timestamp(job_status(job).ended_at)
    return (
        f"{ending}{f' at {at}' if at else ''}, and applying it does not run it again. To run it "
        "again, delete it first, or give it a new name"
    )


def active_cluster_name(obj: Obj) -> str:
    of_service = text_at(obj, "status", "activeServiceStatus", "rayClusterName")
    return text_at(obj, "status", "rayClusterName") or of_service


def current_cluster(obj: Obj, children: Sequence[Obj]) -> Obj | None:
    if kind_of(obj) == "RayCluster":
        return obj
    name = active_cluster_name(obj)
    return next((child for child in children if name_of(child) == name), next(iter(children), None))


def worker_counts(obj: Obj, children: Sequence[Obj] | None) -> tuple[int, int] | None:
    """Return the ready and the wanted workers, or None for a job on someone else's cluster.

    `children` is None where they are hidden or elsewhere. Only then is the parent's copy of their
    status used, as that stays when the cluster is gone.
    """
    if not cluster_spec(obj):
        return None
    cluster = current_cluster(obj, children or ())
    status = map_at(cluster, "status")
    if not cluster and children is None and not (has_ended(obj) or is_suspended(obj)):
        status = map_at(obj, "status", "rayClusterStatus") or map_at(
            obj, "status", "activeServiceStatus", "rayClusterStatus"
        )
    wanted = int_at(status, "desiredWorkerReplicas") or sum(wanted_workers(cluster or obj).values())
    # KubeRay 1.1, which writes no conditions, counts only the workers that run.
    is_old = cluster and "conditions" not in status and status.get("state") == "ready"
    running = int_at(status, "availableWorkerReplicas") if is_old else 0
    return int_at(status, "readyWorkerReplicas", default=running), wanted


def wanted_workers(obj: Obj) -> dict[str, int]:
    """Return the pods that KubeRay keeps for each worker group, by the name of its pod set."""
    counts = {}
    for group in (map_at(obj, *path) for path in worker_paths(obj)):
        wanted = max(int_at(group, "replicas"), int_at(group, "minReplicas"))
        replicas = min(wanted, int_at(group, "maxReplicas", default=wanted))
        pods = replicas * int_at(group, "numOfHosts", default=1)
        counts[text_at(group, "groupName").lower()] = 0 if group.get("suspend") is True else pods
    return counts


def awaits_job_id(obj: Obj) -> bool:
    """In this state KubeRay heeds neither `suspend` nor `activeDeadlineSeconds`."""
    return _deployment_status(obj) == "Waiting"


def may_await_job_id(obj: Obj) -> bool:
    """Tell whether it waits for its jobId, or will once its cluster is up."""
    return (
        kind_of(obj) == "RayJob"
        and text_at(obj, "spec", "submissionMode") == "InteractiveMode"
        and not text_at(obj, "spec", "jobId")
        and _deployment_status(obj) != "Running"
    )


def deadline_of(obj: Obj) -> int:
    """Return the most seconds that a RayJob or a Job may run by its own deadline, or 0.

    Each retry of a RayJob starts the deadline anew.
    """
    retries = int_at(obj, "spec", "backoffLimit") if kind_of(obj) == "RayJob" else 0
    return max(0, int_at(obj, "spec", "activeDeadlineSeconds")) * (1 + max(0, retries))


def _deployment_status(obj: Obj) -> str:
    return text_at(obj, "status", "jobDeploymentStatus")
