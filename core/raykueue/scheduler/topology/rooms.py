"""How many pods of one shape each domain has room for."""

from bisect import bisect_left, insort
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import NamedTuple

from raykueue.scheduler.topology.domains import Domain, Ledger, Tree

Amounts = tuple[tuple[str, int], ...]


class Shape(NamedTuple):
    pod: Amounts
    # The one pod that is placed with them, where they are of a group.
    leader: Amounts | None
    # Each has the index of a level, and a size. Pods with no slices have slices of one, on hosts.
    slices: tuple[tuple[int, int], ...]

    def unit_at(self, level: int) -> int:
        """Return the multiple in which a domain of that level takes pods."""
        return next((size for at, size in self.slices if level <= at), 1)


class Room(NamedTuple):
    """A domain's counts. With no leader, those with it are the same as those without."""

    takes_leader: bool = False
    slices_with_leader: int = 0
    pods_with_leader: int = 0
    slices: int = 0
    pods: int = 0


_NO_ROOM = Room()
_Rank = tuple[bool, int, int, int]


class Rooms:
    """The room in each domain. After `refresh`, it is what a count from nothing would give."""

    def __init__(
        self, tree: Tree, ledger: Ledger, shape: Shape, suitable: Container[Domain]
    ) -> None:
        self.tree = tree
        self.shape = shape
        self._ledger = ledger
        self._suitable = suitable
        self._version = ledger.version
        self._count_all()

    def refresh(self, shape: Shape) -> int:
        """Count again for a shape of the same `family` as the last. Return how many domains."""
        changed = self._ledger.changed_since(self._version)
        is_new, self.shape = shape != self.shape, shape
        if changed is None:
            self._count_all()
            return len(self.of)
        self._version = self._ledger.version
        domains = set(filter(None, map(self.tree.leaves.get, changed)))
        if is_new:
            domains |= self._partly_free
        counted = 0
        while domains:
            counted += len(domains)
            domains = {
                domain.parent for domain in domains if self._recount(domain) and domain.parent
            }
        return counted

    def tightest(self, level: int, slices: int) -> Domain | None:
        """Return the domain that has room for them all, and the least to spare."""
        ranks = self._ranks(level)
        index = bisect_left(ranks, (self.shape.leader is not None, slices))
        return self.tree.levels[level][ranks[index][-1]] if index < len(ranks) else None

    def most_in_one(self, level: int) -> int:
        ranks = self._ranks(level)
        return ranks[-1][1] if ranks else 0

    def with_any_room(self, level: int) -> list[Domain]:
        ranks = self._ranks(level)
        return [
            self.tree.levels[level][rank[-1]] for rank in ranks[bisect_left(ranks, (False, 1)) :]
        ]

    def _count_all(self) -> None:
        self._version = self._ledger.version
        self.of: dict[Domain, Room] = {}
        self._ranked: dict[int, list[_Rank]] = {}
        # Leaves in use, with devices to spare. On the rest, the whole family fares alike.
        self._partly_free: set[Domain] = set()
        for level in reversed(self.tree.levels):
            for domain in level:
                self.of[domain] = self._count(domain)

    def _recount(self, domain: Domain) -> bool:
        """Return whether its room has changed."""
        if (room := self._count(domain)) == self.of[domain]:
            return False
        if (ranks := self._ranked.get(domain.level)) is not None:
            del ranks[bisect_left(ranks, self._rank(domain))]
            insort(ranks, (*room[:3], domain.index))
        self.of[domain] = room
        return True

    def _ranks(self, level: int) -> list[_Rank]:
        if level not in self._ranked:
            self._ranked[level] = sorted(map(self._rank, self.tree.levels[level]))
        return self._ranked[level]

    def _rank(self, domain: Domain) -> _Rank:
        return *self.of[domain][:3], domain.index

    def _count(self, domain: Domain) -> Room:
        room = self._of_children(domain) if domain.children else self._of_leaf(domain)
        level, size = self.shape.slices[0]
        if domain.level != level or room is _NO_ROOM:
            return room
        takes_leader, _, with_leader, _, pods = room
        return Room(takes_leader, with_leader // size, with_leader, pods // size, pods)

    def _of_leaf(self, leaf: Domain) -> Room:
        if leaf not in self._suitable:
            return _NO_ROOM
        capacity, used = leaf.capacity, self._ledger.used.get(leaf.key, {})
        pod, leader, _ = self.shape
        lacks_devices = any(
            capacity.get(name, 0) - used.get(name, 0) < size for name, size in pod if "/" in name
        )
        if lacks_devices and not leader:
            self._partly_free.discard(leaf)
            return _NO_ROOM
        if any(used.values()):
            self._partly_free.add(leaf)
        else:
            self._partly_free.discard(leaf)
        return _room_in(capacity, used, self.shape)

    def _of_children(self, domain: Domain) -> Room:
        rooms = [self.of[child] for child in domain.children]
        # Only the inner slices round what a child has. The outermost are counted apart.
        is_inside = domain.level >= self.shape.slices[0][0]
        unit = self.shape.unit_at(domain.level + 1) if is_inside else 1
        slices = sum(room.slices for room in rooms)
        pods = sum(room.pods // unit for room in rooms) * unit
        if self.shape.leader is None:
            return Room(False, slices, pods, slices, pods)
        if not (hosts := [room for room in rooms if room.takes_leader]):
            return Room(False, 0, 0, slices, pods)
        slices_lost = min(room.slices - room.slices_with_leader for room in hosts)
        pods_lost = min(room.pods // unit - room.pods_with_leader // unit for room in hosts) * unit
        return Room(True, slices - slices_lost, pods - pods_lost, slices, pods)


def family(shape: Shape, tree: Tree) -> Hashable:
    """Return a key for shapes with the same devices, and the same room on any unused node."""
    devices = [(name, size) for name, size in shape.pod if "/" in name]
    unused = (_room_in(capacity, {}, shape) for capacity in tree.distinct_capacities)
    return shape.slices, shape.leader is None, *devices, *unused


def _room_in(capacity: Mapping[str, int], used: Mapping[str, int], shape: Shape) -> Room:
    pod, leader, _ = shape
    free = {name: capacity.get(name, 0) - used.get(name, 0) for name, _ in (*pod, *(leader or ()))}
    pods = _fitting(pod, free)
    if not (leader and _fitting(leader, free)):
        return Room(False, 0, pods, 0, pods) if pods else _NO_ROOM
    for name, size in leader:
        free[name] -= size
    return Room(True, 0, _fitting(pod, free), 0, pods)


def _fitting(pod: Iterable[tuple[str, int]], free: dict[str, int]) -> int:
    return max(0, min([free[name] // size for name, size in pod]))
