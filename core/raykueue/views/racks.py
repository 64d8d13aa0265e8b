"""Nodes in the groups in which free GPUs are of use together."""

from collections.abc import Sequence
from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.nodes import Node
from raykueue.k8s.objects import list_at, text_at
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.views.nodes import NodeReport

_HOST = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"


class Rack(NamedTuple):
    flavor: str
    # The values of its topology's levels above the host, or else its zone.
    place: tuple[str, ...]
    nodes: Sequence[NodeReport]

    @property
    def gpus(self) -> int:
        return sum(gpus(report.host.allocatable) for report in self.nodes)


def free_gpus(report: NodeReport) -> int | None:
    """Return how many a new pod could have, or None where pods are hidden."""
    if report.work is None:
        return None
    return 0 if report.host.node.why_out else max(0, gpus(report.host.free))


def racks_of(state: ClusterState, reports: Sequence[NodeReport]) -> list[Rack]:
    """Those with GPUs come first. A node goes with its most exact flavor, Topologies first."""
    flavors = sorted(
        state.flavors.values(), key=lambda it: (not it.topology, -len(it.node_labels), it.name)
    )

    def rack_of(node: Node) -> tuple[str, tuple[str, ...]]:
        suiting = (it for it in flavors if node.labels.items() >= it.node_labels.items())
        flavor = next(suiting, None)
        topology = state.get(resources.TOPOLOGIES, flavor.topology) if flavor else {}
        levels = [text_at(level, "nodeLabel") for level in list_at(topology, "spec", "levels")]
        above = [level for level in levels if level != _HOST] or [_ZONE]
        place = tuple(str(node.labels[level]) for level in above if level in node.labels)
        return flavor.name if flavor else "", place

    groups: dict[tuple[str, tuple[str, ...]], list[NodeReport]] = {}
    for report in sorted(reports, key=lambda report: report.host.node.name):
        groups.setdefault(rack_of(report.host.node), []).append(report)
    racks = (Rack(flavor, place, nodes) for (flavor, place), nodes in groups.items())
    return sorted(racks, key=lambda rack: (not rack.gpus, not rack.flavor, rack.flavor, rack.place))
