"""The Workload that Kueue would make for an object that is not in the cluster yet."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    annotation,
    dig,
    display_name,
    int_at,
    kind_of,
    label,
    namespace_of,
    text_at,
)
from raykueue.k8s.resources import Resource
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.features import Feature
from raykueue.kueue.labels import (
    ADMISSION_GATES_ANNOTATION,
    MANAGED_LABEL,
    PRIORITY_CLASS_LABEL,
    queue_of,
)
from raykueue.kueue.pod_sets import Template
from raykueue.kueue.workloads import Identity, Workload, read_workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.time_limits import longest_run_of_new


def workload_for(state: ClusterState, obj: Obj, number: int = 0) -> Workload:
    """Return the Workload of any kind of work. `number` is its turn among those that arrive."""
    namespace = namespace_of(obj)
    uid = f"new-{number:09}"
    created = state.taken_at + timedelta(seconds=1, microseconds=number)
    pod_sets = state.prices.charge(namespace, templates_for(state, obj))
    priority = _priority_by_class(state, obj)
    if resources.WORKLOADS.holds(obj):
        # The API server drops the status of what it creates.
        written = read_workload(obj | {"status": {}})
        if dig(obj, "spec", "priority") is not None:
            priority = written.priority
        name = written.name or uid
        return replace(
            written, name=name, created=created, priority=priority, uid=uid, pod_sets=pod_sets
        )
    return Workload(
        namespace=namespace,
        name=uid,
        owner=Identity(kind_of(obj), namespace, display_name(obj)),
        queue=queue_of(obj),
        created=created,
        priority=priority,
        uid=uid,
        admission_gates=annotation(obj, ADMISSION_GATES_ANNOTATION),
        time_limit=longest_run_of_new(obj),
        pod_sets=pod_sets,
    )


def kueue_defaults_queue(state: ClusterState, namespace: str) -> bool:
    """Tell whether Kueue gives the queue `default` to new work there that names none."""
    is_on = state.kueue.features.has(Feature.LOCAL_QUEUE_DEFAULTING)
    has_one = (namespace, "default") in state.local_queues
    return is_on and has_one and state.kueue_manages(namespace) is not False


def priority_class(obj: Obj) -> tuple[Resource, str]:
    """Return the kind and name of its priority class.

    With no name, the default class counts.
    """
    reference = dig(obj, "spec", "priorityClassRef") if resources.WORKLOADS.holds(obj) else None
    if name := label(obj, PRIORITY_CLASS_LABEL) or text_at(reference, "name"):
        is_pods = text_at(reference, "kind") == resources.PRIORITY_CLASSES.kind
        return resources.PRIORITY_CLASSES if is_pods else resources.WORKLOAD_PRIORITY_CLASSES, name
    return resources.PRIORITY_CLASSES, adapter_for(obj).pod_priority_class(obj)


def templates_for(state: ClusterState, obj: Obj) -> Sequence[Template]:
    built = as_built(state, obj)
    return adapter_for(built).pod_sets(built, state.kueue.features)


def sees_queued_pods(state: ClusterState, namespace: str) -> bool:
    """Tell whether the pods that Kueue gates were read."""
    return state.sees(resources.PODS, namespace) or any(
        read.resource == resources.PODS
        and read.labels == MANAGED_LABEL
        and read.namespace in (None, namespace)
        and not listing.hidden
        for read, listing in state.listings.items()
    )


def as_built(state: ClusterState, obj: Obj) -> Obj:
    """Return what Kueue builds of it and its blueprint, or else the object itself."""
    adapter = adapter_for(obj)
    blueprint = adapter.blueprint(obj)
    found = state.get(*blueprint) if blueprint else {}
    return adapter.built_from(obj, found) if found else obj


def _priority_by_class(state: ClusterState, obj: Obj) -> int:
    resource, name = priority_class(as_built(state, obj))
    if name:
        return int_at(state.get(resource, name), "value")
    classes = state.objects(resource).values()
    defaults = [int_at(found, "value") for found in classes if found.get("globalDefault") is True]
    return min(defaults, default=0)
