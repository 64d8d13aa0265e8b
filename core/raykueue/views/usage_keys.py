"""Which row a holding belongs in, and which quota is that row's own."""

from collections.abc import Collection, Iterator, Sequence

from raykueue.history.borrowing import Level
from raykueue.history.quota import Owned, QuotaBook
from raykueue.views.usage_report import NO_COHORT, UNKNOWN, Key

Names = tuple[str, ...]


class Grouping:
    def __init__(self, by: Sequence[Key]) -> None:
        self.by = tuple(by)
        self._places = [list(Key).index(key) for key in by]
        # Rows that divide a cohort in any way but by queue add up to the cohort's own row.
        is_by_cohort = Key.COHORT in by and Key.QUEUE not in by
        self.borrows_at = Level.COHORT if is_by_cohort else Level.QUEUE
        # A flavor borrows from nobody, so its row says what the queues borrowed of it.
        self.owns_at = Level.FLAVOR if self.by == (Key.FLAVOR,) else self.borrows_at

    def names(
        self, namespace: str, queue: str, cohort: str | None, flavor: str, user: str, job: str
    ) -> Names:
        cohort = NO_COHORT if cohort == "" else cohort
        every = namespace, queue, cohort, flavor, user, job
        return tuple([every[place] or UNKNOWN for place in self._places])

    def own_quota(self, book: QuotaBook, names: Names, queues: Collection[str]) -> Iterator[Owned]:
        """Yield a row's quota. A namespace, a user or a job has that of the `queues` it ran in."""
        row = dict(zip(self.by, names, strict=True))
        candidates = book.owned
        if self.owns_at == Level.QUEUE:
            candidates = [owned for queue in queues for owned in book.owned_by(queue)]
        for owned in candidates:
            is_of_cohort = row.get(Key.COHORT) in (None, owned.cohort or NO_COHORT)
            if is_of_cohort and row.get(Key.FLAVOR) in (None, owned.flavor):
                yield owned
