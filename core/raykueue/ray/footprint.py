"""The pod sets that Kueue makes of a Ray object (`pkg/controller/jobs/raycluster/common.go`)."""

from msgspec.structs import replace

from raykueue.k8s.objects import FieldPath, Obj, annotation, dig, int_at, text_at
from raykueue.k8s.quantities import parse_nanos
from raykueue.kueue.features import Feature, Features
from raykueue.kueue.pod_sets import (
    Container,
    ResourceList,
    Template,
    larger_of,
    read_container,
    read_template,
)
from raykueue.ray.kinds import cluster_spec, head_path, ray_kind, worker_paths

HEAD = "head"
SUBMITTER = "submitter"
# KubeRay puts it on a fault-tolerant cluster.
REDIS_FINALIZER = "ray.io/gcs-ft-redis-cleanup-finalizer"


def _sizes(cpu: str, memory: str) -> ResourceList:
    return {"cpu": parse_nanos(cpu), "memory": parse_nanos(memory)}


_AUTOSCALER = Container("autoscaler", _sizes("500m", "512Mi"), _sizes("500m", "512Mi"))
_SUBMITTER = Container("ray-job-submitter", _sizes("500m", "200Mi"), _sizes("1", "1Gi"))
_REDIS_CLEANUP = _sizes("200m", "256Mi")


def templates_of(obj: Obj, kueue: Features) -> list[Template]:
    if not cluster_spec(obj):
        return []
    head = read_template(obj, (*head_path(obj), "template"), HEAD, 1)
    templates = [_with_additions(obj, head, kueue)]
    for group in worker_paths(obj):
        name = text_at(obj, *group, "groupName").lower()
        templates.append(read_template(obj, (*group, "template"), name, pods_in(obj, group)))
    if submission_mode(obj) == "K8sJobMode":
        own = (*(ray_kind(obj).job or ()), "submitterPodTemplate")
        if dig(obj, *own) is None:
            templates.append(Template(SUBMITTER, 1, {}, (_SUBMITTER,)))
        else:
            templates.append(read_template(obj, own, SUBMITTER, 1))
    return templates


def pods_in(obj: Obj, group: FieldPath) -> int:
    if group == head_path(obj):
        return 1
    # The CRD turns an unset `replicas` into 0 before Kueue sees it.
    return int_at(obj, *group, "replicas") * max(1, int_at(obj, *group, "numOfHosts"))


def submission_mode(obj: Obj) -> str | None:
    job = ray_kind(obj).job
    return (text_at(obj, *job, "submissionMode") or "K8sJobMode") if job else None


def autoscales(obj: Obj) -> bool:
    return cluster_spec(obj).get("enableInTreeAutoscaling") is True


def is_fault_tolerant(obj: Obj) -> bool:
    return (
        annotation(obj, "ray.io/ft-enabled").lower() == "true"
        or cluster_spec(obj).get("gcsFaultToleranceOptions") is not None
    )


def _with_additions(obj: Obj, head: Template, kueue: Features) -> Template:
    """Add the containers that KubeRay adds to the head, as far as this Kueue charges for them."""
    containers = list(head.containers)
    if is_fault_tolerant(obj) and containers and kueue.has(Feature.CHARGES_REDIS_CLEANUP):
        ray = containers[0]
        containers[0] = replace(ray, requests=larger_of(ray.requests, _REDIS_CLEANUP))
    if autoscales(obj) and kueue.has(Feature.CHARGES_AUTOSCALER):
        options = (*ray_kind(obj).cluster, "autoscalerOptions")
        is_sized = dig(obj, *options, "resources") is not None
        containers.append(
            read_container(obj, options, _AUTOSCALER.name) if is_sized else _AUTOSCALER
        )
    if submission_mode(obj) == "SidecarMode" and kueue.has(Feature.CHARGES_SUBMITTER_SIDECAR):
        containers.append(_SUBMITTER)
    return replace(head, containers=containers)
