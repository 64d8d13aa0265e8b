"""The words for a lack of quota, and for the limit behind it."""

from raykueue.causes import Cause
from raykueue.k8s.quantities import readable_amount
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.obstacles import Obstacle
from raykueue.text import listed

_MOST_NAMED = 3


def short_of_quota(snapshot: Snapshot, queue: QueueNode, obstacle: Obstacle) -> str:
    shortfall, pod_set = obstacle.shortfall, obstacle.pod_set
    assert shortfall
    assert pod_set
    key, size = FlavorResource(shortfall.flavor, shortfall.resource), shortfall.requested or 0
    requested, available, maximum = (
        readable_amount(key.resource, amount or 0) for amount in shortfall[2:]
    )
    needs = f"It needs {requested} {key.resource} of flavor {key.flavor}"
    is_over = size > (shortfall.maximum or 0)
    if obstacle.cause == Cause.WAITING_FOR_QUOTA and not is_over:
        return (
            f"{needs}. ClusterQueue {queue.name} can use up to {maximum}, and has {available} free "
            f"now.{_binding_limit(queue, key, size, is_for_now=True)}"
        )
    if obstacle.cause == Cause.WAITING_FOR_QUOTA:
        return _until_it_spreads(snapshot, queue, obstacle, requested, maximum)
    limit = _binding_limit(queue, key, size, is_for_now=False)
    even = ", even by borrowing" if queue.parent and not limit else ""
    message = f"{needs}, and ClusterQueue {queue.name} can never have more than {maximum}{even}."
    own = pod_set.usage.get(key.resource, pod_set.count)
    room = (shortfall.maximum or 0) - size + own
    if own and (most := room * pod_set.count // own) > 0:
        message += (
            f" That is room for {most} of the {pod_set.count} pods in pod set {pod_set.name}."
        )
    return message + limit + (f" {_taken_first(obstacle)}" if obstacle.rivals else "")


def rivals_in_words(obstacle: Obstacle) -> str:
    return listed(rival.name for rival in obstacle.rivals)


def _taken_first(obstacle: Obstacle) -> str:
    assert obstacle.pod_set
    taken = readable_amount(obstacle.resource, sum(rival.amount for rival in obstacle.rivals))
    return (
        f"Kueue gives the pod sets their flavors in order, so {rivals_in_words(obstacle)} takes "
        f"{taken} {obstacle.resource} of flavor {obstacle.flavor}, which pod set "
        f"{obstacle.pod_set.name} needs."
    )


def _until_it_spreads(
    snapshot: Snapshot, queue: QueueNode, obstacle: Obstacle, requested: str, maximum: str
) -> str:
    only = f"ClusterQueue {queue.name} can use only {maximum}"
    if not (moved := next((rival for rival in obstacle.rivals if rival.other_flavor), None)):
        return (
            f"With what is free now, its pods would need {requested} {obstacle.resource} of flavor "
            f"{obstacle.flavor}, and {only}. They fit once other work ends, and some of them can "
            "go on another flavor."
        )
    name, _, other = moved
    own = snapshot.state.flavor(obstacle.flavor).node_labels
    labels = snapshot.state.flavor(other).node_labels
    # A selector rules a flavor out only by a label that the flavor has, with another value.
    if key := next((key for key in labels if own.get(key, labels[key]) != labels[key]), None):
        fix = f" The node selector {key}={labels[key]} would keep {name} there."
    elif queue.spec.flavors.index(other) > queue.spec.flavors.index(obstacle.flavor):
        fix = f" An admin can list {other} before {obstacle.flavor}, so that {name} tries it first."
    else:
        fix = ""
    return (
        f"{_taken_first(obstacle)} Together they need {requested}, and {only}. They fit once "
        f"other work ends, with {name} on flavor {other}.{fix}"
    )


def _binding_limit(queue: QueueNode, key: FlavorResource, size: int, *, is_for_now: bool) -> str:
    """Name a borrowing or lending limit only where it keeps back quota that is there."""

    def reach(node: ResourceNode) -> int:
        return node.headroom(key) if is_for_now else node.maximum.get(key, 0)

    def kept_by(node: ResourceNode) -> int:
        return node.local_available(key) if is_for_now else node.local.get(key, 0)

    def amount(number: int) -> str:
        return readable_amount(key.resource, number)

    for node in queue.lineage():
        if not (node.parent and key in node.borrowing_limits):
            continue
        if (beyond := kept_by(node) + reach(node.parent) - max(0, reach(node))) > 0:
            whose = "its" if node is queue else f"Cohort {node.name}'s"
            has = "more free" if is_for_now else "more"
            return (
                f" The cap is {whose} borrowingLimit of {amount(node.borrowing_limits[key])}, "
                f"though Cohort {node.parent.name} has {amount(beyond)} {has}."
            )
    above = set(queue.lineage())
    kept = {node: kept_by(node) for node in queue.root.keepers if node not in above}
    if not (total := sum(kept.values())) or min(reach(queue) + total, queue.ceiling(key)) < size:
        return ""
    names = listed((f"{node.kind} {node.name}" for node in kept if kept[node]), _MOST_NAMED)
    more = "idle" if is_for_now else "more"
    return f" The lendingLimit of {names} keeps back {amount(total)} {more} {key.resource}."
