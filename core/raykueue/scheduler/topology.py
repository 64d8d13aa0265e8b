"""This is topology-aware placement, as in Kueue's `pkg/cache/scheduler/tas_flavor_snapshot.go`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec import Struct, field

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, labels_of, list_at, text_at
from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor, suits_node
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.topologies import HOSTNAME, Placement, TopologyRequest, request_in_annotations
from raykueue.state.cluster_state import ClusterState
from raykueue.state.nodes import Nodes, room_taken_by

# What pods take of each resource in each lowest domain. Flavors that share a host share its key.
NodeUsage = Mapping[tuple[tuple[str, ...], str], int]


class _Domain(Struct, eq=False):
    values: tuple[str, ...]
    children: "list[_Domain]" = []
    # The rest is for the lowest level.
    name: tuple[str, ...] = ()
    node: Obj | None = None
    capacity: Counter[str] = field(default_factory=Counter)


class Topologies:
    """These are the nodes of every topology-aware flavor, and what Kueue has placed on them."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._trees: dict[str, list[list[_Domain]]] = {}
        self.usage: Counter[tuple[tuple[str, ...], str]] = Counter()

    def levels_of(self, flavor: ResourceFlavor) -> list[str]:
        topology = self._state.get(resources.TOPOLOGIES, flavor.topology)
        return [text_at(level, "nodeLabel") for level in list_at(topology, "spec", "levels")]

    def can_place_on(self, flavor: ResourceFlavor) -> bool:
        return bool(self.levels_of(flavor)) and self._state.sees(resources.NODES)

    def usage_of(self, flavor: str, placement: Placement, pod: Mapping[str, int]) -> NodeUsage:
        return {
            (self._key(flavor, name), resource): amount * count
            for name, count in placement.items()
            for resource, amount in {**pod, "pods": 1}.items()
        }

    def has_room_for(self, usage: NodeUsage) -> bool:
        return all(
            self.usage[key] + size <= self._capacities[key[0]][key[1]]
            for key, size in usage.items()
            if size
        )

    def place(
        self, flavor: ResourceFlavor, pod_set: PodSet, assumed: NodeUsage, *, as_if_empty: bool
    ) -> Placement | int:
        """This gives the placement of its pods, or else how many of them there is room for."""
        tree = self._tree(flavor)
        request = pod_set.topology or TopologyRequest()
        room = self._room(flavor, pod_set, assumed, as_if_empty=as_if_empty)
        # Unconstrained pods fill the fullest domains first, and the others the emptiest.
        packs = not request.level and self._state.kueue.features.has(Feature.TAS_PROFILE_MIXED)
        level = self.levels_of(flavor).index(request.level) if request.level else len(tree) - 1
        while not (enough := [domain for domain in tree[level] if room[domain] >= pod_set.count]):
            if request.required:
                return max((room[domain] for domain in tree[level]), default=0)
            if not (level and request.level):
                break
            level -= 1
        domains = (
            [min(enough, key=lambda domain: (room[domain], domain.values))]
            if enough
            else tree[level]
        )
        if (total := sum(room[domain] for domain in domains)) < pod_set.count:
            return total
        while True:
            taken = _fewest(domains, room, pod_set.count, packs=packs)
            if not (domains := [child for domain in taken for child in domain.children]):
                return {domain.name: count for domain, count in taken.items() if count}

    def _room(
        self, flavor: ResourceFlavor, pod_set: PodSet, assumed: NodeUsage, *, as_if_empty: bool
    ) -> dict[_Domain, int]:
        *upper, leaves = self._tree(flavor)
        pod = {resource: size for resource, size in {**pod_set.per_pod, "pods": 1}.items() if size}
        room = dict.fromkeys(leaves, 0)
        for leaf in leaves:
            if not leaf.node or suits_node(pod_set.spec, flavor, leaf.node):
                key = self._key(flavor.name, leaf.name)
                used = {} if as_if_empty else self.usage
                fitting = (
                    (leaf.capacity[name] - used.get((key, name), 0) - assumed.get((key, name), 0))
                    // size
                    for name, size in pod.items()
                )
                room[leaf] = max(0, min(fitting))
        for domains in reversed(upper):
            room |= {domain: sum(room[child] for child in domain.children) for domain in domains}
        return room

    def _key(self, flavor: str, name: tuple[str, ...]) -> tuple[str, ...]:
        return name if flavor in self._down_to_hosts else (flavor, *name)

    @cached_property
    def _down_to_hosts(self) -> set[str]:
        flavors = self._state.flavors.items()
        return {name for name, flavor in flavors if self.levels_of(flavor)[-1:] == [HOSTNAME]}

    @cached_property
    def _capacities(self) -> dict[tuple[str, ...], Counter[str]]:
        return {}

    def _tree(self, flavor: ResourceFlavor) -> list[list[_Domain]]:
        """This gives the domains of each level, from the top."""
        if flavor.name in self._trees:
            return self._trees[flavor.name]
        levels = self.levels_of(flavor)
        tree: list[dict[tuple[str, ...], _Domain]] = [{} for _ in levels]
        for node in self._nodes.of(flavor):
            if not (labels := labels_of(node.obj)).keys() >= {*levels}:
                continue
            values = tuple(str(labels[level]) for level in levels)
            for depth, domains in enumerate(tree):
                if (path := values[: depth + 1]) not in domains:
                    domains[path] = _Domain(path)
                    if depth:
                        tree[depth - 1][path[:-1]].children.append(domains[path])
            leaf = tree[-1][values]
            leaf.name, leaf.node = (
                (values[-1:], node.obj) if levels[-1] == HOSTNAME else (values, None)
            )
            leaf.capacity.update(node.allocatable)
            # The pods that Kueue placed are counted through their Workloads.
            for pod in node.pods:
                if not request_in_annotations(pod):
                    leaf.capacity.subtract(room_taken_by(pod))
            self._capacities[self._key(flavor.name, leaf.name)] = leaf.capacity
        return self._trees.setdefault(flavor.name, [list(children.values()) for children in tree])

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self._state)


def _fewest(
    domains: Iterable[_Domain], room: Mapping[_Domain, int], count: int, *, packs: bool
) -> dict[_Domain, int]:
    """This takes whole domains in turn, and for the last pods the one that they fill best."""
    ordered = sorted(
        domains, key=lambda domain: (room[domain] if packs else -room[domain], domain.values)
    )
    taken = {}
    for index, domain in enumerate(ordered):
        if room[domain] >= count:
            enough = (domain for domain in ordered[index:] if room[domain] >= count)
            taken[min(enough, key=room.__getitem__)] = count
            break
        taken[domain] = room[domain]
        count -= room[domain]
    return taken
