"""Quota beside the nodes behind it. An autoscaler may add nodes later."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.diagnosis.node_room import Occupant, Occupants, users_of
from raykueue.k8s.nodes import Node
from raykueue.k8s.objects import text_at
from raykueue.k8s.quantities import readable_amounts
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.flavors import ResourceFlavor
from raykueue.kueue.pod_sets import gpus, is_gpu, total_usage
from raykueue.kueue.workloads import Identity
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.state.cluster_state import ClusterState
from raykueue.state.nodes import Host, Nodes, nodes_in
from raykueue.text import counted, listed
from raykueue.views.cohort_trees import QuotaFilter


class FlavorCapacity(NamedTuple):
    flavor: ResourceFlavor
    nodes: Sequence[Host]
    # The nominal quota of all ClusterQueues and Cohorts together.
    quota: Mapping[str, int]
    allocatable: Counter[str]

    @property
    def excess(self) -> Counter[str]:
        """The quota that no node stands behind."""
        return Counter(self.quota) - self.allocatable

    @property
    def shortage(self) -> str | None:
        """A warning of quota with which Kueue would admit work that then finds no node."""
        name = self.flavor.name
        labels = listed(f"{k}={v}" for k, v in self.flavor.node_labels.items())
        over = {key: self.quota[key] for key in self.excess}
        if not over:
            return None
        if not self.nodes:
            which = f" with its labels {labels}" if labels else ""
            return (
                f"Flavor {name} has quota for {readable_amounts(over)}, and there is no ready "
                f"node{which} that is not cordoned."
            )
        there = readable_amounts({key: self.allocatable[key] for key in over})
        return (
            f"Flavor {name} has quota for {readable_amounts(over)}, and only {there} on its "
            f"{counted(len(self.nodes), 'node')}."
        )

    @property
    def largest_pod(self) -> Mapping[str, int]:
        """All that is free on one node: the one with most GPUs left, and then most CPU."""
        rooms = (node.free for node in self.nodes if node.free.get("pods"))
        return max(
            rooms,
            key=lambda amounts: (gpus(amounts), amounts.get("cpu", 0), amounts.get("memory", 0)),
            default={},
        )


def flavor_capacities(state: ClusterState, nodes: Nodes) -> Iterator[FlavorCapacity]:
    quotas: dict[str, dict[str, int]] = {name: {} for name in state.flavors}
    # Kueue makes these up from other resources, so no node has them.
    made_up = {
        name
        for transformation in state.config.transformations.values()
        for name in transformation.outputs
    }
    made_up -= {name for node in nodes.of(ResourceFlavor("")) for name in node.allocatable}
    for member in state.hierarchy.members:
        for (flavor, resource), quota in member.quotas.items():
            if flavor in quotas and resource not in made_up:
                quotas[flavor][resource] = quotas[flavor].get(resource, 0) + quota.nominal
    for name in sorted(quotas):
        matching = [node for node in nodes.of(state.flavors[name]) if not _is_reserved(node)]
        allocatable: Counter[str] = Counter()
        for node in matching:
            allocatable.update(node.allocatable)
        yield FlavorCapacity(
            state.flavors[name], matching, dict(sorted(quotas[name].items())), allocatable
        )


class CapacityReport(NamedTuple):
    capacity: FlavorCapacity
    resources: Sequence[str]
    # None where pods are hidden.
    occupants: Mapping[Occupant, Counter[str]] | None
    shares_nodes_with: Sequence[str]
    # Its nodes that are cordoned or not ready, with the work that is still on each.
    out: Mapping[Node, Mapping[Occupant, Counter[str]]]

    def users(self, resource: str, *, is_queued: bool) -> dict[Identity, int]:
        return users_of(self.occupants or {}, resource, is_queued=is_queued)


def capacity_reports(state: ClusterState, only: QuotaFilter) -> Iterator[CapacityReport]:
    occupants = Occupants(state)
    every = list(flavor_capacities(state, occupants.nodes))
    for capacity in every:
        names = capacity.quota or ("cpu", "memory")
        if shown := [
            name for name in names if only.keeps(FlavorResource(capacity.flavor.name, name))
        ]:
            own = set(capacity.nodes)
            yield CapacityReport(
                capacity,
                shown,
                occupants.on(capacity.nodes) if occupants.nodes.sees_pods or not own else None,
                [
                    other.flavor.name
                    for other in every
                    if other is not capacity and not own.isdisjoint(other.nodes)
                ],
                {
                    node: occupants.on([occupants.nodes.every[node.name]])
                    for node in occupants.nodes.out
                    if node.labels.items() >= capacity.flavor.node_labels.items()
                },
            )


def _is_reserved(host: Host) -> bool:
    taints = (text_at(taint, "key") for taint in host.node.taints)
    return "node-role.kubernetes.io/control-plane" in taints


def shortages(snapshot: Snapshot, nodes: Nodes) -> Iterator[tuple[FlavorCapacity, str]]:
    """Yield the shortages, but for flavors whose nodes are made on request or are elsewhere."""
    elsewhere = {
        flavor
        for queue in snapshot.queues.values()
        for flavor in queue.spec.flavors
        if snapshot.nodes_come_later(queue, [flavor])
    }
    for capacity in flavor_capacities(snapshot.state, nodes):
        if capacity.shortage and capacity.flavor.name not in elsewhere:
            unless = "Unless an autoscaler adds nodes, admitted work can be left with none."
            yield capacity, f"{capacity.shortage} {unless}"


def promised_twice(snapshot: Snapshot, nodes: Nodes) -> Iterator[str]:
    """Yield a warning for flavors that each fit their nodes, and together do not."""
    groups: list[list[FlavorCapacity]] = []
    for capacity in flavor_capacities(snapshot.state, nodes):
        own = set(capacity.nodes)
        meeting = [
            group for group in groups if any(own.intersection(other.nodes) for other in group)
        ]
        groups = [group for group in groups if not any(group is met for met in meeting)]
        groups.append([*chain(*meeting), capacity])
    for group in groups:
        hosts = {host for capacity in group for host in capacity.nodes}
        there = total_usage(host.allocatable for host in hosts)
        for name, amount in total_usage(capacity.quota for capacity in group).items():
            sharing = [capacity for capacity in group if capacity.quota.get(name)]
            # Kueue counts the room itself for a flavor with a topology, and admits no more.
            is_counted = all(capacity.flavor.topology for capacity in sharing)
            is_new = not any(name in capacity.excess for capacity in sharing)
            if (
                is_gpu(name)
                and len(sharing) > 1
                and is_new
                and not is_counted
                and amount > there.get(name, 0)
            ):
                yield (
                    f"Flavors {listed(capacity.flavor.name for capacity in sharing)} share nodes, "
                    f"and together promise {amount} {name} "
                    f"on the same {there.get(name, 0)}. Work that Kueue admits can find no node. "
                    "Give each flavor nodes of its own, or split the quota."
                )


def new_shortages(state: ClusterState) -> dict[str, str]:
    """Return, by flavor, the shortages that the state's proposed objects make or worsen."""
    if not (state.proposed and (nodes := nodes_in(state)).are_known):
        return {}
    current = replace(state, proposed=(), removed=())
    before = {
        capacity.flavor.name: capacity.excess for capacity in flavor_capacities(current, nodes)
    }
    return {
        capacity.flavor.name: message
        for capacity, message in shortages(Snapshot(state), nodes)
        if capacity.excess - before.get(capacity.flavor.name, Counter())
    }
