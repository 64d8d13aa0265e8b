"""This module has the pods that KubeRay makes."""

from raykueue.k8s.objects import Obj, condition, is_deleting, label, text_at
from raykueue.ray.footprint import HEAD, SUBMITTER

CLUSTER_LABEL = "ray.io/cluster"
JOB_NAME_LABEL = "batch.kubernetes.io/job-name"
ORIGIN_LABEL = "ray.io/originated-from-crd"


def pod_set_of(pod: Obj) -> str:
    """This gives Kueue's name for the pod's group.

    It is empty for a worker whose group is not told.
    """
    if not label(pod, CLUSTER_LABEL):
        return SUBMITTER
    is_head = label(pod, "ray.io/node-type") == HEAD or label(pod, "ray.io/group") == "headgroup"
    return HEAD if is_head else label(pod, "ray.io/group").lower()


def is_ray_node(pod: Obj) -> bool:
    """The pod that cleans up Redis has its cluster's label too."""
    return bool(label(pod, CLUSTER_LABEL)) and label(pod, "ray.io/node-type") != "redis-cleanup"


def phase_of(pod: Obj) -> str:
    return text_at(pod, "status", "phase")


def takes_room(pod: Obj) -> bool:
    return bool(text_at(pod, "spec", "nodeName")) and phase_of(pod) not in ("Succeeded", "Failed")


def is_running(pod: Obj) -> bool:
    return (takes_room(pod) or phase_of(pod) == "Running") and not is_deleting(pod)


def unschedulable_message(pod: Obj) -> str | None:
    said = condition(pod, "PodScheduled", "False")
    return text_at(said, "message") if said.get("reason") == "Unschedulable" else None
