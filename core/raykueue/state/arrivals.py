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
    paths_in,
    text_at,
)
from raykueue.k8s.resources import Resource
from raykueue.kueue.jobs import job_template
from raykueue.kueue.labels import (
    ADMISSION_GATES_ANNOTATION,
    MAX_EXECUTION_LABEL,
    PRIORITY_CLASS_LABEL,
    queue_of,
)
from raykueue.kueue.pod_sets import Template
from raykueue.kueue.workloads import Identity, Workload, read_workload
from raykueue.ray.app_wrappers import wrapper_templates
from raykueue.ray.footprint import templates_of
from raykueue.ray.kinds import group_paths, is_ray
from raykueue.ray.status import deadline_of
from raykueue.state.cluster_state import ClusterState


def is_plain_work(obj: Obj) -> bool:
    return any(
        each.holds(obj) for each in (resources.JOBS, resources.WORKLOADS, resources.APP_WRAPPERS)
    )


def workload_for(state: ClusterState, obj: Obj, number: int = 0) -> Workload:
    """Of a Ray object, or of plain work. `number` is its turn among those that arrive."""
    namespace, created = (
        namespace_of(obj),
        state.taken_at + timedelta(seconds=1, microseconds=number),
    )
    pod_sets = state.charge(namespace, templates_for(state, obj))
    resource, name = priority_class(obj)
    defaults = (
        each for each in state.objects(resource).values() if each.get("globalDefault") is True
    )
    values = [int_at(each, "value") for each in ([state.get(resource, name)] if name else defaults)]
    priority, uid = min(values, default=0), f"new-{number:09}"
    if resources.WORKLOADS.holds(obj):
        # The API server drops the status of what it creates.
        written = read_workload(obj | {"status": {}})
        priority = priority if dig(obj, "spec", "priority") is None else written.priority
        return replace(
            written,
            name=written.name or uid,
            created=created,
            priority=priority,
            uid=uid,
            pod_sets=pod_sets,
        )
    owner = Identity(kind_of(obj), namespace, display_name(obj))
    gates, limit = annotation(obj, ADMISSION_GATES_ANNOTATION), label(obj, MAX_EXECUTION_LABEL)[:10]
    return Workload(
        namespace,
        uid,
        owner,
        queue_of(obj),
        created,
        priority,
        uid,
        admission_gates=gates,
        time_limit=min(
            filter(None, [int(limit) if limit.isdecimal() else 0, deadline_of(obj)]), default=0
        ),
        pod_sets=pod_sets,
    )


def priority_class(obj: Obj) -> tuple[Resource, str]:
    """With no name, the default PriorityClass counts."""
    reference = dig(obj, "spec", "priorityClassRef") if resources.WORKLOADS.holds(obj) else None
    if name := label(obj, PRIORITY_CLASS_LABEL) or text_at(reference, "name"):
        is_pods = text_at(reference, "kind") == resources.PRIORITY_CLASSES.kind
        return resources.PRIORITY_CLASSES if is_pods else resources.WORKLOAD_PRIORITY_CLASSES, name
    parts = group_paths(obj) if is_ray(obj) else [("spec",), *paths_in(obj, ("spec", "podSets"))]
    names = (text_at(obj, *each, "template", "spec", "priorityClassName") for each in parts)
    return resources.PRIORITY_CLASSES, next(filter(None, names), "")


def templates_for(state: ClusterState, obj: Obj) -> Sequence[Template]:
    if resources.WORKLOADS.holds(obj):
        return read_workload(obj | {"status": {}}).templates()
    if resources.APP_WRAPPERS.holds(obj):
        return wrapper_templates(obj)
    return (
        [job_template(obj)]
        if resources.JOBS.holds(obj)
        else templates_of(obj, state.kueue.features)
    )
