"""Nodes for an assignment that has its flavors, where those are topology-aware."""

from collections import Counter
from collections.abc import Iterator, Sequence

from raykueue.causes import Cause
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor
from raykueue.kueue.pod_sets import PodSet, in_groups
from raykueue.scheduler.assigning.assignment import Assignment, Mode
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.topology.domains import LeafKey
from raykueue.scheduler.topology.topologies import Request


def require_nodes(snapshot: Snapshot, queue: QueueNode, assignment: Assignment) -> None:
    """Lower the assignment's mode if its pods find no nodes now, or would find none ever."""
    if assignment.mode == Mode.FIT:
        if not (crowded := place_pods(snapshot, queue, assignment)):
            return
        assignment.mode, assignment.obstacles = Mode.PREEMPT, [crowded]
    if too_large := place_pods(snapshot, queue, assignment, as_if_empty=True):
        assignment.mode, assignment.obstacles = Mode.NO_FIT, [too_large]
    # Any work on those nodes may be in the way, whichever resource it is that lacks quota.
    for pod_set, _ in _to_place(snapshot, queue, assignment):
        for resource, flavor in assignment.flavors[pod_set.name].items():
            assignment.lacking.add(FlavorResource(flavor, resource))


def without_one_topology(
    snapshot: Snapshot, queue: QueueNode, assignment: Assignment
) -> Obstacle | None:
    """Return an obstacle unless each pod set to place has just one topology-aware flavor."""
    state = snapshot.state
    may_mix = state.kueue.features.has(Feature.MIXES_TOPOLOGY_FLAVORS)
    for pod_set in assignment.pod_sets:
        chosen = sorted(set(assignment.flavors[pod_set.name].values()))
        if not (pod_set.count and (pod_set.topology or queue.has_only_topology)):
            continue
        counted = [name for name in chosen if state.flavor(name).topology or not may_mix]
        is_led = not chosen and pod_set.topology and pod_set.topology.group
        if len(counted) != 1 and not is_led and state.flavors.keys() >= set(chosen):
            return Obstacle(Cause.TOPOLOGY_MISMATCH, pod_set, details=tuple(counted))
    return None


def place_pods(
    snapshot: Snapshot, queue: QueueNode, assignment: Assignment, *, as_if_empty: bool = False
) -> Obstacle | None:
    """Fill in the assignment's placements, or else return what is in their way."""
    topologies = snapshot.topologies
    assignment.placements = {}
    assignment.node_usage = node_usage = Counter[tuple[LeafKey, str]]()
    for request in grouped_requests(_to_place(snapshot, queue, assignment)):
        flavor = request.flavor.name
        placed = topologies.place(request, assignment.node_usage, as_if_empty=as_if_empty)
        if isinstance(placed, int):
            assignment.placements = {}
            assignment.node_usage = {}
            cause = Cause.TOPOLOGY_UNAVAILABLE
            return Obstacle(cause, request.workers, flavor, room=placed, on_empty_nodes=as_if_empty)
        for pod_set in filter(None, [request.workers, request.leader]):
            if placement := placed[pod_set.name]:
                assignment.placements[pod_set.name] = placement
                usage = topologies.usage_of(flavor, placement, topologies.per_pod(pod_set))
                node_usage.update(usage)
    return None


def grouped_requests(pod_sets: Sequence[tuple[PodSet, ResourceFlavor]]) -> Iterator[Request]:
    """Yield a request for each group. Of its two pod sets, the smaller is the leader."""
    for group in in_groups([pod_set for pod_set, _ in pod_sets]):
        workers, *leaders = sorted(group.values(), key=lambda pod_set: -pod_set.count)
        yield Request(pod_sets[min(group)][1], workers, leaders[0] if leaders else None)


def _to_place(
    snapshot: Snapshot, queue: QueueNode, assignment: Assignment
) -> list[tuple[PodSet, ResourceFlavor]]:
    state = snapshot.state
    places_empty = not state.kueue.features.has(Feature.SKIPS_EMPTY_POD_SETS)
    requests = [
        (pod_set, flavor)
        for group in in_groups(assignment.pod_sets)
        # A leader that asks for nothing goes with its workers.
        for name in {
            name for member in group.values() for name in assignment.flavors[member.name].values()
        }
        if snapshot.places_at_once(queue, flavor := state.flavor(name))
        for pod_set in group.values()
        if pod_set.count or places_empty
    ]
    return sorted(requests, key=lambda request: request[1].name)
