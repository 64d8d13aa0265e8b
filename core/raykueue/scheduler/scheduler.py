"""One scheduling cycle in a cohort tree, as in Kueue's `pkg/scheduler/scheduler.go`."""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from raykueue.scheduler.assigning.assignment import Assignment
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import Admission, WorkloadInfo
from raykueue.scheduler.cycle import Entry, Outcome, process_entries
from raykueue.scheduler.events import Event, EventLog, EventType
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.pods_ready import PodsReadyGate
from raykueue.scheduler.queue_manager import QueueManager


class Scheduler:
    """A scheduler whose `nominate` answers for a head as `FlavorAssigner.assign` would."""

    def __init__(
        self,
        snapshot: Snapshot,
        queues: QueueManager,
        log: EventLog,
        nominate: Callable[[WorkloadInfo], Assignment],
    ) -> None:
        self._snapshot = snapshot
        self._queues = queues
        self._log = log
        self._nominate = nominate
        # Whatever it admits is newer than all that the state has.
        self.now = snapshot.state.taken_at + timedelta(seconds=2)
        self.pods_ready = PodsReadyGate(snapshot)
        # Work that has been told to stop, and holds its quota until it has.
        self.stopping: dict[WorkloadInfo, None] = {}
        # For each head that could have started at its last turn, who went first.
        self.skipped: dict[WorkloadInfo, Obstacle] = {}

    def schedule(self, root: ResourceNode) -> None:
        # 1. Take the head of each ClusterQueue.
        heads = self._queues.heads(root)

        # 2. Nominate each: find its flavors, and its victims if it has to preempt.
        entries = [Entry(head, self._nominate(head)) for head in heads]

        # 3. Put them in order, and let each take what those before it have left.
        for entry in process_entries(self._snapshot, entries):
            info, queue = entry.info, self._queues[entry.info.queue]
            self._note_if_skipped(entry)

            # 4. Admit those that fit, unless the pods of earlier work have to be ready first.
            if entry.outcome == Outcome.ADMITTED:
                if not self.pods_ready.awaited:
                    queue.forget(info)
                    self.admit(info, entry.assignment)
                continue

            # 5. Evict the victims of those that preempt.
            if entry.outcome == Outcome.PREEMPTING:
                self._preempt(entry)

            # 6. Put back all that were not admitted, to be tried again now or later.
            queue.requeue(entry)

    def admit(self, info: WorkloadInfo, given: Assignment) -> None:
        usage = Counter(given.usage)
        replaced = self._snapshot.replaced_by(info)
        if replaced and replaced.admission:
            usage.update(replaced.admission.usage)
            # Its pods go on running.
            self._take_back_quota(replaced)
        info.admission = Admission(
            given.flavors, given.requests, usage, given.placements, given.node_usage, self.now
        )
        info.resume = {}
        self._snapshot.add(info)
        self._snapshot.add_entry_penalty(info, given.usage)
        self.pods_ready.add(info)
        has_checks = info.queue.spec.checks_on({flavor for flavor, _ in usage})
        kind = EventType.QUOTA_RESERVED if has_checks else EventType.ADMITTED
        event = Event(self._log.round, kind, info.workload, given.flavors, given.placements)
        self._log.record(event)

    def evict(self, info: WorkloadInfo) -> None:
        self._snapshot.mark_evicted(info)
        self.stopping[info] = None

    def release(self, info: WorkloadInfo) -> None:
        """Take back any quota that it holds, as its pods are gone."""
        if info.admission and (flavors := self._snapshot.vacate(info.workload)):
            # Kueue tries again in every queue with a topology-aware flavor on those nodes.
            for root in self._queues.trees:
                if any(not flavors.isdisjoint(queue.spec.flavors) for queue in root.queues):
                    self._queues.request_retry(root)
        self._take_back_quota(info)

    def _take_back_quota(self, info: WorkloadInfo) -> None:
        root = info.queue.root
        self._queues.notify(root)
        if not info.admission:
            return
        self._snapshot.remove(info)
        self._queues.request_retry(root)
        self.stopping.pop(info, None)
        if self.pods_ready.remove(info):
            self._queues.notify_all()

    def _preempt(self, entry: Entry) -> None:
        preemptor, kind = entry.info.workload, EventType.PREEMPTED
        for victim, reason in entry.assignment.targets:
            if not victim.evicted:
                event = Event(self._log.round, kind, victim.workload, by=preemptor, reason=reason)
                self._log.record(event)
                self.evict(victim)

    def _note_if_skipped(self, entry: Entry) -> None:
        is_still_searching = entry.outcome == Outcome.INADMISSIBLE and entry.info.resume
        if entry.obstacle:
            self.skipped[entry.info] = entry.obstacle
        elif not is_still_searching:
            self.skipped.pop(entry.info, None)
