"""Whether work has got as far as someone waits for, and whether it still can."""

from contextlib import suppress
from enum import StrEnum

from raykueue.causes import Cause, End, Verdict
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import int_at, is_deleting
from raykueue.k8s.quantities import BadQuantity
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import ENDED, State
from raykueue.ray.footprint import autoscales
from raykueue.state.chains import Chain
from raykueue.state.cluster_state import ClusterState
from raykueue.state.updates import has_outgrown
from raykueue.state.work import Work


class Goal(StrEnum):
    ADMITTED = "admitted"
    RUNNING = "running"
    FINISHED = "finished"


def is_reached(goal: Goal, chain: Chain) -> bool:
    work = chain.work
    # Its admission, and KubeRay's status, outlive an eviction by a moment.
    is_evicted = bool(work.workload and work.workload.eviction)
    if work.adapter.has_replicas and work.waiting:
        return False
    if goal == Goal.ADMITTED:
        failed_after_admission = work.state == State.FAILED and work.admitted_at
        was_admitted = work.state in (State.ADMITTED, State.FINISHED) or failed_after_admission
        return bool(work.workload and was_admitted) and not is_evicted
    if work.state == State.FINISHED or work.status.has_succeeded:
        return True
    ready, wanted = (chain.pods_up if work.adapter.serves and not work.is_ray else None) or (0, 0)
    if ready < wanted:
        return False
    may_run = work.state in (State.ADMITTED, State.UNMANAGED, State.UNKNOWN) and not is_evicted
    return goal == Goal.RUNNING and may_run and chain.is_running


def awaits_kueue(state: ClusterState, work: Work) -> bool:
    """Tell whether the work has been edited, and its Workload is still the old one."""
    workload = work.workload
    if (
        not (workload and work.is_ray)
        or work.state in ENDED
        or work.status.has_ended
        or is_deleting(work.obj)
    ):
        return False
    if queue_of(work.obj) not in ("", workload.queue) and work.waiting and not workload.eviction:
        return True
    # An autoscaler changes the counts of an elastic job's Workload, and not those of the job.
    if int_at(work.obj, "metadata", "generation") < 2 or autoscales(work.obj):
        return False
    with suppress(BadQuantity):
        return has_outgrown(state, work.obj, workload)
    return False


def why_unreachable(goal: Goal, chain: Chain, row: Diagnosis) -> str | None:
    """Return why a goal that has not been reached never will be, or None while it can."""
    work, found = row.work, row.explanation
    if goal == Goal.FINISHED and not work.adapter.runs_to_an_end:
        return f"A {work.kind} never finishes; it runs until it is deleted."
    if goal == Goal.ADMITTED and work.state == State.UNMANAGED and not queue_of(work.obj):
        return "It has no queue, so Kueue will never admit it."
    if not (found and found.cause):
        return None
    if found.cause == Cause.BEING_DELETED:
        return found.message
    if work.state == State.FAILED or work.status.has_failed:
        return f"{found.cause}: {found.message}"
    # A running job outlives a broken worker, or a scale-up that can never fit.
    survives = goal == Goal.FINISHED and chain.is_running and found.cause.end != End.NEVER
    may_pass = (
        found.may_pass
        or Verdict.WAIT in (found.verdict, found.cause.verdict)
        or found.cause.end == End.MAYBE
        or (found.cause.end == End.MAYBE_IF_ADMINS and found.verdict == Verdict.ASK_ADMIN)
    )
    return None if survives or may_pass else f"{found.cause}: {found.message}"
