"""Preemption under fair sharing, as in Kueue's `pkg/scheduler/preemption/fairsharing`."""

from collections import deque
from collections.abc import Iterable, Iterator

from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.features import Feature
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.fair_sharing import Rank, rank_of
from raykueue.scheduler.preemption.search import Reason, Search, Target
from raykueue.scheduler.shortcuts import Shortcut

# The candidates that are left in each ClusterQueue, with the next victim first.
_Candidates = dict[ResourceNode, deque[WorkloadInfo]]


def fair_targets(search: Search) -> list[Target]:
    if not (candidates := _candidates(search)):
        return []
    own_queue, config = search.preemptor.queue, search.snapshot.state.config
    passed_over: _Candidates = {}
    # Shares are compared as they would be with the preemptor admitted.
    own_queue.add_usage(search.usage)
    fits = _first_strategy(search, candidates, passed_over)
    if not fits and len(config.preemption_strategies) > 1:
        fits = _second_strategy(search, passed_over)
    own_queue.remove_usage(search.usage)
    if fits:
        return search.fewest_targets(borrows=True)
    search.give_up()
    return []


def _candidates(search: Search) -> _Candidates:
    own_queue = search.preemptor.queue
    candidates: _Candidates = {own_queue: deque(search.candidates_in(own_queue))}
    if own_queue.spec.preemption.reclaim_within_cohort != NEVER:
        lowest = _lowest_rank_to_lose(search, candidates[own_queue])
        for queue in own_queue.root.queues:
            if lowest and queue.parent is own_queue.parent and rank_of(queue) < lowest:
                continue
            if queue is not own_queue and queue.is_active and search.is_borrowing(queue):
                candidates[queue] = deque(search.candidates_in(queue))
    return {queue: line for queue, line in candidates.items() if line}


def _lowest_rank_to_lose(search: Search, own_candidates: Iterable[WorkloadInfo]) -> Rank | None:
    """Return the least that the preemptor's share can come to. No sibling below loses work."""
    if Shortcut.LOW_SHARES not in search.snapshot.shortcuts:
        return None
    own_queue = search.preemptor.queue
    with search.snapshot.reserving(own_queue, search.usage, {}):
        if _reclaims(search):
            return None
        with search.snapshot.without(own_candidates):
            return rank_of(own_queue)


def _reclaims(search: Search) -> bool:
    """Return whether shares do not count. The preemptor's usage has to have been added."""
    features = search.snapshot.state.kueue.features
    is_within_nominal = not search.is_borrowing(search.preemptor.queue)
    return is_within_nominal and features.has(Feature.PREEMPTS_WITHIN_NOMINAL)


def _first_strategy(search: Search, candidates: _Candidates, passed_over: _Candidates) -> bool:
    """Take victims until the preemptor fits, and return whether it does."""
    own_queue, state = search.preemptor.queue, search.snapshot.state
    by_final_share = state.config.preemption_strategies[0] == "LessThanOrEqualToFinalShare"
    reclaims = _reclaims(search)
    for queue in _by_highest_share(search, candidates):
        line = candidates[queue]
        if queue is own_queue or reclaims:
            reason = Reason.IN_CLUSTER_QUEUE if queue is own_queue else Reason.RECLAMATION
            if _fits_after_taking(search, line.popleft(), reason):
                return True
            continue
        ours, theirs = _siblings_above(own_queue, queue)
        our_share = rank_of(ours)
        their_share = rank_of(theirs)
        while line:
            candidate = line.popleft()
            if by_final_share and our_share <= their_share:
                search.snapshot.refund(candidate)
                is_fair = our_share <= rank_of(theirs)
                search.snapshot.charge(candidate)
            else:
                is_fair = our_share < their_share
            if not is_fair:
                passed_over.setdefault(queue, deque()).append(candidate)
            elif _fits_after_taking(search, candidate, Reason.FAIR_SHARING):
                return True
            else:
                # The shares have moved, so another queue may be next.
                break
    return False


def _second_strategy(search: Search, candidates: _Candidates) -> bool:
    """Take at most one more victim from each queue that starts with the higher share."""
    for queue in _by_highest_share(search, candidates):
        ours, theirs = _siblings_above(search.preemptor.queue, queue)
        candidate = candidates.pop(queue)[0]
        is_fair = rank_of(ours) < rank_of(theirs)
        if is_fair and _fits_after_taking(search, candidate, Reason.FAIR_SHARING):
            return True
    return False


def _by_highest_share(search: Search, candidates: _Candidates) -> Iterator[ResourceNode]:
    """Yield, again and again, the queue that the highest shares lead to from the root."""
    own_queue = search.preemptor.queue
    if not own_queue.parent:
        while candidates.get(own_queue):
            yield own_queue
        return

    def order_of_next_victim(queue: ResourceNode) -> tuple[object, ...]:
        return search.order(candidates[queue][0])

    own_lineage = set(own_queue.lineage())
    with_candidates = {node for queue in candidates for node in queue.lineage()}
    children = {
        node: [child for child in node.children if child in with_candidates]
        for node in with_candidates
    }
    pruned = set[ResourceNode]()
    node = own_queue.root
    while candidates and own_queue.root not in pruned:
        shares = {}
        for child in children[node]:
            is_left = child not in pruned and (child.children or candidates.get(child))
            if is_left and (child in own_lineage or _borrows(child)):
                shares[child] = rank_of(child)
            else:
                pruned.add(child)
        highest = max(shares.values(), default=None)
        tied = [child for child, share in shares.items() if share == highest]
        if cohorts := [child for child in tied if child.children]:
            node = cohorts[-1]
            continue
        if tied:
            yield min(tied, key=order_of_next_victim)
        else:
            pruned.add(node)
        node = own_queue.root


def _borrows(node: ResourceNode) -> bool:
    return rank_of(node)[1] > 0 or any(map(node.borrowed, node.subtree))


def _siblings_above(ours: ResourceNode, theirs: ResourceNode) -> tuple[ResourceNode, ResourceNode]:
    """Return the two children of their lowest common Cohort that these queues are under."""
    our_side = {node.parent: node for node in ours.lineage()}
    their_side = next(node for node in theirs.lineage() if node.parent in our_side)
    return our_side[their_side.parent], their_side


def _fits_after_taking(search: Search, candidate: WorkloadInfo, reason: Reason) -> bool:
    own_queue = search.preemptor.queue
    search.take(candidate, reason)
    own_queue.remove_usage(search.usage)
    fits = search.fits(borrows=True)
    own_queue.add_usage(search.usage)
    return fits
