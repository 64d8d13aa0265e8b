"""Preemption with fair sharing off, as in Kueue's `pkg/scheduler/preemption/classical`."""

import heapq
from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from itertools import takewhile
from typing import NamedTuple

from raykueue.kueue.cluster_queues import NEVER
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.preemption.search import Reason, Search, Target


class Ground(IntEnum):
    """Why a Workload is a candidate. Candidates are tried in this order."""

    # It borrows outside a subtree whose own quota has room for the preemptor.
    HIERARCHY = auto()
    # It borrows, and so may the preemptor, so that priority has to decide.
    PRIORITY = auto()
    # It is in the preemptor's own ClusterQueue.
    SAME_QUEUE = auto()


class _Source(NamedTuple):
    """A ClusterQueue that has candidates."""

    queue: QueueNode
    ground: Ground
    # The lowest node that both it and the preemptor are under.
    common_ancestor: ResourceNode


def classical_targets(search: Search) -> list[Target]:
    sources = [source for source in _sources(search) if any(search.candidates_in(source.queue))]

    def order(candidate: tuple[WorkloadInfo, _Source]) -> tuple[object, ...]:
        info, source = candidate
        return not info.evicted, source.ground, search.order(info)

    may_not_preempt_to_borrow = search.preemptor.queue.spec.preemption.borrow_within_cohort == NEVER
    for borrows in _attempts(search, {source.ground for source in sources}):
        # The first few victims are often enough, so the rest are never put in order.
        lines = [
            _candidates(search, source)
            for source in sources
            if not (borrows and source.ground == Ground.PRIORITY and may_not_preempt_to_borrow)
        ]
        for candidate, source in heapq.merge(*lines, key=order):
            if reason := _reason_to_preempt(search, candidate, source, borrows=borrows):
                search.take(candidate, reason)
                if search.fits(borrows=borrows):
                    return search.fewest_targets(borrows=borrows)
        search.give_up()
    return []


def _candidates(search: Search, source: _Source) -> Iterator[tuple[WorkloadInfo, _Source]]:
    for candidate in search.candidates_in(source.queue):
        if not _still_borrows(search, source):
            return
        yield candidate, source


def _still_borrows(search: Search, source: _Source) -> bool:
    # The victims that were taken so far may have ended its borrowing.
    below = takewhile(lambda node: node is not source.common_ancestor, source.queue.lineage())
    return all(map(search.is_borrowing, below))


def _sources(search: Search) -> Iterator[_Source]:
    queue = search.preemptor.queue
    yield _Source(queue, Ground.SAME_QUEUE, queue)
    if queue.spec.preemption.reclaim_within_cohort == NEVER:
        return
    subtree: ResourceNode = queue
    ground, needed = Ground.PRIORITY, search.usage
    while cohort := subtree.parent:
        # Once it fits the quota of a subtree, it has the better claim against all outside.
        if all(
            subtree.usage.get(key, 0) + size <= subtree.subtree.get(key, 0)
            for key, size in needed.items()
        ):
            ground = Ground.HIERARCHY
        needed = {key: max(0, size - subtree.local_available(key)) for key, size in needed.items()}
        siblings = [child for child in cohort.children if child is not subtree]
        for borrower in _borrowing_queues(search, siblings):
            yield _Source(borrower, ground, cohort)
        subtree = cohort


def _borrowing_queues(search: Search, subtrees: Iterable[ResourceNode]) -> Iterator[QueueNode]:
    stack = list(subtrees)
    while stack:
        node = stack.pop()
        if search.is_borrowing(node):
            stack += node.children
            if isinstance(node, QueueNode) and node.is_active:
                yield node


def _attempts(search: Search, grounds: set[Ground]) -> list[bool]:
    """Return, for each attempt in turn, whether the preemptor may end up borrowing."""
    queue = search.preemptor.queue
    may_not_preempt_to_borrow = queue.spec.preemption.borrow_within_cohort == NEVER
    is_full = any(queue.usage.get(key, 0) >= queue.quota(key).nominal for key in search.lacking)
    if grounds <= {Ground.SAME_QUEUE} or (may_not_preempt_to_borrow and is_full):
        return [True]
    if may_not_preempt_to_borrow and Ground.HIERARCHY not in grounds:
        return [False, True]
    return [True, False]


def _reason_to_preempt(
    search: Search, candidate: WorkloadInfo, source: _Source, *, borrows: bool
) -> Reason | None:
    if source.ground == Ground.SAME_QUEUE:
        return Reason.IN_CLUSTER_QUEUE
    if not _still_borrows(search, source):
        return None
    if source.ground == Ground.HIERARCHY:
        return Reason.RECLAMATION
    if _may_preempt_while_borrowing(search.preemptor, candidate):
        return Reason.RECLAIM_WHILE_BORROWING
    return None if borrows else Reason.RECLAMATION


def _may_preempt_while_borrowing(preemptor: WorkloadInfo, candidate: WorkloadInfo) -> bool:
    policies = preemptor.queue.spec.preemption
    if policies.borrow_within_cohort == NEVER or candidate.priority >= preemptor.priority:
        return False
    threshold = policies.max_priority_threshold
    return threshold is None or candidate.priority <= threshold
