"""Whom a Workload would evict, as in Kueue's `pkg/scheduler/preemption`."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from raykueue.kueue.cluster_queues import NEVER, Policy
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.features import Feature
from raykueue.scheduler.fair_sharing import Rank, share_of
from raykueue.scheduler.quota_tree import QueueNode, ResourceNode, Usage
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import WorkloadInfo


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


class Preemptor(Struct):
    """One search. It leaves the snapshot as it found it."""

    snapshot: Snapshot
    info: WorkloadInfo
    usage: Usage
    # Those of `usage` that do not fit as things stand.
    lacking: Collection[FlavorResource]
    has_nodes: Callable[[], bool] = lambda: True
    _targets: list[Target] = []

    def targets(self) -> list[Target]:
        """A set from which no victim can be spared, or none if no set makes room."""
        queue = self.info.queue
        if not (queue.spec.preemption.is_on and self.snapshot.sees_work_under(queue.root)):
            return []
        return self._fair() if self.snapshot.state.fair_sharing else self._classical()

    def _classical(self) -> list[Target]:
        queue, policies = self.info.queue, self.info.queue.spec.preemption
        # Each with its group, and the Cohort that it has in common with the preemptor.
        candidates: list[tuple[int, WorkloadInfo, ResourceNode]] = [
            (2, each, queue) for each in self._candidates_in(queue)
        ]
        below: ResourceNode = queue
        has_advantage, remaining = False, self.usage
        while below.parent and policies.reclaim_within_cohort != NEVER:
            # Once it fits the quota of a subtree, it has the better claim against all outside.
            has_advantage |= all(
                below.usage.get(key, 0) + size <= below.subtree.get(key, 0)
                for key, size in remaining.items()
            )
            remaining = {
                key: max(0, size - below.local_available(key)) for key, size in remaining.items()
            }
            for borrower in self._borrowers(
                each for each in below.parent.children if each is not below
            ):
                candidates += [
                    (1 - has_advantage, each, below.parent)
                    for each in self._candidates_in(borrower)
                ]
            below = below.parent
        candidates.sort(key=lambda each: (not each[1].evicted, each[0], self._order(each[1])))
        groups = {group for group, _, _ in candidates}
        must_not_borrow = policies.borrow_within_cohort == NEVER
        is_full = any(queue.usage.get(key, 0) >= queue.quota(key).nominal for key in self.lacking)
        if groups <= {2} or (must_not_borrow and is_full):
            attempts = [True]
        else:
            attempts = [False, True] if must_not_borrow and 0 not in groups else [True, False]
        for borrows in attempts:
            for group, candidate, common in candidates:
                reason = self._classical_reason(group, candidate, common, borrows)
                if reason and self._take(candidate, reason, borrows):
                    return self._fewest(borrows)
            self._restore()
        return []

    def _classical_reason(
        self, group: int, candidate: WorkloadInfo, common: ResourceNode, borrows: bool
    ) -> Reason | None:
        if candidate.queue is self.info.queue:
            return Reason.IN_CLUSTER_QUEUE
        for node in candidate.queue.lineage():
            if node is common:
                break
            if not self._is_borrowing(node):
                return None
        policies = self.info.queue.spec.preemption
        highest = self.info.priority - 1
        if policies.max_priority_threshold is not None:
            highest = min(highest, policies.max_priority_threshold)
        if group == 1 and policies.borrow_within_cohort != NEVER and candidate.priority <= highest:
            return Reason.RECLAIM_WHILE_BORROWING
        return None if group == 1 and borrows else Reason.RECLAMATION

    def _fair(self) -> list[Target]:
        own, config = self.info.queue, self.snapshot.state.config
        others = own.root.queues if own.spec.preemption.reclaim_within_cohort != NEVER else []
        queues = [
            own,
            *(
                each
                for each in others
                if each is not own and each.is_active and self._is_borrowing(each)
            ),
        ]
        lines = {each: deque(sorted(self._candidates_in(each), key=self._order)) for each in queues}
        if not any(lines.values()):
            return []
        # Shares are compared as they would be with the preemptor admitted.
        own.add_usage(self.usage)
        passed_over: dict[ResourceNode, deque[WorkloadInfo]] = {}
        fits = self._first_strategy({key: line for key, line in lines.items() if line}, passed_over)
        fits = fits or (
            len(config.preemption_strategies) > 1 and self._second_strategy(passed_over)
        )
        own.add_usage(self.usage, -1)
        return self._fewest(True) if fits else self._restore()[:0]

    def _first_strategy(
        self,
        lines: dict[ResourceNode, deque[WorkloadInfo]],
        passed_over: dict[ResourceNode, deque[WorkloadInfo]],
    ) -> bool:
        own, state = self.info.queue, self.snapshot.state
        by_final_share = state.config.preemption_strategies[0] == "LessThanOrEqualToFinalShare"
        reclaims = not self._is_borrowing(own) and state.kueue.features.has(
            Feature.PREEMPTS_WITHIN_NOMINAL
        )
        for queue in self._by_share(lines):
            line = lines[queue]
            if queue is own or reclaims:
                reason = Reason.IN_CLUSTER_QUEUE if queue is own else Reason.RECLAMATION
                if self._take_fairly(line.popleft(), reason):
                    return True
                continue
            ours, theirs = self._rivals(queue)
            new_share, old_share = share_of(ours).rank, share_of(theirs).rank
            while line:
                candidate = line.popleft()
                if (
                    new_share <= self._share_without(candidate, theirs)
                    if by_final_share
                    else new_share < old_share
                ):
                    if self._take_fairly(candidate, Reason.FAIR_SHARING):
                        return True
                    break
                passed_over.setdefault(queue, deque()).append(candidate)
        return False

    def _second_strategy(self, lines: dict[ResourceNode, deque[WorkloadInfo]]) -> bool:
        """At most one more victim from each queue, if that starts with the higher share."""
        for queue in self._by_share(lines):
            ours, theirs = self._rivals(queue)
            candidate = lines.pop(queue)[0]
            if share_of(ours).rank < share_of(theirs).rank and self._take_fairly(
                candidate, Reason.FAIR_SHARING
            ):
                return True
        return False

    def _by_share(self, lines: dict[ResourceNode, deque[WorkloadInfo]]) -> Iterator[ResourceNode]:
        """Again and again, the queue reached by following the highest share down from the root."""
        own = self.info.queue
        spared, pruned = set(own.lineage()), set[ResourceNode]()
        if not own.parent:
            while lines.get(own):
                yield own
            return
        node = own.root
        while lines and own.root not in pruned:
            rivals = []
            for child in node.children:
                is_left = child not in pruned and (child.children or lines.get(child))
                if is_left and (child in spared or any(map(child.borrowed, child.subtree))):
                    rivals.append((share_of(child).rank, child))
                else:
                    pruned.add(child)
            highest = max((rank for rank, _ in rivals), default=None)
            tied = [child for rank, child in rivals if rank == highest]
            if cohorts := [each for each in tied if each.children]:
                node = cohorts[-1]
                continue
            if tied:
                yield min(tied, key=lambda each: self._order(lines[each][0], by_usage=False))
            else:
                pruned.add(node)
            node = own.root

    def _rivals(self, queue: ResourceNode) -> tuple[ResourceNode, ResourceNode]:
        """The siblings under which the preemptor and that queue stand."""
        ours = {each.parent: each for each in self.info.queue.lineage()}
        return next((ours[each.parent], each) for each in queue.lineage() if each.parent in ours)

    def _share_without(self, candidate: WorkloadInfo, node: ResourceNode) -> Rank:
        with self.snapshot.without([candidate]):
            return share_of(node).rank

    def _take_fairly(self, candidate: WorkloadInfo, reason: Reason) -> bool:
        self.info.queue.add_usage(self.usage, -1)
        fits = self._take(candidate, reason, True)
        self.info.queue.add_usage(self.usage)
        return fits

    def _is_borrowing(self, node: ResourceNode) -> bool:
        return any(map(node.borrowed, self.lacking))

    def _borrowers(self, among: Iterable[ResourceNode]) -> Iterator[QueueNode]:
        stack = list(among)
        while stack:
            if self._is_borrowing(node := stack.pop()):
                stack += node.children
                if isinstance(node, QueueNode) and node.is_active:
                    yield node

    def _candidates_in(self, queue: QueueNode) -> list[WorkloadInfo]:
        return [
            each
            for each in queue.workloads.values()
            if each.admission
            and not each.admission.usage.keys().isdisjoint(self.lacking)
            and policy_allows(self.info, each)
        ]

    def _order(self, candidate: WorkloadInfo, by_usage: bool = True) -> tuple[object, ...]:
        """Those already stopping, other queues' before its own, low priority, the last to start."""
        assert candidate.admission
        is_own = candidate.queue is self.info.queue
        by_usage &= is_own or bool(self.snapshot.state.fair_sharing)
        return (
            not candidate.evicted,
            is_own,
            -self.snapshot.past_usage(candidate) if by_usage else 0,
            candidate.priority,
            self.snapshot.state.taken_at - candidate.admission.at,
            candidate.workload.uid,
        )

    def _take(self, candidate: WorkloadInfo, reason: Reason, borrows: bool) -> bool:
        self.snapshot.charge(candidate, -1)
        self._targets.append(Target(candidate, reason))
        return self._fits(borrows)

    def _fits(self, borrows: bool) -> bool:
        queue = self.info.queue
        for key, size in self.usage.items():
            if size > queue.available(key) or not (
                borrows or queue.usage.get(key, 0) + size <= queue.quota(key).nominal
            ):
                return False
        return self.has_nodes()

    def _fewest(self, borrows: bool) -> list[Target]:
        """Spares each victim that the later ones made unnecessary."""
        for target in reversed(self._targets[:-1]):
            self.snapshot.charge(target.victim)
            if self._fits(borrows):
                self._targets.remove(target)
            else:
                self.snapshot.charge(target.victim, -1)
        return self._restore()

    def _restore(self) -> list[Target]:
        targets, self._targets = self._targets, []
        for victim, _ in targets:
            self.snapshot.charge(victim)
        return targets
