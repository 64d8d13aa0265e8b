"""Dominant resource shares, as in Kueue's `pkg/cache/scheduler/fair_sharing.go`."""

import math
from fractions import Fraction
from typing import NamedTuple

from raykueue.k8s.quantities import MAX_INT64, NANO
from raykueue.kueue.features import Feature, Features
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode, Usage

INFINITE_SHARE = MAX_INT64
_NOTHING: Usage = {}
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
        node.known_rank = _rank(node, _dominant(node)[0])
    return node.known_rank


def most_borrowed_at(node: ResourceNode, resource: str, rank: Rank) -> int:
    """Return no less than the node can borrow of a resource, and rank no higher than that."""
    is_infinite, share = rank
    if is_infinite or not (node.parent and (total := node.parent.lendable[resource]) > 0):
        return MAX_INT64
    # Shares are floats, so this leaves room for their rounding.
    return int(share * max(0, node.spec.weight_nanos) / NANO * total / 1000 * (1 + 1e-9))


def rank_with(node: ResourceNode, queue: QueueNode, usage: Usage, *, sign: int = 1) -> Rank:
    """Return the node's rank if a queue at or beneath it used that much more, or that much less."""
    if node is queue:
        return _rank(node, _dominant(node, usage, sign)[0])
    queue.change_usage(usage, sign)
    rank = rank_of(node)
    queue.change_usage(usage, -sign)
    return rank


def share_of(node: ResourceNode, *, truncates: bool = False) -> Share:
    ratio, dominant = _dominant(node, truncates=truncates)
    if truncates and ratio and (weight := node.spec.weight_nanos) > 0:
        milli_weight = math.ceil(Fraction(weight * 1000, NANO))
        return Share((False, ratio * 1000 // milli_weight), dominant)
    return Share(_rank(node, ratio), dominant)


def _dominant(
    node: ResourceNode, change: Usage = _NOTHING, sign: int = 1, *, truncates: bool = False
) -> tuple[float, str | None]:
    """Return the most that it borrows of any resource, in thousandths of the whole, and which."""
    ratio, dominant = 0.0, None
    usage = node.usage
    for resource, total, quotas in node.measures:
        amount = 0
        for key, quota in quotas:
            if (over := usage.get(key, 0) + sign * change.get(key, 0) - quota) > 0:
                amount += over
        if amount:
            part = amount * 1000 // total if truncates else float(amount) * 1000.0 / float(total)
            if part > ratio:
                ratio, dominant = part, resource
    return ratio, dominant


def _rank(node: ResourceNode, ratio: float) -> Rank:
    if not ratio:
        return False, 0.0
    weight = node.spec.weight_nanos
    return (False, ratio / (weight / NANO)) if weight > 0 else (True, ratio)
