"""What Kueue refuses in a Ray object once it has a queue label."""

from collections.abc import Iterator

from raykueue.k8s.faults import Fault, duplicate, forbidden, immutable, out_of_range, required
from raykueue.k8s.objects import FieldPath, Obj, dig, kind_of, label, labels_of, map_at, text_at
from raykueue.k8s.selectors import DNS_1123_LABEL
from raykueue.kueue.features import Feature, Features
from raykueue.kueue.labels import (
    ELASTIC_ANNOTATION,
    MAX_EXECUTION_LABEL,
    PRIORITY_CLASS_LABEL,
    QUEUE_LABEL,
    QUEUE_LABEL_PATH,
    is_elastic,
    queue_of,
)
from raykueue.kueue.workloads import MULTIKUEUE
from raykueue.ray.footprint import HEAD, SUBMITTER, autoscales, submission_mode
from raykueue.ray.kinds import borrows_a_cluster, group_paths, is_suspended, ray_kind, worker_paths
from raykueue.ray.validation.topology import topology_faults
from raykueue.text import shown


def validate_for_kueue(obj: Obj, kueue: Features) -> Iterator[Fault]:
    kind = ray_kind(obj)
    if borrows_a_cluster(obj):
        if queue_of(obj) and not kueue.has(Feature.IGNORES_CLUSTER_SELECTOR):
            yield forbidden(QUEUE_LABEL_PATH, "remove it from a job that has a clusterSelector")
        return
    if kind.job:
        if map_at(obj, *kind.job, "clusterSelector"):
            yield forbidden((*kind.job, "clusterSelector"), "remove it, or remove rayClusterSpec")
        elif dig(obj, *kind.cluster) is None:
            yield required(kind.cluster, "add it, or a clusterSelector")
        if dig(obj, *kind.job, "shutdownAfterJobFinishes") is not True:
            yield Fault((*kind.job, "shutdownAfterJobFinishes"), "set it to true")
    if autoscales(obj):
        path = (*kind.cluster, "enableInTreeAutoscaling")
        if not kueue.has(Feature.ELASTIC_RAY_JOB if kind.job else Feature.ELASTIC_RAY_CLUSTER):
            yield forbidden(path, f"turn it off; Kueue {kueue.release} cannot autoscale this kind")
        elif not kueue.has(Feature.ELASTIC_JOBS):
            yield forbidden(path, f"turn it off; this Kueue has {Feature.ELASTIC_JOBS.gate} off")
        elif not is_elastic(obj):
            yield forbidden(
                path, f'turn it off, or add the annotation {ELASTIC_ANNOTATION}: "true"'
            )
    yield from _pod_set_faults(obj, kueue)
    yield from topology_faults(obj, kueue)
    for parameters in missing_start_parameters(obj):
        message = "add it, even as {}; Kueue can turn its absence into a null that is refused"
        yield required(parameters, message, certain=False)
    seconds = labels_of(obj).get(MAX_EXECUTION_LABEL)
    if seconds is not None and not (str(seconds).isdecimal() and str(seconds).strip("0")):
        yield out_of_range(
            ("metadata", "labels", MAX_EXECUTION_LABEL), "make it a positive integer"
        )


def missing_start_parameters(obj: Obj) -> Iterator[FieldPath]:
    # Kueue v0.19.2's webhook writes these as null, which KubeRay 1.7's CRDs refuse.
    for group in group_paths(obj):
        written = dig(obj, *group)
        if isinstance(written, dict) and written.get("rayStartParams") is None:
            yield (*group, "rayStartParams")


def validate_update_for_kueue(obj: Obj, old: Obj) -> Iterator[Fault]:
    """Follow Kueue's `ValidateJobOnUpdate`."""
    is_running = not is_suspended(obj)
    anew = "or delete the object and submit it again"
    fixed = {QUEUE_LABEL: is_running, MAX_EXECUTION_LABEL: is_running or not is_suspended(old)}
    for key, is_fixed in fixed.items():
        before = label(old, key)
        if is_fixed and label(obj, key) != before:
            keep = f"keep it at {shown(before)}" if before else "leave it out"
            message = f"it cannot change once the work has started; {keep}, {anew}"
            yield immutable(("metadata", "labels", key), message)
    if is_elastic(obj) != is_elastic(old):
        path = ("metadata", "annotations", ELASTIC_ANNOTATION)
        yield immutable(path, f"it cannot be changed; leave it as it was, {anew}")
    path = ("metadata", "labels", PRIORITY_CLASS_LABEL)
    if label(old, PRIORITY_CLASS_LABEL) and not label(obj, PRIORITY_CLASS_LABEL):
        yield immutable(path, f"it cannot be removed; name a class, {anew}")
    elif is_running and label(obj, PRIORITY_CLASS_LABEL) and not label(old, PRIORITY_CLASS_LABEL):
        yield immutable(path, f"it cannot be added once the work has started; leave it out, {anew}")


def _pod_set_faults(obj: Obj, kueue: Features) -> Iterator[Fault]:
    reserved = [HEAD, SUBMITTER] if submission_mode(obj) == "K8sJobMode" else [HEAD]
    groups = list(worker_paths(obj))
    if len(groups) > (room := kueue.most_pod_sets - len(reserved)):
        yield out_of_range(groups[0][:-1], f"use at most {room} worker groups, not {len(groups)}")
    seen: dict[str, str] = {}
    for group in groups:
        path = (*group, "groupName")
        name = text_at(obj, *path)
        if name.lower() in reserved:
            yield Fault(path, f'rename it; Kueue keeps "{name.lower()}" for a pod set of its own')
        elif name and not DNS_1123_LABEL.fullmatch(name.lower()):
            yield Fault(path, "use only letters, digits and dashes; Kueue names a pod set after it")
        elif seen.setdefault(name.lower(), name) != name:
            yield duplicate(path, "rename it; Kueue ignores letter case in group names")


def validate_for_multikueue(obj: Obj, kueue: Features) -> Iterator[Fault]:
    """Judge an object whose ClusterQueue sends its work to other clusters."""
    manager = text_at(obj, "spec", "managedBy")
    if manager not in ("", MULTIKUEUE):
        message = f"leave it out, or make it {MULTIKUEUE}; MultiKueue rejects work of any other"
        yield forbidden(("spec", "managedBy"), message)
    if autoscales(obj):
        is_refused = kind_of(obj) == "RayCluster" and kueue.has(Feature.REFUSES_REMOTE_AUTOSCALING)
        message = "turn it off; MultiKueue does not support Ray's autoscaler"
        yield forbidden(
            (*ray_kind(obj).cluster, "enableInTreeAutoscaling"), message, certain=is_refused
        )
