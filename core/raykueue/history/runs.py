"""A run is a stretch of time for which a job held quota, whichever source tells of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from raykueue.history.spans import Interval, Span, total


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
    # The seconds for which the job waited before this run. None if it goes on from another run.
    wait: float | None = None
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
    # Of the job. Each is empty where the source does not say.
    kind: str = ""
    name: str = ""
    # For all of this run the job was not running, or Ray was idle. None if that is not known.
    is_idle: bool | None = None
    # It was idle for this long from its start all the same, as while its pods started.
    starting_seconds: float = 0
    # The share of its GPU time that computed, from 0 to 1. None if that was not measured.
    computing: float | None = None
    # The share of its GPU time that `computing` is of.
    measured: float = 1

    @property
    def earliest(self) -> datetime:
        return self.window[0] if self.window else self.start

    @property
    def latest(self) -> datetime:
        return self.window[1] if self.window else self.end

    @property
    def may_have_more_gpus(self) -> bool:
        return any(held.may_have_more_gpus for held in self.held.values())


class Gap(Struct, frozen=True):
    """A time in which a source could not see."""

    start: datetime
    end: datetime

    @property
    def interval(self) -> Interval:
        return self.start.timestamp(), self.end.timestamp()


class Part(Struct, gc=False):
    """What one run held of one flavor until its holding changed, in seconds since 1970."""

    flavor: str
    gpus: Span
    cpus: Span


_NOTHING = Held()


def parts_of(run: Run) -> Iterator[Part]:
    window = (run.earliest.timestamp(), run.latest.timestamp()) if run.window else None
    start, holding, least_held = run.start.timestamp(), run.held, run.least_held
    for until, next_holding in (*run.changes, (run.end, holding)):
        end = until.timestamp()
        for flavor, held in (holding or {"": _NOTHING}).items():
            least = held if least_held is None else least_held.get(flavor, _NOTHING)
            lacks_gpus = run.is_partial or held.may_have_more_gpus
            gpus = Span(start, end, held.gpus, least.gpus, window, lacks_gpus)
            cores, least_cores = held.millicores / 1000, least.millicores / 1000
            yield Part(flavor, gpus, Span(start, end, cores, least_cores, window, run.is_partial))
        start, holding, least_held = end, next_holding, None


def seconds_run(runs: Iterable[Run]) -> float:
    return total(Span(run.start.timestamp(), run.end.timestamp(), 1) for run in runs).figure


def gpus_in(holding: Holding) -> int:
    return sum(held.gpus for held in holding.values())
