"""The pods on topology-aware nodes that Kueue did not place there.

Kueue takes them off each node's capacity, as if they would stay for ever. Many are the work of
other flavors, and go when that ends.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from raykueue.k8s.objects import controller_of, text_at
from raykueue.k8s.pods import Pod
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.topology.domains import LeafKey, NodeUsage, key_of_host
from raykueue.scheduler.topology.pod_holders import PodHolders
from raykueue.state.cluster_state import ClusterState
from raykueue.state.nodes import Host, nodes_in, room_taken_by

_OWNERS_OF_A_NODES_OWN = ("DaemonSet", "Node")


class Stay(IntEnum):
    """How long a pod keeps its room."""

    # It is stopping, or is of work that holds quota.
    UNTIL_ITS_END = auto()
    # Kueue does not queue it, and nothing says that it will go.
    UNKNOWN = auto()


class UnplacedPod(NamedTuple):
    pod: Pod
    holder: Workload | None
    stay: Stay
    # Its node's lowest domain in each flavor that has the node.
    leaves: Mapping[str, LeafKey]
    taken: Mapping[str, int]


class UnplacedPods:
    """All but those that every node has. `levels` is by topology-aware flavor."""

    def __init__(self, state: ClusterState, levels: Mapping[str, Sequence[str]]) -> None:
        self._state = state
        self._levels = levels

    @cached_property
    def every(self) -> list[UnplacedPod]:
        return list(self._find())

    @cached_property
    def by_holder(self) -> dict[Workload, list[UnplacedPod]]:
        """A simulation takes work out of this when it ends."""
        found: dict[Workload, list[UnplacedPod]] = {}
        for each in self.every:
            if each.holder:
                found.setdefault(each.holder, []).append(each)
        return found

    def holders_on(self, flavors: Iterable[str]) -> list[Workload]:
        if not (names := self._levels.keys() & flavors):
            return []
        return [
            holder
            for holder, pods in self.by_holder.items()
            if any(not names.isdisjoint(each.leaves) for each in pods)
        ]

    def _find(self) -> Iterator[UnplacedPod]:
        state, holders = self._state, PodHolders(self._state)
        leaves: dict[Host, dict[str, LeafKey]] = {}
        for flavor, levels in self._levels.items():
            for host in nodes_in(state).of(state.flavor(flavor)):
                if key := key_of_host(flavor, levels, host):
                    leaves.setdefault(host, {})[flavor] = key
        for host, keys in leaves.items():
            for pod in host.unplaced_pods:
                if text_at(controller_of(pod.obj), "kind") in _OWNERS_OF_A_NODES_OWN:
                    continue
                holder = holders.of(pod)
                ends = holder or pod.is_deleting or holders.is_hidden_for(pod)
                stay = Stay.UNTIL_ITS_END if ends else Stay.UNKNOWN
                yield UnplacedPod(pod, holder, stay, keys, room_taken_by(pod))


def usage_of_pods(pods: Iterable[UnplacedPod]) -> NodeUsage:
    usage = Counter[tuple[LeafKey, str]]()
    for each in pods:
        for key in set(each.leaves.values()):
            usage.update({(key, name): size for name, size in each.taken.items()})
    return usage
