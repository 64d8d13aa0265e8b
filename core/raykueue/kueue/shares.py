"""Dominant resource shares, as in Kueue's `pkg/cache/scheduler/fair_sharing.go`."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from raykueue.kueue.tree import Forest, Node
from raykueue.objects import version_of
from raykueue.quantity import MAX_INT64, NANO

INFINITE_SHARE = MAX_INT64


class Share(NamedTuple):
    # What Kueue writes to `status.fairSharing.weightedShare`.
    weighted: int = 0
    dominant_resource: str | None = None
    # What the scheduler compares: lower goes first. Zero-weight borrowers come after all others.
    rank: tuple[bool, float] = (False, 0.0)


class WeightParts(NamedTuple):
    """A weight as a fraction of its siblings' total, and of the whole tree."""

    of_siblings: float
    overall: float


def shares_of(forest: Forest) -> dict[Node, Share]:
    """The share of every node that is not under a cycle."""
    # Releases that serve Cohorts as v1alpha1 work in integers and truncate.
    truncates = any(version_of(node.holder.obj) == "v1alpha1" for node in forest.cohorts.values())
    shares = {root: Share() for root in forest.roots if not root.cycle}
    for parent in _parents(forest):
        lendable: Counter[str] = Counter()
        for (_, resource), amount in parent.maximum.items():
            lendable[resource] = min(lendable[resource] + amount, MAX_INT64)
        for child in parent.children:
            shares[child] = _share(child, lendable, truncates)
    return shares


def weight_parts_of(forest: Forest) -> dict[Node, WeightParts]:
    parts: dict[Node, WeightParts] = {}
    for parent in _parents(forest):
        total = sum(child.holder.weight_nanos for child in parent.children)
        above = parts[parent].overall if parent in parts else 1.0
        for child in parent.children:
            part = child.holder.weight_nanos / total if total else 0.0
            parts[child] = WeightParts(part, part * above)
    return parts


def first_in_line(parent: Node, shares: dict[Node, Share]) -> list[Node]:
    """The children with the lowest share, where at least two have work waiting."""
    rivals = [child for child in parent.children if child.pending and child in shares]
    if len(rivals) < 2:
        return []
    lowest = min(shares[child].rank for child in rivals)
    return [child for child in rivals if shares[child].rank == lowest]


def _parents(forest: Forest) -> Iterator[Node]:
    return (node for node in forest.walk() if node.children and not node.cycle)


def _share(node: Node, lendable: Counter[str], truncates: bool) -> Share:
    borrowed: Counter[str] = Counter()
    for pair in node.subtree:
        borrowed[pair[1]] += node.borrowed(pair)
    ratio, dominant = 0.0, None
    for resource, amount in sorted(borrowed.items()):
        if (total := lendable[resource]) > 0:
            part = amount * 1000 // total if truncates else float(amount) * 1000.0 / float(total)
            if part > ratio:
                ratio, dominant = part, resource
    if not dominant:
        return Share()
    weight = node.holder.weight_nanos
    if weight <= 0:
        return Share(INFINITE_SHARE, dominant, (True, ratio))
    if truncates:
        share: float = ratio * 1000 // -(-weight * 1000 // NANO)
    else:
        share = ratio / (weight / NANO)
    return Share(min(math.ceil(share), MAX_INT64), dominant, (False, share))
