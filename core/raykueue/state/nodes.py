"""This module has the nodes that take pods, and the pods that are on them."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, condition, dig, labels_of, map_at, name_of, text_at
from raykueue.k8s.quantities import BadQuantity, amount_at
from raykueue.kueue.flavors import ResourceFlavor, suits_node
from raykueue.kueue.pod_sets import Pricing, charge, read_template
from raykueue.kueue.topologies import request_in_annotations
from raykueue.ray.pods import takes_room
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read

PODS_ON_NODES = Read(
    resources.PODS,
    fields="spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
    quiet=True,
)
_ANY_FLAVOR = ResourceFlavor("")
_AS_WRITTEN = Pricing()


class Node(Struct, eq=False, dict=True):
    obj: Obj
    allocatable: Mapping[str, int]
    pods: list[Obj] = []
    # Kueue did not choose this node for these.
    unplaced_pods: list[Obj] = []

    @cached_property
    def taken(self) -> list[tuple[Obj, Mapping[str, int]]]:
        return [(pod, room_taken_by(pod)) for pod in self.pods]

    @cached_property
    def free(self) -> dict[str, int]:
        left = Counter(self.allocatable)
        for _, requests in self.taken:
            left.subtract(requests)
        return {name: max(0, amount) for name, amount in left.items()}


class Nodes:
    """These are the nodes that are ready, and not cordoned."""

    def __init__(self, state: ClusterState) -> None:
        listed = state.objects(resources.NODES)
        # A cluster with no Node at all runs its pods elsewhere, or makes its nodes on demand.
        self.are_known = state.sees(resources.NODES) and bool(listed)
        self.sees_pods = (
            PODS_ON_NODES in state.listings and not state.listings[PODS_ON_NODES].hidden
        )
        allocatable = state.values(resources.NODES, _allocatable)
        self._nodes = {
            name_of(obj): Node(obj, allocatable[key])
            for key, obj in listed.items()
            if condition(obj, "Ready") and dig(obj, "spec", "unschedulable") is not True
        }
        self._by_labels: dict[object, list[Node]] = {}
        for pod, host, is_placed in state.values(resources.PODS, _where).values():
            if node := self._nodes.get(host):
                node.pods.append(pod)
                if not is_placed:
                    node.unplaced_pods.append(pod)

    def of(self, flavor: ResourceFlavor) -> list[Node]:
        labels = frozenset(flavor.node_labels.items())
        if labels not in self._by_labels:
            every = self._nodes.values()
            self._by_labels[labels] = [it for it in every if labels_of(it.obj).items() >= labels]
        return self._by_labels[labels]

    def suiting(self, pod_spec: Obj, flavor: ResourceFlavor = _ANY_FLAVOR) -> list[Node]:
        """This gives the nodes that its selector, affinity and tolerations allow, whatever their
        size.
        """
        return [node for node in self.of(flavor) if suits_node(pod_spec, flavor, node.obj)]


def nodes_in(state: ClusterState) -> Nodes:
    return state.derived(Nodes, (resources.NODES, resources.PODS), lambda: Nodes(state))


def requests_of(pod: Obj) -> dict[str, int]:
    return {**charge(read_template(pod, (), "", 1), _AS_WRITTEN).per_pod, "pods": 1}


def room_taken_by(pod: Obj) -> dict[str, int]:
    try:
        return requests_of(pod)
    except BadQuantity:
        # It asks for more than any node has, so the kubelet will not start it.
        return {}


def _where(pod: Obj) -> tuple[Obj, str, bool]:
    """This gives the pod, the node on which it takes room, and whether Kueue placed it there."""
    host = text_at(pod, "spec", "nodeName") if takes_room(pod) else ""
    return pod, host, bool(request_in_annotations(pod))


def _allocatable(node: Obj) -> dict[str, int]:
    path = "status", "allocatable"
    return {name: amount_at(node, (*path, name), name) or 0 for name in map_at(node, *path)}
