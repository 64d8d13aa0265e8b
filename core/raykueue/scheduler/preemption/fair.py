"""Preemption under fair sharing, as in Kueue's `pkg/scheduler/preemption/fairsharing`."""

from collections import deque

from raykueue.kueue.features import Feature
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.fair_sharing import rank_of, rank_with
from raykueue.scheduler.preemption.fair_ordering import Candidates, TargetOrdering
from raykueue.scheduler.preemption.search import Reason, Search, Target
from raykueue.scheduler.shortcuts import Shortcut


def fair_targets(search: Search) -> list[Target]:
    own_queue, config = search.preemptor.queue, search.snapshot.state.config
    # Shares are compared as they would be with the preemptor admitted.
    own_queue.add_usage(search.usage)
    candidates = Candidates(search)
    fits = _first_strategy(search, candidates)
    if not fits and len(config.preemption_strategies) > 1:
        fits = _second_strategy(search, candidates)
    own_queue.remove_usage(search.usage)
    if fits:
        return search.fewest_targets(borrows=True)
    search.give_up()
    return []


def _reclaims(search: Search) -> bool:
    """Return whether shares do not count. The preemptor's usage has to have been added."""
    features = search.snapshot.state.kueue.features
    is_within_nominal = not search.is_borrowing(search.preemptor.queue)
    return is_within_nominal and features.has(Feature.PREEMPTS_WITHIN_NOMINAL)


def _first_strategy(search: Search, candidates: Candidates) -> bool:
    """Take victims until the preemptor fits, and return whether it does.

    If it does not, `candidates` is left with those that were passed over.
    """
    own_queue, snapshot = search.preemptor.queue, search.snapshot
    by_final_share = snapshot.state.config.preemption_strategies[0] == "LessThanOrEqualToFinalShare"
    reclaims = _reclaims(search)
    ordering = TargetOrdering(
        search,
        candidates,
        spares_low_shares=not reclaims and Shortcut.LOW_SHARES in snapshot.shortcuts,
        spares_deep_falls=(
            by_final_share and not reclaims and Shortcut.KNOWN_LOSSES in snapshot.shortcuts
        ),
    )
    passed_over: dict[QueueNode, deque[WorkloadInfo]] = {}
    for queue in ordering:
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
                assert candidate.admission
                snapshot.effort += 1
                is_fair = our_share <= rank_with(theirs, queue, candidate.admission.usage, sign=-1)
            else:
                is_fair = our_share < their_share
            if not is_fair:
                passed_over.setdefault(queue, deque()).append(candidate)
            elif _fits_after_taking(search, candidate, Reason.FAIR_SHARING):
                return True
            else:
                # The shares have moved, so another queue may be next.
                break
    candidates |= passed_over
    return False


def _second_strategy(search: Search, candidates: Candidates) -> bool:
    """Take at most one more victim from each queue that starts with the higher share."""
    spares = Shortcut.LOW_SHARES in search.snapshot.shortcuts
    for queue in TargetOrdering(search, candidates, spares_low_shares=spares):
        ours, theirs = _siblings_above(search.preemptor.queue, queue)
        candidate = candidates[queue][0]
        candidates[queue].clear()
        is_fair = rank_of(ours) < rank_of(theirs)
        if is_fair and _fits_after_taking(search, candidate, Reason.FAIR_SHARING):
            return True
    return False


def _siblings_above(ours: ResourceNode, theirs: ResourceNode) -> tuple[ResourceNode, ResourceNode]:
    """Return the two children of their lowest common Cohort that these queues are under."""
    if ours.parent is theirs.parent:
        return ours, theirs
    our_side = {node.parent: node for node in ours.lineage()}
    their_side = next(node for node in theirs.lineage() if node.parent in our_side)
    return our_side[their_side.parent], their_side


def _fits_after_taking(search: Search, candidate: WorkloadInfo, reason: Reason) -> bool:
    search.take(candidate, reason)
    # Its own usage is counted already.
    for key, size in search.usage.items():
        if size > 0 and search.preemptor.queue.headroom(key) < 0:
            return False
    return search.has_nodes()
