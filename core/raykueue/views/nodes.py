"""Each node, and whose work is on it, whether or not it takes new pods."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from raykueue.diagnosis.node_room import Occupant, Occupants
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.nodes import Host


class NodeReport(NamedTuple):
    host: Host
    # None where pods are hidden. A DaemonSet that takes no accelerator is left out.
    work: Mapping[Occupant, Counter[str]] | None


def node_reports(state: ClusterState) -> list[NodeReport]:
    occupants = Occupants(state)
    nodes = occupants.nodes
    return [
        NodeReport(host, _work_on(occupants, host) if nodes.sees_pods else None)
        for host in nodes.every.values()
    ]


def _work_on(occupants: Occupants, host: Host) -> dict[Occupant, Counter[str]]:
    return {
        occupant: taken
        for occupant, taken in sorted(occupants.on([host]).items())
        if occupant.owner.kind not in ("DaemonSet", "Node") or gpus(taken)
    }
