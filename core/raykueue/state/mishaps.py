"""What has happened to a job's pods, from the pods that are left and the Events of all of them.

KubeRay deletes a failed pod at once, and a drain leaves none, so an Event is often the only trace.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from raykueue.k8s.objects import NO_TIME, created_at, text_at
from raykueue.k8s.pods import REJECTIONS, Pod
from raykueue.ray.footprint import HEAD, SUBMITTER, submission_mode
from raykueue.ray.kinds import borrows_a_cluster, worker_paths
from raykueue.ray.phrases import EXIT_CODE, Phrase
from raykueue.ray.pods import pod_set_of
from raykueue.ray.status import active_cluster_name
from raykueue.state.chains import Chains, Event, maker_of
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work

WORKER = "worker"
# The Events that are evidence, though they are no warnings.
NORMAL_REASONS = (
    "DeletedHeadPod",
    "DeletedWorkerPod",
    "Evicted",
    "Killing",
    "Preempted",
    "ScaleDown",
)
_DELETED = {"DeletedHeadPod": HEAD, "DeletedWorkerPod": WORKER}
_BY_THE_NODE = ("DeletionByTaintManager", "DeletionByPodGC")
_OF_A_JOB = re.compile(r"([0-9]+-)?[a-z0-9]+")


class What(Enum):
    """From the first cause to the last symptom."""

    NODE_LOST = auto()
    DRAINED = auto()
    # By the kubelet, for its node's memory or disk.
    PRESSED = auto()
    # By anything else, such as an autoscaler or a pod of a higher priority.
    EVICTED = auto()
    REJECTED = auto()
    EXITED = auto()


class Mishap(NamedTuple):
    at: datetime
    what: What
    # HEAD, WORKER or SUBMITTER, or nothing for a pod that is not Ray's.
    role: str
    # Each of these is empty where it is not known.
    pod: str = ""
    node: str = ""
    said: str = ""
    exit_code: int = 0
    times: int = 1


def mishaps_of(state: ClusterState, chains: Chains, work: Work) -> list[Mishap]:
    """Return those since its last admission, the oldest first."""
    live = chains.of(work).pods if work.is_ray else chains.every_pod_of(work)
    roles = dict(_named_like_its_pods(chains, work))
    roles |= {pod.name: _role_of(pod, work) for pod in live}
    found = list(_deleted_by_kuberay(chains, work))
    for name, role in roles.items():
        pod = state.pods.get((work.namespace, name))
        # A pod that is still there, and is not among its own, only has a like name.
        if pod and name not in {own.name for own in live} and not _is_left_over(pod, work):
            continue
        events = chains.events_named(work.namespace, "Pod", name)
        found += _of_a_pod(state, Mishap(NO_TIME, What.EXITED, role, name), pod, events)
    if not found:
        return []
    # A Job that gave up while it was evicted is admitted once more, only to fail.
    began = None if work.adapter.runs_its_own_pods and work.status.has_failed else work.admitted_at
    since = began or created_at(work.obj) or NO_TIME
    return sorted((mishap for mishap in found if mishap.at >= since), key=lambda mishap: mishap.at)


def last_pod_stopped_at(chains: Chains, work: Work) -> datetime | None:
    """Return when a kubelet last began to stop one of its pods."""
    stops = []
    for name, _ in _named_like_its_pods(chains, work):
        events = chains.events_named(work.namespace, "Pod", name)
        # Its sidecars are stopped after its other containers.
        stops += sorted(event.at for event in events if event.reason == "Killing")[:1]
    return max(stops, default=None)


def names_with_traces(chains: Chains, work: Work) -> set[str]:
    """Return the names of its clusters and pods whose Events count, gone or not."""
    return cluster_names(work) | dict(_named_like_its_pods(chains, work)).keys()


def cluster_names(work: Work) -> set[str]:
    """Return the names of its clusters, with that of one that KubeRay has deleted."""
    if not work.is_ray or borrows_a_cluster(work.obj):
        return set()
    return {*work.cluster_names, active_cluster_name(work.obj)} - {""}


def _is_left_over(pod: Pod, work: Work) -> bool:
    return maker_of(pod) in {
        *work.pod_makers,
        *(("RayCluster", name) for name in cluster_names(work)),
    }


def _role_of(pod: Pod, work: Work) -> str:
    if not work.is_ray:
        return ""
    name = pod_set_of(pod)
    return name if name in (HEAD, SUBMITTER) else WORKER


def _named_like_its_pods(chains: Chains, work: Work) -> Iterator[tuple[str, str]]:
    if work.is_ray:
        groups = tuple(
            f"{text_at(work.obj, *path, 'groupName').lower()}-" for path in worker_paths(work.obj)
        )
        for cluster in cluster_names(work):
            for name in chains.names_with_events(work.namespace, "Pod", cluster):
                rest = name.removeprefix(f"{cluster}-")
                if rest.startswith(groups):
                    yield name, WORKER
                elif rest.partition("-")[0] == HEAD:
                    yield name, HEAD
    has_submitter = work.is_ray and submission_mode(work.obj) == "K8sJobMode"
    if work.adapter.runs_its_own_pods or has_submitter:
        for name in chains.names_with_events(work.namespace, "Pod", work.name):
            if _OF_A_JOB.fullmatch(name.removeprefix(f"{work.name}-")):
                yield name, SUBMITTER if work.is_ray else ""


def _deleted_by_kuberay(chains: Chains, work: Work) -> Iterator[Mishap]:
    for cluster in cluster_names(work):
        for event in chains.events_named(work.namespace, "RayCluster", cluster):
            code = EXIT_CODE.search(event.message)
            if event.reason in _DELETED and code and int(code[1]):
                said = Phrase.OOM_KILLED if Phrase.OOM_KILLED in event.message else ""
                role = _DELETED[event.reason]
                yield Mishap(
                    event.at,
                    What.EXITED,
                    role,
                    said=said,
                    exit_code=int(code[1]),
                    times=event.times,
                )


def _of_a_pod(
    state: ClusterState, blank: Mishap, pod: Pod | None, events: Sequence[Event]
) -> Iterator[Mishap]:
    host = (pod and pod.node) or next((event.host for event in events if event.host), "")
    blank, node = blank._replace(node=host), state.nodes.get(host)
    found: dict[What, Mishap] = {}

    def note(at: datetime | None, what: What, said: str = "", times: int = 1) -> None:
        if at:
            found.setdefault(what, blank._replace(at=at, what=what, said=said, times=times))

    for event in events:
        if event.reason == "NodeNotReady":
            note(event.at, What.NODE_LOST)
        elif event.reason == "Evicted" and event.is_warning:
            note(event.at, What.PRESSED, event.message)
        elif event.reason in ("Evicted", "Preempted", "ScaleDown"):
            note(event.at, What.EVICTED, event.message)
        elif event.reason.startswith(REJECTIONS):
            note(event.at, What.REJECTED, event.message, event.times)
    disruption = pod.disruption if pod else None
    if pod and node and pod.takes_room:
        note(node.down_since, What.NODE_LOST)
    if disruption and disruption.reason in _BY_THE_NODE:
        note(disruption.since, What.NODE_LOST)
    elif disruption and disruption.reason == "EvictionByEvictionAPI":
        note(disruption.since, What.DRAINED if node and node.is_cordoned else What.EVICTED)
    elif pod and pod.reason == "Evicted":
        note(pod.ended_at or (disruption and disruption.since), What.PRESSED, pod.message)
    elif not (pod or found) and node and node.is_cordoned:
        # `kubectl drain` writes no Event on a pod. The kubelet only says that it stops it.
        note(
            max((event.at for event in events if event.reason == "Killing"), default=None),
            What.DRAINED,
        )
    return iter(found.values())
