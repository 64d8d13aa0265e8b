"""How much of what was held lay beyond a quota, and whose that was."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain

from raykueue.history.quota import Owned, QuotaBook
from raykueue.history.spans import Interval, Span, Total, common

_DAY = 86400
# In a holder's place, it makes a change one of the quota.
_QUOTA = -1


class Level(Enum):
    """Whose quotas on a flavor are one pool. What is lent within a pool is not borrowed."""

    QUEUE = auto()
    COHORT = auto()
    FLAVOR = auto()

    def pool_of(self, queue: str | None, cohort: str | None, flavor: str) -> Hashable:
        if self == Level.FLAVOR:
            return flavor
        if self == Level.COHORT and cohort:
            return None, cohort, flavor
        return queue, None, flavor


class Changes:
    """Each rise and fall of what numbered holders held.

    A year has millions, so they are packed in arrays, and are sorted one day at a time.
    """

    def __init__(self) -> None:
        self.days = defaultdict[float, "array[float]"](lambda: array("d"))

    def add(self, holder: int, amount: float, held: Interval, within: Interval) -> None:
        if interval := common(held, within):
            start, end = interval
            self.days[start // _DAY].fromlist([start, amount, holder])
            self.days[end // _DAY].fromlist([end, -amount, holder])


def _in_order(every: Iterable[Changes]) -> Iterator[tuple[float, float, float]]:
    """Yield each time, change and holder. At one time, falls come before rises."""
    days = defaultdict[float, list[Sequence[float]]](list)
    for changes in every:
        for day, packed in changes.days.items():
            days[day].append(packed)
    for day in sorted(days):
        numbers = chain.from_iterable(days[day])
        yield from sorted(zip(numbers, numbers, numbers, strict=True))


def _beyond_quota(every: Iterable[Changes]) -> dict[float, float]:
    """Share what was held beyond the quota among the holders, by what each held."""
    shares = defaultdict[float, float](float)
    # `borrowed` is how long a unit that was held all along would have been a borrowed one.
    held = quota = last = borrowed = 0.0
    for at, change, holder in _in_order(every):
        if held > quota and at > last:
            borrowed += (at - last) * (held - quota) / held
        last = at
        if holder == _QUOTA:
            quota += change
        else:
            held += change
            shares[holder] -= change * borrowed
    return shares


class Load:
    """The GPUs that one queue's work held of one flavor, while the queue was in one cohort."""

    def __init__(self, stay: Interval, known: Iterable[Interval]) -> None:
        self._stay = stay
        # The times at which its quota is known. Nothing can be said of the rest.
        self.known = [both for interval in known if (both := common(interval, stay))]
        self.has_holes = self.known != [stay]
        self.sure = Changes()
        # The spans whose size or place is in doubt, each with its holder and a known time.
        self.doubtful: list[tuple[int, Span, Interval]] = []

    def add(self, holder: int, span: Span) -> None:
        if not self.known:
            # It is never summed itself, but work on no known flavor may have made others borrow.
            self.sure.add(holder, span.amount, span.extent, self._stay)
        for known in self.known:
            if span.window or span.smallest != span.amount:
                self.doubtful.append((holder, span, known))
            else:
                self.sure.add(holder, span.amount, (span.start, span.end), known)


class Borrowing:
    def __init__(self, book: QuotaBook) -> None:
        self._book = book
        self._loads: dict[tuple[str, str | None, str, Interval], Load] = {}

    def load(self, queue: str, cohort: str | None, flavor: str, stay: Interval) -> Load:
        key = queue, cohort, flavor, stay
        if not (load := self._loads.get(key)):
            load = self._loads[key] = Load(stay, self._book.known_times(queue, flavor))
        return load

    def by_holder(self, level: Level) -> defaultdict[float, Total]:
        """Return the GPU-seconds that each holder had beyond the quota of its pools."""
        quotas = defaultdict[Hashable, list[Owned]](list)
        for owned in self._book.owned:
            quotas[level.pool_of(owned.cluster_queue, owned.cohort, owned.flavor)].append(owned)
        loads, unplaced = (defaultdict[Hashable, list[Load]](list) for _ in range(2))
        for (queue, cohort, flavor, _), load in self._loads.items():
            if load.known:
                loads[level.pool_of(queue, cohort, flavor)].append(load)
            elif not flavor:
                for offered in self._book.flavors_of(queue):
                    unplaced[level.pool_of(queue, cohort, offered)].append(load)
        totals = defaultdict[float, Total](Total)
        for pool, own in loads.items():
            least, figure, most = _shares(own, unplaced[pool], quotas[pool])
            for holder, seconds in most.items():
                totals[holder].add(least.get(holder, 0), figure.get(holder, 0), seconds)
        return totals


def _shares(
    loads: Sequence[Load], unplaced: Sequence[Load], quotas: Sequence[Owned]
) -> list[dict[float, float]]:
    """Return the least that each holder borrowed in one pool, the figure, and the most."""
    quota = Changes()
    for owned in quotas:
        quota.add(_QUOTA, owned.gpus, owned.interval, owned.interval)
    sure = [quota, *(load.sure for load in loads)]
    possible = [load.sure for load in unplaced]
    doubtful = [entry for load in loads for entry in load.doubtful]
    if not (doubtful or possible):
        return [_beyond_quota(sure)] * 3
    crowded = _crowded([(span, known) for _, span, known in doubtful], [*sure, *possible])
    least, figure, most = Changes(), Changes(), Changes()
    for index, (holder, span, known) in enumerate(doubtful):
        shortest, _, longest = span.seconds_in(known)
        placed = span.start, span.end
        # Where in its window it lay makes no difference, if nothing else happened there.
        is_fixed = not span.window or (shortest == longest and index not in crowded)
        if is_fixed:
            least.add(holder, span.smallest, placed, known)
        figure.add(holder, span.amount, placed, known)
        most.add(holder, span.amount, placed if is_fixed else span.extent, known)
    return [_beyond_quota([*sure, *more]) for more in ([least], [figure], [most, *possible])]


def _crowded(spans: Sequence[tuple[Span, Interval]], others: Sequence[Changes]) -> set[int]:
    """Return the index of each span in whose extent more was held, or the quota changed."""
    extents = Changes()
    for index, (span, known) in enumerate(spans):
        # They are numbered downwards, apart from the holders.
        extents.add(_QUOTA - 1 - index, 1, span.extent, known)
    crowded: set[int] = set()
    # When each began that has been alone so far.
    alone: dict[int, float] = {}
    holders, last, quota_changed = 0, 0.0, 0.0
    for at, change, holder in _in_order([extents, *others]):
        if at > last:
            for index, since in list(alone.items()):
                if holders > 1 or quota_changed > since:
                    crowded.add(index)
                    del alone[index]
        last = at
        if holder == _QUOTA:
            quota_changed = at
            continue
        holders += 1 if change > 0 else -1
        if (index := int(_QUOTA - 1 - holder)) >= 0 and change > 0:
            alone[index] = at
        else:
            alone.pop(index, None)
    return crowded
