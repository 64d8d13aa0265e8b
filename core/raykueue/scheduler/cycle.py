"""One scheduling cycle over the heads of a cohort tree's queues (`pkg/scheduler/scheduler.go`)."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from enum import Enum, auto

from msgspec import Struct

from raykueue.causes import Cause
from raykueue.kueue.cluster_queues import Policy
from raykueue.kueue.features import Feature
from raykueue.scheduler.fair_sharing import share_of
from raykueue.scheduler.flavor_assigner import Assignment, FlavorAssigner, Mode
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.quota_tree import ResourceNode, Usage
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import WorkloadInfo


class Outcome(Enum):
    ADMITTED = auto()
    PREEMPTING = auto()
    # It fitted when the cycle began, and another went first.
    SKIPPED = auto()
    INADMISSIBLE = auto()


class Entry(Struct, eq=False):
    info: WorkloadInfo
    assignment: Assignment
    outcome: Outcome = Outcome.INADMISSIBLE
    # Why it was skipped.
    obstacle: Obstacle | None = None


_Standings = dict[ResourceNode, tuple[Entry, tuple[object, ...]]]


def run_cycle(snapshot: Snapshot, entries: Sequence[Entry]) -> list[Entry]:
    """The entries in the order that they were served, with their outcomes. Nothing is changed."""
    served: list[Entry] = []
    victims: dict[WorkloadInfo, None] = {}
    with ExitStack() as taken:
        for entry in _in_order(snapshot, entries):
            assignment = entry.assignment
            has_quota, has_nodes = (
                _fits(snapshot, entry, victims) if assignment.mode != Mode.NO_FIT else (False, True)
            )
            if has_quota and not has_nodes:
                # Another head took those nodes, so it looks for others of the same flavors.
                assignment = entry.assignment = FlavorAssigner(snapshot, entry.info).again(
                    assignment
                )
                has_quota, has_nodes = _fits(snapshot, entry, victims)
            own = [target.victim for target in assignment.targets]
            if not assignment.is_workable:
                if reserves(entry):
                    taken.enter_context(
                        snapshot.reserving(
                            entry.info.queue, _reservation(entry), assignment.node_usage
                        )
                    )
            elif has_quota and has_nodes and victims.keys().isdisjoint(own):
                victims |= dict.fromkeys(own)
                taken.enter_context(
                    snapshot.reserving(entry.info.queue, assignment.usage, assignment.node_usage)
                )
                entry.outcome = Outcome.PREEMPTING if own else Outcome.ADMITTED
            else:
                entry.outcome, entry.obstacle = Outcome.SKIPPED, _overtaken(entry, served)
            served.append(entry)
    return served


def reserves(entry: Entry) -> bool:
    """A head that waits for its own quota keeps borrowers from it, unless it can evict any."""
    can_reclaim = entry.info.queue.spec.preemption.reclaim_within_cohort == Policy.ANY
    return entry.assignment.mode != Mode.NO_FIT and not (
        entry.assignment.is_workable or can_reclaim
    )


def winners(
    snapshot: Snapshot, entries: Sequence[Entry], known: _Standings | None = None
) -> dict[ResourceNode, Entry]:
    """For each node that has an entry beneath it, the one that it would serve first."""
    standings = {} if known is None else known
    best: dict[ResourceNode, Entry] = {entry.info.queue: entry for entry in entries}

    def standing(child: ResourceNode) -> tuple[object, ...]:
        if child not in standings or standings[child][0] is not best[child]:
            standings[child] = best[child], _standing(snapshot, child, best[child])
        return standings[child][1]

    cohorts = {node for each in {it.parent for it in best} if each for node in each.lineage()}
    for cohort in sorted(cohorts, key=lambda each: each.height):
        rivals = [child for child in cohort.children if child in best]
        best[cohort] = best[min(rivals, key=standing) if rivals[1:] else rivals[0]]
    return best


def _standing(snapshot: Snapshot, child: ResourceNode, entry: Entry) -> tuple[object, ...]:
    """Among the child's siblings. Lower goes first."""
    info, assignment, features = entry.info, entry.assignment, snapshot.state.kueue.features
    # Kueue leaves a tie to chance, and its message shows who lost.
    lost = "no longer fits after processing" in info.workload.message
    priority = info.priority * features.has(Feature.PRIORITY_SORTING_WITHIN_COHORT)
    last = -priority, info.queued_at, lost, info.workload.uid
    if not snapshot.state.fair_sharing:
        return assignment.borrowing, *last
    # A share counts as it would be with the entry admitted.
    with snapshot.reserving(info.queue, assignment.usage, {}):
        borrows = any(size > 0 and child.borrowed(key) for key, size in assignment.usage.items())
        return (
            borrows and features.has(Feature.PRIORITIZES_NON_BORROWING),
            share_of(child).rank,
            *last,
        )


def _in_order(snapshot: Snapshot, entries: Sequence[Entry]) -> Iterator[Entry]:
    """Each is chosen only once the one before has been served, as that moves the shares."""
    left, standings = list(entries), _Standings()
    if left[1:] and not snapshot.state.fair_sharing:
        left.sort(key=lambda each: _standing(snapshot, each.info.queue, each))
    while any(each.assignment.is_workable for each in left):
        is_sorted = not (left[1:] and snapshot.state.fair_sharing)
        entry = (
            left[0] if is_sorted else winners(snapshot, left, standings)[left[0].info.queue.root]
        )
        left.remove(entry)
        yield entry
        for node in entry.info.queue.lineage():
            standings.pop(node, None)
    # These can neither start nor keep anything from starting.
    yield from left


def _fits(snapshot: Snapshot, entry: Entry, victims: dict[WorkloadInfo, None]) -> tuple[bool, bool]:
    assignment, queue = entry.assignment, entry.info.queue
    leaving = [*victims, *(each.victim for each in assignment.targets), entry.info.replaces]
    with snapshot.without(filter(None, dict.fromkeys(leaving))):
        has_quota = all(size <= queue.available(key) for key, size in assignment.usage.items())
        return has_quota, snapshot.topologies.has_room_for(assignment.node_usage)


def _reservation(entry: Entry) -> Usage:
    queue, reserved = entry.info.queue, {}
    for key, size in entry.assignment.usage.items():
        nominal, limit, _ = queue.quota(key)
        unused = nominal - queue.usage.get(key, 0)
        if not entry.assignment.borrowing:
            reserved[key] = max(0, min(size, unused))
        else:
            reserved[key] = size if limit is None else min(size, unused + limit)
    return reserved


def _overtaken(entry: Entry, served: Sequence[Entry]) -> Obstacle:
    wanted = entry.assignment.usage.keys()
    rivals = [each for each in served if not wanted.isdisjoint(each.assignment.usage)]
    if blocked := next(filter(reserves, rivals), None):
        return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD, blocker=blocked.info.workload)
    first = next(
        (each for each in rivals if each.outcome in (Outcome.ADMITTED, Outcome.PREEMPTING)), None
    )
    return Obstacle(Cause.WAITING_FOR_QUOTA, blocker=first.info.workload if first else None)
