"""Kueue's scheduler, run forward: cycles go on until nothing moves, and then victims stop."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import chain
from operator import attrgetter

from raykueue.forecast.simulator.assignments import Assignments
from raykueue.forecast.simulator.failing_cycles import FailingCycles
from raykueue.forecast.simulator.known_workloads import KnownWorkloads
from raykueue.forecast.simulator.queue_memory import restore_queues
from raykueue.kueue.workloads import State, Workload
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import Resume, WorkloadInfo
from raykueue.scheduler.events import Event, EventLog, EventType
from raykueue.scheduler.queue_manager import QueueManager
from raykueue.scheduler.queues import PendingQueue
from raykueue.scheduler.scheduler import Scheduler
from raykueue.scheduler.second_pass import second_pass
from raykueue.scheduler.shortcuts import Shortcut
from raykueue.state.cluster_state import ClusterState

# Heads that go round their flavors at different rates can take long to repeat together.
_MOST_IDLE_CYCLES = 64
_MOST_ROUNDS = 200


class OutOfEffort(Exception):
    """The end of a simulation that has used up its `most_effort`."""


class Simulation:
    """A run of only those cohort trees that are touched, or woken."""

    def __init__(self, state: ClusterState, shortcuts: Shortcut = Shortcut.ALL) -> None:
        self.state = state
        self.snapshot = Snapshot(state, shortcuts)
        self.workloads = KnownWorkloads(self.snapshot)
        self.queues = QueueManager(self.snapshot)
        self.log = EventLog()
        self.assignments = Assignments(self.snapshot, shortcuts)
        self.scheduler = Scheduler(self.snapshot, self.queues, self.log, self.assignments.nominate)
        # Workloads that preempt each other in a circle, if that is how it ends.
        self.loop: list[Workload] = []
        self.most_effort = math.inf
        self._skips_cycles = Shortcut.FAILING_CYCLES in shortcuts

    def wake(self, root: ResourceNode, *, retry: bool = False) -> None:
        """Set up a tree's queues as Kueue would have them. `retry` is for a change to it."""
        if root not in self.queues.trees:
            self.queues.add_tree(root)
            restore_queues(self.queues, self.workloads.waiting_under(root), self.assignments)
            for holder in self.snapshot.holders_under(root):
                self._evict_if_told(holder)
                if not holder.evicted and not second_pass(self.snapshot, holder):
                    self._evict(holder, "NodeFailures")
        if retry:
            self.queues.request_retry(root)

    def queue_of(self, info: WorkloadInfo) -> PendingQueue:
        self.wake(info.queue.root)
        return self.queues[info.queue]

    def submit(self, workload: Workload) -> None:
        info = self.workloads.info(workload)
        if not (info and self.workloads.is_in_line(workload)):
            return
        queue = self.queue_of(info)
        self.queues.notify(info.queue.root)
        if self.snapshot.replaced_by(info):
            given = self.assignments.alone(info, Against.FREE_QUOTA)
            if given.mode == Mode.FIT and all(added <= 0 for added in given.usage.values()):
                # An elastic job that shrinks gives quota back without queueing.
                self.scheduler.admit(info, given)
                return
        queue.push(info)

    def withdraw(self, workload: Workload) -> None:
        if info := self.workloads.info(workload):
            self.queue_of(info).forget(info)
            self.scheduler.release(info)

    def delete(self, workload: Workload, reason: str | None = None) -> None:
        """Delete the Workload. With a reason, its job stays, and so it is an eviction."""
        if info := self.workloads.info(workload):
            self.wake(info.queue.root, retry=True)
            self.withdraw(workload)
        if reason:
            self.log.record(Event(self.log.round, EventType.EVICTED, workload, reason=reason))

    def reprioritise(self, old: Workload, new: Workload) -> None:
        info = self.workloads.info(old)
        if not (info and info.admission):
            self.withdraw(old)
            self.submit(new)
            return
        self.wake(info.queue.root, retry=True)
        self.workloads.infos[new] = self.workloads.infos.pop(old)
        self.snapshot.reprioritise(info, new)
        self._evict_if_told(info)

    def advance(self, now: datetime) -> None:
        """Move the clock. From the first call on, pods are ready once they are admitted."""
        if self.scheduler.pods_ready.is_on:
            self.scheduler.pods_ready.turn_off()
            self.queues.notify_all()
        self.log.round = 0
        self.scheduler.now = max(self.scheduler.now, now)

    def abandon(self) -> None:
        """Drop what is under way, so that other trees can still be run."""
        self.queues.drop_due()
        self.scheduler.stopping.clear()
        self.log.take()
        self.loop.clear()

    def react(self) -> None:
        """Do all that Kueue does while the victims still hold their quota."""
        while due := self.queues.take_due():
            for root in due:
                while self._run_until_an_event(root):
                    pass
            self.scheduler.now += timedelta(microseconds=1)

    def settle(self, *, keeps_false_starts: bool = False) -> None:
        """Go on until nothing moves, or until the same work is preempted again and again."""
        self.react()
        if not keeps_false_starts:
            self._undo_false_starts()
        stopping, events = self.scheduler.stopping, self.log.events
        # For each state that the trees have been in, how many events came before it.
        seen: dict[_Holdings, int] = {}
        while stopping:
            holdings = self._holdings(stopping)
            if holdings in seen or len(seen) >= _MOST_ROUNDS:
                repeated = events[seen.get(holdings, len(events) // 2) :]
                preempted = (event for event in repeated if event.type == EventType.PREEMPTED)
                self.loop += dict.fromkeys(event.workload for event in preempted)
                stopping.clear()
                return
            seen[holdings] = len(events)
            self.log.round += 1
            self.stop(list(stopping))
            self.react()

    def stop(self, victims: Iterable[WorkloadInfo]) -> None:
        """Give back the quota of victims whose pods are gone, and queue them again."""
        for victim in victims:
            self.scheduler.release(victim)
            if self.workloads.is_in_line(victim.workload):
                self.queues[victim.queue].push(victim)

    def _run_until_an_event(self, root: ResourceNode) -> bool:
        """Return whether work started or was preempted before the cycles began to repeat."""
        queues, failures = self.queues.trees[root], self.assignments.failures
        failing = FailingCycles(self.snapshot, self.scheduler, queues, failures)
        idle = _IdleCycles()
        events_before = len(self.log.events)
        last_cycle: list[tuple[WorkloadInfo, Resume]] = []
        while len(self.log.events) == events_before:
            if self.snapshot.total_effort > self.most_effort:
                raise OutOfEffort
            self.snapshot.effort += 4 + len(queues)
            if self._skips_cycles and not failing.skip(last_cycle):
                return False
            heads = self.queues.heads(root)
            if not heads or idle.would_repeat(heads):
                return False
            last_cycle = [(head, head.resume) for head in heads]
            self.scheduler.schedule(root)
        return True

    def _holdings(self, stopping: Iterable[WorkloadInfo]) -> "_Holdings":
        roots = dict.fromkeys(victim.queue.root for victim in stopping)
        return _Holdings([*chain.from_iterable(map(self.snapshot.holders_under, roots))])

    def _undo_false_starts(self) -> None:
        # Waiting work that is admitted and preempted in one breath never had a pod to stop.
        false_starts = [
            victim
            for victim in self.scheduler.stopping
            if victim.workload.state == State.QUEUED and victim.workload.pod_sets is None
        ]
        if false_starts:
            self.log.erase({victim.workload for victim in false_starts})
            self.stop(false_starts)
            self.react()

    def _evict_if_told(self, holder: WorkloadInfo) -> None:
        reason = reason_to_evict(self.state, holder)
        if reason or holder.evicted:
            self._evict(holder, reason)

    def _evict(self, holder: WorkloadInfo, reason: str | None) -> None:
        if not holder.evicted:
            self.log.record(
                Event(self.log.round, EventType.EVICTED, holder.workload, reason=reason)
            )
        self.scheduler.evict(holder)


def reason_to_evict(state: ClusterState, holder: WorkloadInfo) -> str | None:
    # A queue that drains evicts all its work. One that holds evicts what is not admitted yet.
    workload = holder.workload
    local_queue = state.local_queues.get((workload.namespace, workload.queue))
    for kind, queue in (("LocalQueue", local_queue), ("ClusterQueue", holder.queue.spec)):
        if queue and (queue.drains or (queue.stopped and workload.state == State.RESERVED)):
            return f"{kind}Stopped"
    return None


class _Holdings:
    """A key that is equal where the same work holds the same flavors, and the same is stopping."""

    def __init__(self, holders: Sequence[WorkloadInfo]) -> None:
        self._holders = tuple(holders), tuple(map(attrgetter("evicted"), holders))
        self._admissions = list(map(attrgetter("admission"), holders))

    def __hash__(self) -> int:
        return hash(self._holders)

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _Holdings)
        return self._holders == other._holders and all(
            list(ours.usage) == list(theirs.usage)
            for ours, theirs in zip(self._admissions, other._admissions, strict=True)
        )


class _IdleCycles:
    """A watch for cycles that repeat, as Kueue never stops trying some heads."""

    def __init__(self) -> None:
        self._searches: set[Hashable] = set()
        self._turns: Counter[Hashable] = Counter()

    def would_repeat(self, heads: Sequence[WorkloadInfo]) -> bool:
        searches = tuple((head, frozenset(head.resume.items())) for head in heads)
        is_repeat = searches in self._searches
        self._searches.add(searches)
        self._turns[tuple(heads)] += 1
        return is_repeat or self._turns[tuple(heads)] > _MOST_IDLE_CYCLES
