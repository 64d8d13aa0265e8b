"""The pods that KubeRay makes."""

from raykueue.k8s.objects import label
from raykueue.k8s.pods import Pod
from raykueue.ray.footprint import HEAD, SUBMITTER

CLUSTER_LABEL = "ray.io/cluster"
JOB_NAME_LABEL = "batch.kubernetes.io/job-name"
SUBMITTER_CONTAINER = "ray-job-submitter"
ORIGIN_LABEL = "ray.io/originated-from-crd"


def pod_set_of(pod: Pod) -> str:
    """Return Kueue's name for the pod's group, or nothing where a worker's is not told."""
    if not label(pod.obj, CLUSTER_LABEL):
        return SUBMITTER
    is_head = (
        label(pod.obj, "ray.io/node-type") == HEAD or label(pod.obj, "ray.io/group") == "headgroup"
    )
    return HEAD if is_head else label(pod.obj, "ray.io/group").lower()


def is_ray_node(pod: Pod) -> bool:
    """The pod that cleans up Redis has its cluster's label too."""
    return (
        bool(label(pod.obj, CLUSTER_LABEL))
        and label(pod.obj, "ray.io/node-type") != "redis-cleanup"
    )
