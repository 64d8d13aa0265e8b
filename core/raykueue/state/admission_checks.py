"""An admission check, joined to its settings and to what it has made for a Workload."""

from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    condition,
    int_at,
    list_at,
    name_of,
    namespace_of,
    owner_uids,
    text_at,
)
from raykueue.kueue.workloads import MULTIKUEUE, Workload
from raykueue.state.cluster_state import ClusterState

PROVISIONING = "kueue.x-k8s.io/provisioning-request"
_PARAMETERS = {
    PROVISIONING: resources.PROVISIONING_CONFIGS,
    MULTIKUEUE: resources.MULTIKUEUE_CONFIGS,
}
_DEFAULT_RETRIES = 3


class Provisioning(NamedTuple):
    request: Obj
    attempt: int
    # It is None where the check's settings could not be read.
    most_attempts: int | None


def controller_of_check(state: ClusterState, check: str) -> str:
    return text_at(state.get(resources.ADMISSION_CHECKS, check), "spec", "controllerName")


def parameters_of(state: ClusterState, check: str) -> Obj:
    name = text_at(state.get(resources.ADMISSION_CHECKS, check), "spec", "parameters", "name")
    resource = _PARAMETERS.get(controller_of_check(state, check))
    return state.get(resource, name) if resource else {}


def sends_elsewhere(state: ClusterState, cluster_queue: str) -> bool:
    queue = state.cluster_queues.get(cluster_queue)
    checks = queue.admission_checks if queue else ()
    return any(controller_of_check(state, check) == MULTIKUEUE for check in checks)


def provisioning_for(state: ClusterState, workload: Workload, check: str) -> Provisioning | None:
    """Kueue names each request after the Workload, the check and the attempt."""
    attempts = {}
    for request in state.objects(resources.PROVISIONING_REQUESTS).values():
        stem, _, attempt = name_of(request).rpartition("-")
        is_its = namespace_of(request) == workload.namespace and workload.uid in owner_uids(request)
        if is_its and stem == f"{workload.name}-{check}" and attempt.isdecimal():
            attempts[int(attempt)] = request
    if not attempts:
        return None
    config = parameters_of(state, check)
    retries = int_at(config, "spec", "retryStrategy", "backoffLimitCount", default=_DEFAULT_RETRIES)
    return Provisioning(attempts[max(attempts)], max(attempts), retries + 1 if config else None)


def disconnected_clusters(state: ClusterState, check: str) -> dict[str, str]:
    """Return the clusters of a MultiKueue check that Kueue cannot use, each with the reason."""
    found = {}
    for name in map(str, list_at(parameters_of(state, check), "spec", "clusters")):
        cluster = state.get(resources.MULTIKUEUE_CLUSTERS, name)
        if not cluster and state.sees(resources.MULTIKUEUE_CLUSTERS):
            found[name] = "no such MultiKueueCluster"
        elif cluster and not condition(cluster, "Active"):
            found[name] = text_at(condition(cluster, "Active", "False"), "reason") or "no status"
    return found
