"""This is preemption under fair sharing, as in Kueue's `pkg/scheduler/preemption/fairsharing`."""

from collections import deque
from collections.abc import Iterator

from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.features import Feature
from raykueue.scheduler.fair_sharing import share_of
from raykueue.scheduler.preemption.search import Reason, Search, Target
from raykueue.scheduler.quota_tree import ResourceNode
from raykueue.scheduler.workload_info import WorkloadInfo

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
    queues = [own_queue]
    if own_queue.spec.preemption.reclaim_within_cohort != NEVER:
        others = (queue for queue in own_queue.root.queues if queue is not own_queue)
        queues += (queue for queue in others if queue.is_active and search.is_borrowing(queue))
    candidates: _Candidates = {}
    for queue in queues:
        if in_queue := search.candidates_in(queue):
            candidates[queue] = deque(sorted(in_queue, key=search.order))
    return candidates


def _first_strategy(search: Search, candidates: _Candidates, passed_over: _Candidates) -> bool:
    """This takes victims until the preemptor fits, and tells whether it does."""
    own_queue, state = search.preemptor.queue, search.snapshot.state
    by_final_share = state.config.preemption_strategies[0] == "LessThanOrEqualToFinalShare"
    is_within_nominal = not search.is_borrowing(own_queue)
    reclaims = is_within_nominal and state.kueue.features.has(Feature.PREEMPTS_WITHIN_NOMINAL)
    for queue in _by_highest_share(search, candidates):
        line = candidates[queue]
        if queue is own_queue or reclaims:
            reason = Reason.IN_CLUSTER_QUEUE if queue is own_queue else Reason.RECLAMATION
            if _fits_after_taking(search, line.popleft(), reason):
                return True
            continue
        ours, theirs = _siblings_above(own_queue, queue)
        our_share = share_of(ours).rank
        their_share = share_of(theirs).rank
        while line:
            candidate = line.popleft()
            if by_final_share:
                search.snapshot.refund(candidate)
                is_fair = our_share <= share_of(theirs).rank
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
    """This takes at most one more victim from each queue that starts with the higher share."""
    for queue in _by_highest_share(search, candidates):
        ours, theirs = _siblings_above(search.preemptor.queue, queue)
        candidate = candidates.pop(queue)[0]
        is_fair = share_of(ours).rank < share_of(theirs).rank
        if is_fair and _fits_after_taking(search, candidate, Reason.FAIR_SHARING):
            return True
    return False


def _by_highest_share(search: Search, candidates: _Candidates) -> Iterator[ResourceNode]:
    """This gives, again and again, the queue that the highest shares lead to from the root."""
    own_queue = search.preemptor.queue
    if not own_queue.parent:
        while candidates.get(own_queue):
            yield own_queue
        return

    def order_of_next_victim(queue: ResourceNode) -> tuple[object, ...]:
        return search.order(candidates[queue][0])

    own_lineage = set(own_queue.lineage())
    pruned = set[ResourceNode]()
    node = own_queue.root
    while candidates and own_queue.root not in pruned:
        shares = {}
        for child in node.children:
            is_left = child not in pruned and (child.children or candidates.get(child))
            if is_left and (child in own_lineage or any(map(child.borrowed, child.subtree))):
                shares[child] = share_of(child).rank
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


def _siblings_above(ours: ResourceNode, theirs: ResourceNode) -> tuple[ResourceNode, ResourceNode]:
    """This gives the two children of their lowest common Cohort that these queues are under."""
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
