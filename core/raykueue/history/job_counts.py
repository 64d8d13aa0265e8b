"""How many jobs a row has, and how long each of them waited in all."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

# No more jobs than about this many are unpacked at a time.
_BATCH = 50_000


class JobCounts:
    """Jobs are kept as 64-bit hashes, as the names of a year's jobs would fill the memory."""

    __slots__ = ("_jobs", "_seconds", "_waiters")

    def __init__(self) -> None:
        self._jobs, self._waiters, self._seconds = array("q"), array("q"), array("d")

    def add(self, job: int) -> None:
        self._jobs.append(job)

    def add_wait(self, job: int, seconds: float) -> None:
        self._waiters.append(job)
        self._seconds.append(seconds)

    def count(self) -> int:
        batches = len(self._jobs) // _BATCH + 1
        return sum(
            len({job for job in self._jobs if job % batches == batch}) for batch in range(batches)
        )

    def waits(self) -> Sequence[float]:
        every = array("d")
        batches = len(self._waiters) // _BATCH + 1
        for batch in range(batches):
            waits = defaultdict[int, float](float)
            for job, seconds in zip(self._waiters, self._seconds, strict=True):
                if job % batches == batch:
                    waits[job] += seconds
            every.extend(waits.values())
        return every
