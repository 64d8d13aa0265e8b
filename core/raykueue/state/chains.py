"""A chain follows from a Ray object: its clusters, its submitter Job, their pods and their
Events.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.installation import MONITOR
from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    annotation,
    condition,
    controller_of,
    created_at,
    int_at,
    kind_of,
    label,
    map_at,
    name_of,
    namespace_of,
    owner_uids,
    text_at,
    time_at,
    uid_of,
)
from raykueue.k8s.pods import Pod
from raykueue.kinds.adapter import Maker
from raykueue.kinds.pods import group_name, is_gated, parent_of
from raykueue.kinds.registry import OTHER_ADAPTERS
from raykueue.kueue.labels import WORKLOAD_ANNOTATION
from raykueue.kueue.workloads import ENDED, POD_GROUP
from raykueue.ray.footprint import HEAD, SUBMITTER, submission_mode
from raykueue.ray.pods import CLUSTER_LABEL, JOB_NAME_LABEL, ORIGIN_LABEL, is_ray_node, pod_set_of
from raykueue.ray.status import current_cluster
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work

_EVENT_TIMES = (
    ("series", "lastObservedTime"),
    ("lastTimestamp",),
    ("eventTime",),
    ("metadata", "creationTimestamp"),
)
# A saved `kubectl get` has no time of its own, and its Events can be newer than all else in it.
_MOST_AHEAD = timedelta(days=1)


class Event(NamedTuple):
    # When it was last seen.
    at: datetime
    reason: str
    message: str
    is_warning: bool
    uid: str
    times: int = 1
    # The node whose kubelet wrote it.
    host: str = ""


class Chain(NamedTuple):
    work: Work
    # Empty if there is none, or it is hidden.
    job: Obj
    # All but the submitter. Ray's heads come first.
    members: Sequence[Pod]
    # The newest pod of the Job. Those before it have failed, and were replaced.
    submitter: Pod | None

    @property
    def pods(self) -> list[Pod]:
        return [*self.members, *filter(None, [self.submitter])]

    @property
    def heads(self) -> list[Pod]:
        return [pod for pod in self.members if pod_set_of(pod) == HEAD]

    @property
    def head(self) -> Pod | None:
        """The newest head pod."""
        return _newest(self.heads)

    @property
    def links(self) -> list[Obj]:
        return [self.work.obj, *self.work.children, *filter(None, [self.job])]

    @property
    def objects(self) -> list[Obj]:
        return [*self.links, *(pod.obj for pod in self.pods)]

    @property
    def is_running(self) -> bool:
        if not self.work.is_ray:
            return self._has_a_pod_up
        # KubeRay calls a job running as soon as it has made the Job that is to submit it.
        is_unsubmitted = self.submitter and self.submitter.phase == "Pending"
        if not self.work.status.is_running or is_unsubmitted:
            return False
        # It also goes on doing so while it tries to submit the job to a head that is down.
        if (heads := self.heads) and not any(head.is_up for head in heads):
            return False
        return not (self.head_down_since or self.head_replaced_at)

    @property
    def pods_up(self) -> tuple[int, int] | None:
        """The ready and the wanted pods of work that is not Ray's, unless that cannot be told."""
        work = self.work
        live = [workload for workload in work.workloads if workload.state not in ENDED]
        if not live or (work.holds_quota and not self.members):
            return None
        wanted = sum(workload.pods_wanted for workload in live)
        return sum(pod.is_up for pod in self.members), wanted

    @property
    def lacks_workers(self) -> bool:
        """For work that is not Ray's, every pod counts as a worker."""
        ready, wanted = (self.work.workers if self.work.is_ray else self.pods_up) or (0, 0)
        return ready < wanted

    @property
    def _has_a_pod_up(self) -> bool:
        work = self.work
        if self.members:
            return any(pod.is_up for pod in self.members)
        if work.adapter.runs_its_own_pods and not work.is_stand_in:
            # Kueue's word stays as it is while a Job waits to replace its pod.
            return work.status.is_running
        return work.status.is_running or any(
            each.holds_quota and each.pods_ready for each in work.workloads
        )

    @property
    def head_down_since(self) -> datetime | None:
        # KubeRay goes on calling a job running for as long as it cannot ask the head.
        if not self.work.job_status.runs_in_ray:
            return None
        if self.head and self.head.is_deleting:
            return self.head.gone_by
        cluster = current_cluster(self.work.obj, self.work.children) or {}
        return time_at(condition(cluster, "HeadPodReady", "False"), "lastTransitionTime")

    @property
    def head_replaced_at(self) -> datetime | None:
        """When its head was made or restarted, if that was after the job's last submission."""
        status = self.work.job_status
        if not (status.runs_in_ray and (head := self.head)):
            return None
        ray = head.container(head.main_container)
        restarted_at = ray and ray.previous_exit and ray.previous_exit.at
        last_try = self.submitter.created if self.submitter else None
        submissions = status.submitted_at, created_at(self.job), last_try
        replaced_at = max(head.created, restarted_at or NO_TIME)
        submitted_at = max(filter(None, submissions), default=NO_TIME)
        return replaced_at if NO_TIME < submitted_at < replaced_at else None


