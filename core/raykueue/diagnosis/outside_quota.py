"""The pods that run beyond those that Kueue charged for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import NamedTuple

from raykueue.k8s.objects import (
    Obj,
    condition,
    controller_of,
    int_at,
    is_deleting,
    map_at,
    name_of,
    text_at,
    time_at,
)
from raykueue.k8s.quantities import readable_amounts
from raykueue.kueue.labels import queue_of
from raykueue.kueue.pod_sets import total_usage
from raykueue.kueue.workloads import ENDED, State, Workload
from raykueue.ray.footprint import HEAD
from raykueue.ray.kinds import KINDS, is_child, is_suspended, worker_paths
from raykueue.ray.pods import pod_set_of
from raykueue.ray.status import current_cluster, ray_status, wanted_workers
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import counted

_TIME_TO_STOP = timedelta(minutes=1)


class OutsideQuota(NamedTuple):
    # In Kueue's units, with the number of `pods`.
    amounts: Mapping[str, int]
    # Reads on from a colon.
    reason: str

    def __str__(self) -> str:
        rest = readable_amounts(
            {k: size for k, size in sorted(self.amounts.items()) if k != "pods"}
        )
        return (
            f"runs {counted(self.amounts['pods'], 'pod')}{f' ({rest})' if rest else ''} outside "
            f"quota: {self.reason}."
        )


def outside_quota(state: ClusterState, chains: Chains, work: Work) -> OutsideQuota | None:
    """Pods are counted and not weighed, as an injected sidecar is no way around quota."""
    live = (cluster for cluster in work.clusters if not _is_stopping(state, chains, cluster))
    if not (
        clusters := [
            cluster for cluster in live if cluster.get("status") or chains.pods_of(cluster)
        ]
    ):
        return None
    holding = [workload for workload in work.workloads if workload.holds_quota]
    # An AppWrapper has its own names for pod sets.
    if (
        work.state == State.UNKNOWN
        or work.is_remote
        or any(workload.owner.kind not in KINDS for workload in holding)
    ):
        return None
    charged = _pods_charged(holding)
    current = current_cluster(work.obj, clusters)
    amounts: dict[str, int] = {}
    last_over = None
    for cluster in sorted(clusters, key=lambda cluster: cluster is not current):
        excess = {}
        for name, count in _running(chains, cluster).items():
            # What one cluster uses of the charge is not there for the next.
            left = charged.get(name, 0)
            charged[name] = max(0, left - count)
            if count > left:
                excess[name] = count - left
        if not excess:
            continue
        last_over = cluster
        for pod_set in state.prices.of_cluster(work.namespace, cluster):
            for resource, size in {**pod_set.per_pod, "pods": 1}.items():
                if (added := size * excess.get(pod_set.name, 0)) > 0:
                    amounts[resource] = amounts.get(resource, 0) + added
    if not (amounts and last_over):
        return None
    return OutsideQuota(amounts, _reason(work, last_over, current))


def _pods_charged(holding: Iterable[Workload]) -> dict[str, int]:
    by_owner: dict[tuple[str, ...], dict[str, int]] = {}
    for workload in holding:
        # The Workloads of an elastic job replace one another.
        most = by_owner.setdefault(workload.owner_uids, {})
        for name, count in workload.pod_counts.items():
            most[name] = max(count, most.get(name, 0))
    return total_usage(by_owner.values())


def _is_stopping(state: ClusterState, chains: Chains, cluster: Obj) -> bool:
    if not (deleted_at := time_at(cluster, "metadata", "deletionTimestamp")):
        return is_suspended(cluster)
    # A finalizer keeps a deleted cluster, and so its pods, after Kueue has freed their quota.
    is_kept = state.taken_at - deleted_at > _TIME_TO_STOP
    return not (is_kept and any(pod.is_running for pod in chains.pods_of(cluster)))


def why_unqueued(obj: Obj) -> str:
    if is_child(obj):
        return (
            f"its {text_at(controller_of(obj), 'kind')} {text_at(controller_of(obj), 'name')} is "
            "not queued"
        )
    return "it has no Workload" if queue_of(obj) else "it has no queue label"


def _running(chains: Chains, cluster: Obj) -> Mapping[str, int]:
    """Count each pod set's pods or, if they were not read, the least that the status allows."""
    if pods := chains.pods_of(cluster):
        return Counter(pod_set_of(pod) for pod in pods if pod.is_running)
    status = map_at(cluster, "status")
    wanted = wanted_workers(cluster)
    is_up = ray_status(cluster) == "ready"
    total = sum(wanted.values())
    is_counted = "desiredWorkerReplicas" in status or not is_up
    missing = max(
        0, total - int_at(status, "readyWorkerReplicas", default=0 if is_counted else total)
    )
    has_head = is_up or condition(cluster, "HeadPodReady")
    workers = {name: max(0, count - missing) for name, count in wanted.items()}
    return {HEAD: int(bool(has_head))} | workers


def _reason(work: Work, cluster: Obj, current: Obj | None) -> str:
    obj = work.obj
    name = name_of(cluster)
    if is_deleting(cluster):
        return f"RayCluster {name} is deleted, and a finalizer keeps its pods"
    if work.state == State.UNMANAGED:
        return why_unqueued(obj)
    if work.state in ENDED:
        ttl = int_at(obj, "spec", "ttlSecondsAfterFinished")
        stays = f"for ttlSecondsAfterFinished ({ttl})" if ttl else "up"
        return f"Kueue gave its quota back when it ended, and RayCluster {name} stays {stays}"
    if not work.holds_quota:
        return f"it holds no quota, and RayCluster {name} has not stopped"
    if cluster is not current:
        pending = text_at(obj, "status", "pendingServiceStatus", "rayClusterName")
        if work.kind == "RayService" and pending in ("", name):
            return "an upgrade runs two clusters, and Kueue charges for one"
        return (
            f"RayCluster {name} names it as its owner and is not its cluster, as when a child is "
            "exported and applied again"
        )
    for group in (map_at(cluster, *path) for path in worker_paths(cluster)):
        if (least := int_at(group, "minReplicas")) > (replicas := int_at(group, "replicas")):
            return (
                f"group {group.get('groupName')} has minReplicas: {least}, which KubeRay starts, "
                f"and replicas: {replicas}, which is all that Kueue charges for"
            )
    return f"RayCluster {name} has more pods than its Workload was admitted with"
