"""The words for topology-aware nodes that have no room, and whose move that is."""

from collections import Counter

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import EDIT, WATCH, Explanation
from raykueue.diagnosis.node_room import Occupants, nodes_left_out, users_in_words
from raykueue.diagnosis.readers import Reader
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import Identity
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.obstacles import Crowd, Obstacle
from raykueue.state.nodes import nodes_in
from raykueue.text import counted, listed

_CAUSE = Cause.TOPOLOGY_UNAVAILABLE
_NODES = "raykueue", "nodes"
_NO_SCALE_UP = "An autoscaler may add nodes, but sees no pod of this until Kueue admits it."


def no_room(snapshot: Snapshot, pod_set: PodSet, obstacle: Obstacle, reader: Reader) -> Explanation:
    lack = (
        f"Pod set {pod_set.name} needs {counted(pod_set.count, 'pod')}{_where(pod_set)}, and the "
        f"nodes of flavor {obstacle.flavor} have room for {obstacle.room}"
    )
    crowd = obstacle.crowd
    if not obstacle.on_empty_nodes:
        others = _other_flavors(crowd, reader) if crowd else ""
        flavor = snapshot.state.flavor(obstacle.flavor)
        left_out = nodes_left_out(nodes_in(snapshot.state), pod_set.spec, flavor)
        return Explanation(_CAUSE, f"{lack} now.{left_out}{others}", WATCH)
    if crowd:
        occupants, users = Occupants(snapshot.state), Counter[Identity]()
        for pod, amount in crowd.unqueued:
            users[reader.identity(occupants.of(pod).owner)] += amount
        named = (
            f" Their {crowd.resource}: {users_in_words(crowd.resource, users)}." if users else ""
        )
        message = (
            f"{lack} now. The end of queued work would not make enough, as pods outside Kueue's "
            f"quota are on them.{named} It waits until those go, or nodes are added."
        )
        return Explanation(_CAUSE, message, _NODES, other_verdict=Verdict.ASK_ADMIN)
    return _unlabelled_nodes(snapshot, obstacle.flavor) or _too_few(
        snapshot, pod_set, obstacle, lack
    )


def _where(pod_set: PodSet) -> str:
    if not (request := pod_set.topology):
        return ""
    where = f" in one {request.level}" if request.required else ""
    for layer in request.slices:
        where += f", with each {layer.size} in one {layer.level}"
    return f"{where}, beside the leader of group {request.group}" if request.group else where


def _other_flavors(crowd: Crowd, reader: Reader) -> str:
    users = Counter[Identity]()
    for workload, amount in crowd.unplaced.items():
        users[reader.identity(workload.owner)] += amount
    if not users:
        return " It waits for pods that Kueue did not place there to end."
    return (
        f" It waits for work of other flavors, which takes {crowd.resource} on the same nodes: "
        f"{users_in_words(crowd.resource, users)}."
    )


def _too_few(snapshot: Snapshot, pod_set: PodSet, obstacle: Obstacle, lack: str) -> Explanation:
    flavor, nodes = snapshot.state.flavor(obstacle.flavor), nodes_in(snapshot.state)
    lack += " even with no work on them."
    if left_out := nodes_left_out(nodes, pod_set.spec, flavor):
        message = (
            f"{lack}{left_out} An admin can bring nodes back or add some, or it can ask for less."
        )
    elif not nodes.of(flavor):
        message = f"Flavor {flavor.name} has no node, so an admin has to add some. {_NO_SCALE_UP}"
    elif not nodes.suiting(pod_set.spec, flavor):
        message = (
            f"No node of flavor {flavor.name} suits the node selector, affinity and tolerations of "
            f"pod set {pod_set.name}. Change those, or have an admin add nodes. {_NO_SCALE_UP}"
        )
        return Explanation(_CAUSE, message, EDIT, other_verdict=Verdict.CHANGE_JOB)
    else:
        wider = (
            ", or for a wider topology" if pod_set.topology and pod_set.topology.required else ""
        )
        message = (
            f"{lack} Ask for fewer or smaller pods{wider}, or have an admin add nodes. "
            f"{_NO_SCALE_UP}"
        )
        return Explanation(_CAUSE, message, EDIT, other_verdict=Verdict.CHANGE_JOB)
    return Explanation(_CAUSE, message, _NODES, other_verdict=Verdict.ASK_ADMIN)


def _unlabelled_nodes(snapshot: Snapshot, name: str) -> Explanation | None:
    """Kueue leaves a node out of a topology unless it has the label of every level."""
    flavor = snapshot.state.flavor(name)
    levels = snapshot.topologies.levels_of(flavor)
    if not levels or snapshot.topologies.tree(flavor).leaves:
        return None
    lacking = [
        [level for level in levels if level not in host.node.labels]
        for host in nodes_in(snapshot.state).of(flavor)
    ]
    if not lacking:
        return None
    on_none = [level for level in levels if all(level in missing for missing in lacking)]
    lack = f"the label {listed(on_none)}" if on_none else f"all the labels {listed(levels)}"
    message = (
        f"No node of flavor {name} has {lack}, which Topology {flavor.topology} names, so Kueue "
        f"places nothing on its {counted(len(lacking), 'node')}. An admin can label them, or "
        "correct the Topology."
    )
    step = "get", "nodes", "-L", ",".join(levels)
    return Explanation(Cause.TOPOLOGY_UNAVAILABLE, message, step, other_verdict=Verdict.ASK_ADMIN)
