"""The members of each Cohort that borrow, kept in the order of their shares."""

from bisect import bisect_left, insort
from collections.abc import Sequence

from raykueue.scheduler.cache.quota_tree import ResourceNode, Standing
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.fair_sharing import rank_of
from raykueue.scheduler.shortcuts import Shortcut


def borrowers_in(snapshot: Snapshot, cohort: ResourceNode) -> Sequence[Standing]:
    """Return the children that borrow anything, the highest share last."""
    if Shortcut.KNOWN_ORDER not in snapshot.shortcuts:
        return sorted(standing_of(child) for child in cohort.children if child.borrows)
    borrowers = cohort.known_borrowers
    while cohort.changed_children:
        child = cohort.changed_children.pop()
        standing = standing_of(child) if child.borrows else None
        if standing == child.known_standing:
            continue
        if child.known_standing:
            del borrowers[bisect_left(borrowers, child.known_standing)]
        if standing:
            insort(borrowers, standing)
        child.known_standing = standing
    return borrowers


def standing_of(node: ResourceNode) -> Standing:
    return rank_of(node), node.index, node
