"""The nodes of every topology-aware flavor, and what Kueue has placed on them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.objects import list_at, text_at
from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor, suits_node
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.topologies import Placement, TopologyRequest
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.topology.descent import Goal, descend
from raykueue.scheduler.topology.domains import Domain, LeafKey, Ledger, NodeUsage, Tree, leaf_key
from raykueue.scheduler.topology.rooms import Amounts, Rooms, Shape, family
from raykueue.scheduler.topology.unplaced import Stay, UnplacedPods, usage_of_pods
from raykueue.state.cluster_state import ClusterState
from raykueue.state.nodes import Nodes, nodes_in

_MOST_ROOMS_KEPT = 128
_EFFORT_TO_PLACE = 14


class Request(NamedTuple):
    """The pod sets that are placed in one go."""

    flavor: ResourceFlavor
    workers: PodSet
    leader: PodSet | None = None
    # If it has values, only the domain with those is looked in.
    within: tuple[str, ...] = ()


class Topologies:
    def __init__(self, state: ClusterState, *, remembers_room: bool) -> None:
        self._state = state
        self._features = state.kueue.features
        self._remembers_room = remembers_room
        # The steps that placing pods has taken, which count towards the Snapshot's.
        self.effort = 0
        self._levels: dict[str, list[str]] = {}
        self._trees: dict[str, Tree] = {}
        self._capacities: dict[LeafKey, Counter[str]] = {}
        self._suitable: dict[Hashable, set[Domain]] = {}
        self._families: dict[tuple[str, Shape], Hashable] = {}
        self._rooms: dict[Hashable, Rooms] = {}
        self._ledger = Ledger()
        # This has only what the Workload that is being placed takes itself.
        self._empty_ledger = Ledger()
        self._emptier_ledgers: dict[Stay, Ledger] = {}

    @cached_property
    def unplaced(self) -> UnplacedPods:
        flavors = (flavor for flavor in self._state.flavors.values() if flavor.topology)
        levels = {each.name: self.levels_of(each) for each in flavors if self.can_place_on(each)}
        return UnplacedPods(self._state, levels)

    def levels_of(self, flavor: ResourceFlavor) -> list[str]:
        if flavor.topology not in self._levels:
            topology = self._state.get(resources.TOPOLOGIES, flavor.topology)
            levels = list_at(topology, "spec", "levels")
            self._levels[flavor.topology] = [text_at(level, "nodeLabel") for level in levels]
        return self._levels[flavor.topology]

    def can_place_on(self, flavor: ResourceFlavor) -> bool:
        return bool(self.levels_of(flavor)) and self._state.sees(resources.NODES)

    def suits(self, flavor: ResourceFlavor, request: TopologyRequest) -> bool:
        """Tell whether it has the levels, in that order. Levels that are hidden may do."""
        if not (levels := self.levels_of(flavor)):
            return True
        if not set(request.levels) <= set(levels) or any(size < 1 for _, size in request.slices):
            return False
        depths = list(map(levels.index, request.levels))
        is_nested = all(outer.size % inner.size == 0 for outer, inner in pairwise(request.slices))
        return is_nested and depths == sorted(depths)

    def usage_of(self, flavor: str, placement: Placement, pod: Mapping[str, int]) -> NodeUsage:
        levels = self.levels_of(self._state.flavor(flavor))
        return {
            (leaf_key(flavor, levels, name), resource): amount * count
            for name, count in placement.items()
            for resource, amount in {**pod, "pods": 1}.items()
        }

    def per_pod(self, pod_set: PodSet) -> Mapping[str, int]:
        """Return what Kueue looks for on a node."""
        if self._features.has(Feature.PLACES_BY_POD_SPEC) or not pod_set.count:
            return pod_set.per_pod
        return {name: size // pod_set.count for name, size in pod_set.usage.items()}

    def take(self, usage: NodeUsage) -> None:
        self._ledger.change(usage, 1)

    def give_back(self, usage: NodeUsage) -> None:
        self._ledger.change(usage, -1)

    def vacate(self, workload: Workload) -> set[str]:
        """Give back the room of its pods that Kueue did not place, and return on which flavors."""
        if not (pods := self.unplaced.by_holder.pop(workload, None)):
            return set()
        # They were taken off the capacity, so here they count as less than nothing.
        for ledger in (self._ledger, self._empty_ledger):
            ledger.change(usage_of_pods(pods), -1)
        return {flavor for each in pods for flavor in each.leaves}

    @contextmanager
    def emptied_of(self, longest: Stay) -> Iterator[None]:
        """Have `as_if_empty` also leave out the unplaced pods that stay no longer than that."""
        if longest not in self._emptier_ledgers:
            gone = (each for each in self.unplaced.every if each.stay <= longest)
            self._emptier_ledgers[longest] = Ledger()
            self._emptier_ledgers[longest].change(usage_of_pods(gone), -1)
        kueues, self._empty_ledger = self._empty_ledger, self._emptier_ledgers[longest]
        try:
            yield
        finally:
            self._empty_ledger = kueues

    def could_take(self, request: Request) -> dict[LeafKey, dict[str, int]]:
        """Return the lowest domains that could have a part if empty, and what is free there."""
        rooms, goal = self._rooms_for(request, self._empty_ledger), self._goal(request)
        found = {}
        for key, leaf in rooms.tree.leaves.items():
            domain = leaf
            while domain.parent and domain.level > goal.level:
                domain = domain.parent
            is_required = request.workers.topology and request.workers.topology.required
            is_too_small = is_required and rooms.of[domain].pods < request.workers.count
            if rooms.of[leaf].pods and not is_too_small:
                used = self._ledger.used.get(key, {})
                found[key] = {
                    name: max(0, leaf.capacity[name] - used.get(name, 0))
                    for name, _ in rooms.shape.pod
                }
        return found

    def has_room_for(self, usage: NodeUsage) -> bool:
        used = self._ledger.used
        return all(
            used.get(key, {}).get(resource, 0) + size <= self._capacities[key][resource]
            for (key, resource), size in usage.items()
            if size
        )

    def place(
        self, request: Request, assumed: NodeUsage, *, as_if_empty: bool
    ) -> dict[str, Placement] | int:
        """Return the placement of each pod set, or else how many pods there is room for."""
        ledger = self._empty_ledger if as_if_empty else self._ledger
        self.effort += _EFFORT_TO_PLACE
        with _assuming(ledger, assumed):
            shares = descend(self._rooms_for(request, ledger), self._goal(request))
        if isinstance(shares, int):
            return shares
        placed: dict[str, Placement] = {
            request.workers.name: {share.domain.name: share.pods for share in shares if share.pods}
        }
        if request.leader:
            placed[request.leader.name] = {
                share.domain.name: 1 for share in shares if share.has_leader
            }
        return placed

    def tree(self, flavor: ResourceFlavor) -> Tree:
        if flavor.name not in self._trees:
            tree = Tree(flavor.name, self.levels_of(flavor), self._nodes.of(flavor))
            self._capacities |= {key: leaf.capacity for key, leaf in tree.leaves.items()}
            self._trees[flavor.name] = tree
        return self._trees[flavor.name]

    def _goal(self, request: Request) -> Goal:
        levels = self.levels_of(request.flavor)
        asked = request.workers.topology or TopologyRequest()
        # Slices with no level of their own are looked for from the top.
        level = levels.index(asked.level) if asked.level else 0 if asked.slices else len(levels) - 1
        return Goal(
            request.workers.count,
            level,
            asked.required,
            is_unconstrained=not asked.level,
            packs=not asked.level and self._features.has(Feature.TAS_PROFILE_MIXED),
        )

    def _rooms_for(self, request: Request, ledger: Ledger) -> Rooms:
        flavor, workers, leader, within = request
        levels = self.levels_of(flavor)
        asked = workers.topology.slices if workers.topology else ()
        slices = tuple((levels.index(level), size) for level, size in asked)
        shape = Shape(
            self._amounts(workers),
            self._amounts(leader) if leader else None,
            slices or ((len(levels) - 1, 1),),
        )
        if (known := (flavor.name, shape)) not in self._families:
            self._families[known] = family(shape, self.tree(flavor))
        key = flavor.name, workers.placing, within, self._families[known], ledger
        if self._remembers_room and (rooms := self._rooms.pop(key, None)):
            self.effort += rooms.refresh(shape)
        else:
            rooms = Rooms(self.tree(flavor), ledger, shape, self._suitable_for(request))
            self.effort += len(rooms.of)
        # The one that was used longest ago comes first.
        self._rooms[key] = rooms
        if len(self._rooms) > _MOST_ROOMS_KEPT:
            del self._rooms[next(iter(self._rooms))]
        return rooms

    def _amounts(self, pod_set: PodSet) -> Amounts:
        amounts = {**self.per_pod(pod_set), "pods": 1}
        return tuple((name, size) for name, size in amounts.items() if size)

    def _suitable_for(self, request: Request) -> set[Domain]:
        flavor, workers, _, within = request
        if (key := (flavor.name, workers.placing, within)) not in self._suitable:
            spec = workers.spec
            if not self._features.has(Feature.PLACES_BY_AFFINITY):
                spec = spec | {"affinity": None}
            self._suitable[key] = {
                leaf
                for leaf in self.tree(flavor).leaves.values()
                if leaf.values[: len(within)] == within
                and (not leaf.node or suits_node(spec, flavor, leaf.node))
            }
        return self._suitable[key]

    @cached_property
    def _nodes(self) -> Nodes:
        return nodes_in(self._state)


@contextmanager
def _assuming(ledger: Ledger, usage: NodeUsage) -> Iterator[None]:
    ledger.change(usage, 1)
    yield
    ledger.change(usage, -1)
