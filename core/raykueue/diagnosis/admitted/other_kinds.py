"""What goes wrong with work that is not Ray's, apart from the faults of its pods."""

import re
from collections.abc import Sequence

from raykueue.causes import Cause
from raykueue.diagnosis.admitted.containers import container_faults
from raykueue.diagnosis.admitted.refusals import pods_refused
from raykueue.diagnosis.explanation import DELETE, DESCRIBE, LOGS, THIS, Explanation, Patience
from raykueue.diagnosis.unqueued import KUEUE_ACTS_WITHIN
from raykueue.k8s.objects import NO_TIME, is_deleting, label
from raykueue.k8s.pods import Pod
from raykueue.kinds.job import INDEX_LABEL
from raykueue.kinds.pods import group_size, is_admitted_fast, members
from raykueue.kueue.labels import GROUP_SIZE_ANNOTATION
from raykueue.kueue.workloads import ENDED, POD_GROUP, State
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.mishaps import mishaps_of
from raykueue.state.work import Work
from raykueue.text import counted, listed, sentence


def failure(
    state: ClusterState, work: Work, chains: Chains, patience: Patience
) -> Explanation | None:
    if not (work.state == State.FAILED or work.status.has_failed):
        return None
    said = work.status.failure or (work.workload and work.workload.finished)
    why = sentence(said.message) if said and said.message else ""
    if said and said.reason == "OutOfSync" and work.adapter.serves:
        message = (
            "Its pods no longer match its Workload, as happens when it is scaled to any size but "
            "0. Kueue has ended that Workload and makes no other, so the pods stay gated. Delete "
            "it and apply it again at the size that you want."
        )
        return Explanation(Cause.WORKLOAD_OUT_OF_SYNC, message, DELETE)
    if said and said.reason == "DeadlineExceeded":
        message = f"It ran out of time. {why} Raise its activeDeadlineSeconds, and submit it again."
        return Explanation(Cause.DEADLINE_EXCEEDED, message, DESCRIBE)
    fault = _last_fault(chains.every_pod_of(work), patience)
    message = " ".join(filter(None, ["It has failed.", why, fault and fault.message]))
    if not fault:
        if is_deleting(work.obj):
            message += " Its pods were deleted with it, before it was seen how they had ended."
        elif said and said.reason == "BackoffLimitExceeded" and not mishaps_of(state, chains, work):
            message += (
                " No failed pod is left to show why. A pod that is drained or deleted counts as "
                "failed too, and then the job has only to be submitted again."
            )
        return Explanation(Cause.JOB_FAILED, message, DESCRIBE)
    step = LOGS if fault.log else fault.step
    return Explanation(Cause.JOB_FAILED, message, step, output=fault.output, log=fault.log)


def failed_indexes(work: Work, chains: Chains, patience: Patience) -> Explanation | None:
    """Return why an indexed Job has given up on some of its indexes, while the others run."""
    if not (indexes := work.status.failed_indexes):
        return None
    first, *others = re.split("[,-]", indexes)
    lead = f"Indexes {indexes} have" if others else f"Index {first} has"
    message = f"{lead} failed for good, and the rest go on."
    pods = [pod for pod in chains.every_pod_of(work) if label(pod.obj, INDEX_LABEL) == first]
    if not (fault := _last_fault(pods, patience)):
        return Explanation(None, message, DESCRIBE)
    return fault._replace(message=f"{message} {fault.message}", may_pass=True)


def refusal(work: Work, chains: Chains) -> Explanation | None:
    """Return why its controller cannot make its pods, if it has made none since it said so."""
    if work.state in ENDED or (work.is_suspended and not work.adapter.has_gated_pods):
        return None
    if work.status.refusal:
        return pods_refused(work.obj, work.status.refusal)
    made = max((pod.created for pod in chains.every_pod_of(work)), default=NO_TIME)
    since = max(made, work.admitted_at or NO_TIME) if not work.adapter.has_gated_pods else made
    events = chains.events_of(work.obj)
    refusals = [event for event in events if event.reason == "FailedCreate" and event.at >= since]
    if not refusals or (refusals[-1].at == made and chains.of(work).is_running):
        return None
    return pods_refused(work.obj, refusals[-1].message)


def incomplete_group(work: Work, patience: Patience) -> Explanation | None:
    workload = work.workload
    if (
        work.kind != POD_GROUP
        or work.state in (*ENDED, State.DEACTIVATED)
        or (workload and workload.eviction and work.holds_quota)
    ):
        return None
    if work.is_stand_in:
        message = "Some of its pods have failed or gone, and Kueue waits for others in their place."
        is_short = workload and workload.on_hold
        return Explanation(Cause.POD_GROUP_INCOMPLETE, message, DESCRIBE) if is_short else None
    pods, size = members(work.obj), group_size(work.obj)
    present = [pod for pod in pods if pod.phase != "Failed" and not pod.is_deleting]
    if len(present) >= size or (is_admitted_fast(work.obj) and present == pods):
        return None
    lack = f"It has {len(present)} of its {counted(size, 'pod')} ({GROUP_SIZE_ANNOTATION})"
    if not workload:
        message = (
            f"{lack}: {listed(pod.name for pod in present) or 'none'}. Kueue makes no Workload "
            f"until it has them all, so it is not in line. Create the "
            f"{size - len(present)} that it lacks."
        )
        # Whatever makes its pods may still be at it.
        is_new = not patience.within(KUEUE_ACTS_WITHIN).is_spent(max(pod.created for pod in pods))
        return Explanation(Cause.POD_GROUP_INCOMPLETE, message, ("get", THIS), may_pass=is_new)
    if workload.eviction:
        message = (
            f"{lack}, as Kueue deleted its pods when it evicted it. Nothing makes a plain pod "
            "again, so it is not in line. Create new pods under other names, or delete its "
            "Workload to end it."
        )
        return Explanation(Cause.POD_GROUP_INCOMPLETE, message, ("delete", *workload.target))
    fault = _last_fault(pods, patience)
    held = " It holds all of its quota meanwhile." if work.holds_quota else ""
    message = (
        f"{lack}. {fault.message if fault else 'A pod has been deleted.'} Nothing makes a plain "
        f"pod again.{held} Create another in its place, or delete its Workload to end it."
    )
    if fault and fault.log:
        return Explanation(Cause.POD_GROUP_INCOMPLETE, message, LOGS, log=fault.log)
    return Explanation(Cause.POD_GROUP_INCOMPLETE, message, ("delete", *workload.target))


def with_a_step_that_works(work: Work, found: Explanation) -> Explanation:
    """Put deletion in the place of an edit that the API server would refuse."""
    is_of_a_label = found.cause in (Cause.LOCAL_QUEUE_MISSING, Cause.PRIORITY_CLASS_MISSING)
    if (
        found.step[:1] != ("edit",)
        or THIS not in found.step
        or work.adapter.is_editable
        or is_of_a_label
    ):
        return found
    message = (
        f"{sentence(found.message)} The pods of a {work.kind} cannot be edited, so delete it and "
        "submit it again."
    )
    return found._replace(message=message, step=DELETE)


def _last_fault(pods: Sequence[Pod], patience: Patience) -> Explanation | None:
    failed = [pod for pod in pods if pod.phase == "Failed"]
    last = max(failed, key=lambda pod: pod.ended_at or pod.created, default=None)
    return next(container_faults(last, patience), None) if last else None
