"""Where the output that a user wants can be read, or why it cannot."""

from typing import NamedTuple

from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.diagnosis.explanation import ContainerLog
from raykueue.k8s.objects import is_deleting, name_of, text_at
from raykueue.k8s.pods import Pod
from raykueue.kueue.workloads import ENDED, State
from raykueue.ray.footprint import submission_mode
from raykueue.ray.pods import SUBMITTER_CONTAINER
from raykueue.ray.runtime.heads import Head, head_of
from raykueue.ray.status import active_cluster_name
from raykueue.state.chains import Chain
from raykueue.state.cluster_state import ClusterState
from raykueue.state.inside_ray import clusters_of
from raykueue.state.work import Work


class RayLog(NamedTuple):
    head: Head
    # It is empty for the newest job of the cluster.
    job_id: str = ""


LogSource = ContainerLog | RayLog


def log_sources(state: ClusterState, chain: Chain, row: Diagnosis) -> list[LogSource]:
    """Return the places that have its output, or the next best, in order of choice."""
    work = chain.work
    if row.explanation and row.explanation.log:
        return [row.explanation.log]
    if not work.is_ray:
        return _log_of(_main_pod(chain))
    clusters = sorted(
        clusters_of(state, work),
        key=lambda cluster: name_of(cluster) != active_cluster_name(work.obj),
    )
    head = next(filter(None, map(head_of, clusters)), None)
    if work.kind != "RayJob":
        of_head = _log_of(chain.head)
        return [*([RayLog(head)] if head and work.kind == "RayCluster" else []), *of_head]
    sources: list[LogSource] = []
    if submission_mode(work.obj) == "SidecarMode":
        sources += _log_of(chain.head, SUBMITTER_CONTAINER)
    else:
        sources += _log_of(chain.submitter)
    job_id = text_at(work.obj, "status", "jobId")
    if head and job_id and work.job_status.in_ray:
        sources.append(RayLog(head, job_id))
    return sources


def is_over(work: Work) -> bool:
    return work.state in ENDED or work.status.has_ended or is_deleting(work.obj)


def why_no_output(row: Diagnosis) -> str:
    """Return words that read on from the work's name."""
    work = row.work
    if work.is_remote and work.workload and work.workload.remote_cluster:
        return f"runs on cluster {work.workload.remote_cluster}, and its output is there."
    if is_over(work) and not work.job_status.in_ray and work.kind == "RayJob":
        return "ended before Ray ran it, so it has no output."
    if not is_over(work):
        standing = work.state + (f" ({row.cause})" if row.cause else "")
        if work.evictions and work.state != State.ADMITTED:
            return f"is {standing}, and the output of its last run went with its pods."
        return f"is {standing}, and has no output yet. With -f, this command waits for it."
    if not work.is_ray:
        return (
            "has ended, and its pods are gone, so only a log collector can still have its output."
        )
    job_id = text_at(work.obj, "status", "jobId") or "ID"
    keeps = (
        "Its submitter's pod had a copy, and is gone too."
        if submission_mode(work.obj) == "K8sJobMode"
        else "With submissionMode K8sJobMode, the submitter's pod would have kept a copy."
    )
    return (
        "has ended, and its cluster is gone. Ray kept the output on the head pod, in "
        f"/tmp/ray/session_latest/logs/job-driver-{job_id}.log, so only a log collector can still "
        f"have it. {keeps} spec.ttlSecondsAfterFinished keeps a cluster for longer."
    )


def _main_pod(chain: Chain) -> Pod | None:
    """Return the first by name of the pods that have started: rank 0, or the leader or master."""
    started = [pod for pod in chain.pods if _log_of(pod)]
    return min(started, key=lambda pod: (pod.has_ended, pod.name), default=None)


def _log_of(pod: Pod | None, name: str = "") -> list[LogSource]:
    """Return the log of that container, or of the main one, once it has started."""
    if not pod:
        return []
    name = name or pod.main_container
    container = pod.container(name)
    has_started = pod.has_ended or (container and not container.waiting)
    return [ContainerLog(pod.name, name)] if has_started else []
