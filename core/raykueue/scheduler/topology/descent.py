"""The choice of domains for a pod set, from the level that it asks for down to hosts."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from raykueue.scheduler.topology.domains import Domain
from raykueue.scheduler.topology.rooms import Rooms


class Goal(NamedTuple):
    pods: int
    level: int
    is_required: bool
    is_unconstrained: bool
    # It fills the fullest domains first, where others take the emptiest.
    packs: bool


class Share(NamedTuple):
    domain: Domain
    pods: int
    has_leader: bool


class _Space(NamedTuple):
    """A domain's room, in the units that are being shared out."""

    takes_leader: bool
    with_leader: int
    alone: int


def descend(rooms: Rooms, goal: Goal) -> list[Share] | int:
    """Return the shares of the lowest domains, or else how many pods there is room for."""
    slice_level, size = rooms.shape.slices[0]
    has_leader = rooms.shape.leader is not None

    def in_slices(domain: Domain) -> _Space:
        room = rooms.of[domain]
        return _Space(room.takes_leader, room.slices_with_leader, room.slices)

    domains = _top_domains(rooms, goal, in_slices)
    if isinstance(domains, int):
        return domains * size
    while True:
        shares = _share_out(domains, in_slices, goal, size, has_leader=has_leader)
        if not shares:
            return min(goal.pods - 1, sum(rooms.of[domain].slices for domain in domains) * size)
        if shares[0].domain.level == slice_level:
            break
        domains = _ordered(
            rooms, goal, (child for share in shares for child in share.domain.children)
        )
    # Below that level each domain keeps the pods that it was given.
    while shares and shares[0].domain.children:
        shares = [part for share in shares for part in _within(rooms, goal, share)]
    return shares


def _top_domains(rooms: Rooms, goal: Goal, space: Callable[[Domain], _Space]) -> list[Domain] | int:
    slices = goal.pods // rooms.shape.slices[0][1]
    level = goal.level
    while not (domain := rooms.tightest(level, slices)):
        if goal.is_required:
            return rooms.most_in_one(level)
        if goal.is_unconstrained or not level:
            break
        level -= 1
    if domain:
        return [domain]
    if (total := sum(rooms.of[top].slices for top in rooms.tree.levels[0])) < slices:
        return total
    domains = rooms.with_any_room(level)
    if rooms.shape.leader is None:
        return _ordered(rooms, goal, domains)

    def with_leader(domain: Domain) -> tuple[object, ...]:
        room = rooms.of[domain]
        slices = room.slices_with_leader if goal.packs else -room.slices_with_leader
        return not room.takes_leader, slices, room.pods_with_leader, domain.index

    if not domains:
        return 0
    first, *rest = _leader_first(sorted(domains, key=with_leader), space, slices)
    return [first, *_ordered(rooms, goal, rest)] if rooms.of[first].takes_leader else 0


def _ordered(rooms: Rooms, goal: Goal, domains: Iterable[Domain]) -> list[Domain]:
    def order(domain: Domain) -> tuple[int, int, int]:
        room = rooms.of[domain]
        return room.slices if goal.packs else -room.slices, room.pods, domain.index

    return sorted(domains, key=order)


def _within(rooms: Rooms, goal: Goal, share: Share) -> list[Share]:
    unit = rooms.shape.unit_at(share.domain.level + 1)

    def in_units(domain: Domain) -> _Space:
        room = rooms.of[domain]
        return _Space(room.takes_leader, room.pods_with_leader // unit, room.pods // unit)

    children = _ordered(rooms, goal, share.domain.children)
    own = goal._replace(pods=share.pods)
    return _share_out(children, in_units, own, unit, has_leader=share.has_leader)


def _share_out(
    ordered: Sequence[Domain],
    space: Callable[[Domain], _Space],
    goal: Goal,
    unit: int,
    *,
    has_leader: bool,
) -> list[Share]:
    """Take whole domains, then the one the last pods fill best, or nothing unless all fit."""
    left = goal.pods // unit
    if has_leader:
        ordered = _leader_first(ordered, space, left)

    def size(domain: Domain) -> int:
        return space(domain).with_leader if has_leader else space(domain).alone

    def is_enough(domain: Domain) -> bool:
        return size(domain) >= left and (not has_leader or space(domain).takes_leader)

    shares: list[Share] = []
    for index, domain in enumerate(ordered):
        if is_enough(domain):
            last = domain if goal.packs else min(filter(is_enough, ordered[index:]), key=size)
            return [*shares, Share(last, left * unit, has_leader)]
        taken = min(size(domain), left)
        leads = has_leader and space(domain).takes_leader
        if taken or leads:
            shares.append(Share(domain, taken * unit, leads))
        left -= taken
        has_leader = has_leader and not leads
    return []


def _leader_first(
    domains: Sequence[Domain], space: Callable[[Domain], _Space], needed: int
) -> list[Domain]:
    """Move to the front the first domain in which the leader leaves the others enough."""
    spaces = list(map(space, domains))
    spare = sum(own.alone for own in spaces) - needed
    for index, own in enumerate(spaces):
        if own.takes_leader and own.alone - own.with_leader <= spare:
            return [domains[index], *domains[:index], *domains[index + 1 :]]
    return list(domains)
