"""This is the middle of a cycle: the order of the nominated heads, and what becomes of each."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from enum import Enum, auto

from msgspec import Struct

from raykueue.causes import Cause
from raykueue.kueue.cluster_queues import Policy
from raykueue.kueue.features import Feature
from raykueue.kueue.messages import says_another_went_first
from raykueue.scheduler.assignment import Assignment, Mode
from raykueue.scheduler.fair_sharing import share_of
from raykueue.scheduler.flavor_assigner import FlavorAssigner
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
    # This says why it was skipped.
    obstacle: Obstacle | None = None


# For each node, this has the entry that stands for it, and its rank among its siblings with that.
_KnownRanks = dict[ResourceNode, tuple[Entry, tuple[object, ...]]]


def process_entries(snapshot: Snapshot, entries: Sequence[Entry]) -> list[Entry]:
    """This gives the entries in the order that they were served, each with its outcome.

    What an entry takes is kept from those after it, and the snapshot is then left as it was.
    """
    served: list[Entry] = []
    victims: dict[WorkloadInfo, None] = {}
    with ExitStack() as taken:
        for entry in _in_order(snapshot, entries):
            usage = _process(snapshot, entry, served, victims)
            if usage is not None:
                node_usage = entry.assignment.node_usage
                taken.enter_context(snapshot.reserving(entry.info.queue, usage, node_usage))
            served.append(entry)
    return served


def _process(
    snapshot: Snapshot, entry: Entry, served: Sequence[Entry], victims: dict[WorkloadInfo, None]
) -> Usage | None:
    """This sets the entry's outcome, adds its victims, and gives the quota that it keeps from
    others.
    """
    if entry.assignment.mode == Mode.NO_FIT:
        return None
    if not (entry.assignment.is_workable or entry.assignment.node_usage):
        return _reservation(entry) if _reserves(entry) else None
    has_quota, has_nodes = _fits(snapshot, entry, victims)
    if has_quota and not has_nodes and snapshot.state.kueue.features.has(Feature.TAS_RECOMPUTES):
        # Another head took those nodes, so it looks for others of the same flavors.
        entry.assignment = FlavorAssigner(snapshot, entry.info).again(entry.assignment)
        has_quota, has_nodes = _fits(snapshot, entry, victims)
    if not entry.assignment.is_workable:
        return _reservation(entry) if _reserves(entry) else None
    own_victims = [victim for victim, _ in entry.assignment.targets]
    if not (has_quota and has_nodes and victims.keys().isdisjoint(own_victims)):
        entry.outcome = Outcome.SKIPPED
        entry.obstacle = _who_went_first(entry, served)
        return None
    victims.update(dict.fromkeys(own_victims))
    entry.outcome = Outcome.PREEMPTING if own_victims else Outcome.ADMITTED
    return entry.assignment.usage


def winners(
    snapshot: Snapshot, entries: Sequence[Entry], known: _KnownRanks | None = None
) -> dict[ResourceNode, Entry]:
    """This gives the entry that each node above any would serve first, by Kueue's tournament."""
    ranks = {} if known is None else known
    best: dict[ResourceNode, Entry] = {entry.info.queue: entry for entry in entries}

    def rank(child: ResourceNode) -> tuple[object, ...]:
        if child not in ranks or ranks[child][0] is not best[child]:
            ranks[child] = best[child], _rank(snapshot, child, best[child])
        return ranks[child][1]

    parents = {queue.parent for queue in best if queue.parent}
    cohorts = {cohort for parent in parents for cohort in parent.lineage()}
    for cohort in sorted(cohorts, key=lambda cohort: cohort.height):
        rivals = [child for child in cohort.children if child in best]
        winner = min(rivals, key=rank) if len(rivals) > 1 else rivals[0]
        best[cohort] = best[winner]
    return best


