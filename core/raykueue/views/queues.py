"""Whether each LocalQueue takes work, what is free in it, and what waits."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from raykueue.diagnosis.explanation import Explanation
from raykueue.diagnosis.queued.queues import explain_queue
from raykueue.k8s import resources
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.local_queues import LocalQueue
from raykueue.kueue.policies import QueuePolicy
from raykueue.kueue.workloads import State, Workload
from raykueue.rules.settings import policy_applied_in
from raykueue.scheduler.cache.admissibility import queue_obstacle
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.state.cluster_state import ClusterState
from raykueue.state.sight import sees_tree_of
from raykueue.views.backlog import Backlog, backlog_of


class QueueReport(NamedTuple):
    queue: LocalQueue
    is_default: bool
    active: bool | None
    problem: Explanation | None
    available: Mapping[FlavorResource, int] | None
    # None where its Workloads are hidden.
    backlog: Backlog | None
    # None where its ClusterQueue or a Cohort above that is hidden.
    policy: QueuePolicy | None

    @property
    def pending(self) -> int:
        return self.backlog.workloads if self.backlog else self.queue.pending


def queue_reports(state: ClusterState, queues: list[LocalQueue]) -> Iterator[QueueReport]:
    snapshot = Snapshot(state)
    waiting = dict[tuple[str, str], list[Workload]]()
    for workload in state.workloads:
        if workload.state == State.QUEUED:
            waiting.setdefault((workload.namespace, workload.queue), []).append(workload)
    for queue in queues:
        obstacle = queue_obstacle(state, snapshot, queue.namespace, queue.name)
        node = snapshot.queues.get(queue.cluster_queue)
        available = None
        if node and sees_tree_of(state, node.spec):
            available = {key: 0 if obstacle else node.available(key) for key in node.spec.quotas}
        yield QueueReport(
            queue,
            queue.name == state.queues_in(queue.namespace).default,
            not obstacle if obstacle or node or queue.active else None,
            obstacle and explain_queue(state, queue.namespace, queue.name, obstacle),
            available,
            backlog_of(state, waiting.get((queue.namespace, queue.name), ()), queue.pending)
            if state.sees(resources.WORKLOADS, queue.namespace)
            else None,
            None if available is None else policy_applied_in(state, queue),
        )
