"""The kinds of work that are not Ray's, and what the rules read of them."""

from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    controller_of,
    dig,
    group_of,
    kind_of,
    map_at,
    maps_in_spec,
    text_at,
)
from raykueue.k8s.resources import DEPLOYMENTS, PODS, Resource
from raykueue.kinds.registry import OTHER_ADAPTERS, adapter_for, has_adapter
from raykueue.kueue.labels import PRIORITY_CLASS_LABEL, queue_of
from raykueue.ray.app_wrappers import components

MPI_JOBS = Resource("MPIJob", "kubeflow.org", "mpijobs", ("v2beta1",))
# Kueue ships with these too. They have no adapter, and a policy needs only their labels.
WITHOUT_ADAPTER = {
    **dict.fromkeys(("JAXJob", "MPIJob", "PaddleJob", "TFJob", "XGBoostJob"), "kubeflow.org"),
    "SparkApplication": "sparkoperator.k8s.io",
}
# The API group of each kind.
GROUPS = {adapter.kind: adapter.resource.group for adapter in OTHER_ADAPTERS} | WITHOUT_ADAPTER
# It stands for each of the chart's `customKinds`, whose own names may be those of other kinds.
CUSTOM = "Custom"
OTHER_KINDS = (*GROUPS, CUSTOM)

_LABEL = "metadata", "labels", PRIORITY_CLASS_LABEL
_RUN_POLICY = "spec", "runPolicy"


def is_pod(obj: Obj) -> bool:
    return adapter_for(obj).resource == PODS


def is_suspended(obj: Obj) -> bool:
    return adapter_for(obj).is_suspended(obj) or dig(obj, *_RUN_POLICY, "suspend") is True


def serves(obj: Obj) -> bool:
    if is_pod(obj):
        # A ReplicaSet, a StatefulSet or a DaemonSet would only make it again.
        return group_of(controller_of(obj)) == DEPLOYMENTS.group
    inner = filter(_makes_pods, components(obj).values())
    return all(adapter_for(each).serves for each in list(inner) or [obj])


def _makes_pods(obj: Obj) -> bool:
    return has_adapter(obj) or kind_of(obj) in GROUPS


def queue_named_by(obj: Obj) -> str:
    """Return its own queue, or else the one in which Kueue queues each of its pods."""
    return next(filter(None, map(queue_of, [obj, *_gated_templates(obj).values()])), "")


def class_paths(obj: Obj) -> list[FieldPath]:
    """Return where it may name a priority class, in the order in which Kueue looks for one."""
    paths: list[FieldPath] = [_LABEL, *((*path, *_LABEL) for path in _gated_templates(obj))]
    paths.append((*_RUN_POLICY, "schedulingPolicy", "priorityClass"))
    paths += ((*path, "spec", "priorityClassName") for path in adapter_for(obj).pod_templates(obj))
    if not is_pod(obj):
        # A kind may keep its pods anywhere.
        parts = maps_in_spec(obj, skipped=("containers", "initContainers"))
        paths += ((*at, "priorityClassName") for at, part in parts if "priorityClassName" in part)
    return paths


def classes_in(obj: Obj) -> set[str]:
    return {text_at(obj, *path) for path in class_paths(obj)} - {""}


def _gated_templates(obj: Obj) -> dict[FieldPath, Obj]:
    adapter = adapter_for(obj)
    paths = adapter.pod_templates(obj) if adapter.has_gated_pods else []
    return {path: map_at(obj, *path) for path in paths}