def _rank(snapshot: Snapshot, child: ResourceNode, entry: Entry) -> tuple[object, ...]:
    """This ranks the entry against those of the child's siblings. Lower goes first."""
    info = entry.info
    assignment = entry.assignment
    features = snapshot.state.kueue.features
    priority = info.priority if features.has(Feature.PRIORITY_SORTING_WITHIN_COHORT) else 0
    # Kueue leaves a tie to chance, and its message shows who lost.
    has_lost = says_another_went_first(info.workload.message)
    tie_breakers = -priority, info.queued_at, has_lost, info.workload.uid
    if not snapshot.state.fair_sharing:
        return assignment.borrowing, *tie_breakers
    # A share counts as it would be with the entry admitted.
    with snapshot.reserving(info.queue, assignment.usage, {}):
        borrows = any(size > 0 and child.borrowed(key) for key, size in assignment.usage.items())
        if not features.has(Feature.RANKS_BORROWING_BY_LEVEL):
            borrows = assignment.borrowing > 0
        goes_last = borrows and features.has(Feature.PRIORITIZES_NON_BORROWING)
        return goes_last, share_of(child).rank, *tie_breakers


def _in_order(snapshot: Snapshot, entries: Sequence[Entry]) -> Iterator[Entry]:
    """Each entry is chosen only once the one before has been served, as that moves the shares."""
    left = list(entries)
    ranks = _KnownRanks()
    is_fair = snapshot.state.fair_sharing
    if len(left) > 1 and not is_fair:
        left.sort(key=lambda entry: _rank(snapshot, entry.info.queue, entry))
    while any(entry.assignment.is_workable for entry in left):
        entry = left[0]
        if is_fair and len(left) > 1:
            entry = winners(snapshot, left, ranks)[entry.info.queue.root]
        left.remove(entry)
        yield entry
        for node in entry.info.queue.lineage():
            ranks.pop(node, None)
    # None of the rest can start, so their order makes no difference.
    yield from left


def _fits(snapshot: Snapshot, entry: Entry, victims: dict[WorkloadInfo, None]) -> tuple[bool, bool]:
    """This tells whether it has its quota, and its nodes, once all this cycle's victims have
    stopped.
    """
    assignment, queue = entry.assignment, entry.info.queue
    leaving = victims | dict.fromkeys(victim for victim, _ in assignment.targets)
    if replaced := snapshot.replaced_by(entry.info):
        leaving[replaced] = None
    with snapshot.without(leaving):
        has_quota = all(size <= queue.available(key) for key, size in assignment.usage.items())
        return has_quota, snapshot.topologies.has_room_for(assignment.node_usage)


def _reserves(entry: Entry) -> bool:
    """A head that waits for its own quota keeps borrowers from it, unless it can evict any."""
    if entry.assignment.mode == Mode.NO_FIT or entry.assignment.is_workable:
        return False
    return entry.info.queue.spec.preemption.reclaim_within_cohort != Policy.ANY


def _reservation(entry: Entry) -> Usage:
    queue, reserved = entry.info.queue, {}
    for key, size in entry.assignment.usage.items():
        quota = queue.quota(key)
        unused = quota.nominal - queue.usage.get(key, 0)
        if not entry.assignment.borrowing:
            reserved[key] = max(0, min(size, unused))
        elif quota.borrowing_limit is None:
            reserved[key] = size
        else:
            reserved[key] = min(size, unused + quota.borrowing_limit)
    return reserved


def _who_went_first(entry: Entry, served: Sequence[Entry]) -> Obstacle:
    wanted = entry.assignment.usage.keys()
    rivals = [other for other in served if not wanted.isdisjoint(other.assignment.usage)]
    for rival in rivals:
        if _reserves(rival):
            return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD, blocker=rival.info.workload)
    for rival in rivals:
        if rival.outcome in (Outcome.ADMITTED, Outcome.PREEMPTING):
            return Obstacle(Cause.WAITING_FOR_QUOTA, blocker=rival.info.workload)
    return Obstacle(Cause.WAITING_FOR_QUOTA)
