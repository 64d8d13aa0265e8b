"""The search that classical and fair preemption share: candidates, their order, and victims."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from raykueue.kueue.cluster_queues import NEVER, Policy
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode, Usage
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.shortcuts import Shortcut


class Reason(StrEnum):
    IN_CLUSTER_QUEUE = "InClusterQueue"
    RECLAMATION = "InCohortReclamation"
    FAIR_SHARING = "InCohortFairSharing"
    RECLAIM_WHILE_BORROWING = "InCohortReclaimWhileBorrowing"


class Target(NamedTuple):
    victim: WorkloadInfo
    reason: Reason


def policy_allows(preemptor: WorkloadInfo, candidate: WorkloadInfo) -> bool:
    policies = preemptor.queue.spec.preemption
    is_own = candidate.queue is preemptor.queue
    policy = policies.within_cluster_queue if is_own else policies.reclaim_within_cohort
    if policy in (NEVER, Policy.ANY):
        return policy == Policy.ANY
    if policy == Policy.LOWER_OR_NEWER and candidate.priority == preemptor.priority:
        return candidate.queued_at > preemptor.queued_at
    return candidate.priority < preemptor.priority


class _PastUsage:
    """A key by which the higher goes first, between LocalQueues of one ClusterQueue."""

    def __init__(self, info: WorkloadInfo, snapshot: Snapshot) -> None:
        self._queue = info.queue
        self._name = info.workload.queue
        self._usage = snapshot.past_usage(info)

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _PastUsage)
        is_compared = self._queue is other._queue and self._name != other._name
        return not is_compared or self._usage == other._usage

    def __lt__(self, other: "_PastUsage") -> bool:
        return self._usage > other._usage


class Search(Struct):
    """A search for victims, which has to end in `fewest_targets` or `give_up`.

    Each victim is taken out of the snapshot as it is chosen, and those two put them all back.
    """

    snapshot: Snapshot
    preemptor: WorkloadInfo
    usage: Usage
    # The parts of `usage` that do not fit as things stand.
    lacking: Collection[FlavorResource]
    has_nodes: Callable[[], bool] = lambda: True
    _targets: list[Target] = []

    def is_borrowing(self, node: ResourceNode) -> bool:
        for key in self.lacking:  # noqa: SIM110 (twice as quick as `any`)
            if node.usage.get(key, 0) > node.subtree.get(key, 0):
                return True
        return False

    def all_candidates_in(self, queue: QueueNode) -> Sequence[WorkloadInfo]:
        """Return what `candidates_in` yields, which an earlier search may have listed."""
        snapshot, preemptor = self.snapshot, self.preemptor
        if snapshot.counts_past_usage or Shortcut.KNOWN_CANDIDATES not in snapshot.shortcuts:
            return list(self.candidates_in(queue))
        policy = self._policy_for(queue)
        key = policy, None if policy == Policy.ANY else preemptor.rank, *self.lacking
        known = snapshot.known_candidates[queue]
        if key not in known:
            known[key] = list(self.candidates_in(queue))
        return known[key]

    def candidates_in(self, queue: QueueNode) -> Iterator[WorkloadInfo]:
        """Yield the queue's candidates, in `order`."""
        preemptor, policy = self.preemptor, self._policy_for(queue)
        if policy == NEVER:
            return
        holders = self.snapshot.most_exposed_first(queue)
        if self.snapshot.counts_past_usage:
            holders = sorted(holders, key=self.order)
        self.snapshot.effort += len(holders) // 8
        highest = math.inf if policy == Policy.ANY else preemptor.priority
        for holder in holders:
            priority = holder.workload.priority
            if priority < highest or (priority == highest and policy_allows(preemptor, holder)):
                assert holder.admission
                if not holder.admission.usage.keys().isdisjoint(self.lacking):
                    yield holder

    def order(self, candidate: WorkloadInfo) -> tuple[object, ...]:
        """Put first those that are stopping, then other queues', low priority, and the newest."""
        is_running, priority, age, uid, _ = candidate.exposure
        past_usage = _PastUsage(candidate, self.snapshot) if self.snapshot.counts_past_usage else 0
        return is_running, candidate.queue is self.preemptor.queue, past_usage, priority, age, uid

    def take(self, candidate: WorkloadInfo, reason: Reason) -> None:
        self.snapshot.refund(candidate)
        self._targets.append(Target(candidate, reason))

    def fits(self, *, borrows: bool) -> bool:
        queue = self.preemptor.queue
        for key, size in self.usage.items():
            if size > queue.available(key):
                return False
            if not borrows and queue.usage.get(key, 0) + size > queue.quota(key).nominal:
                return False
        return self.has_nodes()

    def fewest_targets(self, *, borrows: bool) -> list[Target]:
        """Spare each victim that the later ones made unnecessary, and return the rest."""
        for target in reversed(self._targets[:-1]):
            self.snapshot.charge(target.victim)
            if self.fits(borrows=borrows):
                self._targets.remove(target)
            else:
                self.snapshot.refund(target.victim)
        targets = self._targets
        self.give_up()
        return targets

    def give_up(self) -> None:
        for victim, _ in self._targets:
            self.snapshot.charge(victim)
        self._targets = []

    def _policy_for(self, queue: QueueNode) -> str:
        policies = self.preemptor.queue.spec.preemption
        is_own = queue is self.preemptor.queue
        return policies.within_cluster_queue if is_own else policies.reclaim_within_cohort
