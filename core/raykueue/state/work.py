"""A piece of work is a top-level object, joined with its children and its Workloads."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from operator import attrgetter

from msgspec import Struct

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    annotation,
    controller_of,
    kind_of,
    map_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from raykueue.kinds.adapter import Adapter, Maker, Status
from raykueue.kinds.registry import RAY_ADAPTERS, adapter_for
from raykueue.kueue.labels import SUBMITTER_ANNOTATION, queue_of
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import ENDED, MULTIKUEUE, POD_GROUP, Identity, State, Workload
from raykueue.ray.kinds import is_child
from raykueue.ray.status import JobStatus, job_status, worker_counts
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden, Key


class Work(Struct, frozen=True, eq=False, dict=True):
    obj: Obj
    adapter: Adapter
    kind: str
    namespace: str
    name: str
    children: Sequence[Obj]
    state: State
    # The one that gives the state.
    workload: Workload | None
    # The one that waits for quota: the same one, or the scale-up of an elastic job.
    waiting: Workload | None
    workloads: Sequence[Workload]
    # Its object is hidden, gone or of a kind with no adapter, so `obj` is made from its Workload.
    is_stand_in: bool = False

    @property
    def identity(self) -> Identity:
        return Identity(self.kind, self.namespace, self.name)

    @property
    def reference(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    @property
    def target(self) -> tuple[str, ...]:
        """The arguments by which kubectl is told to act on it."""
        return self.adapter.kubectl_target(self.obj)

    @cached_property
    def is_ray(self) -> bool:
        return self.adapter in RAY_ADAPTERS

    @property
    def is_under_kueue(self) -> bool:
        return bool(self.workloads or self.queue)

    @property
    def subject(self) -> Obj:
        """The object that an Event about it names. A pod group has its first pod."""
        return (
            map_at(self.obj, "pods", 0)
            if self.kind == POD_GROUP and not self.is_stand_in
            else self.obj
        )

    @property
    def submitter(self) -> str:
        return annotation(self.obj, SUBMITTER_ANNOTATION)

    @property
    def holds_quota(self) -> bool:
        return self.state.holds_quota

    @property
    def queue(self) -> str:
        return (self.workload.queue if self.workload else "") or queue_of(self.obj)

    @property
    def clusters(self) -> Sequence[Obj]:
        return self.adapter.clusters(self.obj, self.children)

    @property
    def cluster_names(self) -> list[str]:
        return list(map(name_of, self.clusters))

    @property
    def pod_makers(self) -> list[Maker]:
        makers = self.adapter.pod_makers(self.obj, self.children)
        if self.is_ray:
            return makers
        return [*makers, *(Maker("Workload", workload.name) for workload in self.workloads)]

    def alike(self, workload: Workload) -> Sequence[Workload]:
        """Return that Workload, and those of its other replicas that are as far on."""
        if not self.adapter.has_replicas:
            return [workload]
        return [each for each in self.workloads if each.holds_quota == workload.holds_quota]

    @cached_property
    def status(self) -> Status:
        return self.adapter.status(self.obj)

    @cached_property
    def job_status(self) -> JobStatus:
        return job_status(self.obj)

    @property
    def is_suspended(self) -> bool:
        return self.adapter.is_suspended(self.obj)

    @property
    def is_remote(self) -> bool:
        """Whether MultiKueue runs it on another cluster."""
        is_managed = self.is_ray and text_at(self.obj, "spec", "managedBy") == MULTIKUEUE
        return is_managed or bool(self.workload and self.workload.remote_cluster)

    @cached_property
    def workers(self) -> tuple[int, int] | None:
        """The ready and the wanted workers of its own clusters."""
        return worker_counts(self.obj, self.children) if self.is_ray else None

    @property
    def evictions(self) -> int:
        return sum(workload.evictions for workload in self.workloads)

    @property
    def admitted_at(self) -> datetime | None:
        """An elastic job has run since the first of its Workloads that was not evicted."""
        if not (self.workload and self.workload.admitted_at):
            return None
        earlier = (
            workload.admitted_at for workload in self.workloads if not self.workload.evictions
        )
        return min(filter(None, earlier), default=self.workload.admitted_at)

    @property
    def finished_at(self) -> datetime | None:
        if self.state not in ENDED:
            return None
        ending = self.workload and self.workload.finished
        return (ending and ending.since) or self.status.ended_at


def work_in(state: ClusterState, scope: str | None) -> list[Work]:
    # Rights may cover only some kinds, but with none of them an empty list would mislead.
    if not any(
        state.sees(resource, scope) or state.hidden(resource) != Hidden.FORBIDDEN
        for resource in resources.QUEUEABLE
    ):
        state.require(resources.RAY_CLUSTERS, scope)
    return joined_work(state, scope)


def joined_work(state: ClusterState, scope: str | None) -> list[Work]:
    """Return as much of the work as was read."""
    basis = *resources.QUEUEABLE, resources.WORKLOADS
    return list(state.derived((joined_work, scope), basis, lambda: _join(state, scope)))


def _join(state: ClusterState, scope: str | None) -> list[Work]:
    """An owner reference can give any UID, so it counts only within its own namespace."""
    objects = [
        (obj, text_at(controller_of(obj), "uid") if is_child(obj) else "")
        for obj in state.ray_objects(scope)
    ]
    children: dict[Key, list[Obj]] = {
        (namespace_of(obj), uid_of(obj)): [] for obj, parent_uid in objects if not parent_uid
    }
    tops = []
    for obj, parent_uid in objects:
        if parent_uid and (namespace_of(obj), parent_uid) in children:
            children[namespace_of(obj), parent_uid].append(obj)
        else:
            # A child whose parent has no row, such as an AppWrapper's, would otherwise vanish.
            tops.append((obj, parent_uid))
    owned: dict[Key, list[Workload]] = {}
    for workload in state.workloads:
        for uid in workload.owner_uids:
            owned.setdefault((workload.namespace, uid), []).append(workload)
    found = []
    for obj, parent_uid in tops:
        namespace = namespace_of(obj)
        own_uid = uid_of(obj)
        own_children = children.get((namespace, own_uid), [])
        uids = own_uid, *map(uid_of, own_children), parent_uid
        workloads = [workload for uid in uids for workload in owned.get((namespace, uid), ())]
        found.append(work_of(state, obj, own_children, workloads))
    return sorted(found, key=attrgetter("namespace", "name", "kind"))


def pod_sets_of(state: ClusterState, work: Work, workload: Workload | None) -> Sequence[PodSet]:
    """Return those of that Workload, or else those that Kueue would give the work."""
    pod_sets = state.prices.pod_sets(workload) if workload else ()
    return pod_sets or state.prices.charge(
        work.namespace, work.adapter.pod_sets(work.obj, state.kueue.features)
    )


def work_of(
    state: ClusterState,
    obj: Obj,
    children: Sequence[Obj],
    workloads: Sequence[Workload],
    *,
    is_stand_in: bool = False,
) -> Work:
    adapter = adapter_for(obj)
    deciding = _first_replica if adapter.has_replicas else _deciding
    if adapter.has_replicas:
        # A replica that has ended is replaced, and says nothing of the whole.
        workloads = [workload for workload in workloads if workload.state not in ENDED]
    workload = deciding(workloads)
    if workload and workload.on_hold and adapter.serves and adapter.is_suspended(obj):
        # Kueue keeps the Workload of a StatefulSet that is scaled to 0, and it waits for nothing.
        workload = None
    waiting = None
    if workload:
        current = workload.state
        if current == State.QUEUED:
            waiting = workload
        elif workload.holds_quota:
            waiting = deciding(workload for workload in workloads if workload.state == State.QUEUED)
        elif (
            current == State.FINISHED
            and kind_of(obj) == POD_GROUP
            and adapter.status(obj).has_failed
        ):
            # Kueue calls a group finished once all of its pods have ended, however they did.
            current = State.FAILED
    elif not state.sees(resources.WORKLOADS, namespace_of(obj)):
        current = State.UNKNOWN
    elif (status := adapter.status(obj)).has_ended:
        current = State.FAILED if status.has_failed else State.FINISHED
    else:
        # A queued Deployment has no Workload until it has a pod.
        is_held = adapter.is_suspended(obj) or (
            adapter.serves and adapter.has_gated_pods and queue_of(obj) and not status.is_running
        )
        current = State.SUSPENDED if is_held else State.UNMANAGED
    return Work(
        obj,
        adapter,
        kind_of(obj),
        namespace_of(obj),
        name_of(obj),
        children,
        current,
        workload,
        waiting,
        workloads,
        is_stand_in,
    )


def _deciding(workloads: Iterable[Workload]) -> Workload | None:
    """Return the Workload that decides a job's state. An elastic job has several."""

    def rank(workload: Workload) -> tuple[bool, bool, bool, datetime]:
        return (
            workload.state not in ENDED,
            not workload.deleted_at,
            workload.holds_quota,
            workload.created,
        )

    current = [
        workload
        for workload in workloads
        if not workload.finished or workload.finished.reason != "WorkloadSliceReplaced"
    ]
    return current[0] if len(current) == 1 else max(current, key=rank, default=None)


def _first_replica(workloads: Iterable[Workload]) -> Workload | None:
    def rank(workload: Workload) -> tuple[bool, bool, datetime]:
        return not workload.holds_quota, bool(workload.eviction), workload.created

    return min(workloads, key=rank, default=None)
