"""Idle quota on a flavor that a queue does not list, where listing it would help."""

from collections import Counter

from raykueue.causes import Verdict
from raykueue.diagnosis.explanation import Explanation
from raykueue.diagnosis.node_room import pack
from raykueue.k8s.quantities import readable_amount
from raykueue.kueue.flavors import ResourceFlavor, matches_affinity, untolerated_taint
from raykueue.kueue.pod_sets import PodSet
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.topology.topologies import Request
from raykueue.state.nodes import nodes_in


def with_unlisted_flavor(
    snapshot: Snapshot, queue: QueueNode, pod_set: PodSet, obstacle: Obstacle, found: Explanation
) -> Explanation:
    resource, shortfall = obstacle.resource, obstacle.shortfall
    wanted = max(pod_set.usage.get(resource, 0), 1)
    for key in queue.unlisted:
        flavor = snapshot.state.flavor(key.flavor)
        if key.resource != resource or (idle := queue.root.available(key)) < wanted:
            continue
        if not _may_use(snapshot, queue, pod_set, flavor):
            continue
        nodes = nodes_in(snapshot.state)
        if nodes.are_known and not _has_room(snapshot, pod_set, flavor, obstacle.flavor):
            continue
        if nodes.are_known and resource in pod_set.per_pod:
            idle = min(idle, sum(host.free.get(resource, 0) for host in nodes.of(flavor)))
        unseen = "" if nodes.are_known and nodes.sees_pods else ", if its nodes have the room"
        message = (
            f"{found.message} Cohort {queue.root.name} has {readable_amount(resource, idle)} idle "
            f"{resource} on flavor {flavor.name}, which ClusterQueue {queue.name} does not list, "
            f"and so cannot borrow. An admin can list it with a nominalQuota of 0{unseen}."
        )
        # Where not one pod would fit, no smaller job helps.
        if shortfall and (shortfall.maximum or 0) * pod_set.count < wanted:
            step = "edit", f"clusterqueue/{queue.name}"
            return found._replace(message=message, step=step, other_verdict=Verdict.ASK_ADMIN)
        return found._replace(message=message)
    return found


def _may_use(snapshot: Snapshot, queue: QueueNode, pod_set: PodSet, flavor: ResourceFlavor) -> bool:
    if not matches_affinity(pod_set.spec, flavor) or untolerated_taint(pod_set.spec, flavor):
        return False
    if not snapshot.has_topologies:
        return True
    if pod_set.topology:
        return bool(flavor.topology) and snapshot.topologies.suits(flavor, pod_set.topology)
    # Beside other flavors, a topology-aware one takes only pods that ask for a topology.
    return not flavor.topology or queue.has_only_topology


def _has_room(snapshot: Snapshot, pod_set: PodSet, flavor: ResourceFlavor, own: str) -> bool:
    nodes = nodes_in(snapshot.state)
    # The same nodes under another name have nothing more to give.
    if own and nodes.of(flavor) == nodes.of(snapshot.state.flavor(own)):
        return False
    if flavor.topology and snapshot.topologies.can_place_on(flavor):
        placed = snapshot.topologies.place(Request(flavor, pod_set), {}, as_if_empty=False)
        if isinstance(placed, int):
            return False
    rooms = (Counter(host.free) for host in nodes.suiting(pod_set.spec, flavor))
    return pack(pod_set.per_pod, pod_set.count, rooms) == pod_set.count
