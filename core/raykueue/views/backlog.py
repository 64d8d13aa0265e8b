"""How much work waits in each queue, and for how long it has."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.kueue.pod_sets import gpus, total_usage
from raykueue.kueue.workloads import Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names


class Backlog(NamedTuple):
    workloads: int = 0
    gpus: int = 0
    # When the work that has waited longest began to.
    since: datetime | None = None


def backlog_of(state: ClusterState, waiting: Sequence[Workload], reported: int) -> Backlog | None:
    """Return the backlog, or None if `reported` shows that a saved list lacks some Workloads.

    That is Kueue's own count. It serves for no more, as it lags and leaves out stopped LocalQueues.
    """
    if len(waiting) < reported and state.is_assumed_whole(resources.WORKLOADS):
        return None
    names = gpu_names(state).counted
    return added_up(
        Backlog(
            1,
            gpus(total_usage(pod_set.usage for pod_set in state.prices.pod_sets(workload)), names),
            workload.waiting_since,
        )
        for workload in waiting
    )


def added_up(backlogs: Iterable[Backlog]) -> Backlog:
    every = list(backlogs)
    times = (backlog.since for backlog in every if backlog.since)
    return Backlog(
        sum(backlog.workloads for backlog in every),
        sum(backlog.gpus for backlog in every),
        min(times, default=None),
    )
