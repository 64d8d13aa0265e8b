"""Dominant resource shares, as in Kueue's `pkg/cache/scheduler/fair_sharing.go`."""

import math
from fractions import Fraction
from typing import NamedTuple

from raykueue.k8s.quantities import MAX_INT64, NANO
from raykueue.kueue.features import Feature, Features
from raykueue.scheduler.cache.quota_tree import ResourceNode

INFINITE_SHARE = MAX_INT64
# What the scheduler compares: lower goes first. Zero-weight borrowers come after all others.
Rank = tuple[bool, float]


class Share(NamedTuple):
    rank: Rank = (False, 0.0)
    dominant_resource: str | None = None

    @property
    def weighted(self) -> int:
        """What Kueue writes to `status.fairSharing.weightedShare`."""
        is_infinite, value = self.rank
        return INFINITE_SHARE if is_infinite else min(math.ceil(value), MAX_INT64)


def reported_share_of(node: ResourceNode, kueue: Features) -> Share:
    # Old releases work in integers, and truncate.
    return share_of(node, truncates=not kueue.has(Feature.ROUNDS_SHARES_UP))


def rank_of(node: ResourceNode) -> Rank:
    if node.known_rank is None:
        node.known_rank = share_of(node).rank
    return node.known_rank


def most_borrowed_at(node: ResourceNode, resource: str, rank: Rank) -> int:
    """Return no less than the node can borrow of a resource, and rank no higher than that."""
    is_infinite, share = rank
    if is_infinite or not (node.parent and (total := node.parent.lendable[resource]) > 0):
        return MAX_INT64
    # Shares are floats, so this leaves room for their rounding.
    return int(share * max(0, node.spec.weight_nanos) / NANO * total / 1000 * (1 + 1e-9))


def share_of(node: ResourceNode, *, truncates: bool = False) -> Share:
    borrowed: dict[str, int] = {}
    for key, quota in node.subtree.items():
        if (over := node.usage.get(key, 0) - quota) > 0:
            borrowed[key.resource] = borrowed.get(key.resource, 0) + over
    ratio, dominant = 0.0, None
    for resource, amount in sorted(borrowed.items()):
        if node.parent and (total := node.parent.lendable[resource]) > 0:
            part = amount * 1000 // total if truncates else float(amount) * 1000.0 / float(total)
            if part > ratio:
                ratio, dominant = part, resource
    if not dominant:
        return Share()
    if (weight := node.spec.weight_nanos) <= 0:
        return Share((True, ratio), dominant)
    if truncates:
        milli_weight = math.ceil(Fraction(weight * 1000, NANO))
        return Share((False, ratio * 1000 // milli_weight), dominant)
    return Share((False, ratio / (weight / NANO)), dominant)
