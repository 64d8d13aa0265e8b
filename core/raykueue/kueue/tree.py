"""Cohort trees and their quota, as in Kueue's `pkg/cache/scheduler/resource_node.go`.

Every figure is an integer for one flavor and resource. Nothing here recurses, so depth is free.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from raykueue.kueue.cycles import cycle_above
from raykueue.kueue.holders import Holder, Quota, read_holder
from raykueue.kueue.local_queues import Pair
from raykueue.quantity import MAX_INT64

_NO_QUOTA = Quota()


@dataclass(eq=False, slots=True)
class Node:
    holder: Holder
    implicit: bool = False
    parent: "Node | None" = field(default=None, repr=False)
    children: "list[Node]" = field(default_factory=list, repr=False)
    # The Cohorts of the cycle that this node is in or beneath. It then has no figures from above.
    cycle: tuple[str, ...] = ()
    height: int = 0
    pending: int = 0
    subtree: dict[Pair, int] = field(default_factory=dict)
    usage: dict[Pair, int] = field(default_factory=dict)
    # Negative after over-admission.
    headroom: dict[Pair, int] = field(default_factory=dict)
    maximum: dict[Pair, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.holder.name

    @property
    def kind(self) -> str:
        return self.holder.kind

    @property
    def pairs(self) -> list[Pair]:
        return sorted(self.subtree.keys() | self.usage.keys())

    def quota(self, pair: Pair) -> Quota:
        return self.holder.quotas.get(pair, _NO_QUOTA)

    def kept(self, pair: Pair) -> int:
        """The quota that a lending limit keeps from the parent."""
        limit = self.quota(pair).lending_limit
        return 0 if limit is None else max(0, self.subtree.get(pair, 0) - limit)

    def borrowed(self, pair: Pair) -> int:
        return max(0, self.usage.get(pair, 0) - self.subtree.get(pair, 0))

    def available(self, pair: Pair) -> int:
        return max(0, self.headroom.get(pair, 0))

    @property
    def root(self) -> "Node":
        *_, root = self.lineage()
        return root

    def lineage(self) -> "Iterator[Node]":
        """This node, then its ancestors."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def walk(self) -> "Iterator[Node]":
        """This node and all beneath it, each parent before its children."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))


class Forest:
    """Every tree. A cycle is cut above its first Cohort by name, so that it can be walked."""

    def __init__(self, holders: Iterable[Holder]) -> None:
        self.cohorts: dict[str, Node] = {}
        self.queues: dict[str, Node] = {}
        for holder in holders:
            (self.cohorts if holder.kind == "Cohort" else self.queues)[holder.name] = Node(holder)
        self.roots = self._link()
        for root in self.roots:
            nodes = list(root.walk())
            for node in reversed(nodes):
                _add_up(node)
            if not root.cycle:
                for node in nodes:
                    _hand_down(node)

    def walk(self) -> Iterator[Node]:
        for root in self.roots:
            yield from root.walk()

    def _link(self) -> list[Node]:
        for node in [*self.cohorts.values(), *self.queues.values()]:
            name = node.holder.parent
            if name and name not in self.cohorts:
                stand_in = read_holder({"kind": "Cohort", "metadata": {"name": name}})
                self.cohorts[name] = Node(stand_in, implicit=True)
        nodes = [
            by_name[name] for by_name in (self.cohorts, self.queues) for name in sorted(by_name)
        ]
        for node in nodes:
            if node.holder.parent:
                node.parent = self.cohorts[node.holder.parent]
                node.parent.children.append(node)
        self._cut_cycles(nodes)
        return [node for node in nodes if not node.parent]

    def _cut_cycles(self, nodes: list[Node]) -> None:
        parents = {name: node.holder.parent for name, node in self.cohorts.items()}
        rooted = {each for node in nodes if not node.parent for each in node.walk()}
        for node in self.cohorts.values():
            if node in rooted or node.cycle:
                continue
            top = self.cohorts[min(cycle_above(node.name, parents))]
            self.cohorts[top.holder.parent].children.remove(top)
            top.parent = None
            cycle = tuple(cycle_above(top.name, parents))
            for each in top.walk():
                each.cycle = cycle


def _add_up(node: Node) -> None:
    node.subtree = {pair: quota.nominal for pair, quota in node.holder.quotas.items()}
    node.usage = dict(node.holder.reserved)
    node.pending = node.holder.pending
    for child in node.children:
        node.height = max(node.height, child.height + 1)
        node.pending += child.pending
        for pair, quota in child.subtree.items():
            node.subtree[pair] = min(
                node.subtree.get(pair, 0) + quota - child.kept(pair), MAX_INT64
            )
        for pair, used in child.usage.items():
            node.usage[pair] = node.usage.get(pair, 0) + max(0, used - child.kept(pair))


def _hand_down(node: Node) -> None:
    parent = node.parent
    # A Cohort needs all of its root's pairs, because shares are measured against them.
    pairs = parent.maximum.keys() if parent and node.kind == "Cohort" else node.pairs
    for pair in pairs:
        subtree, used = node.subtree.get(pair, 0), node.usage.get(pair, 0)
        if not parent:
            node.headroom[pair], node.maximum[pair] = subtree - used, subtree
            continue
        kept, limit = node.kept(pair), node.quota(pair).borrowing_limit
        from_parent, most = parent.headroom[pair], kept + parent.maximum[pair]
        if limit is not None:
            from_parent = min(from_parent, subtree - kept - max(0, used - kept) + limit)
            most = min(most, subtree + limit)
        node.headroom[pair] = max(0, kept - used) + from_parent
        node.maximum[pair] = min(most, MAX_INT64)
