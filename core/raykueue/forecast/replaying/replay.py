"""The replay of a trace of jobs through the scheduler."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from math import inf
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from raykueue.causes import Cause
from raykueue.forecast.forecaster import Forecaster
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.forecast.simulator.timeline import Timeline
from raykueue.history.spans import HOUR, Span, Step, spans_between, total
from raykueue.k8s import resources
from raykueue.k8s.quantities import to_nanos
from raykueue.kueue.pod_sets import Container, PodSet, Pricing, Template, charge, gpus
from raykueue.kueue.policies import Setting
from raykueue.kueue.workloads import Identity, Workload
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.events import STARTS, Event, EventType
from raykueue.scheduler.obstacles import Shortfall
from raykueue.scheduler.shortcuts import Shortcut
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.listings import Listing, Read

_USUAL_GPU = "nvidia.com/gpu"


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
    # The seconds that its queue's time limit leaves it. Kueue counts all of its runs against that.
    time_left: float = inf
    is_running: bool = False

    @property
    def was_stopped(self) -> bool:
        """Whether it ended at its time limit, with work left to do."""
        return self.finished_at is not None and self.time_left < self.arrival.duration

    @property
    def has_completed(self) -> bool:
        return self.finished_at is not None and not self.was_stopped


class Hours(NamedTuple):
    used: float
    borrowed: float
    lost: float


class Use(Struct):
    """What a ClusterQueue held of GPUs, or of CPUs."""

    used: list[Step] = []
    borrowed: list[Step] = []
    # The runs that were preempted.
    lost: list[Span] = []

    def note(self, now: float, used: float, borrowed: float) -> None:
        for steps, amount in ((self.used, used), (self.borrowed, borrowed)):
            if not steps or steps[-1].amount != amount:
                steps.append(Step(now, amount))

    @property
    def hours(self) -> Hours:
        every = spans_between(self.used), spans_between(self.borrowed), self.lost
        return Hours(*(total(spans).figure / HOUR for spans in every))


class ReplayedQueue(Struct):
    name: str
    jobs: list[ReplayedJob] = []
    gpus: Use = field(default_factory=Use)
    cpus: Use = field(default_factory=Use)

    @property
    def evictions(self) -> int:
        return sum(job.evictions for job in self.jobs)

    def note_usage(self, now: float, queue: QueueNode, own_names: frozenset[str]) -> None:
        used, borrowed = defaultdict[str, int](int), defaultdict[str, int](int)
        for key, size in queue.usage.items():
            used[key.resource] += size
            borrowed[key.resource] += queue.borrowed(key)
        self.gpus.note(now, gpus(used, own_names), gpus(borrowed, own_names))
        self.cpus.note(now, used["cpu"] / 1000, borrowed["cpu"] / 1000)


class Replay(NamedTuple):
    jobs: Sequence[ReplayedJob]
    events: Sequence[tuple[float, Event]]
    queues: Sequence[ReplayedQueue]
    ended_at: float
    loop: Sequence[Identity]
    # "GPU", or "CPU" for a trace with no GPU work.
    unit: str
    # The steps that it took, as a Snapshot counts them.
    effort: int

    def use_of(self, queue: ReplayedQueue) -> Use:
        return queue.gpus if self.unit == "GPU" else queue.cpus


def replay(
    state: ClusterState,
    arrivals: Sequence[TracedJob],
    counting: Callable[[Sequence[Workload]], Iterable[Workload]] = iter,
    shortcuts: Shortcut = Shortcut.ALL,
) -> Replay:
    """Run the trace on the state's queues, with none of the state's work."""
    state = without_work(state)
    forecaster = Forecaster(state, shortcuts)
    jobs = _replayed_jobs(state, arrivals)
    names = {*state.cluster_queues, *(job.cluster_queue for job in jobs.values())}
    queues = {name: ReplayedQueue(name) for name in sorted(names)}

    def length_of_run(workload: Workload, _: float) -> float:
        job, now = jobs[workload], forecaster.simulation.scheduler.now - state.taken_at
        # It can be evicted and admitted at one instant, before its last run has been taken off.
        last_run = now.total_seconds() - job.since if job.is_running else 0
        return min(job.arrival.duration, job.time_left - last_run)

    timeline = Timeline(forecaster.simulation, length_of_run)
    submissions = ((jobs[workload].arrival.submit, workload) for workload in counting(list(jobs)))
    log: list[tuple[float, Event]] = []
    own_names = gpu_names(state).counted
    for now, events in timeline.run(submissions):
        for event in events:
            log.append((now, event))
            job = jobs[event.workload]
            _account(job, queues[job.cluster_queue], event, now)
        for name in {jobs[event.workload].cluster_queue for event in events}:
            queues[name].note_usage(now, forecaster.snapshot.queues[name], own_names)
    ended_at = log[-1][0] if log else 0.0
    for workload, job in jobs.items():
        queues[job.cluster_queue].jobs.append(job)
        if job.finished_at is None:
            job.cause, job.shortfall = _why_left_waiting(forecaster, workload)
            job.waited += max(0, ended_at - job.since)
    looping = list(dict.fromkeys(workload.owner for workload in forecaster.simulation.loop))
    unit = "GPU" if any(row.gpu for row in arrivals) else "CPU"
    effort = forecaster.snapshot.total_effort
    return Replay(list(jobs.values()), log, list(queues.values()), ended_at, looping, unit, effort)


def time_limit_in(state: ClusterState, cluster_queue: str) -> Setting | None:
    """Return the limit of a trace's jobs, which have none of their own: the longest allowed."""
    policy = state.hierarchy.policy_of(cluster_queue)
    return policy.max_limit or policy.default_limit


def without_work(state: ClusterState) -> ClusterState:
    listings = {
        read: listing
        for read, listing in state.listings.items()
        if read.resource not in (resources.WORKLOADS, *resources.QUEUEABLE)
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


def _account(job: ReplayedJob, queue: ReplayedQueue, event: Event, now: float) -> None:
    if event.type in STARTS:
        job.waited += now - job.since
        job.started_at = now if job.started_at is None else job.started_at
    elif event.type == EventType.FINISHED:
        job.finished_at = now
    else:
        job.evictions += 1
        job.time_left -= now - job.since
        row = job.arrival
        queue.gpus.lost.append(Span(job.since, now, row.workers * row.gpu))
        queue.cpus.lost.append(Span(job.since, now, row.workers * row.cpu / 1000))
    job.since, job.is_running = now, event.type in STARTS


def _replayed_jobs(
    state: ClusterState, arrivals: Sequence[TracedJob]
) -> dict[Workload, ReplayedJob]:
    jobs = {}
    limits = {name: time_limit_in(state, name) for name in state.cluster_queues}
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
        limit = limits.get(queue)
        time_left = limit.seconds if limit else inf
        jobs[workload] = ReplayedJob(row, queue, since=row.submit, time_left=time_left)
    return jobs


def _pod_set(state: ClusterState, row: TracedJob, queue: str) -> PodSet:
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
    # A trace has no tolerations, so its work is taken to have them all.
    template = Template(
        "main", row.workers, {"tolerations": [{"operator": "Exists"}]}, (container,)
    )
    return replace(charge(template, Pricing(state.config)), flavor=row.flavor)
