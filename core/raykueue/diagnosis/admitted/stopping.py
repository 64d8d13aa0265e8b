"""Work that has been told to stop, and has not."""

from collections.abc import Sequence
from datetime import timedelta

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.admitted.kuberay import stuck_upgrade
from raykueue.diagnosis.explanation import DELETE, DESCRIBE, WATCH, Explanation, Patience
from raykueue.diagnosis.history import with_names
from raykueue.diagnosis.readers import Reader
from raykueue.diagnosis.unqueued import KUEUE_ACTS_WITHIN
from raykueue.k8s.objects import Obj, describe, finalizers_of, is_deleting, time_at
from raykueue.kueue.workloads import Workload
from raykueue.ray.footprint import REDIS_FINALIZER
from raykueue.ray.status import awaits_job_id
from raykueue.state.cluster_state import ClusterState
from raykueue.state.inside_ray import in_ray
from raykueue.state.work import Work
from raykueue.text import age, listed, sentence

_LETS_GO_WITHIN = timedelta(minutes=5)


def deletion(work: Work, patience: Patience) -> Explanation | None:
    is_evicted_pod = not work.adapter.survives_eviction and work.holds_quota and work.evictions
    if not is_deleting(work.obj) or is_evicted_pod:
        return None
    held = ", and holds its quota until it is gone" if work.holds_quota else ""
    message = f"It is being deleted{held}.{_finalizers([work.obj, *work.children])}"
    found = Explanation(Cause.BEING_DELETED, message, DESCRIBE)
    return patience.judge(found, time_at(work.obj, "metadata", "deletionTimestamp"))


def held_after_ending(state: ClusterState, work: Work, patience: Patience) -> Explanation | None:
    if not work.holds_quota:
        return None
    status = work.job_status
    if not (status.in_ray == "SUCCEEDED" or work.status.has_ended):
        return None
    inside = in_ray(state, work)
    idle = [report.idle_since for _, report in inside.reports] if inside else []
    since = work.status.ended_at or status.ended_in_ray_at or next(iter(idle), None)
    if not patience.within(_LETS_GO_WITHIN).is_spent(since):
        return None
    lead = f"It ended {age(since, patience.now)} ago, and still holds its quota"
    if work.status.has_ended:
        message = f"{lead}, as Kueue has not finished its Workload."
        step = "get", "pods", "-n", state.kueue.config_map[0]
        return Explanation(Cause.HELD_AFTER_ENDING, message, step, other_verdict=Verdict.ASK_ADMIN)
    message = (
        f"{lead}. It has succeeded in Ray, and KubeRay waits for its submitter to exit. Save its "
        "output if you need it, and delete it."
    )
    return Explanation(Cause.HELD_AFTER_ENDING, message, DELETE)


def eviction(
    state: ClusterState, workload: Workload, work: Work | None, patience: Patience, reader: Reader
) -> Explanation | None:
    if not (workload.eviction and workload.admitting_queue):
        return None
    said = sentence(with_names(state, workload.eviction.message, reader))
    if work and (stuck := stuck_upgrade(work)):
        message = f"It was evicted, and does not stop: {said} {stuck.message}"
        return Explanation(
            Cause.BEING_EVICTED, message, stuck.step, other_verdict=Verdict.CHANGE_JOB
        )
    is_late = patience.within(KUEUE_ACTS_WITHIN).is_spent(workload.eviction.since)
    if work and awaits_job_id(work.obj) and is_late:
        message = (
            f"It was evicted, and does not stop: {said} KubeRay does not suspend a job that waits "
            "for its jobId, and raykueue-monitor has not done so. It holds its quota until it is "
            "deleted, or reaches a time limit."
        )
        return Explanation(Cause.BEING_EVICTED, message, DELETE, other_verdict=Verdict.CHANGE_JOB)
    lead = "It is being stopped, and will be queued again"
    if work and not work.adapter.survives_eviction:
        lead = "Kueue is deleting its pods, and nothing makes a plain pod again"
    message = f"{lead}: {said}{_finalizers(work.children if work else ())}"
    since = workload.eviction.since
    step = ("describe", *workload.target) if patience.is_spent(since) else WATCH
    return patience.judge(Explanation(Cause.BEING_EVICTED, message, step), since)


def workload_deletion(workload: Workload, patience: Patience) -> Explanation | None:
    if not workload.deleted_at:
        return None
    message = (
        f"Its Workload is being deleted, and waits for the finalizer {listed(workload.finalizers)}."
    )
    found = Explanation(Cause.BEING_DELETED, message, ("describe", *workload.target))
    return patience.judge(found, workload.deleted_at)


def _finalizers(links: Sequence[Obj]) -> str:
    held = [link for link in links if is_deleting(link) and finalizers_of(link)]
    said = "".join(
        f" {describe(link)} waits for the finalizer {listed(finalizers_of(link))}." for link in held
    )
    if any(REDIS_FINALIZER in finalizers_of(link) for link in held):
        said += " KubeRay lifts that once its clean-up Job has reached Redis."
    return said
