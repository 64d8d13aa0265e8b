"""This module says whether work has got as far as someone waits for, and whether it still can."""

from enum import StrEnum

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import text_at
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import State
from raykueue.state.chains import Chain


class Goal(StrEnum):
    ADMITTED = "admitted"
    RUNNING = "running"
    FINISHED = "finished"


# These are not `wait`, and yet can pass with no change to the job or to the queues' set-up.
_MAY_PASS = (
    Cause.LOCAL_QUEUE_STOPPED,
    Cause.CLUSTER_QUEUE_STOPPED,
    Cause.CLUSTER_QUEUE_INACTIVE,
    Cause.KUEUE_NOT_RUNNING,
    Cause.NO_WORKLOAD,
    Cause.STILL_SUSPENDED,
    Cause.KUBERAY_BLOCKED,
    Cause.START_STALLED,
    Cause.PODS_UNSCHEDULABLE,
    Cause.POD_TOO_LARGE,
)
_FINAL = (Cause.JOB_FAILED, Cause.DEADLINE_EXCEEDED, Cause.DEACTIVATED)


def is_reached(goal: Goal, chain: Chain) -> bool:
    work = chain.work
    # Its admission, and KubeRay's status, outlive an eviction by a moment.
    is_evicted = bool(work.workload and work.workload.eviction)
    if goal == Goal.ADMITTED:
        failed_after_admission = work.state == State.FAILED and work.admitted_at
        was_admitted = work.state in (State.ADMITTED, State.FINISHED) or failed_after_admission
        return bool(work.workload and was_admitted) and not is_evicted
    is_complete = text_at(work.obj, "status", "jobDeploymentStatus") == "Complete"
    if work.state == State.FINISHED or is_complete:
        return True
    may_run = work.state in (State.ADMITTED, State.UNMANAGED, State.UNKNOWN) and not is_evicted
    return goal == Goal.RUNNING and may_run and chain.is_running


def why_unreachable(goal: Goal, chain: Chain, row: Diagnosis) -> str | None:
    """This takes a goal that has not been reached, and gives None while it still can be."""
    work, found = row.work, row.explanation
    if goal == Goal.FINISHED and work.kind != "RayJob":
        return f"A {work.kind} never finishes; it runs until it is deleted."
    if goal == Goal.ADMITTED and work.state == State.UNMANAGED and not queue_of(work.obj):
        return "It has no queue, so Kueue will never admit it."
    if not (found and found.cause):
        return None
    if found.cause == Cause.BEING_DELETED:
        return found.message
    # A running job outlives a broken worker, or a scale-up that can never fit.
    survives = goal == Goal.FINISHED and chain.is_running and found.cause not in _FINAL
    may_pass = (
        Verdict.WAIT in (found.verdict, found.cause.verdict)
        or found.cause in _MAY_PASS
        # The same cause can be a ResourceQuota that is full for now, or a disk that is slow.
        or (
            found.cause in (Cause.POD_CREATION_REFUSED, Cause.VOLUME_UNAVAILABLE)
            and found.verdict == Verdict.ASK_ADMIN
        )
    )
    return None if survives or may_pass else f"{found.cause}: {found.message}"
