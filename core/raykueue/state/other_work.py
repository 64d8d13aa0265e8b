"""Work of every kind but Ray's, from its own objects where they were read, or its Workloads."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    controller_of,
    kind_of,
    label,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from raykueue.kinds.pods import group_name, parent_of
from raykueue.kinds.registry import OTHER_RESOURCES, adapter_named
from raykueue.kueue.labels import MANAGED_LABEL, QUEUE_LABEL
from raykueue.kueue.workloads import Identity, Workload
from raykueue.ray.kinds import KINDS
from raykueue.ray.pods import CLUSTER_LABEL
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work, joined_work, work_of
from raykueue.text import timestamp

_ORDER = attrgetter("namespace", "name", "kind")


def all_work(state: ClusterState, scope: str | None) -> list[Work]:
    """Return Ray's work, and all other work that has a Workload or names a queue."""
    others = [work for work in other_work(state, scope) if work.is_under_kueue]
    ray = joined_work(state, scope)
    return sorted([*ray, *others], key=_ORDER) if others else ray


def known_work(state: ClusterState, scope: str | None) -> list[Work]:
    """Return all that was read and could be named, whether or not Kueue queues it."""
    return [*joined_work(state, scope), *other_work(state, scope)]


def without_wrapped(every: Sequence[Work]) -> list[Work]:
    """Leave out Ray objects whose AppWrapper is listed, so that no Workload is there twice."""
    wrapped = {workload for work in every if not work.is_ray for workload in work.workloads}
    return [work for work in every if not (work.is_ray and work.workload in wrapped)]


def other_work(state: ClusterState, scope: str | None) -> list[Work]:
    """Return as much of it as was read, queued or not."""
    basis = *OTHER_RESOURCES, resources.WORKLOADS, resources.RAY_CLUSTERS
    return list(state.derived((other_work, scope), basis, lambda: _join(state, scope)))


def others_workloads(state: ClusterState, scope: str | None) -> list[Workload]:
    return [
        workload
        for workload in state.workloads
        if workload.owner.kind not in KINDS and scope in (None, workload.namespace)
    ]


def _join(state: ClusterState, scope: str | None) -> list[Work]:
    owned: dict[Identity, list[Workload]] = {}
    for workload in others_workloads(state, scope):
        owned.setdefault(workload.owner, []).append(workload)
    queued_uids = {
        uid for workloads in owned.values() for each in workloads for uid in each.owner_uids
    }
    found = []
    for obj in _objects(state, scope):
        identity = Identity(kind_of(obj), namespace_of(obj), name_of(obj))
        named = owned.get(identity, [])
        own = [workload for workload in named if not _is_of_a_namesake(workload, obj)]
        owned[identity] = [workload for workload in named if workload not in own]
        owner = controller_of(obj)
        is_part = text_at(owner, "uid") in queued_uids or adapter_named(text_at(owner, "kind"))
        if own or not is_part:
            found.append(work_of(state, obj, (), own))
    for identity, workloads in owned.items():
        if workloads:
            stand_in = _stand_in(identity, workloads)
            found.append(work_of(state, stand_in, (), workloads, is_stand_in=True))
    return sorted(found, key=_ORDER)


def _objects(state: ClusterState, scope: str | None) -> Iterator[Obj]:
    for resource in OTHER_RESOURCES:
        for (namespace, _), obj in state.objects(resource).items():
            if scope in (None, namespace) and not (resource == resources.PODS and _is_member(obj)):
                yield obj
    yield from (group for key, group in state.pod_groups.items() if scope in (None, key[0]))


def _is_member(pod: Obj) -> bool:
    """Tell whether the pod is a part of other work, and no work in itself."""
    is_made = (controller_of(pod) or label(pod, CLUSTER_LABEL)) and not label(pod, MANAGED_LABEL)
    return bool(is_made or group_name(pod) or parent_of(pod))


def _is_of_a_namesake(workload: Workload, obj: Obj) -> bool:
    """Tell whether it is left over from an earlier object of the same kind and name."""
    owner = workload.owner_reference
    return owner.get("kind") == kind_of(obj) and owner.get("uid") not in (None, uid_of(obj))


def _stand_in(identity: Identity, workloads: Sequence[Workload]) -> Obj:
    kind, namespace, name = identity
    first = min(workloads, key=attrgetter("created"))
    owner = first.owner_reference if first.owner_reference.get("kind") == kind else {}
    adapter = adapter_named(kind)
    version = text_at(owner, "apiVersion") or (adapter.resource.api_version() if adapter else "")
    own_uid = first.uid if kind == resources.WORKLOADS.kind else text_at(owner, "uid")
    metadata = {
        "name": name,
        "namespace": namespace,
        "uid": own_uid or f"{kind}/{namespace}/{name}",
        "creationTimestamp": timestamp(first.created),
        "labels": {QUEUE_LABEL: first.queue},
    }
    return {"apiVersion": version, "kind": kind, "metadata": metadata}
