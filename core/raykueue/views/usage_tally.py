"""The running sums of one row of usage."""

from math import inf, isclose

from msgspec import Struct, field

from raykueue.history.job_counts import JobCounts
from raykueue.history.runs import Part, Run
from raykueue.history.spans import HOUR, Interval, Total
from raykueue.history.waits import mean, p95
from raykueue.views.bounds import Bound, Figure, in_hours
from raykueue.views.usage_report import Job, Usage


class Tally(Struct):
    """Its totals are in GPU-seconds, but for that of CPUs."""

    # Its number among the holders of quota.
    number: int
    job: Job | None = None
    gpus: Total = field(default_factory=Total)
    cpus: Total = field(default_factory=Total)
    lost: Total = field(default_factory=Total)
    idle: Total = field(default_factory=Total)
    knows_idle: bool = False
    measured: float = 0
    computed: float = 0
    jobs: JobCounts = field(default_factory=JobCounts)
    # The number of the last run whose wait it took.
    last_waiter: int = -1
    are_waits_estimated: bool = False
    # The queues in which it held GPUs.
    queues: set[str] = set()
    # It held some in a queue, or on a flavor, whose quota is not known at all.
    lacks_quota: bool = False
    # What it held at times for which the quota is not known.
    without_quota: float = 0
    # A gap may hide some of its work.
    is_in_gap: bool = False
    gpu_curve: list[float] = []
    cpu_curve: list[float] = []

    def add(self, run: Run, part: Part, within: Interval) -> None:
        gpus, cpus = part.gpus, part.cpus
        shortest, seconds, longest = gpus.seconds_in(within)
        least, figure = gpus.smallest * shortest, gpus.amount * seconds
        most = inf if gpus.is_partial else gpus.amount * longest
        self.gpus.add(least, figure, most)
        most_cpus = inf if cpus.is_partial else cpus.amount * longest
        self.cpus.add(cpus.smallest * shortest, cpus.amount * seconds, most_cpus)
        if run.was_preempted:
            self.lost.add(least, figure, most)
        elif run.was_partly_preempted:
            self.lost.most += most
        if run.is_idle is None:
            self.idle.most += most
        else:
            self.knows_idle = True
            if run.is_idle:
                self.idle.add(least, figure, most)
            elif run.starting_seconds:
                began = max(gpus.start, within[0])
                idle = max(0, min(gpus.start + run.starting_seconds, gpus.end, within[1]) - began)
                self.idle.add(gpus.smallest * idle, gpus.amount * idle, gpus.amount * idle)
        if run.computing is not None:
            self.measured += figure * run.measured
            self.computed += figure * run.measured * run.computing
        # A wait is what is left of a job's age once its runs are taken off.
        if run.is_partial and run.window:
            self.are_waits_estimated = True

    def allow_for(self, other: "Tally") -> None:
        """Raise the most that it can be, as the other's work may or may not be its own."""
        self.gpus.most += other.gpus.most
        self.cpus.most += other.cpus.most
        self.lost.most += other.lost.most
        self.idle.most += other.idle.most

    def row(self, names: tuple[str, ...]) -> Usage:
        """Return its row, but for what rests on quota."""
        row = Usage(
            names,
            self.job,
            gpu_hours=self.hours(self.gpus),
            cpu_hours=self.hours(self.cpus),
            jobs=Figure(
                self.jobs.count(), Bound.AT_LEAST if self.is_in_gap and not self.job else None
            ),
            idle=self.hours(self.idle) if self.knows_idle else None,
            lost=self.hours(self.lost),
            gpu_curve=self.gpu_curve,
            cpu_curve=self.cpu_curve,
        )
        if waits := self.jobs.waits():
            bound = Bound.ESTIMATE if self.are_waits_estimated or self.is_in_gap else None
            row.mean_wait, row.p95_wait = Figure(mean(waits), bound), Figure(p95(waits), bound)
        if self.measured:
            is_whole = isclose(self.measured, self.gpus.figure) and not row.gpu_hours.bound
            bound = None if is_whole else Bound.ESTIMATE
            row.computed = Figure(self.computed / self.measured, bound)
            row.measured_hours = self.measured / HOUR
        return row

    def hours(self, seconds: Total) -> Figure:
        least, figure, most = seconds.range
        return in_hours((least, figure, inf if self.is_in_gap else most))
