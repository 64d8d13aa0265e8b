"""The order in which queues lose work under fair sharing: Kueue's `TargetClusterQueueOrdering`."""

import heapq
from bisect import insort
from collections import deque
from collections.abc import Iterator

from raykueue.kueue.cluster_queues import NEVER
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode, Standing
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.fair_sharing import Rank, rank_of, rank_with
from raykueue.scheduler.preemption.search import Search
from raykueue.scheduler.share_order import borrowers_in, standing_of


class Candidates(dict[QueueNode, deque[WorkloadInfo]]):
    """Those that are left in each queue, the next victim first. They are found when asked for."""

    def __init__(self, search: Search) -> None:
        self._search = search

    def __missing__(self, queue: QueueNode) -> deque[WorkloadInfo]:
        search, own_queue = self._search, self._search.preemptor.queue
        search.snapshot.effort += 1
        is_open = queue is own_queue or (
            own_queue.spec.preemption.reclaim_within_cohort != NEVER
            and queue.is_active
            and search.is_borrowing(queue)
        )
        self[queue] = line = deque(search.all_candidates_in(queue) if is_open else ())
        return line


class TargetOrdering:
    """An ordering that looks at a queue's candidates only once its share is the highest.

    It can spare two kinds of the preemptor's siblings: those whose share is below the preemptor's,
    and those whose share would fall below it with the loss of any work.
    """

    def __init__(
        self,
        search: Search,
        candidates: Candidates,
        *,
        spares_low_shares: bool,
        spares_deep_falls: bool = False,
    ) -> None:
        self._search = search
        self._own_queue = search.preemptor.queue
        # These are searched whether or not they borrow.
        self._own_side = {node.parent: node for node in self._own_queue.lineage()}
        self._candidates = candidates
        self._spares_low_shares = spares_low_shares
        self._spares_deep_falls = spares_deep_falls
        # The children of each Cohort that may still have a victim, the highest share last.
        self._left: dict[ResourceNode, list[Standing]] = {}
        # Those that have been taken from there as they tie for the highest, each in a heap.
        self._tied: dict[ResourceNode, list[tuple[tuple[object, ...], ResourceNode]]] = {}

    def __iter__(self) -> Iterator[QueueNode]:
        """Yield, again and again, the queue that the highest shares lead to from the root."""
        node = root = self._own_queue.root
        if node is self._own_queue:
            while self._candidates[self._own_queue]:
                yield self._own_queue
            return
        while True:
            if not (child := self._take_highest(node)):
                if not node.parent:
                    return
                self._put_back(node.parent)
                node = root
            elif isinstance(child, QueueNode):
                yield child
                self._put_back(child)
                node = root
            else:
                node = child

    def _take_highest(self, cohort: ResourceNode) -> ResourceNode | None:
        if cohort not in self._left:
            self._left[cohort], self._tied[cohort] = self._standings_in(cohort), []
        left, tied = self._left[cohort], self._tied[cohort]
        ours = rank_of(self._own_queue) if cohort is self._own_queue.parent else None
        lowest = rank_of(tied[0][1]) if tied else ours if self._spares_low_shares else None
        while left:
            rank, _, child = left[-1]
            if lowest and rank < lowest:
                break
            left.pop()
            if ours and self._would_fall_below(child, rank, ours):
                continue
            if self._may_have_victims(child, rank):
                heapq.heappush(tied, (self._among_equals(child), child))
                lowest = rank
        return heapq.heappop(tied)[1] if tied else None

    def _standings_in(self, cohort: ResourceNode) -> list[Standing]:
        standings = list(borrowers_in(self._search.snapshot, cohort))
        if (own := self._own_side.get(cohort)) and not own.borrows:
            insort(standings, standing_of(own))
        return standings

    def _among_equals(self, node: ResourceNode) -> tuple[object, ...]:
        """Put the last Cohort first, and then the queue with the most exposed candidate."""
        if isinstance(node, QueueNode):
            return 1, self._search.order(self._candidates[node][0]), node.name
        return 0, -node.index

    def _would_fall_below(self, node: ResourceNode, rank: Rank, ours: Rank) -> bool:
        if (
            not (self._spares_deep_falls and isinstance(node, QueueNode))
            or node in self._candidates
        ):
            return False
        # In a tie the preemptor's own work may go first, and so lower its share.
        if node is self._own_queue or (rank <= ours and self._candidates[self._own_queue]):
            return False
        return _highest_rank_after_a_loss(self._search.snapshot, node) < ours

    def _may_have_victims(self, node: ResourceNode, rank: Rank) -> bool:
        borrows = rank[1] > 0 or any(map(node.borrowed, node.subtree))
        if not (borrows or self._own_side.get(node.parent) is node):
            return False
        return not isinstance(node, QueueNode) or bool(self._candidates[node])

    def _put_back(self, node: ResourceNode) -> None:
        """Put the node and those above it in their places, as their shares may have moved."""
        while node.parent:
            insort(self._left[node.parent], standing_of(node))
            node = node.parent


def _highest_rank_after_a_loss(snapshot: Snapshot, queue: QueueNode) -> Rank:
    """Return the most that the queue's share could be, with one of its holders gone."""
    known = snapshot.known_losses.get(queue)
    if not known or known[0] != queue.usage:
        held = [holder.admission.usage for holder in snapshot.holders_in(queue) if holder.admission]
        snapshot.effort += len(held)
        ranks = (rank_with(queue, queue, usage, sign=-1) for usage in held)
        known = snapshot.known_losses[queue] = dict(queue.usage), max(ranks, default=(False, 0.0))
    return known[1]
