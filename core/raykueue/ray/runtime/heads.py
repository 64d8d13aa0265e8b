"""A head is where a running cluster's dashboard can be asked."""

from typing import NamedTuple

from raykueue.k8s.objects import (
    Obj,
    condition,
    dig,
    is_deleting,
    list_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from raykueue.ray import proxy
from raykueue.ray.kinds import is_suspended

# In cores, for each pod. A node of Ray that runs nothing takes a tenth of that or less.
QUIET_CPU = 0.3


class Sampling(NamedTuple):
    """What the nodes use is asked anyway where Ray is idle, or where something waits in it."""

    is_wanted: bool = False
    quiet_cpu: float = QUIET_CPU


class Head(NamedTuple):
    namespace: str
    cluster: str
    cluster_uid: str
    service: str
    pod: str
    port: int
    # A NetworkPolicy keeps the API server from that port, so only a forwarded one gets there.
    is_fenced: bool
    sampling: Sampling = Sampling()


def head_of(cluster: Obj) -> Head | None:
    is_up = condition(cluster, "HeadPodReady") or (
        text_at(cluster, "status", "state") == "ready"
        and not condition(cluster, "HeadPodReady", "False")
    )
    if not is_up or is_suspended(cluster) or is_deleting(cluster):
        return None
    containers = list_at(cluster, *proxy.pod_path(cluster), "containers")
    # The cluster of a RayJob or RayService has the proxy's container, and may lack its annotation.
    has_proxy = any(dig(container, "name") == proxy.CONTAINER for container in containers)
    return Head(
        namespace_of(cluster),
        name_of(cluster),
        uid_of(cluster),
        text_at(cluster, "status", "head", "serviceName") or f"{name_of(cluster)}-head-svc",
        text_at(cluster, "status", "head", "podName"),
        proxy.dashboard_port(cluster),
        is_fenced=has_proxy or dig(cluster, "spec", "networkPolicy") is not None,
    )
