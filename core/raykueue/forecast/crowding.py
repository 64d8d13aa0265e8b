"""Whether work that finds no room on topology-aware nodes will have some in time.

Kueue's own test of an empty cluster leaves on the nodes every pod that it did not place. So it
says the same of nodes that other flavors' work fills as of nodes that are too small.
"""

from collections import Counter

from msgspec.structs import replace

from raykueue.causes import Verdict
from raykueue.kueue.pod_sets import scaled
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.assigning.assignment import Against, Assignment, Mode
from raykueue.scheduler.assigning.flavor_assigner import FlavorAssigner
from raykueue.scheduler.assigning.node_placement import place_pods
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.obstacles import Crowd, Obstacle
from raykueue.scheduler.topology.topologies import Request
from raykueue.scheduler.topology.unplaced import Stay


def with_the_nodes(snapshot: Snapshot, info: WorkloadInfo, today: Obstacle) -> Obstacle:
    """Return what is really in the way of work that its quota could hold.

    That is `on_empty_nodes` only if the end of all queued work would not make room.
    """
    topologies, queue = snapshot.topologies, info.queue
    attempts = FlavorAssigner(snapshot, info, Against.IDLE_CLUSTER).attempts()
    ways, lacks = [], []
    for way in (_at_its_smallest(attempt) for attempt in attempts if attempt.mode == Mode.FIT):
        if not (lack := place_pods(snapshot, queue, way, as_if_empty=True)):
            if not today.on_empty_nodes:
                return today
            return _on_flavors_of(snapshot, info, way) or today._replace(on_empty_nodes=False)
        ways.append(way)
        lacks.append(lack)
    for stay in Stay:
        with topologies.emptied_of(stay):
            left = [place_pods(snapshot, queue, way, as_if_empty=True) for way in ways]
        if None in left:
            way, lack = ways[left.index(None)], lacks[left.index(None)]
            if stay == Stay.UNTIL_ITS_END and today.shortfall:
                return today
            now = place_pods(snapshot, queue, way)
            return lack._replace(
                room=now.room if now and now.pod_set is lack.pod_set else lack.room,
                on_empty_nodes=stay == Stay.UNKNOWN,
                crowd=crowd_in_way(snapshot, lack, stay),
            )
    return max(filter(None, left), key=lambda lack: lack.room, default=today)


def crowd_in_way(snapshot: Snapshot, lack: Obstacle, gone: Stay = Stay.UNTIL_ITS_END) -> Crowd:
    """Count only the nodes that could have a part in it, once such pods have gone."""
    assert lack.pod_set
    topologies = snapshot.topologies
    with topologies.emptied_of(gone):
        free = topologies.could_take(Request(snapshot.state.flavor(lack.flavor), lack.pod_set))
    sizes = {**topologies.per_pod(lack.pod_set), "pods": 1}
    resource = min(
        (name for name, size in sizes.items() if size),
        key=lambda name: (sum(has[name] // sizes[name] for has in free.values()), "/" not in name),
    )
    placed, unplaced, unqueued = Counter[Workload](), Counter[Workload](), []
    for queue in snapshot.queues.values():
        for holder in snapshot.holders_in(queue):
            usage = holder.admission.node_usage if holder.admission else {}
            for (key, name), size in usage.items():
                if name == resource and key in free:
                    placed[holder.workload] += size
    for pod, workload, stay, leaves, taken in topologies.unplaced.every:
        if leaves.get(lack.flavor) not in free or not taken.get(resource):
            continue
        if workload in topologies.unplaced.by_holder:
            unplaced[workload] += taken[resource]
        elif stay == Stay.UNKNOWN:
            unqueued.append((pod, taken[resource]))
    return Crowd(resource, +placed, unplaced, unqueued)


def unplaced_work_near(snapshot: Snapshot, root: ResourceNode) -> list[Workload]:
    """Return the work of any tree that has pods on its nodes, which Kueue did not place."""
    flavors = {name for queue in root.queues if queue.has_topology for name in queue.spec.flavors}
    return snapshot.topologies.unplaced.holders_on(flavors) if flavors else []


def _at_its_smallest(attempt: Assignment) -> Assignment:
    pod_sets = [
        each if each.min_count is None else scaled(each, min(each.count, each.min_count))
        for each in attempt.pod_sets
    ]
    return replace(attempt, pod_sets=pod_sets)


def _on_flavors_of(snapshot: Snapshot, info: WorkloadInfo, way: Assignment) -> Obstacle | None:
    """Return what it waits for on flavors whose nodes could hold it."""
    if crowded := place_pods(snapshot, info.queue, way):
        return crowded
    for attempt in FlavorAssigner(snapshot, info, Against.FREE_QUOTA).attempts():
        for lack in attempt.obstacles:
            is_of_the_way = (lack.flavor, lack.resource) in way.usage
            if is_of_the_way and lack.cause.verdict == Verdict.WAIT:
                return lack
    return None
