"""What a change can touch, and the parts of a cluster that can be judged alone."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.pods import read_pod
from raykueue.k8s.resources import Resource
from raykueue.kinds.registry import OTHER_RESOURCES
from raykueue.kueue.workloads import read_workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key

_LINKS = (
    resources.WORK_REPORTS,
    *resources.QUEUEABLE,
    *OTHER_RESOURCES,
    resources.EVENTS,
)
_OF_A_NAMESPACE = (
    resources.LOCAL_QUEUES,
    resources.LIMIT_RANGES,
    resources.QUEUE_VISIBILITY,
    resources.CLAIM_TEMPLATES,
    resources.PROVISIONING_REQUESTS,
)
_OF_KUEUE = (
    resources.CONFIG_MAPS,
    resources.MUTATING_WEBHOOKS,
    resources.CRDS,
    resources.RUN_TIMES,
)


class Touched(Struct):
    everything: bool = False
    # Those in which some piece of work has changed, and those in which all of it may have.
    namespaces: set[str] = set()
    whole_namespaces: set[str] = set()
    # The cohort trees whose waiting work may fare otherwise.
    trees: set[str] = set()


class Part(NamedTuple):
    """A part is a set of namespaces and cohort trees that bear on no others."""

    # It has no object of any other part.
    state: ClusterState
    namespaces: set[str]
    trees: set[str]


class _Node(NamedTuple):
    """A namespace or a cohort tree, in the graph of which bears on which."""

    namespace: str = ""
    tree: str = ""


def touched_between(before: ClusterState, after: ClusterState) -> Touched:
    if _outline(before) != _outline(after):
        return Touched(everything=True)
    touched = Touched(namespaces=_heard_anew(before, after))
    queues = set[str]()
    states = (before, after)
    for resource, (namespace, name) in _differences(before, after):
        if resource in _LINKS:
            touched.namespaces.add(namespace)
            old, new = (read_pod(state.get(resource, name, namespace)) for state in states)
            if old.takes_room != new.takes_room:
                queues.update(_sharing_nodes(after))
        elif resource == resources.WORKLOADS:
            touched.namespaces.add(namespace)
            for state in states:
                if obj := state.get(resource, name, namespace):
                    queues.add(state.cluster_queue_name(read_workload(obj)))
        elif resource in _OF_A_NAMESPACE:
            touched.whole_namespaces.add(namespace)
        elif resource == resources.NAMESPACES:
            touched.whole_namespaces.add(name)
        elif resource == resources.CLUSTER_QUEUES:
            queues.add(name)
        elif resource == resources.COHORTS:
            for state in states:
                queues |= _under(state, {state.hierarchy.root_above(name)})
        elif resource == resources.NODES:
            queues.update(_sharing_nodes(after))
        elif resource not in _OF_KUEUE:
            return Touched(everything=True)
    if touched.whole_namespaces:
        touched.namespaces |= touched.whole_namespaces
        for state in states:
            for queue, submitters in state.submitters.items():
                if submitters & touched.whole_namespaces:
                    queues.add(queue)
    if queues:
        # A queue that has left a tree changes it as much as one that joins.
        queues |= _under(before, set(map(before.hierarchy.tree_of, queues)))
        touched.trees = set(map(after.hierarchy.tree_of, queues))
        if touched.trees & (linked := _linked_trees(after)):
            touched.trees |= linked
    return touched


def parts_of(
    state: ClusterState, namespaces: Iterable[str], trees: Iterable[str], changed: Iterable[Key]
) -> Iterator[Part]:
    """Yield the parts that have any of these namespaces or trees, the longest waiting first.

    `changed` has the keys of the objects that have changed, in the order that they did.
    """
    left = {_Node(namespace=name) for name in namespaces} | {_Node(tree=name) for name in trees}
    if not left:
        return
    links = _links(state)
    queues_by_tree: dict[str, list[str]] = {}
    for queue in state.cluster_queues:
        queues_by_tree.setdefault(state.hierarchy.tree_of(queue), []).append(queue)
    turns: dict[_Node, int] = {}
    for namespace, name in changed:
        node = _Node(namespace) if namespace else _Node(tree=state.hierarchy.tree_of(name))
        turns.setdefault(node, len(turns))
    parts = []
    while left:
        parts.append(connected := _connected_to(min(left), links))
        left -= connected
    # A part with no known change has waited since before any of these.
    parts.sort(key=lambda nodes: min((turns[node] for node in nodes & turns.keys()), default=-1))
    for connected in parts:
        yield _part(state, connected, queues_by_tree)


def _connected_to(start: _Node, links: dict[_Node, set[_Node]]) -> set[_Node]:
    connected = set[_Node]()
    stack = [start]
    while stack:
        node = stack.pop()
        if node not in connected:
            connected.add(node)
            stack += links.get(node, ())
    return connected


def _part(state: ClusterState, nodes: set[_Node], queues_by_tree: dict[str, list[str]]) -> Part:
    namespaces = {node.namespace for node in nodes if node.namespace}
    trees = {node.tree for node in nodes if node.tree}
    only = dict.fromkeys((*_LINKS, *_OF_A_NAMESPACE, resources.WORKLOADS), namespaces)
    # Kueue's own is among these.
    del only[resources.DEPLOYMENTS]
    if _linked_trees(state) & trees:
        # Anybody's pods take room on the nodes.
        del only[resources.PODS]
    # For a ClusterQueue that is missing, the names of the others are needed, to suggest one.
    if trees <= queues_by_tree.keys():
        only[resources.CLUSTER_QUEUES] = {queue for tree in trees for queue in queues_by_tree[tree]}
        only[resources.COHORTS] = {
            name for name in state.cohorts if state.hierarchy.root_above(name) in trees
        }
    return Part(replace(state, only=only), namespaces, trees)


def _outline(state: ClusterState) -> object:
    seen = {
        (read, listing.hidden, listing.versions)
        for read, listing in state.listings.items()
        if read.resource != resources.QUEUE_VISIBILITY
    }
    return seen, state.kueue.is_down, state.kueue.config, state.kueue.features


def _differences(before: ClusterState, after: ClusterState) -> Iterator[tuple[Resource, Key]]:
    reads = before.listings.keys() | after.listings.keys()
    stirred = (read for read in reads if before.listings.get(read) is not after.listings.get(read))
    for resource in {read.resource for read in stirred}:
        old = before.objects(resource)
        new = after.objects(resource)
        for key in old.keys() | new.keys():
            if (obj := old.get(key)) is not new.get(key) and obj != new.get(key):
                yield resource, key


def _heard_anew(before: ClusterState, after: ClusterState) -> set[str]:
    """Return the namespaces in which a head has said something else."""
    if before.ray is after.ray:
        return set()
    old, new = (state.ray.reports if state.ray else {} for state in (before, after))
    return {key[0] for key in old.keys() | new.keys() if old.get(key) != new.get(key)}


def _under(state: ClusterState, trees: set[str]) -> set[str]:
    return {name for name in state.cluster_queues if state.hierarchy.tree_of(name) in trees}


def _sharing_nodes(state: ClusterState) -> list[str]:
    """Return the ClusterQueues in which Kueue itself places pods."""
    aware = {name for name, flavor in state.flavors.items() if flavor.topology}
    queues = state.cluster_queues.values() if aware else ()
    return [queue.name for queue in queues if aware.intersection(queue.flavors)]


def _linked_trees(state: ClusterState) -> set[str]:
    """Return the trees that bear on each other, though they have no Cohort in common."""
    queues = state.cluster_queues if state.config.blocks_admission else _sharing_nodes(state)
    return set(map(state.hierarchy.tree_of, queues))


def _links(state: ClusterState) -> dict[_Node, set[_Node]]:
    uses = {(queue.namespace, queue.cluster_queue) for queue in state.local_queues.values()}
    # Work keeps its quota when its LocalQueue is deleted.
    for workload in state.workloads_as_stored:
        if workload.admitting_queue:
            uses.add((workload.namespace, workload.admitting_queue))
    edges = [
        (_Node(namespace), _Node(tree=state.hierarchy.tree_of(queue))) for namespace, queue in uses
    ]
    edges += pairwise(_Node(tree=tree) for tree in sorted(_linked_trees(state)))
    links: dict[_Node, set[_Node]] = {}
    for one, other in edges:
        links.setdefault(one, set()).add(other)
        links.setdefault(other, set()).add(one)
    return links
