"""A run is a stretch of time for which a job held quota, whichever source tells of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from raykueue.history.spans import Span, total


class Held(NamedTuple):
    gpus: int = 0
    millicores: int = 0
    # It also held something that may be GPUs, and that cannot be counted as such.
    may_have_more_gpus: bool = False


# The keys are flavors. The empty name stands for one that is not known.
Holding = Mapping[str, Held]


class Run(NamedTuple):
    # The same for all the runs of one job.
    job: str
    namespace: str
    cluster_queue: str
    user: str
    start: datetime
    end: datetime
    # What it held from its start, until the first of `changes`.
    held: Holding
    # The seconds for which the job waited before this run.
    wait: float = 0
    was_preempted: bool = False
    # When it was seen to give some of its quota back, and what it held from then on.
    changes: Sequence[tuple[datetime, Holding]] = ()
    # It may have held as little as this in place of `held`, as nothing says when it shrank.
    least_held: Holding | None = None
    # Where only its length is known, it lay somewhere between these times.
    window: tuple[datetime, datetime] | None = None
    # The job may have held more, or for longer, than this shows.
    is_partial: bool = False
    # It stands for several runs, of which only some were preempted.
    was_partly_preempted: bool = False

    @property
    def earliest(self) -> datetime:
        return self.window[0] if self.window else self.start

    @property
    def may_have_more_gpus(self) -> bool:
        return any(held.may_have_more_gpus for held in self.held.values())


class Part(Struct, eq=False):
    """What one run held of one flavor until its holding changed, in seconds since 1970."""

    run: Run
    flavor: str
    gpus: Span
    cpus: Span


def parts_of(run: Run) -> Iterator[Part]:
    window = (run.earliest.timestamp(), run.window[1].timestamp()) if run.window else None
    steps = [(run.start, run.held), *run.changes, (run.end, run.held)]
    for index, ((since, holding), (until, _)) in enumerate(pairwise(steps)):
        start, end = since.timestamp(), until.timestamp()
        least_held = holding if index or run.least_held is None else run.least_held
        for flavor, held in (holding or {"": Held()}).items():
            least = least_held.get(flavor, Held())
            lacks_gpus = run.is_partial or held.may_have_more_gpus
            gpus = Span(start, end, held.gpus, least.gpus, window, lacks_gpus)
            cores, least_cores = held.millicores / 1000, least.millicores / 1000
            cpus = Span(start, end, cores, least_cores, window, run.is_partial)
            yield Part(run, flavor, gpus, cpus)


def seconds_run(runs: Iterable[Run]) -> float:
    return total(Span(run.start.timestamp(), run.end.timestamp(), 1) for run in runs).figure
