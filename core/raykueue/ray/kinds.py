"""The four Ray kinds, and where each keeps its parts."""

from collections.abc import Iterator
from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    controller_of,
    dig,
    group_of,
    kind_of,
    map_at,
    name_of,
    namespace_of,
    paths_in,
)
from raykueue.k8s.resources import RAY_GROUP, Resource


class RayKind(NamedTuple):
    resource: Resource
    cluster: FieldPath
    job: FieldPath | None
    # The field that Kueue holds the object back with.
    suspend: FieldPath
    longest_name: int


_SUSPEND = ("spec", "suspend")
KINDS = {
    "RayCluster": RayKind(resources.RAY_CLUSTERS, ("spec",), None, _SUSPEND, 53),
    "RayJob": RayKind(resources.RAY_JOBS, ("spec", "rayClusterSpec"), ("spec",), _SUSPEND, 47),
    "RayService": RayKind(
        resources.RAY_SERVICES,
        ("spec", "rayClusterConfig"),
        None,
        ("spec", "rayClusterConfig", "suspend"),
        47,
    ),
    "RayCronJob": RayKind(
        resources.RAY_CRON_JOBS,
        ("spec", "jobTemplate", "rayClusterSpec"),
        ("spec", "jobTemplate"),
        _SUSPEND,
        36,
    ),
}

QUEUED_AS_A_WHOLE = (resources.RAY_JOBS, resources.RAY_SERVICES, resources.APP_WRAPPERS)


def is_ray(obj: Obj) -> bool:
    return kind_of(obj) in KINDS and group_of(obj) == RAY_GROUP


def ray_kind(obj: Obj) -> RayKind:
    return KINDS[kind_of(obj)]


def cluster_spec(obj: Obj) -> Obj:
    return map_at(obj, *ray_kind(obj).cluster)


def head_path(obj: Obj) -> FieldPath:
    return (*ray_kind(obj).cluster, "headGroupSpec")


def worker_paths(obj: Obj) -> Iterator[FieldPath]:
    return paths_in(obj, (*ray_kind(obj).cluster, "workerGroupSpecs"))


def group_paths(obj: Obj) -> list[FieldPath]:
    return [head_path(obj), *worker_paths(obj)]


def is_child(obj: Obj) -> bool:
    owner = controller_of(obj)
    return bool(owner) and any(parent.holds(owner) for parent in QUEUED_AS_A_WHOLE)


def has_ray_parent(obj: Obj) -> bool:
    return is_child(obj) and group_of(controller_of(obj)) == RAY_GROUP


def cron_job_of(obj: Obj) -> str | None:
    owner = controller_of(obj)
    return str(owner.get("name")) if owner and resources.RAY_CRON_JOBS.holds(owner) else None


def borrows_a_cluster(obj: Obj) -> bool:
    """Tell whether it is a job that runs on an existing cluster, which Kueue ignores."""
    kind = ray_kind(obj)
    selector = kind.job and map_at(obj, *kind.job, "clusterSelector")
    return bool(selector) and dig(obj, *kind.cluster) is None


def is_suspended(obj: Obj) -> bool:
    return dig(obj, *_SUSPEND) is True or dig(obj, *ray_kind(obj).suspend) is True


def run_of(cron_job: Obj) -> Obj:
    """Return the RayJob that KubeRay makes of a RayCronJob.

    It inherits no label and no annotation.
    """
    name = name_of(cron_job)
    metadata = {
        # KubeRay adds the scheduled time, in minutes.
        "name": f"{name}-00000000",
        "namespace": namespace_of(cron_job),
        "labels": {"ray.io/cronjob-name": name},
    }
    run = {"apiVersion": f"{RAY_GROUP}/v1", "kind": "RayJob", "metadata": metadata}
    return as_child_of(cron_job, run | {"spec": map_at(cron_job, "spec", "jobTemplate")})


def as_child_of(parent: Obj, obj: Obj) -> Obj:
    owner = {key: parent.get(key) for key in ("apiVersion", "kind")}
    owner |= {"name": name_of(parent), "controller": True}
    placed = {"namespace": namespace_of(parent), "ownerReferences": [owner]}
    return obj | {"metadata": map_at(obj, "metadata") | placed}


def path_in_cron_job(path: FieldPath) -> FieldPath:
    return ("spec", "jobTemplate", *path[1:]) if path[:1] == ("spec",) else path
