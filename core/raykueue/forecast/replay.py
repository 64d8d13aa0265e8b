"""A trace of jobs, replayed through the scheduler."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from raykueue.causes import Cause
from raykueue.forecast.forecaster import Forecaster
from raykueue.forecast.shortcuts import Shortcut
from raykueue.forecast.timeline import Timeline
from raykueue.forecast.traces import TracedJob
from raykueue.k8s import resources
from raykueue.k8s.quantities import to_nanos
from raykueue.kueue.pod_sets import Container, PodSet, Pricing, Template, charge, gpus
from raykueue.kueue.workloads import Identity, Workload
from raykueue.scheduler.events import STARTS, Event, EventType
from raykueue.scheduler.quota_tree import QueueNode
from raykueue.state.cluster_state import ClusterState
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
    # Since when it has waited or run.
    since: float = 0


class QueueTotals(Struct):
    name: str
    jobs: list[ReplayedJob] = []
    gpu_hours: dict[str, float] = field(
        default_factory=lambda: {"used": 0, "borrowed": 0, "lost": 0}
    )
    # Each change: when, and the GPUs and the millicores in use from then on.
    usage: list[tuple[float, int, int]] = []
    borrowed: int = 0

    @property
    def waits(self) -> list[float]:
        return sorted(each.waited for each in self.jobs if each.started_at is not None)

    @property
    def mean_wait(self) -> float | None:
        return sum(waits) / len(waits) if (waits := self.waits) else None

    @property
    def p95_wait(self) -> float | None:
        """The shortest wait that 95% of the jobs did not exceed."""
        return waits[math.ceil(len(waits) * 95 / 100) - 1] if (waits := self.waits) else None

    @property
    def never_started(self) -> list[ReplayedJob]:
        return [each for each in self.jobs if each.started_at is None]

    def note_usage(self, now: float, queue: QueueNode) -> None:
        if self.usage:
            hours = (now - self.usage[-1][0]) / _HOUR
            self.gpu_hours["used"] += self.usage[-1][1] * hours
            self.gpu_hours["borrowed"] += self.borrowed * hours
        used = [(key.resource, size, queue.borrowed(key)) for key, size in queue.usage.items()]
        self.borrowed = sum(gpus({name: over}) for name, _, over in used if over)
        cores = sum(size for name, size, _ in used if name == "cpu")
        self.usage.append((now, sum(gpus({name: size}) for name, size, _ in used), cores))


class Replay(NamedTuple):
    jobs: Sequence[ReplayedJob]
    events: Sequence[tuple[float, Event]]
    queues: Sequence[QueueTotals]
    ended_at: float
    loop: Sequence[Identity]


def replay(
    state: ClusterState,
    arrivals: Sequence[TracedJob],
    counting: Callable[[Sequence[Workload]], Iterable[Workload]] = iter,
    shortcuts: Shortcut = Shortcut.ALL,
) -> Replay:
    """On the state's queues, with none of its work."""
    others = {
        read: each for read, each in state.listings.items() if read.resource != resources.WORKLOADS
    }
    # A file of a cluster whose cohorts are all implicit has no Cohort in it.
    none = Read(resources.WORKLOADS), Read(resources.COHORTS, quiet=True)
    state = replace(state, listings=others | dict.fromkeys(none, Listing()))
    forecaster, jobs = Forecaster(state, shortcuts), _replayed_jobs(state, arrivals)
    simulation, log, now = forecaster.simulation, [], 0.0
    totals = {
        name: QueueTotals(name)
        for name in sorted({*state.cluster_queues, *(it.cluster_queue for it in jobs.values())})
    }
    timeline = Timeline(simulation, lambda workload, _: jobs[workload].arrival.duration)
    for at, events in timeline.run(
        (jobs[each].arrival.submit, each) for each in counting(list(jobs))
    ):
        for event in events:
            log.append((now := at, event))
            _account(jobs[event.workload], event, now, totals)
        for name in {jobs[each.workload].cluster_queue for each in events}:
            totals[name].note_usage(now, simulation.snapshot.queues[name])
    for workload, job in jobs.items():
        totals[job.cluster_queue].jobs.append(job)
        if job.finished_at is None:
            obstacle = forecaster.left_waiting(workload).obstacle
            missing = (
                Cause.CLUSTER_QUEUE_MISSING if job.cluster_queue else Cause.LOCAL_QUEUE_MISSING
            )
            job.cause = obstacle.cause if obstacle else missing
            job.waited += max(0, now - job.since)
    looping = list(dict.fromkeys(each.owner for each in simulation.loop))
    return Replay(list(jobs.values()), log, list(totals.values()), now, looping)


def _account(job: ReplayedJob, event: Event, now: float, totals: dict[str, QueueTotals]) -> None:
    spent, job.since = now - job.since, now
    if event.type in STARTS:
        job.waited += spent
        job.started_at = now if job.started_at is None else job.started_at
    elif event.type == EventType.FINISHED:
        job.finished_at = now
    else:
        job.evictions += 1
        totals[job.cluster_queue].gpu_hours["lost"] += (
            job.arrival.gpu * job.arrival.workers * spent / _HOUR
        )


def _replayed_jobs(
    state: ClusterState, arrivals: Sequence[TracedJob]
) -> dict[Workload, ReplayedJob]:
    jobs, shapes = {}, dict[object, Sequence[PodSet]]()
    for number, row in enumerate(sorted(arrivals, key=lambda each: each.submit)):
        local = state.local_queues.get((row.namespace, row.queue))
        queue = local.cluster_queue if local else ""
        if (shape := (row.namespace, queue, *row[6:])) not in shapes:
            shapes[shape] = [_pod_set(state, row, queue)]
        name, created = f"{number:09}", state.taken_at + timedelta(seconds=row.submit)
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
        (name for name in covered if gpus({name: 1})),
        key=lambda it: (it != _USUAL_GPU, it),
        default=_USUAL_GPU,
    )
    each = {
        name: size
        for name, size in ((gpu, row.gpu), ("cpu", row.cpu), ("memory", row.memory))
        if size
    }
    container = Container("main", {name: to_nanos(name, size) for name, size in each.items()}, {})
    template = Template(
        "main", row.workers, {"tolerations": [{"operator": "Exists"}]}, (container,)
    )
    return replace(charge(template, Pricing(state.config)), flavor=row.flavor)
