"""This module finds nodes for an assignment that has its flavors, where those are
topology-aware.
"""

from collections import Counter

from raykueue.causes import Cause
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.flavors import ResourceFlavor
from raykueue.kueue.pod_sets import PodSet
from raykueue.scheduler.assignment import Assignment, Mode
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.quota_tree import QueueNode
from raykueue.scheduler.snapshot import Snapshot


def require_nodes(snapshot: Snapshot, queue: QueueNode, assignment: Assignment) -> None:
    """This lowers the assignment's mode if its pods find no nodes now, or would find none ever."""
    if assignment.mode == Mode.FIT:
        if not (crowded := place_pods(snapshot, queue, assignment)):
            return
        assignment.mode, assignment.obstacles = Mode.PREEMPT, [crowded]
    if too_large := place_pods(snapshot, queue, assignment, as_if_empty=True):
        assignment.mode, assignment.obstacles = Mode.NO_FIT, [too_large]
    # Any work on those nodes may be in the way, whichever resource it is that lacks quota.
    for pod_set, _ in _topology_requests(snapshot, queue, assignment):
        for resource, flavor in assignment.flavors[pod_set.name].items():
            assignment.lacking.add(FlavorResource(flavor, resource))


def place_pods(
    snapshot: Snapshot, queue: QueueNode, assignment: Assignment, *, as_if_empty: bool = False
) -> Obstacle | None:
    """This fills in the assignment's placements, or else gives what is in their way."""
    topologies = snapshot.topologies
    assignment.placements = {}
    assignment.node_usage = Counter()
    for pod_set, flavor in _topology_requests(snapshot, queue, assignment):
        placed = topologies.place(flavor, pod_set, assignment.node_usage, as_if_empty=as_if_empty)
        if isinstance(placed, int):
            assignment.placements = {}
            assignment.node_usage = Counter()
            cause = Cause.TOPOLOGY_UNAVAILABLE
            return Obstacle(cause, pod_set, flavor.name, room=placed, on_empty_nodes=as_if_empty)
        assignment.placements[pod_set.name] = placed
        assignment.node_usage.update(topologies.usage_of(flavor.name, placed, pod_set.per_pod))
    return None


def _topology_requests(
    snapshot: Snapshot, queue: QueueNode, assignment: Assignment
) -> list[tuple[PodSet, ResourceFlavor]]:
    requests = [
        (pod_set, flavor)
        for pod_set in assignment.pod_sets
        for flavor in map(snapshot.state.flavor, set(assignment.flavors[pod_set.name].values()))
        if pod_set.count and snapshot.places_at_once(queue, flavor)
    ]
    return sorted(requests, key=lambda request: request[1].name)
