"""This module has the order of pending Workloads in a ClusterQueue
(`pkg/cache/queue/cluster_queue.go`).
"""

from datetime import datetime

from raykueue.kueue.workloads import Workload
from raykueue.state.cluster_state import ClusterState


def queue_order(state: ClusterState, workload: Workload) -> tuple[int, datetime, str]:
    return -workload.priority, state.queued_at(workload), workload.uid
