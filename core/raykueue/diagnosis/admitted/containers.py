"""This module says why the containers of a pod that has a node do not run."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from raykueue.causes import Cause
from raykueue.diagnosis.admitted.output import read_output
from raykueue.diagnosis.explanation import LOGS, ContainerLog, Explanation, Patience, Step
from raykueue.k8s.objects import (
    Obj,
    condition,
    created_at,
    dig,
    int_at,
    list_at,
    map_at,
    name_of,
    target_of,
    text_at,
    time_at,
)
from raykueue.ray.footprint import HEAD, SUBMITTER
from raykueue.ray.phrases import Phrase
from raykueue.ray.pods import phase_of, pod_set_of
from raykueue.text import age, counted

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CONFIG_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
# The kubelet retries for ever. A registry's bad moment, or a Secret's delay, is over by then.
RETRIED_FOR = timedelta(minutes=5)
# With the kubelet's back-off, this many restarts take about as long.
_RESTARTS = 5


def pod_in_words(pod: Obj) -> str:
    name = pod_set_of(pod)
    if name in (HEAD, SUBMITTER):
        return f"{name} pod {name_of(pod)}"
    return f"pod {name_of(pod)}" + (f" of group {name}" if name else "")


def inspect(pod: Obj) -> Step:
    return "describe", *target_of(pod)


def container_faults(pod: Obj, patience: Patience) -> Iterator[Explanation]:
    is_new = not patience.within(RETRIED_FOR).is_spent(created_at(pod))
    for part, statuses in (
        ("initContainers", "initContainerStatuses"),
        ("containers", "containerStatuses"),
    ):
        specs = {text_at(container, "name"): container for container in list_at(pod, "spec", part)}
        for status in list_at(pod, "status", statuses):
            if found := _fault(pod, status, specs.get(text_at(status, "name"), {}), is_new=is_new):
                yield found
    if phase_of(pod) == "Failed":
        said = text_at(pod, "status", "message") or text_at(pod, "status", "reason")
        cause = Cause.OUT_OF_MEMORY if Phrase.NODE_SHORT_OF_MEMORY in said else Cause.POD_CRASHING
        # KubeRay, or the submitter's Job, makes another pod.
        message = f"The {pod_in_words(pod)} has failed. {said}".strip()
        yield Explanation(cause, message, inspect(pod), may_pass=True)


def waits_for_head(pod: Obj, head: Obj, patience: Patience) -> Explanation | None:
    """KubeRay gives each worker this init container, which ends once it has reached the head."""
    waiting_since = running_init_containers(pod).get("wait-gcs-ready")
    head_since = time_at(condition(head, "Ready"), "lastTransitionTime")
    if not (waiting_since and head_since):
        return None
    if not patience.within(RETRIED_FOR).is_spent(since := max(waiting_since, head_since)):
        return None
    message = (
        f"The head has been ready for {age(since, patience.now)}, and init container "
        f"wait-gcs-ready in {pod_in_words(pod)} still waits to reach Ray's GCS on it. Look for a "
        "NetworkPolicy, a service mesh or a DNS fault between the two."
    )
    log = ContainerLog(name_of(pod), "wait-gcs-ready")
    return Explanation(Cause.START_STALLED, message, LOGS, log=log)


def running_init_containers(pod: Obj) -> dict[str, datetime | None]:
    """This gives each with the time that it started, while they keep the pod from starting."""
    if phase_of(pod) != "Pending":
        return {}
    return {
        text_at(status, "name"): time_at(status, "state", "running", "startedAt")
        for status in list_at(pod, "status", "initContainerStatuses")
        if dig(status, "state", "running") is not None
    }


def _fault(pod: Obj, status: Obj, spec: Obj, *, is_new: bool) -> Explanation | None:
    name = text_at(status, "name")
    waiting = map_at(status, "state", "waiting")
    who = f"Container {name} in {pod_in_words(pod)}"
    reason = text_at(waiting, "reason")
    said = text_at(waiting, "message") or reason
    if reason in _PULL_FAILURES:
        message = f"{who} cannot pull {text_at(status, 'image')}: {said}"
        is_wrong_name = (
            reason in ("InvalidImageName", "ErrImageNeverPull") or Phrase.NOT_FOUND in said
        )
        may_pass = is_new and not is_wrong_name
        return Explanation(Cause.IMAGE_PULL_FAILED, message, inspect(pod), may_pass=may_pass)
    if reason in _CONFIG_FAILURES:
        message = f"{who} cannot start: {said}"
        return Explanation(Cause.CONTAINER_CONFIG_INVALID, message, inspect(pod), may_pass=is_new)
    ended = map_at(status, "state", "terminated")
    restarts = int_at(status, "restartCount")
    last = ended or map_at(status, "lastState", "terminated")
    # Between two crashes it runs for a moment. One restart alone shows nothing.
    is_looping = reason == "CrashLoopBackOff" or (
        restarts > 1 and status.get("ready") is not True and last.get("exitCode")
    )
    # A pod that the kubelet has evicted has its own reason, and the exit code only follows from it.
    if not (is_looping or ended.get("exitCode")) or text_at(pod, "status", "reason"):
        return None
    again = f" It has restarted {counted(restarts, 'time')}." if restarts else ""
    may_pass = restarts < _RESTARTS or reason != "CrashLoopBackOff"
    log = ContainerLog(name_of(pod), name, is_previous=not ended)
    if last.get("reason") == "OOMKilled":
        limit = map_at(spec, "resources", "limits").get("memory")
        where = f" at its limit of {limit}" if limit else ", with no limit but its node's"
        message = f"{who} ran out of memory{where}.{again} Give it more memory."
        return Explanation(Cause.OUT_OF_MEMORY, message, inspect(pod), may_pass=may_pass, log=log)
    how = f"exited with code {int_at(last, 'exitCode')}" if last else "keeps stopping"
    summary, lines = read_output(text_at(last, "message"))
    message = f"{who} {how}.{again} {summary}".strip()
    return Explanation(Cause.POD_CRASHING, message, LOGS, may_pass=may_pass, output=lines, log=log)
