"""What an owner can do about an idle reclaim: put it off before, and come back from it after."""

import shlex
from datetime import datetime

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import THIS, Explanation, Step, merge_patch, step_for
from raykueue.k8s.installation import KEEP_UNTIL_ANNOTATION, RESUME_ANNOTATION
from raykueue.k8s.objects import annotation, time_at
from raykueue.kueue.labels import is_multikueue_copy
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.kinds import is_child
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import timestamp


def may_be_reclaimed(state: ClusterState, work: Work) -> bool:
    if not work.adapter.is_reclaimable or is_child(work.obj):
        return False
    # MultiKueue's manager deletes a copy whose Workload is switched off.
    return not is_multikueue_copy(work.obj, state.kueue.features)


def kept_until(work: Work) -> datetime | None:
    return time_at(annotation(work.obj, KEEP_UNTIL_ANNOTATION).strip())


def unreadable_wish(work: Work) -> str:
    """Return a sentence if its owner has asked to keep it, in a form that is no time."""
    if kept_until(work) or not annotation(work.obj, KEEP_UNTIL_ANNOTATION):
        return ""
    return f"Its {KEEP_UNTIL_ANNOTATION} is ignored, as it is not a time like 2030-01-31T18:00:00Z."


def keep(until: datetime) -> Step:
    return "annotate", THIS, "--overwrite", f"{KEEP_UNTIL_ANNOTATION}={timestamp(until)}"


def resume(idle_since: datetime) -> Step:
    """The value names one reclaim, so an annotation that is left behind undoes no later one."""
    return "annotate", THIS, "--overwrite", f"{RESUME_ANNOTATION}={timestamp(idle_since)}"


def reactivate(workload: Workload) -> Step:
    return merge_patch(*workload.target, change='{"spec":{"active":true}}')


def as_command(work: Work, step: Step) -> str:
    return shlex.join(["kubectl", *step_for(work, step)])


def reclaimed_since(work: Work) -> datetime | None:
    """Return since when it had been idle, if it is the monitor that has switched it off."""
    is_off = work.workload and work.state == State.DEACTIVATED
    return work.workload.reclaimed_as_idle_since if work.workload and is_off else None


def asks_to_resume(work: Work) -> bool:
    since = reclaimed_since(work)
    return bool(since and since == time_at(annotation(work.obj, RESUME_ANNOTATION).strip()))


def reclaimed(work: Work) -> Explanation | None:
    if not (since := reclaimed_since(work)):
        return None
    message = (
        f"Ray had run nothing since {timestamp(since)}, so raykueue-monitor took its quota back "
        "after its queue's idle timeout. Its pods are stopped, and the RayCluster is kept."
    )
    if work.workload and asks_to_resume(work):
        message += (
            " Its owner has asked for it to be resumed, which the monitor has not done yet. If that"
            " lasts, an admin has to switch its Workload on."
        )
        return Explanation(Cause.DEACTIVATED, message, reactivate(work.workload), may_pass=True)
    message += (
        f" With the annotation {RESUME_ANNOTATION}={timestamp(since)} on the RayCluster, the"
        " monitor puts it back in the queue."
    )
    return Explanation(Cause.DEACTIVATED, message, resume(since), other_verdict=Verdict.CHANGE_JOB)
