"""The Workloads of a simulation, each as the scheduler holds it."""

from raykueue.kueue.workloads import State, Workload
from raykueue.scheduler.cache.admissibility import standing_obstacle
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo


class KnownWorkloads:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._state = snapshot.state
        self.infos = {
            holder.workload: holder
            for queue in snapshot.queues.values()
            for holder in snapshot.holders_in(queue)
        }
        # Work that had no quota at the start, by ClusterQueue.
        self.pending: dict[str, list[Workload]] = {}
        for workload in self._state.workloads:
            if workload.state == State.QUEUED:
                queue = self._state.cluster_queue_name(workload)
                self.pending.setdefault(queue, []).append(workload)

    def info(self, workload: Workload) -> WorkloadInfo | None:
        """Return None for work whose ClusterQueue is missing or hidden."""
        if workload not in self.infos:
            if not (queue := self._snapshot.queues.get(self._state.cluster_queue_name(workload))):
                return None
            self.infos[workload] = WorkloadInfo(self._state, workload, queue)
        return self.infos[workload]

    def is_in_line(self, workload: Workload) -> bool:
        return not standing_obstacle(self._state, self._snapshot, workload)

    def waiting_under(self, root: ResourceNode) -> list[WorkloadInfo]:
        """Return the pending Workloads of that tree that were in line at the start."""
        pending = (
            workload for queue in root.queues for workload in self.pending.get(queue.name, ())
        )
        return list(filter(None, map(self.info, filter(self.is_in_line, pending))))
