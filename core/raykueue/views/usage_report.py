"""A report of usage, as values that go to JSON and back."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct

from raykueue.history.runs import Gap
from raykueue.history.spans import HOUR, SLICES, Interval
from raykueue.views.bounds import Figure

UNKNOWN = "(not known)"
NO_COHORT = "(no cohort)"


class Key(StrEnum):
    """What a row can be for."""

    NAMESPACE = "namespace"
    QUEUE = "queue"
    COHORT = "cohort"
    FLAVOR = "flavor"
    USER = "user"
    JOB = "job"


class Period(Struct, frozen=True):
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return max(0, (self.end - self.start).total_seconds())

    @property
    def interval(self) -> Interval:
        return self.start.timestamp(), self.end.timestamp()

    def at(self, slice_index: float) -> datetime:
        return self.start + timedelta(seconds=self.seconds * slice_index / SLICES)


class Job(Struct, frozen=True, gc=False):
    namespace: str
    kind: str
    name: str
    uid: str


class Usage(Struct, omit_defaults=True):
    """A row. What its source cannot know is None, and hours are GPU-hours unless they say."""

    # One for each of the report's keys.
    names: tuple[str, ...]
    job: Job | None = None
    gpu_hours: Figure = Figure(0)
    cpu_hours: Figure = Figure(0)
    jobs: Figure | None = None
    borrowed: Figure | None = None
    idle: Figure | None = None
    lost: Figure | None = None
    # The mean number of GPUs, and the part of it that was used, from 0 to 1.
    own_quota: float | None = None
    own_quota_used: Figure | None = None
    mean_wait: Figure | None = None
    p95_wait: Figure | None = None
    # The share that computed, from 0 to 1, of the hours in which that was measured.
    computed: Figure | None = None
    measured_hours: float | None = None
    # The mean GPUs and CPUs in each slice of the period, if they were asked for.
    gpu_curve: list[float] = []
    cpu_curve: list[float] = []

    def set_own_quota(self, quota: float, own_hours: Figure, period: Period) -> None:
        if quota and period.seconds:
            share = own_hours.value * HOUR / (quota * period.seconds)
            self.own_quota, self.own_quota_used = quota, Figure(share, own_hours.bound)


class Report(Struct):
    rows: list[Usage]
    by: tuple[Key, ...]
    period: Period
    # None for all of them.
    namespace: str | None
    # "cluster", "snapshot", "log", "prometheus" or "history".
    source: str
    # The parts of the period in which the source could not see.
    gaps: list[Gap] = []
    # Each is a sentence on what the source cannot know.
    notes: list[str] = []


def largest_first(rows: Iterable[Usage]) -> list[Usage]:
    def rank(row: Usage) -> tuple[float, float, tuple[str, ...], str]:
        uid = row.job.uid if row.job else ""
        return -row.gpu_hours.value, -row.cpu_hours.value, row.names, uid

    return sorted(rows, key=rank)
