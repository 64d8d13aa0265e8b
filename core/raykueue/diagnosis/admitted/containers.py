"""Why the containers of a pod that has a node do not run."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from raykueue.causes import Cause
from raykueue.diagnosis.admitted.output import read_output
from raykueue.diagnosis.explanation import EDIT, LOGS, ContainerLog, Explanation, Patience, Step
from raykueue.k8s.pods import REJECTIONS, Container, Pod
from raykueue.ray.footprint import HEAD, SUBMITTER
from raykueue.ray.phrases import Phrase
from raykueue.ray.pods import is_ray_node, pod_set_of
from raykueue.state.chains import Event
from raykueue.text import age, counted, sentence

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CONFIG_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
# The kubelet retries for ever. A registry's bad moment, or a Secret's delay, is over by then.
RETRIED_FOR = timedelta(minutes=5)
# With the kubelet's back-off, this many restarts take about as long.
_RESTARTS = 5
# The exit codes of SIGKILL and SIGTERM.
_KILLED = (137, 143)
_PROBES = {Phrase.LIVENESS_FAILED: "livenessProbe", Phrase.STARTUP_FAILED: "startupProbe"}
_WAITER = "wait-gcs-ready"


def pod_in_words(pod: Pod) -> str:
    name = pod_set_of(pod) if is_ray_node(pod) else pod.role
    if name in (HEAD, SUBMITTER):
        return f"{name} pod {pod.name}"
    return f"pod {pod.name}" + (f" of group {name}" if name else "")


def inspect(pod: Pod) -> Step:
    return "describe", *pod.target


def container_faults(
    pod: Pod, patience: Patience, events: Sequence[Event] = ()
) -> Iterator[Explanation]:
    is_new = not patience.within(RETRIED_FOR).is_spent(pod.created)
    for container in pod.containers:
        if found := _unstartable(pod, container, is_new=is_new):
            yield found
        elif found := _crashed(pod, container):
            yield _killed_by_a_probe(found, container, events) or found
    if pod.phase == "Failed":
        yield _failed(pod)


def _failed(pod: Pod) -> Explanation:
    said = pod.message or pod.reason
    if pod.reason.startswith(REJECTIONS):
        message = (
            f"The kubelet of node {pod.node} refused the {pod_in_words(pod)}: {sentence(said)}"
        )
        return Explanation(Cause.POD_REJECTED, message, ("describe", f"node/{pod.node}"))
    cause = Cause.OUT_OF_MEMORY if Phrase.NODE_SHORT_OF_MEMORY in said else Cause.POD_CRASHING
    # Its controller makes another pod.
    message = f"The {pod_in_words(pod)} has failed. {said}".strip()
    return Explanation(cause, message, inspect(pod), may_pass=True)


def _killed_by_a_probe(
    crash: Explanation, container: Container, events: Sequence[Event]
) -> Explanation | None:
    last = container.exit or container.previous_exit
    if crash.cause != Cause.POD_CRASHING or not (last and last.code in _KILLED):
        return None
    for event in reversed(events):
        probe = next((name for phrase, name in _PROBES.items() if phrase in event.message), "")
        is_of_this_run = not last.at or event.at > last.at - RETRIED_FOR
        if event.reason == "Unhealthy" and probe and is_of_this_run:
            message = (
                f"{crash.message} The kubelet kills it because its {probe} fails: "
                f"{sentence(event.message)}"
            )
            return crash._replace(message=message, step=EDIT)
    return None


def waits_for_head(pod: Pod, head: Pod | None, patience: Patience) -> Explanation | None:
    # KubeRay gives each worker this init container, which ends once it has reached the head.
    waiter = pod.container(_WAITER) if pod.phase == "Pending" else None
    if not (waiter and waiter.running_since and head and head.ready and head.ready.since):
        return None
    since = max(waiter.running_since, head.ready.since)
    if not patience.within(RETRIED_FOR).is_spent(since):
        return None
    message = (
        f"The head has been ready for {age(since, patience.now)}, and init container "
        f"{_WAITER} in {pod_in_words(pod)} still waits to reach Ray's GCS on it. Look for a "
        "NetworkPolicy, a service mesh or a DNS fault between the two."
    )
    return Explanation(Cause.START_STALLED, message, LOGS, log=ContainerLog(pod.name, _WAITER))


def _unstartable(pod: Pod, container: Container, *, is_new: bool) -> Explanation | None:
    if not container.waiting:
        return None
    who = f"Container {container.name} in {pod_in_words(pod)}"
    reason = container.waiting.reason
    said = container.waiting.message or reason
    if reason in _PULL_FAILURES:
        message = f"{who} cannot pull {container.image}: {said}"
        is_wrong_name = (
            reason in ("InvalidImageName", "ErrImageNeverPull") or Phrase.NOT_FOUND in said
        )
        may_pass = is_new and not is_wrong_name
        return Explanation(Cause.IMAGE_PULL_FAILED, message, inspect(pod), may_pass=may_pass)
    if reason in _CONFIG_FAILURES:
        message = f"{who} cannot start: {said}"
        return Explanation(Cause.CONTAINER_CONFIG_INVALID, message, inspect(pod), may_pass=is_new)
    return None


def _crashed(pod: Pod, container: Container) -> Explanation | None:
    ended, restarts = container.exit, container.restarts
    last = ended or container.previous_exit
    backs_off = bool(container.waiting and container.waiting.reason == "CrashLoopBackOff")
    # Between two crashes it runs for a moment. One restart alone shows nothing.
    is_looping = backs_off or (restarts > 1 and not container.is_ready and last and last.code)
    # A pod that the kubelet has evicted has its own reason, and the exit code only follows from it.
    if not (is_looping or (ended and ended.code)) or pod.reason:
        return None
    who = f"Container {container.name} in {pod_in_words(pod)}"
    again = f" It has restarted {counted(restarts, 'time')}." if restarts else ""
    may_pass = restarts < _RESTARTS or not backs_off
    log = ContainerLog(pod.name, container.name, is_previous=not ended)
    if last and last.reason == "OOMKilled":
        limit = container.memory_limit
        where = f" at its limit of {limit}" if limit else ", with no limit but its node's"
        message = f"{who} ran out of memory{where}.{again} Give it more memory."
        return Explanation(Cause.OUT_OF_MEMORY, message, inspect(pod), may_pass=may_pass, log=log)
    how = f"exited with code {last.code}" if last else "keeps stopping"
    summary, lines = read_output(last.message if last else "")
    message = f"{who} {how}.{again} {summary}".strip()
    return Explanation(Cause.POD_CRASHING, message, LOGS, may_pass=may_pass, output=lines, log=log)
