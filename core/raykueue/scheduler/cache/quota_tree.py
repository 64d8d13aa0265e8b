"""Cohort trees and their quota, as in Kueue's `pkg/cache/scheduler/resource_node.go`.

Every figure is an integer for one flavor and resource. Nothing here recurses, so depth is free.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from raykueue.k8s.quantities import MAX_INT64
from raykueue.kueue.cluster_queues import ClusterQueue
from raykueue.kueue.cohorts import Cohort, CohortMember, FlavorResource, ResourceQuota, cycle_above

Usage = Mapping[FlavorResource, int]
# The rank of a node's share, its index, which settles any tie, and the node.
Standing = tuple[tuple[bool, float], int, "ResourceNode"]
_NO_QUOTA = ResourceQuota()


class ResourceNode:
    """A Cohort or a ClusterQueue, in its place in a tree."""

    def __init__(self, spec: CohortMember) -> None:
        self.spec = spec
        self.kind = spec.kind
        self.name = spec.name
        self.parent: ResourceNode | None = None
        self.root = self
        self.children: list[ResourceNode] = []
        # Siblings' indexes are in the order of `children`.
        self.index = 0
        # The Cohorts of the cycle that it is in or beneath. It then has no figures from above.
        self.cycle: tuple[str, ...] = ()
        self.height = 0
        self.subtree = {key: quota.nominal for key, quota in spec.quotas.items()}
        limits = ((key, quota.borrowing_limit) for key, quota in spec.quotas.items())
        self.borrowing_limits = {key: limit for key, limit in limits if limit is not None}
        # What a lending limit keeps from the parent.
        self.local: dict[FlavorResource, int] = {}
        # What it could have on an idle cluster, borrowing included.
        self.maximum: dict[FlavorResource, int] = {}
        self.usage: dict[FlavorResource, int] = {}
        # `fair_sharing.py` keeps the rank of its share here, until its usage changes.
        self.known_rank: tuple[bool, float] | None = None
        # `share_order.py` keeps these, and moves only the children whose usage has changed.
        self.known_standing: Standing | None = None
        self.known_borrowers: list[Standing] = []
        self.changed_children: set[ResourceNode] = set()

    @property
    def implicit(self) -> bool:
        return isinstance(self.spec, Cohort) and self.spec.implicit

    @property
    def flavor_resources(self) -> list[FlavorResource]:
        return sorted(self.subtree.keys() | self.usage.keys())

    @cached_property
    def lendable(self) -> Counter[str]:
        """What its children's shares are measured against."""
        total: Counter[str] = Counter()
        for (_, resource), amount in self.maximum.items():
            total[resource] = min(total[resource] + amount, MAX_INT64)
        return total

    @cached_property
    def measures(self) -> list[tuple[str, int, list[tuple[FlavorResource, int]]]]:
        """Each resource that its share counts: what its parent can lend, and its own quotas."""
        quotas: dict[str, list[tuple[FlavorResource, int]]] = {}
        for key, quota in self.subtree.items():
            quotas.setdefault(key.resource, []).append((key, quota))
        lendable = self.parent.lendable if self.parent else Counter()
        return [
            (name, lendable[name], quotas[name]) for name in sorted(quotas) if lendable[name] > 0
        ]

    @cached_property
    def queues(self) -> "list[QueueNode]":
        return [node for node in self.walk() if isinstance(node, QueueNode)]

    @cached_property
    def keepers(self) -> "list[ResourceNode]":
        """Those at or beneath it that a lending limit has keep something back."""
        return [node for node in self.walk() if node.parent and any(node.local.values())]

    def quota(self, key: FlavorResource) -> ResourceQuota:
        return self.spec.quotas.get(key, _NO_QUOTA)

    def borrowed(self, key: FlavorResource) -> int:
        return max(0, self.usage.get(key, 0) - self.subtree.get(key, 0))

    @property
    def borrows(self) -> bool:
        quotas = self.subtree
        for key, used in self.usage.items():  # noqa: SIM110 (twice as quick as `any`)
            if used > quotas.get(key, 0):
                return True
        return False

    def local_available(self, key: FlavorResource) -> int:
        return max(0, self.local.get(key, 0) - self.usage.get(key, 0))

    def headroom(
        self, key: FlavorResource, known: "Mapping[ResourceNode, int] | None" = None
    ) -> int:
        """Return what could start now, borrowing included. Over-admission makes it negative.

        `known` has it for nodes above, which spares the climb to the root.
        """
        node = self
        below = 0
        most = MAX_INT64
        while True:
            if known and node in known:
                return min(most, below + known[node])
            unused = node.subtree.get(key, 0) - node.usage.get(key, 0)
            if not node.parent:
                return min(most, below + unused)
            if key in node.borrowing_limits:
                most = min(most, below + unused + node.borrowing_limits[key])
            node, below = node.parent, below + (node.local_available(key) if node.local else 0)

    def ceiling(self, key: FlavorResource) -> int:
        """Return the most that its borrowing limits allow, however much its root had."""
        most = MAX_INT64
        for node in reversed(list(self.lineage())):
            limit = node.quota(key).borrowing_limit
            most = most + node.local.get(key, 0)
            most = most if limit is None else min(most, node.subtree.get(key, 0) + limit)
        return most

    def available(self, key: FlavorResource) -> int:
        headroom = self.headroom(key)
        return headroom if headroom > 0 else 0

    def borrowing_height(
        self, key: FlavorResource, size: int, *, as_if_idle: bool = False
    ) -> tuple[int, bool]:
        """Return the height of the lowest subtree with room, and if that is below the root."""
        node: ResourceNode | None = self
        while node:
            used = 0 if as_if_idle else node.usage.get(key, 0)
            if used + size <= node.subtree.get(key, 0):
                return node.height, node.parent is not None
            if node.local:
                size -= max(0, node.local.get(key, 0) - used)
            node = node.parent
        return self.root.height, False

    def add_usage(self, usage: Usage) -> None:
        self.change_usage(usage, 1)

    def remove_usage(self, usage: Usage) -> None:
        self.change_usage(usage, -1)

    def change_usage(self, usage: Usage, sign: int) -> None:
        node = self
        while True:
            used, local = node.usage, node.local
            for key, amount in usage.items():
                used[key] = used.get(key, 0) + sign * amount
            node.known_rank = None
            if not node.parent:
                return
            node.parent.changed_children.add(node)
            if local:
                # The parent sees only what is used beyond what a lending limit keeps back.
                usage = {
                    key: sign * (max(kept, used[key]) - max(kept, used[key] - sign * amount))
                    if (kept := local.get(key))
                    else amount
                    for key, amount in usage.items()
                }
            node = node.parent

    def lineage(self) -> "Iterator[ResourceNode]":
        """Yield the node, then its ancestors."""
        node: ResourceNode | None = self
        while node:
            yield node
            node = node.parent

    def walk(self) -> "Iterator[ResourceNode]":
        """Yield the node and all beneath it, each parent before its children."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))


class QueueNode(ResourceNode):
    spec: ClusterQueue

    def __init__(self, spec: ClusterQueue) -> None:
        super().__init__(spec)
        # Kueue admits nothing to an inactive queue, and preempts nothing in it.
        self.is_active = True
        self.has_topology = self.has_only_topology = False

    @cached_property
    def keys_by_group(self) -> list[list[list[FlavorResource]]]:
        """For each flavor of each resource group, its resources. Accelerators come first."""
        return [
            [
                [
                    FlavorResource(flavor, resource)
                    for resource in sorted(group.resources, key=lambda name: "/" not in name)
                ]
                for flavor in group.flavors
            ]
            for group in self.spec.groups
        ]

    @cached_property
    def unlisted(self) -> list[FlavorResource]:
        """What its cohort has, and it cannot borrow because it does not list it."""
        return sorted(self.root.subtree.keys() - self.spec.quotas.keys())


class QuotaTrees:
    """The trees, with each cycle cut above its first Cohort by name so that it can be walked."""

    def __init__(self, cohorts: Iterable[Cohort], queues: Iterable[ClusterQueue]) -> None:
        self.cohorts = {cohort.name: ResourceNode(cohort) for cohort in cohorts}
        self.queues = {queue.name: QueueNode(queue) for queue in queues}
        self.roots = self._link()
        for root in self.roots:
            nodes = list(root.walk())
            for node in reversed(nodes):
                node.root = root
                _add_up(node)
            if not root.cycle:
                for node in nodes:
                    _hand_down(node)

    def walk(self) -> Iterator[ResourceNode]:
        for root in self.roots:
            yield from root.walk()

    def _link(self) -> list[ResourceNode]:
        for node in [*self.cohorts.values(), *self.queues.values()]:
            if (name := node.spec.parent) and name not in self.cohorts:
                self.cohorts[name] = ResourceNode(Cohort("Cohort", name, implicit=True))
        nodes = [self.cohorts[name] for name in sorted(self.cohorts)]
        nodes += [self.queues[name] for name in sorted(self.queues)]
        for node in nodes:
            if node.spec.parent:
                node.parent = self.cohorts[node.spec.parent]
                node.index = len(node.parent.children)
                node.parent.children.append(node)
        self._cut_cycles(nodes)
        return [node for node in nodes if not node.parent]

    def _cut_cycles(self, nodes: list[ResourceNode]) -> None:
        parents = {name: node.spec.parent for name, node in self.cohorts.items()}
        rooted = {member for node in nodes if not node.parent for member in node.walk()}
        for node in self.cohorts.values():
            if node in rooted or node.cycle:
                continue
            top = self.cohorts[min(cycle_above(node.name, parents))]
            self.cohorts[top.spec.parent].children.remove(top)
            top.parent = None
            cycle = tuple(cycle_above(top.name, parents))
            for member in top.walk():
                member.cycle = cycle


def _add_up(node: ResourceNode) -> None:
    for child in node.children:
        node.height = max(node.height, child.height + 1)
        for key, quota in child.subtree.items():
            lent = quota - child.local.get(key, 0)
            node.subtree[key] = min(node.subtree.get(key, 0) + lent, MAX_INT64)
    for key, own in node.spec.quotas.items():
        if own.lending_limit is not None:
            node.local[key] = max(0, node.subtree[key] - own.lending_limit)


def _hand_down(node: ResourceNode) -> None:
    if not (parent := node.parent):
        node.maximum = node.subtree
        return
    # A Cohort needs all that its root has, because shares are measured against that.
    keys = parent.maximum if node.kind == "Cohort" else node.subtree
    for key in keys:
        most = node.local.get(key, 0) + parent.maximum[key]
        if key in node.borrowing_limits:
            most = min(most, node.subtree[key] + node.borrowing_limits[key])
        node.maximum[key] = min(most, MAX_INT64)
