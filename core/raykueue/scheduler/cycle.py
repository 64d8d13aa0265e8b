"""The middle of a cycle: the order of the nominated heads, and what becomes of each."""

import heapq
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack
from enum import Enum, auto

from msgspec import Struct

from raykueue.causes import Cause
from raykueue.kueue.cluster_queues import Policy
from raykueue.kueue.features import Feature
from raykueue.kueue.messages import says_another_went_first
from raykueue.scheduler.assigning.assignment import Assignment, Mode
from raykueue.scheduler.assigning.flavor_assigner import FlavorAssigner
from raykueue.scheduler.cache.quota_tree import ResourceNode, Usage
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.fair_sharing import rank_with
from raykueue.scheduler.obstacles import Obstacle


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


class _Served(Struct):
    entries: list[Entry] = []
    # Of those, the ones that keep quota back, and the ones that were admitted or preempt.
    reserving: list[Entry] = []
    starting: list[Entry] = []

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        if _reserves(entry):
            self.reserving.append(entry)
        elif entry.outcome in (Outcome.ADMITTED, Outcome.PREEMPTING):
            self.starting.append(entry)


def process_entries(snapshot: Snapshot, entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries in the order that they were served, each with its outcome.

    What an entry takes is kept from those after it, and the snapshot is then left as it was.
    """
    served = _Served()
    victims: dict[WorkloadInfo, None] = {}
    with ExitStack() as taken:
        for entry in _in_order(snapshot, entries):
            usage = _process(snapshot, entry, served, victims)
            if usage is not None:
                node_usage = entry.assignment.node_usage
                taken.enter_context(snapshot.reserving(entry.info.queue, usage, node_usage))
            served.add(entry)
    return served.entries


def _process(
    snapshot: Snapshot, entry: Entry, served: _Served, victims: dict[WorkloadInfo, None]
) -> Usage | None:
    """Set the entry's outcome, add its victims, and return the quota it keeps from others."""
    if entry.assignment.mode == Mode.NO_FIT:
        return None
    if not (entry.assignment.is_workable or entry.assignment.node_usage):
        return _reservation(entry) if _reserves(entry) else None
    has_quota = has_nodes = False
    if entry.assignment.node_usage or not _overlaps(entry, victims):
        has_quota, has_nodes = _fits(snapshot, entry, victims)
    if has_quota and not has_nodes and snapshot.state.kueue.features.has(Feature.TAS_RECOMPUTES):
        # Another head took those nodes, so it looks for others of the same flavors.
        entry.assignment = FlavorAssigner(snapshot, entry.info).again(entry.assignment)
        has_quota, has_nodes = _fits(snapshot, entry, victims)
    if not entry.assignment.is_workable:
        return _reservation(entry) if _reserves(entry) else None
    if not (has_quota and has_nodes) or _overlaps(entry, victims):
        entry.outcome = Outcome.SKIPPED
        entry.obstacle = _who_went_first(entry, served)
        return None
    victims.update(dict.fromkeys(victim for victim, _ in entry.assignment.targets))
    entry.outcome = Outcome.PREEMPTING if entry.assignment.targets else Outcome.ADMITTED
    return entry.assignment.usage


def _overlaps(entry: Entry, victims: Container[WorkloadInfo]) -> bool:
    return any(victim in victims for victim, _ in entry.assignment.targets)


class Tournament:
    """Kueue's choice of the entry that wins at each Cohort, from its queue up to the root."""

    def __init__(self, snapshot: Snapshot, entries: Sequence[Entry]) -> None:
        self._snapshot = snapshot
        # The entry that each node above any would serve first.
        self.winners: dict[ResourceNode, Entry] = {entry.info.queue: entry for entry in entries}
        # Each Cohort has a heap of its children, by rank and then by their order.
        self._rivals: dict[ResourceNode, list[tuple[tuple[object, ...], int]]] = {}
        parents = {queue.parent for queue in self.winners if queue.parent}
        cohorts = {cohort for parent in parents for cohort in parent.lineage()}
        for cohort in sorted(cohorts, key=lambda cohort: cohort.height):
            rivals = [n for n, child in enumerate(cohort.children) if child in self.winners]
            # One that has no rival never gets one, and so needs no rank.
            self._rivals[cohort] = sorted(
                (self._rank_of(cohort.children[n]) if len(rivals) > 1 else (), n) for n in rivals
            )
            self._choose(cohort)

    def remove(self, served: Entry) -> None:
        # Only the shares above the entry that won have moved.
        child: ResourceNode = served.info.queue
        del self.winners[child]
        while cohort := child.parent:
            rivals = self._rivals[cohort]
            _, index = heapq.heappop(rivals)
            if child in self.winners:
                heapq.heappush(rivals, (self._rank_of(child) if rivals else (), index))
            self._choose(cohort)
            child = cohort

    def _choose(self, cohort: ResourceNode) -> None:
        if rivals := self._rivals[cohort]:
            self.winners[cohort] = self.winners[cohort.children[rivals[0][1]]]
        else:
            del self.winners[cohort]

    def _rank_of(self, child: ResourceNode) -> tuple[object, ...]:
        return _rank(self._snapshot, child, self.winners[child])


def _rank(snapshot: Snapshot, child: ResourceNode, entry: Entry) -> tuple[object, ...]:
    """Rank the entry against those of the child's siblings. Lower goes first."""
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
    snapshot.effort += 2
    borrows = assignment.borrowing > 0
    if features.has(Feature.RANKS_BORROWING_BY_LEVEL):
        borrows = _would_borrow(child, entry)
    goes_last = borrows and features.has(Feature.PRIORITIZES_NON_BORROWING)
    return goes_last, rank_with(child, info.queue, assignment.usage), *tie_breakers


def _would_borrow(node: ResourceNode, entry: Entry) -> bool:
    for key, size in entry.assignment.usage.items():
        # A lending limit on the way up keeps some of it from the node.
        added = size
        below: ResourceNode = entry.info.queue
        while below is not node and below.parent:
            added, below = max(0, added - below.local_available(key)), below.parent
        if size > 0 and node.usage.get(key, 0) + added > node.subtree.get(key, 0):
            return True
    return False


def _in_order(snapshot: Snapshot, entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yield each entry only once the one before has been served, as that moves the shares."""
    left = dict.fromkeys(entries)
    root = entries[0].info.queue.root
    # One that takes nothing, and stands for no Cohort, makes no difference wherever it comes.
    rivals = [
        entry
        for entry in entries
        if entry.assignment.mode != Mode.NO_FIT or entry.info.queue.parent is not root
    ]
    if len(rivals) < 2:
        yield from entries
    elif not snapshot.state.fair_sharing:
        yield from sorted(entries, key=lambda entry: _rank(snapshot, entry.info.queue, entry))
    else:
        if workable := {entry for entry in rivals if entry.assignment.is_workable}:
            tournament = Tournament(snapshot, rivals)
            while workable:
                entry = tournament.winners[root]
                del left[entry]
                workable.discard(entry)
                yield entry
                tournament.remove(entry)
        # None of the rest can start, so their order makes no difference.
        yield from left


def _fits(snapshot: Snapshot, entry: Entry, victims: dict[WorkloadInfo, None]) -> tuple[bool, bool]:
    """Return whether it has its quota, and its nodes, once this cycle's victims have stopped."""
    assignment, queue = entry.assignment, entry.info.queue
    leaving = victims | dict.fromkeys(victim for victim, _ in assignment.targets)
    if replaced := snapshot.replaced_by(entry.info):
        leaving[replaced] = None
    with snapshot.without(leaving):
        has_quota = all(size <= queue.available(key) for key, size in assignment.usage.items())
        return has_quota, snapshot.topologies.has_room_for(assignment.node_usage)


def _reserves(entry: Entry) -> bool:
    # A head that waits for its own quota keeps borrowers from it, unless it can evict any.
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


def _who_went_first(entry: Entry, served: _Served) -> Obstacle:
    wanted = entry.assignment.usage.keys()
    for cause, rivals in (
        (Cause.BLOCKED_BY_QUEUE_HEAD, served.reserving),
        (Cause.WAITING_FOR_QUOTA, served.starting),
    ):
        for rival in rivals:
            if not wanted.isdisjoint(rival.assignment.usage):
                return Obstacle(cause, blocker=rival.info.workload)
    return Obstacle(Cause.WAITING_FOR_QUOTA)
