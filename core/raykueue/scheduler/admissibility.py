"""What stands between a namespace and quota, whatever the job."""

from raykueue import resources
from raykueue.causes import Cause
from raykueue.kueue.local_queues import LocalQueue
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.snapshot import QueueNode, Snapshot
from raykueue.state.cluster_state import ClusterState

# An admin stops a queue for a while. The other faults last until someone puts them right.
PASSING = (Cause.LOCAL_QUEUE_STOPPED, Cause.CLUSTER_QUEUE_STOPPED, Cause.CLUSTER_QUEUE_INACTIVE)


def queue_obstacle(
    state: ClusterState, snapshot: Snapshot, namespace: str, name: str
) -> Obstacle | None:
    """None if there is none, or none that this user can see."""
    if not (queue := state.local_queues.get((namespace, name))):
        is_missing = state.sees(resources.LOCAL_QUEUES, namespace)
        return Obstacle(Cause.LOCAL_QUEUE_MISSING) if is_missing else None
    if queue.stopped:
        return Obstacle(Cause.LOCAL_QUEUE_STOPPED)
    if not (node := snapshot.queues.get(queue.cluster_queue)):
        return _unseen_cluster_queue(state, queue)
    obstacle = _inactivity(state, node)
    if not obstacle and state.namespace_matches(namespace, node.spec.namespace_selector) is False:
        return Obstacle(Cause.NAMESPACE_NOT_SELECTED)
    return obstacle


def _inactivity(state: ClusterState, node: QueueNode) -> Obstacle | None:
    queue = node.spec
    reason = queue.inactive.reason if queue.inactive else ""
    if queue.stopped:
        return Obstacle(Cause.CLUSTER_QUEUE_STOPPED)
    missing = tuple(each for each in queue.flavors if each not in state.flavors)
    if missing and state.sees(resources.FLAVORS):
        return Obstacle(Cause.FLAVOR_MISSING, details=missing)
    if missing and reason == "FlavorNotFound":
        return Obstacle(Cause.FLAVOR_MISSING)
    # Those two reasons were just ruled out, so a condition that gives one is stale.
    if queue.deleting or (queue.inactive and reason not in ("Stopped", "FlavorNotFound")):
        return Obstacle(Cause.CLUSTER_QUEUE_INACTIVE)
    return Obstacle(Cause.COHORT_CYCLE, details=node.cycle) if node.cycle else None


def _unseen_cluster_queue(state: ClusterState, queue: LocalQueue) -> Obstacle | None:
    reason = queue.inactive.reason if queue.inactive else ""
    if state.sees(resources.CLUSTER_QUEUES) or reason == "ClusterQueueDoesNotExist":
        return Obstacle(Cause.CLUSTER_QUEUE_MISSING)
    return Obstacle(Cause.CLUSTER_QUEUE_INACTIVE) if reason == "ClusterQueueIsInactive" else None
