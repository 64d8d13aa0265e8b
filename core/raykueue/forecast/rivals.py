"""Pod sets of one Workload that take each other's flavor, as Kueue serves them in order."""

from raykueue.scheduler.assigning.assignment import Assignment
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.obstacles import Obstacle, Rival


def with_rivals(queue: QueueNode, failed: Assignment, idle: Assignment) -> list[Obstacle]:
    """Return its obstacles, and first any flavor that is too small only for being shared."""
    found = [lack._replace(rivals=_rivals(queue, lack, failed, idle)) for lack in failed.obstacles]
    if any(lack.shortfall and not _exceeds_maximum(lack) for lack in found):
        return found
    return sorted(found, key=lambda lack: not lack.rivals)


def _exceeds_maximum(lack: Obstacle) -> bool:
    return bool(lack.shortfall and (lack.shortfall.requested or 0) > (lack.shortfall.maximum or 0))


def _rivals(
    queue: QueueNode, lack: Obstacle, failed: Assignment, idle: Assignment
) -> tuple[Rival, ...]:
    resource, flavor = lack.resource, lack.flavor
    has_a_choice = any(
        len(each.flavors) > 1 and flavor in each.flavors for each in queue.spec.groups
    )
    if not (lack.shortfall and has_a_choice and _exceeds_maximum(lack)):
        return ()
    rivals = []
    for name, flavors in failed.flavors.items():
        if flavors.get(resource) == flavor and (amount := failed.requests[name][resource]):
            other = idle.flavors.get(name, {}).get(resource, flavor)
            rivals.append(Rival(name, amount, "" if other == flavor else other))
    own = (lack.shortfall.requested or 0) - sum(rival.amount for rival in rivals)
    return tuple(rivals) if own <= (lack.shortfall.maximum or 0) else ()
