"""The pending queues, and which trees are due a cycle, as in Kueue's `pkg/cache/queue`."""

from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.queues import PendingQueue


class QueueManager:
    """The queues of only those cohort trees that were added."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.trees: dict[ResourceNode, list[PendingQueue]] = {}
        self._queues: dict[QueueNode, PendingQueue] = {}
        # Two sets that keep their order.
        self._changed: dict[ResourceNode, None] = {}
        self._to_retry: dict[ResourceNode, None] = {}

    def __getitem__(self, queue: QueueNode) -> PendingQueue:
        return self._queues[queue]

    def add_tree(self, root: ResourceNode) -> None:
        queues = {queue: PendingQueue(self._snapshot, queue) for queue in root.queues}
        self._queues |= queues
        self.trees[root] = list(queues.values())
        self.notify(root)

    def heads(self, root: ResourceNode) -> list[WorkloadInfo]:
        return [head for queue in self.trees[root] if (head := queue.head)]

    def notify(self, root: ResourceNode) -> None:
        """Make the tree due a cycle."""
        self._changed[root] = None

    def notify_all(self) -> None:
        self._changed |= dict.fromkeys(self.trees)

    def request_retry(self, root: ResourceNode) -> None:
        """Have the tree's work that was set aside tried again, as when quota comes free."""
        self._to_retry[root] = None

    def take_due(self) -> list[ResourceNode]:
        """Return the trees that are due a cycle, and take them off the list."""
        due, self._changed = self._changed, {}
        # Kueue gathers changes for a second before it retries, so all other cycles come first.
        if not due:
            due, self._to_retry = self._to_retry, {}
            for root in due:
                for queue in self.trees[root]:
                    queue.retry()
        return sorted(due, key=lambda root: (root.name, root.kind))

    def drop_due(self) -> None:
        self._changed = {}
        self._to_retry = {}
