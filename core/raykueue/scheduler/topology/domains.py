"""The domains of a flavor, such as racks and hosts, and what pods take of them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from raykueue.k8s.nodes import Node
from raykueue.kueue.topologies import HOSTNAME
from raykueue.state.nodes import Host, room_taken_by

# The name of a lowest domain. Flavors that share a host share its key.
LeafKey = tuple[str, ...]
# What pods take of each resource in each lowest domain.
NodeUsage = Mapping[tuple[LeafKey, str], int]
_LONGEST_LOG = 50_000


class Domain(Struct, eq=False):
    values: tuple[str, ...]
    parent: "Domain | None"
    # Its place in its level, in the order of the values.
    index: int = 0
    children: "list[Domain]" = []
    # The rest is for the lowest level.
    key: LeafKey = ()
    node: Node | None = None
    capacity: Counter[str] = field(default_factory=Counter)

    @property
    def level(self) -> int:
        return len(self.values) - 1

    @property
    def name(self) -> tuple[str, ...]:
        """Its name in a placement."""
        return self.values[-1:] if self.node else self.values


def leaf_key(flavor: str, labels: Sequence[str], name: tuple[str, ...]) -> LeafKey:
    return name if labels[-1:] == [HOSTNAME] else (flavor, *name)


def key_of_host(flavor: str, labels: Sequence[str], host: Host) -> LeafKey | None:
    """Return None for a node that lacks the label of a level, as Kueue leaves that out."""
    if not (own := host.node.labels).keys() >= {*labels}:
        return None
    named_by = labels[-1:] if labels[-1] == HOSTNAME else labels
    return leaf_key(flavor, labels, tuple(str(own[label]) for label in named_by))


class Tree:
    def __init__(self, flavor: str, labels: Sequence[str], hosts: Sequence[Host]) -> None:
        self.labels = labels
        by_values: list[dict[tuple[str, ...], Domain]] = [{} for _ in labels]
        for host in hosts:
            if not (key := key_of_host(flavor, labels, host)):
                continue
            values = tuple(str(host.node.labels[label]) for label in labels)
            parent = None
            for depth, domains in enumerate(by_values):
                if (path := values[: depth + 1]) not in domains:
                    domains[path] = Domain(path, parent)
                    if parent:
                        parent.children.append(domains[path])
                parent = domains[path]
            leaf = by_values[-1][values]
            leaf.node = host.node if labels[-1] == HOSTNAME else None
            leaf.key = key
            leaf.capacity.update(host.allocatable)
            # The pods that Kueue placed are counted through their Workloads.
            for pod in host.unplaced_pods:
                leaf.capacity.subtract(room_taken_by(pod))
        # From the top.
        self.levels = [[domains[path] for path in sorted(domains)] for domains in by_values]
        for level in self.levels:
            for index, domain in enumerate(level):
                domain.index = index
        self.leaves = {leaf.key: leaf for leaf in self.levels[-1]}
        capacities = (leaf.capacity for leaf in self.levels[-1])
        distinct = {frozenset(capacity.items()): capacity for capacity in capacities}
        self.distinct_capacities = list(distinct.values())


class Ledger:
    """What is taken of each lowest domain, and which of them have changed lately."""

    def __init__(self) -> None:
        self.used: dict[LeafKey, dict[str, int]] = {}
        self._log: list[LeafKey] = []
        self._forgotten = 0

    @property
    def version(self) -> int:
        return self._forgotten + len(self._log)

    def change(self, usage: NodeUsage, sign: int) -> None:
        last = None
        for (key, resource), amount in usage.items():
            if key != last:
                used = self.used.setdefault(key, {})
                self._log.append(last := key)
            used[resource] = used.get(resource, 0) + sign * amount
        if len(self._log) > _LONGEST_LOG:
            self._forgotten, self._log = self.version, []

    def changed_since(self, version: int) -> set[LeafKey] | None:
        """Return None if it no longer knows."""
        return set(self._log[version - self._forgotten :]) if version >= self._forgotten else None
