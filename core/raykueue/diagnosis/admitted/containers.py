"""This module says why the containers of a pod that has a node do not run."""

from collections.abc import Iterator

from raykueue.causes import Cause
from raykueue.diagnosis.explanation import Explanation, Step
from raykueue.k8s.objects import (
    Obj,
    int_at,
    list_at,
    map_at,
    name_of,
    namespace_of,
    target_of,
    text_at,
)
from raykueue.ray.footprint import HEAD, SUBMITTER
from raykueue.ray.phrases import Phrase
from raykueue.ray.pods import phase_of, pod_set_of
from raykueue.text import counted

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CONFIG_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


def pod_in_words(pod: Obj) -> str:
    name = pod_set_of(pod)
    if name in (HEAD, SUBMITTER):
        return f"{name} pod {name_of(pod)}"
    return f"pod {name_of(pod)}" + (f" of group {name}" if name else "")


def inspect(pod: Obj) -> Step:
    return "describe", *target_of(pod)


def container_faults(pod: Obj) -> Iterator[Explanation]:
    for part, statuses in (
        ("initContainers", "initContainerStatuses"),
        ("containers", "containerStatuses"),
    ):
        specs = {text_at(container, "name"): container for container in list_at(pod, "spec", part)}
        for status in list_at(pod, "status", statuses):
            if found := _fault(pod, status, specs.get(text_at(status, "name"), {})):
                yield found
    if phase_of(pod) == "Failed":
        said = text_at(pod, "status", "message") or text_at(pod, "status", "reason")
        cause = Cause.OUT_OF_MEMORY if Phrase.NODE_SHORT_OF_MEMORY in said else Cause.POD_CRASHING
        yield Explanation(
            cause, f"The {pod_in_words(pod)} has failed. {said}".strip(), inspect(pod)
        )


def _fault(pod: Obj, status: Obj, spec: Obj) -> Explanation | None:
    name = text_at(status, "name")
    waiting = map_at(status, "state", "waiting")
    who = f"Container {name} in {pod_in_words(pod)}"
    reason = text_at(waiting, "reason")
    said = text_at(waiting, "message") or reason
    if reason in _PULL_FAILURES:
        message = f"{who} cannot pull {text_at(status, 'image')}: {said}"
        return Explanation(Cause.IMAGE_PULL_FAILED, message, inspect(pod))
    if reason in _CONFIG_FAILURES:
        return Explanation(
            Cause.CONTAINER_CONFIG_INVALID, f"{who} cannot start: {said}", inspect(pod)
        )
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
    if last.get("reason") == "OOMKilled":
        limit = map_at(spec, "resources", "limits").get("memory")
        where = f" at its limit of {limit}" if limit else ", with no limit but its node's"
        message = f"{who} ran out of memory{where}.{again} Give it more memory."
        return Explanation(Cause.OUT_OF_MEMORY, message, inspect(pod))
    how = f"exited with code {int_at(last, 'exitCode')}" if last else "keeps stopping"
    message = f"{who} {how}.{again} {text_at(last, 'message')[-300:]}".strip()
    logs = "logs", name_of(pod), "-n", namespace_of(pod), "-c", name
    return Explanation(Cause.POD_CRASHING, message, logs if ended else (*logs, "--previous"))