class Chains:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._pods: dict[tuple[str, str, str], list[Pod]] = {}
        for pod in state.pods.values():
            if maker := maker_of(pod):
                self._pods.setdefault((pod.namespace, *maker), []).append(pod)

    def of(self, work: Work) -> Chain:
        if not work.is_ray:
            return Chain(work, {}, self._current_pods(work), None)
        pods = [pod for cluster in work.clusters for pod in self.pods_of(cluster)]
        pods.sort(key=lambda pod: (pod_set_of(pod) != HEAD, pod.name))
        job = self._state.get(resources.JOBS, work.name, work.namespace)
        if submission_mode(work.obj) != "K8sJobMode" or (
            job and uid_of(work.obj) not in owner_uids(job)
        ):
            return Chain(work, {}, pods, None)
        submitters = (
            pod
            for pod in self._pods.get((work.namespace, "Job", work.name), ())
            if not (job and owner_uids(pod.obj)) or uid_of(job) in owner_uids(pod.obj)
        )
        newest = _newest(submitters)
        return Chain(work, job, pods, newest and replace(newest, role=SUBMITTER))

    def every_pod_of(self, work: Work) -> list[Pod]:
        """Return the pods of work that is not Ray's, with those that have been replaced."""
        found = (self._by_any_maker.get((work.namespace, maker), ()) for maker in work.pod_makers)
        pods = {pod for of_maker in found for pod in of_maker if not _is_of_a_namesake(pod, work)}
        return sorted(pods, key=lambda pod: (pod.name, pod.created))

    def _current_pods(self, work: Work) -> list[Pod]:
        pods = self.every_pod_of(work)
        newest = max((pod.created for pod in pods), default=NO_TIME)
        return [
            pod
            for pod in pods
            # A failed pod has been made up for once another has been made since.
            if not (
                pod.phase == "Failed"
                and newest > pod.created
                and newest >= (pod.ended_at or pod.created)
            )
            # A replica that waits for quota is answered from its Workload.
            and not (work.waiting and is_gated(pod))
        ]

    @cached_property
    def _by_any_maker(self) -> dict[tuple[str, Maker], list[Pod]]:
        pods: dict[tuple[str, Maker], list[Pod]] = {}
        for pod in self._state.pods.values():
            for maker in makers_of(pod):
                pods.setdefault((pod.namespace, maker), []).append(pod)
        return pods

    def pods_of(self, cluster: Obj) -> Sequence[Pod]:
        return self._pods.get((namespace_of(cluster), "RayCluster", name_of(cluster)), ())

    def events_of(self, obj: Obj) -> list[Event]:
        """The oldest come first. Events of an earlier object of the same name are left out."""
        every = self._events.get((namespace_of(obj), kind_of(obj), name_of(obj)), ())
        created = (every and created_at(obj)) or NO_TIME
        return sorted(event for event in every if event.uid == uid_of(obj) or event.at >= created)

    def events_named(self, namespace: str, kind: str, name: str) -> list[Event]:
        """Return those of an object that may be gone."""
        return sorted(self._events.get((namespace, kind, name), ()))

    def names_with_events(self, namespace: str, kind: str, stem: str) -> Sequence[str]:
        """Return those that begin with that stem and a dash, of pods or of pods' Workloads."""
        return self._names_by_stem.get((namespace, kind, stem), ())

    @cached_property
    def _names_by_stem(self) -> dict[tuple[str, str, str], list[str]]:
        names: dict[tuple[str, str, str], list[str]] = {}
        for namespace, kind, name in self._events:
            stem = name if kind == "Pod" or name.startswith("pod-") else ""
            while stem := stem.rpartition("-")[0]:
                names.setdefault((namespace, kind, stem), []).append(name)
        return names

    @cached_property
    def _events(self) -> dict[tuple[str, str, str], list[Event]]:
        events: dict[tuple[str, str, str], list[Event]] = {}
        for obj in filterfalse(_is_report, self._state.objects(resources.EVENTS).values()):
            about = map_at(obj, "involvedObject")
            event = Event(
                last_seen(obj, self._state.taken_at),
                text_at(obj, "reason"),
                text_at(obj, "message"),
                obj.get("type") == "Warning",
                text_at(about, "uid"),
                max(1, int_at(obj, "series", "count"), int_at(obj, "count")),
                text_at(obj, "source", "host"),
            )
            events.setdefault(
                (namespace_of(obj), text_at(about, "kind"), text_at(about, "name")), []
            ).append(event)
        return events


