"""What the difference between two states can touch, and the parts that can be judged alone."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.resources import Resource
from raykueue.kueue.workloads import read_workload
from raykueue.ray.pods import takes_room
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key

_LINKS = (*resources.QUEUEABLE, resources.PODS, resources.JOBS, resources.EVENTS)
_OF_A_NAMESPACE = (resources.LOCAL_QUEUES, resources.LIMIT_RANGES, resources.QUEUE_VISIBILITY)
_OF_KUEUE = (resources.DEPLOYMENTS, resources.CONFIG_MAPS, resources.MUTATING_WEBHOOKS)


class Touched(Struct):
    everything: bool = False
    # Those in which some piece of work has changed, and those in which all of it may have.
    namespaces: set[str] = set()
    whole_namespaces: set[str] = set()
    # The cohort trees whose waiting work may fare otherwise.
    trees: set[str] = set()


class Part(NamedTuple):
    """Namespaces and cohort trees that bear on no others."""

    # It has no object of any other part.
    state: ClusterState
    namespaces: set[str]
    trees: set[str]


def touched_between(before: ClusterState, after: ClusterState) -> Touched:
    if _outline(before) != _outline(after):
        return Touched(everything=True)
    found, queues = Touched(), set[str]()
    for resource, key in _differences(before, after):
        if resource in _LINKS:
            found.namespaces.add(key[0])
            was, is_now = (
                takes_room(each.get(resource, key[1], key[0])) for each in (before, after)
            )
            queues.update(_sharing_nodes(after) if was != is_now else ())
        elif resource == resources.WORKLOADS:
            found.namespaces.add(key[0])
            queues.update(
                each.cluster_queue_name(workload)
                for each in (before, after)
                if (obj := each.get(resource, key[1], key[0])) and (workload := read_workload(obj))
            )
        elif resource in (*_OF_A_NAMESPACE, resources.NAMESPACES):
            found.whole_namespaces.add(key[0] or key[1])
        elif resource == resources.CLUSTER_QUEUES:
            queues.add(key[1])
        elif resource == resources.COHORTS:
            queues.update(*(_under(each, {each.root_above(key[1])}) for each in (before, after)))
        elif resource == resources.NODES:
            queues.update(_sharing_nodes(after))
        elif resource not in _OF_KUEUE:
            return Touched(everything=True)
    for state in (before, after) if found.whole_namespaces else ():
        queues.update(
            name for name, its in state.submitters.items() if its & found.whole_namespaces
        )
    if queues:
        # A queue that has left a tree changes it as much as one that joins.
        queues |= _under(before, set(map(before.tree_of, queues)))
        found.trees = set(map(after.tree_of, queues))
        if found.trees & (linked := _linked_trees(after)):
            found.trees |= linked
    found.namespaces |= found.whole_namespaces
    return found


def parts_of(
    state: ClusterState, namespaces: Iterable[str], trees: Iterable[str]
) -> Iterator[Part]:
    """Those that have any of these namespaces or trees."""
    # A namespace is a node with an empty tree, and a tree one with an empty namespace.
    left = {(each, "") for each in namespaces} | {("", each) for each in trees}
    links, queues = _links(state) if left else {}, dict[str, list[str]]()
    for name in state.cluster_queues if left else ():
        queues.setdefault(state.tree_of(name), []).append(name)
    while left:
        found, stack = set[Key](), [min(left)]
        while stack:
            if (node := stack.pop()) not in found:
                found.add(node)
                stack += links.get(node, ())
        left -= found
        own, its = ({node[n] for node in found} - {""} for n in (0, 1))
        only = dict.fromkeys((*_LINKS, *_OF_A_NAMESPACE, resources.WORKLOADS), own)
        if _linked_trees(state) & its:
            # Anybody's pods take room on the nodes.
            del only[resources.PODS]
        # For a ClusterQueue that is missing, the names of the others are needed, to suggest one.
        if its <= queues.keys():
            only[resources.CLUSTER_QUEUES] = {name for tree in its for name in queues[tree]}
            only[resources.COHORTS] = {it for it in state.cohorts if state.root_above(it) in its}
        yield Part(replace(state, only=only), own, its)


def _outline(state: ClusterState) -> object:
    seen = {
        (read, each.hidden, each.versions)
        for read, each in state.listings.items()
        if read.resource != resources.QUEUE_VISIBILITY
    }
    return seen, state.kueue.is_down, state.kueue.config, state.kueue.features


def _differences(before: ClusterState, after: ClusterState) -> Iterator[tuple[Resource, Key]]:
    reads = before.listings.keys() | after.listings.keys()
    stirred = (it for it in reads if before.listings.get(it) is not after.listings.get(it))
    for resource in {each.resource for each in stirred}:
        old, new = before.objects(resource), after.objects(resource)
        for key in old.keys() | new.keys():
            if (obj := old.get(key)) is not new.get(key) and obj != new.get(key):
                yield resource, key


def _under(state: ClusterState, trees: set[str]) -> set[str]:
    return {name for name in state.cluster_queues if state.tree_of(name) in trees}


def _sharing_nodes(state: ClusterState) -> list[str]:
    """The ClusterQueues in which Kueue itself places pods."""
    aware = {name for name, each in state.flavors.items() if each.topology}
    queues = state.cluster_queues.values() if aware else ()
    return [each.name for each in queues if aware.intersection(each.flavors)]


def _linked_trees(state: ClusterState) -> set[str]:
    """Those that bear on each other, though they have no Cohort in common."""
    queues = state.cluster_queues if state.config.blocks_admission else _sharing_nodes(state)
    return set(map(state.tree_of, queues))


def _links(state: ClusterState) -> dict[Key, set[Key]]:
    pairs = {(each.namespace, each.cluster_queue) for each in state.local_queues.values()}
    # Work keeps its quota when its LocalQueue is deleted.
    pairs |= {
        (it.namespace, it.admitting_queue) for it in state.workloads_as_stored if it.admitting_queue
    }
    edges = [((namespace, ""), ("", state.tree_of(queue))) for namespace, queue in pairs]
    linked = sorted(_linked_trees(state))
    edges += ((("", linked[0]), ("", each)) for each in linked[1:])
    links: dict[Key, set[Key]] = {}
    for one, other in edges:
        links.setdefault(one, set()).add(other)
        links.setdefault(other, set()).add(one)
    return links
