"""The mishap behind work that has failed, that cannot keep its pods, or that began again."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import DESCRIBE, EDIT, Explanation, Patience
from raykueue.k8s.objects import created_at
from raykueue.ray.footprint import HEAD
from raykueue.ray.phrases import Phrase
from raykueue.state.chains import Chain
from raykueue.state.mishaps import WORKER, Mishap, What
from raykueue.text import capitalised, counted, sentence, timestamp

# KubeRay gives a silent head five minutes, and a Job's retries of its submitter take a few more.
_FAILS_WITHIN = timedelta(minutes=10)
# Ray finds a node dead sooner than Kubernetes does.
_NODE_SEEN_WITHIN = timedelta(seconds=90)
# The traces of one loss, such as a pod's eviction and then its exit, are this close.
_ONE_LOSS = timedelta(minutes=2)
_OWN_FAULTS = (Phrase.OVER_STORAGE_LIMIT, Phrase.OVER_CONTAINER_STORAGE, Phrase.OVER_VOLUME_LIMIT)
_AGAIN = "Nothing in the job has to change. Delete it, and submit it again."


def behind_failure(
    failure: Explanation, mishaps: Sequence[Mishap], ended_at: datetime
) -> Explanation:
    """Put what happened to its pods just before it failed ahead of how it failed."""
    first = min(
        (mishap for mishap in mishaps if _came_just_before(mishap, ended_at)),
        key=lambda mishap: (mishap.what.value, mishap.role != HEAD),
        default=None,
    )
    if not first:
        return failure
    if failure.may_pass:
        # KubeRay is about to try it again by itself.
        return failure._replace(message=f"{capitalised(in_words(first))} {failure.message}")
    lead = f"{capitalised(in_words(first))} {sentence(failure.message)}"
    if first.what == What.EXITED:
        cause = Cause.OUT_OF_MEMORY if first.said == Phrase.OOM_KILLED else Cause.JOB_FAILED
        return failure._replace(cause=cause, message=lead)
    if first.what == What.REJECTED:
        return failure._replace(cause=Cause.POD_REJECTED, message=lead, step=_step_to(first))
    if first.what == What.PRESSED and Phrase.NODE_SHORT_OF_MEMORY in first.said:
        message = (
            f"{lead} The kubelet first evicts pods that use more than they request, so request "
            "more."
        )
        return failure._replace(cause=Cause.OUT_OF_MEMORY, message=message, step=DESCRIBE)
    if first.what == What.PRESSED and any(phrase in first.said for phrase in _OWN_FAULTS):
        message = f"{lead} Raise its limit of ephemeral storage, or write to a volume."
        found = Explanation(Cause.POD_EVICTED, message, DESCRIBE)
        return found._replace(other_verdict=Verdict.CHANGE_JOB)
    return failure._replace(
        cause=Cause.NODE_LOST if first.what == What.NODE_LOST else Cause.POD_EVICTED,
        message=f"{lead} {_AGAIN}",
        step=(),
        other_verdict=Verdict.SUBMIT_AGAIN,
    )


def behind_lost_head(found: Explanation, mishaps: Sequence[Mishap]) -> Explanation:
    if not (losses := _distinct([mishap for mishap in mishaps if mishap.role == HEAD])):
        return found
    return found._replace(message=f"{capitalised(in_words(losses[-1]))} {found.message}")


def pods_that_keep_going(
    chain: Chain, mishaps: Sequence[Mishap], patience: Patience
) -> Explanation | None:
    """Explain pods that are deleted as soon as they fail, so that each looks like a fresh start."""
    lacking = [HEAD] if chain.work.is_ray and not (chain.head and chain.head.ready) else []
    lacking += (WORKER, "") if chain.lacks_workers else ()
    for role in lacking:
        own = [mishap for mishap in mishaps if mishap.role == role]
        if not own or patience.now - own[-1].at > _FAILS_WITHIN:
            continue
        if rejected := [mishap for mishap in own if mishap.what == What.REJECTED]:
            times = sum(mishap.times for mishap in rejected)
            often = f" That has happened {times} times." if times > 1 else ""
            message = f"{capitalised(in_words(rejected[-1]))}{often} The fault is the node's."
            return Explanation(Cause.POD_REJECTED, message, _step_to(rejected[-1]))
        exits = [mishap for mishap in own if mishap.what == What.EXITED]
        # An exit that follows from a drain or a lost node is no fault of the job.
        if (times := sum(mishap.times for mishap in exits)) > 1 + len(own) - len(exits):
            last = exits[-1]
            is_memory = last.said == Phrase.OOM_KILLED
            how = "run out of memory" if is_memory else "exited"
            message = (
                f"Its {role} pod has {how} {times} times, the last time with code {last.exit_code} "
                f"at {timestamp(last.at)}. KubeRay deletes such a pod at once, with its log, and "
                "makes another."
            )
            cause = Cause.OUT_OF_MEMORY if is_memory else Cause.POD_CRASHING
            return Explanation(cause, message, EDIT, may_pass=times < 5)
    return None


def restarts_in_words(chain: Chain, mishaps: Sequence[Mishap]) -> Iterator[str]:
    """Yield what running work has been through since it was admitted."""
    status = chain.work.job_status
    if status.failures:
        yield (
            f"It has failed {counted(status.failures, 'time')}, and KubeRay began it again from "
            f"the start at {timestamp(status.started_at)}."
        )
    of_head = _distinct([mishap for mishap in mishaps if mishap.role == HEAD])
    first_submitted = created_at(chain.job)
    if status.submitted_at and first_submitted:
        lost = [mishap for mishap in of_head if first_submitted < mishap.at < status.submitted_at]
        if lost:
            yield (
                f"It has lost its head {counted(len(lost), 'time')}, and began again from the "
                "start "
                f"each time, last at {timestamp(status.submitted_at)}."
            )
            yield from (capitalised(in_words(mishap)) for mishap in lost[-3:])
            return
    others = _distinct([mishap for mishap in mishaps if mishap.role != HEAD])
    for mishap in [*of_head[-2:], *others[-2:]]:
        yield f"Earlier, {in_words(mishap)}"


def in_words(mishap: Mishap) -> str:
    """Return a sentence that begins in lower case."""
    pod = " ".join(filter(None, ["its", mishap.role, "pod", mishap.pod]))
    node = f"node {mishap.node}" if mishap.node else "a node"
    at, said = timestamp(mishap.at), sentence(mishap.said)
    match mishap.what:
        case What.NODE_LOST:
            return f"{node} was found not ready at {at}, and {pod} was lost with it."
        case What.DRAINED:
            return f"{node} was drained at {at}, which stopped {pod}."
        case What.PRESSED:
            return f"the kubelet of {node} evicted {pod} at {at}: {said}"
        case What.EVICTED:
            return f"{pod} was evicted at {at}" + (f": {said}" if mishap.said else ".")
        case What.REJECTED:
            return f"the kubelet of {node} refused {pod} at {at}: {said}"
        case What.EXITED:
            how = (
                "ran out of memory"
                if mishap.said == Phrase.OOM_KILLED
                else f"exited with code {mishap.exit_code}"
            )
            return f"{pod} {how} at {at}, and KubeRay deleted it."


def _came_just_before(mishap: Mishap, ended_at: datetime) -> bool:
    # Its pods are stopped when it ends, which on a cordoned node looks like a drain.
    latest = (
        ended_at + _NODE_SEEN_WITHIN
        if mishap.what == What.NODE_LOST
        else ended_at - timedelta(seconds=1)
    )
    return ended_at - _FAILS_WITHIN <= mishap.at <= latest


def _distinct(mishaps: Sequence[Mishap]) -> list[Mishap]:
    """Return the first cause of each loss."""
    losses: list[Mishap] = []
    for mishap in mishaps:
        if losses and mishap.at - losses[-1].at < _ONE_LOSS:
            losses[-1] = min(losses[-1], mishap, key=lambda each: each.what.value)
        else:
            losses.append(mishap)
    return losses


def _step_to(mishap: Mishap) -> tuple[str, ...]:
    return ("describe", f"node/{mishap.node}") if mishap.node else ("raykueue", "nodes")