def _newest(pods: Iterable[Pod]) -> Pod | None:
    return max(pods, key=lambda pod: pod.created, default=None)


def last_seen(event: Obj, now: datetime) -> datetime:
    times = filter(None, (time_at(event, *path) for path in _EVENT_TIMES))
    return next((time for time in times if time - now < _MOST_AHEAD), NO_TIME)


def _is_report(event: Obj) -> bool:
    """Tell whether it is the monitor's. Those are answers, and so never count as evidence."""
    return text_at(event, "source", "component") == MONITOR


def maker_of(pod: Pod) -> Maker | None:
    if is_ray_node(pod):
        return Maker("RayCluster", label(pod.obj, CLUSTER_LABEL))
    owner = controller_of(pod.obj)
    name = text_at(owner, "name") if owner.get("kind") == "Job" else label(pod.obj, JOB_NAME_LABEL)
    if not name and label(pod.obj, ORIGIN_LABEL) == "RayJob":
        name = label(pod.obj, "ray.io/originated-from-cr-name")
    return Maker("Job", name) if name else None


def makers_of(pod: Pod) -> set[Maker]:
    """Return all that the pod names as having made it, at any level, and the pod itself."""
    obj, owner = pod.obj, controller_of(pod.obj)
    makers = {
        Maker("Pod", pod.name),
        Maker(POD_GROUP, group_name(obj)),
        Maker("Workload", annotation(obj, WORKLOAD_ANNOTATION)),
        Maker(text_at(owner, "kind"), text_at(owner, "name")),
        *(
            Maker(each.kind, label(obj, each.pod_label))
            for each in OTHER_ADAPTERS
            if each.pod_label
        ),
        *filter(None, [maker_of(pod), parent_of(obj)]),
    }
    return {maker for maker in makers if maker.name}


def _is_of_a_namesake(pod: Pod, work: Work) -> bool:
    owner = controller_of(pod.obj)
    return (
        owner.get("kind") == work.kind
        and not work.is_stand_in
        and owner.get("uid") != uid_of(work.obj)
    )
