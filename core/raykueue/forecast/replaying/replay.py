"""This module replays a trace of jobs through the scheduler."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from raykueue.causes import Cause
from raykueue.forecast.forecaster import Forecaster
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.forecast.replaying.waits import mean, p95
from raykueue.forecast.simulator.timeline import Timeline
from raykueue.k8s import resources
from raykueue.k8s.quantities import to_nanos
from raykueue.kueue.pod_sets import Container, PodSet, Pricing, Template, charge, gpus
from raykueue.kueue.workloads import Identity, Workload
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.events import STARTS, Event, EventType
from raykueue.scheduler.obstacles import Shortfall
from raykueue.scheduler.shortcuts import Shortcut
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.listings import Listing, Read

_USUAL_GPU = "nvidia.com/gpu"
_HOUR = 3600


class ReplayedJob(Struct):
    arrival: TracedJob
    cluster_queue: str
    # In its queue, before its first start and after each eviction.
    waited: float = 0
    evictions: int = 0
    started_at: float | None = None
    finished_at: float | None = None
    # Why it never started, or never started again.
    cause: Cause | None = None
    shortfall: Shortfall | None = None
    # Since when it has waited or run.
    since: float = 0


class UsageStep(NamedTuple):
    """This is what a ClusterQueue uses from one moment until its next step."""

    at: float
    gpus: int
    millicores: int


class QueueTotals(Struct):
    name: str
    jobs: list[ReplayedJob] = []
    gpu_hours: dict[str, float] = field(
        default_factory=lambda: {"used": 0, "borrowed": 0, "lost": 0}
    )
    cpu_hours: dict[str, float] = field(
        default_factory=lambda: {"used": 0, "borrowed": 0, "lost": 0}
    )
    usage: list[UsageStep] = []
    borrowed_millicores: int = 0
    borrowed: int = 0

    @property
    def waits(self) -> list[float]:
        return sorted(job.waited for job in self.jobs if job.started_at is not None)

    @property
    def mean_wait(self) -> float | None:
        return mean(self.waits)

    @property
    def p95_wait(self) -> float | None:
        return p95(self.waits)

    @property
    def never_started(self) -> list[ReplayedJob]:
        return [job for job in self.jobs if job.started_at is None]

    def note_usage(self, now: float, queue: QueueNode, own_names: frozenset[str]) -> None:
        if self.usage:
            hours = (now - self.usage[-1].at) / _HOUR
            self.gpu_hours["used"] += self.usage[-1].gpus * hours
            self.gpu_hours["borrowed"] += self.borrowed * hours
            self.cpu_hours["used"] += self.usage[-1].millicores / 1000 * hours
            self.cpu_hours["borrowed"] += self.borrowed_millicores / 1000 * hours
        used = [(key.resource, size, queue.borrowed(key)) for key, size in queue.usage.items()]
        self.borrowed = sum(gpus({name: over}, own_names) for name, _, over in used if over)
        self.borrowed_millicores = sum(over for name, _, over in used if name == "cpu")
        millicores = sum(size for name, size, _ in used if name == "cpu")
        devices = sum(gpus({name: size}, own_names) for name, size, _ in used)
        self.usage.append(UsageStep(now, devices, millicores))


class Replay(NamedTuple):
    jobs: Sequence[ReplayedJob]
    events: Sequence[tuple[float, Event]]
    queues: Sequence[QueueTotals]
    ended_at: float
    loop: Sequence[Identity]

    @property
    def has_gpus(self) -> bool:
        return any(job.arrival.gpu for job in self.jobs)

    def hours_of(self, queue: QueueTotals) -> dict[str, float]:
        """These are GPU-hours, or CPU-hours for a trace with no GPU work."""
        return queue.gpu_hours if self.has_gpus else queue.cpu_hours


def replay(
    state: ClusterState,
    arrivals: Sequence[TracedJob],
    counting: Callable[[Sequence[Workload]], Iterable[Workload]] = iter,
    shortcuts: Shortcut = Shortcut.ALL,
) -> Replay:
    """The trace runs on the state's queues, with none of the state's work."""
    state = _without_work(state)
    forecaster = Forecaster(state, shortcuts)
    jobs = _replayed_jobs(state, arrivals)
    queues = {*state.cluster_queues, *(job.cluster_queue for job in jobs.values())}
    totals = {name: QueueTotals(name) for name in sorted(queues)}
    timeline = Timeline(forecaster.simulation, lambda workload, _: jobs[workload].arrival.duration)
    submissions = ((jobs[workload].arrival.submit, workload) for workload in counting(list(jobs)))
    log: list[tuple[float, Event]] = []
    own_names = gpu_names(state).counted
    for now, events in timeline.run(submissions):
        for event in events:
            log.append((now, event))
            _account(jobs[event.workload], event, now, totals)
        for name in {jobs[event.workload].cluster_queue for event in events}:
            totals[name].note_usage(now, forecaster.snapshot.queues[name], own_names)
    ended_at = log[-1][0] if log else 0.0
    for workload, job in jobs.items():
        totals[job.cluster_queue].jobs.append(job)
        if job.finished_at is None:
            job.cause, job.shortfall = _why_left_waiting(forecaster, workload)
            job.waited += max(0, ended_at - job.since)
    looping = list(dict.fromkeys(workload.owner for workload in forecaster.simulation.loop))
    return Replay(list(jobs.values()), log, list(totals.values()), ended_at, looping)


def _without_work(state: ClusterState) -> ClusterState:
    listings = {
        read: listing
        for read, listing in state.listings.items()
        if read.resource != resources.WORKLOADS
    }
    listings[Read(resources.WORKLOADS)] = Listing()
    # A file of a cluster whose cohorts are all implicit has no Cohort in it.
    listings[Read(resources.COHORTS, quiet=True)] = Listing()
    return replace(state, listings=listings)


def _why_left_waiting(forecaster: Forecaster, workload: Workload) -> tuple[Cause, Shortfall | None]:
    if obstacle := forecaster.left_waiting(workload).obstacle:
        return obstacle.cause, obstacle.shortfall
    has_local_queue = forecaster.state.cluster_queue_name(workload)
    return Cause.CLUSTER_QUEUE_MISSING if has_local_queue else Cause.LOCAL_QUEUE_MISSING, None


def _account(job: ReplayedJob, event: Event, now: float, totals: dict[str, QueueTotals]) -> None:
    spent = now - job.since
    job.since = now
    if event.type in STARTS:
        job.waited += spent
        job.started_at = now if job.started_at is None else job.started_at
    elif event.type == EventType.FINISHED:
        job.finished_at = now
    else:
        job.evictions += 1
        queue, pod_hours = totals[job.cluster_queue], job.arrival.workers * spent / _HOUR
        queue.gpu_hours["lost"] += job.arrival.gpu * pod_hours
        queue.cpu_hours["lost"] += job.arrival.cpu / 1000 * pod_hours


def _replayed_jobs(
    state: ClusterState, arrivals: Sequence[TracedJob]
) -> dict[Workload, ReplayedJob]:
    jobs = {}
    shapes = dict[object, Sequence[PodSet]]()
    for number, row in enumerate(sorted(arrivals, key=lambda job: job.submit)):
        local = state.local_queues.get((row.namespace, row.queue))
        queue = local.cluster_queue if local else ""
        shape = row.namespace, queue, row.workers, row.gpu, row.cpu, row.memory, row.flavor
        if shape not in shapes:
            shapes[shape] = [_pod_set(state, row, queue)]
        name = f"{number:09}"
        created = state.taken_at + timedelta(seconds=row.submit)
        owner = Identity("Workload", row.namespace, row.name)
        workload = Workload(
            row.namespace,
            name,
            owner,
            row.queue,
            created,
            row.priority,
            name,
            pod_sets=shapes[shape],
        )
        jobs[workload] = ReplayedJob(row, queue, since=row.submit)
    return jobs


def _pod_set(state: ClusterState, row: TracedJob, queue: str) -> PodSet:
    """A trace has no tolerations, so its work is taken to have them all."""
    covered = state.cluster_queues[queue].covered if queue in state.cluster_queues else frozenset()
    gpu = min(
        (name for name in covered if gpus({name: 1}, gpu_names(state).counted)),
        key=lambda resource_name: (resource_name != _USUAL_GPU, resource_name),
        default=_USUAL_GPU,
    )
    per_worker = {
        name: size
        for name, size in ((gpu, row.gpu), ("cpu", row.cpu), ("memory", row.memory))
        if size
    }
    container = Container(
        "main", {name: to_nanos(name, size) for name, size in per_worker.items()}, {}
    )
    template = Template(
        "main", row.workers, {"tolerations": [{"operator": "Exists"}]}, (container,)
    )
    return replace(charge(template, Pricing(state.config)), flavor=row.flavor)


def means_over(curve: Sequence[tuple[float, float]], length: float, slices: int) -> list[float]:
    """This gives the mean use in each slice of time."""
    starts = [at for at, _ in curve]
    areas = [0.0]
    for (at, amount), (next_at, _) in pairwise(curve):
        areas.append(areas[-1] + amount * (next_at - at))

    def area(until: float) -> float:
        index = bisect_right(starts, until) - 1
        if index < 0:
            return 0
        at, amount = curve[index]
        return areas[index] + amount * (until - at)

    size = length / slices
    return [(area((n + 1) * size) - area(n * size)) / size for n in range(slices)]
