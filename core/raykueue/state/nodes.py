"""The nodes that take pods, and the pods that are on them."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.nodes import Node
from raykueue.k8s.objects import Obj, text_at
from raykueue.k8s.pods import Pod
from raykueue.k8s.quantities import BadQuantity
from raykueue.kueue.flavors import ResourceFlavor, suits_node
from raykueue.kueue.pod_sets import Pricing, charge, read_template
from raykueue.kueue.topologies import request_in_annotations
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read

PODS_ON_NODES = Read(
    resources.PODS,
    fields="spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
    quiet=True,
)
_ANY_FLAVOR = ResourceFlavor("")
_AS_WRITTEN = Pricing()


class Host(Struct, eq=False, dict=True):
    """A node, with the pods that take room on it."""

    node: Node
    pods: list[Pod] = []

    @property
    def allocatable(self) -> Mapping[str, int]:
        return self.node.allocatable

    @cached_property
    def taken(self) -> list[tuple[Pod, Mapping[str, int]]]:
        return [(pod, room_taken_by(pod)) for pod in self.pods]

    @cached_property
    def unplaced_pods(self) -> list[Pod]:
        """The pods for which Kueue did not choose this node."""
        return [pod for pod in self.pods if not request_in_annotations(pod.obj)]

    @cached_property
    def free(self) -> dict[str, int]:
        left = Counter(self.allocatable)
        for _, requests in self.taken:
            left.subtract(requests)
        return {name: max(0, amount) for name, amount in left.items()}


class Nodes:
    """The nodes. Those that take no new pod are `out`, and suit no pod."""

    def __init__(self, state: ClusterState) -> None:
        listed = state.nodes
        # A cluster with no Node at all runs its pods elsewhere, or makes its nodes on demand.
        self.are_known = state.sees(resources.NODES) and bool(listed)
        self.sees_pods = (
            PODS_ON_NODES in state.listings and not state.listings[PODS_ON_NODES].hidden
        )
        self.every = {name: Host(node) for name, node in sorted(listed.items())}
        self.out = [node for node in listed.values() if node.why_out]
        self._hosts = {name: self.every[name] for name, node in listed.items() if not node.why_out}
        self._by_labels: dict[object, list[Host]] = {}
        for pod in state.pods.values():
            if pod.takes_room and (host := self.every.get(pod.node)):
                host.pods.append(pod)

    def of(self, flavor: ResourceFlavor) -> list[Host]:
        labels = frozenset(flavor.node_labels.items())
        if labels not in self._by_labels:
            every = self._hosts.values()
            self._by_labels[labels] = [host for host in every if host.node.labels.items() >= labels]
        return self._by_labels[labels]

    def suiting(self, pod_spec: Obj, flavor: ResourceFlavor = _ANY_FLAVOR) -> list[Host]:
        """Return those that its selector, affinity and tolerations allow, whatever their size."""
        return [host for host in self.of(flavor) if suits_node(pod_spec, flavor, host.node)]

    def out_and_suiting(self, pod_spec: Obj, flavor: ResourceFlavor = _ANY_FLAVOR) -> list[Node]:
        """Return those that would suit it, were they ready and not cordoned."""
        return [
            node
            for node in self.out
            if node.labels.items() >= flavor.node_labels.items()
            and suits_node(pod_spec, flavor, _as_if_in_service(node))
        ]


def _as_if_in_service(node: Node) -> Node:
    # Kubernetes writes a node's state in taints with this prefix.
    own = (it for it in node.taints if not text_at(it, "key").startswith("node.kubernetes.io/"))
    return replace(node, taints=list(own))


def nodes_in(state: ClusterState) -> Nodes:
    return state.derived(Nodes, (resources.NODES, resources.PODS), lambda: Nodes(state))


def requests_of(pod: Pod) -> dict[str, int]:
    return {**charge(read_template(pod.obj, (), "", 1), _AS_WRITTEN).per_pod, "pods": 1}


def room_taken_by(pod: Pod) -> dict[str, int]:
    try:
        return requests_of(pod)
    except BadQuantity:
        # It asks for more than any node has, so the kubelet will not start it.
        return {}
