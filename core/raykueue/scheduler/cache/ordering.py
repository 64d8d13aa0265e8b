"""The order of pending Workloads in a ClusterQueue (`pkg/cache/queue/cluster_queue.go`)."""

from datetime import datetime

from raykueue.kueue.messages import ADMISSION_CHECK, PODS_READY_TIMEOUT
from raykueue.kueue.workloads import Workload
from raykueue.state.cluster_state import ClusterState


def queue_order(state: ClusterState, workload: Workload) -> tuple[int, datetime, str]:
    return -workload.priority, queued_at(state, workload), workload.uid


def queued_at(state: ClusterState, workload: Workload) -> datetime:
    """Return the time that decides its place in line. Some evictions send it to the back."""
    eviction = workload.eviction
    if not (eviction and eviction.since):
        return workload.created
    timed_out = eviction.reason == PODS_READY_TIMEOUT and state.config.requeues_by_eviction_time
    return eviction.since if timed_out or eviction.reason == ADMISSION_CHECK else workload.created
