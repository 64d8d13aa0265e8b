"""The rows of a trace, and how a cluster's work becomes them."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from raykueue.forecast.run_times import RunTimes, ran_for, was_replaced
from raykueue.history.runs import seconds_run
from raykueue.k8s.quantities import format_amount
from raykueue.kueue.flavors import matches_affinity, untolerated_taint
from raykueue.kueue.pod_sets import PodSet, gpus, total_usage
from raykueue.kueue.workloads import ENDED, State, Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.runs import runs_of
from raykueue.text import timestamp


class TracedJob(NamedTuple):
    """A row of a trace. Its amounts are for each of its workers, in Kueue's units."""

    name: str
    namespace: str
    queue: str
    # In seconds.
    submit: float
    duration: float
    priority: int = 0
    workers: int = 1
    gpu: int = 0
    cpu: int = 0
    memory: int = 0
    flavor: str = ""

    @property
    def cells(self) -> dict[str, object]:
        """The cells of its row. Its `submit` must be in seconds since 1970."""
        return self._asdict() | {
            "submit": timestamp(datetime.fromtimestamp(self.submit, UTC)),
            "duration": round(self.duration),
            "cpu": format_amount("cpu", self.cpu),
            "memory": format_amount("memory", self.memory),
        }


class History(NamedTuple):
    """A job whose `duration` is all the time for which it has really run."""

    job: TracedJob
    state: State
    # The part of that in runs which were evicted.
    earlier: float
    # For work that has not ended, how long a whole run may take.
    estimate: float | None
    # Kueue's status shows all that it held, and for how long.
    is_exact: bool = True

    @property
    def cells(self) -> list[object]:
        estimate = "" if self.estimate is None else round(self.estimate)
        return [*self.job.cells.values(), self.state, self.earlier, estimate]


HISTORY = ("state", "earlier", "estimate")


def histories(
    state: ClusterState, workloads: Iterable[Workload]
) -> Iterator[tuple[Workload, History | None]]:
    """Yield each Workload with its row, or with None if nothing says how long it runs."""
    times = RunTimes(state)
    for workload in workloads:
        runs = list(runs_of(state, workload))
        began = workload.admitted_at
        # The first of the runs is the one that has not been evicted, or that a limit has ended.
        is_cut_off = bool(workload.reached_limit_at)
        has_last = runs and (workload.admitting_queue or is_cut_off)
        earlier = round(seconds_run(runs[1:] if has_last else runs))
        ran = max(0, (state.taken_at - began).total_seconds()) if began else 0
        estimate = None
        if has_last and (is_cut_off or was_replaced(workload)):
            ran = seconds_run(runs[:1])
        elif workload.state in ENDED:
            if (last_run := ran_for(workload, state.taken_at)) is None and not earlier:
                continue
            ran = last_run or 0
        elif (left := times.likely(workload, ran)) is not None:
            estimate = ran + max(0, left)
        elif not (began or earlier):
            yield workload, None
            continue
        job = traced_job(state, workload, ran + earlier)
        is_exact = not any(
            run.is_partial or run.least_held is not None or run.may_have_more_gpus for run in runs
        )
        yield workload, History(job, workload.state, earlier, estimate, is_exact)


def traced_job(state: ClusterState, workload: Workload, duration: float) -> TracedJob:
    """Return its row. Work whose pods differ becomes one worker that asks for them all."""
    pod_sets = [pod_set for pod_set in state.prices.pod_sets(workload) if pod_set.count]
    held = list(workload.admitted_amounts.values())
    total = total_usage(held or [pod_set.usage for pod_set in pod_sets])
    amounts = gpus(total, gpu_names(state).counted), total.get("cpu", 0), total.get("memory", 0)
    workers = pod_sets[0].count if len(pod_sets) == 1 else 1
    workers = 1 if any(amount % workers for amount in amounts) else workers
    gpu, cpu, memory = (amount // workers for amount in amounts)
    return TracedJob(
        workload.owner.name,
        workload.namespace,
        workload.queue,
        workload.created.timestamp(),
        duration,
        workload.priority,
        workers,
        gpu,
        cpu,
        memory,
        _only_flavor(state, workload, pod_sets),
    )


def _only_flavor(state: ClusterState, workload: Workload, pod_sets: Sequence[PodSet]) -> str:
    """Return the flavor of its largest pod set, if that could not have had every other."""
    queue = state.cluster_queues.get(state.cluster_queue_name(workload))
    if not (queue and pod_sets):
        return ""
    names = gpu_names(state).counted
    main = max(
        pod_sets, key=lambda pod_set: (gpus(pod_set.usage, names), pod_set.usage.get("cpu", 0))
    )
    resource = max(main.usage, key=lambda name: gpus({name: main.usage[name]}, names), default="")
    offered = [
        state.flavor(flavor_name)
        for group in queue.groups
        if resource in group.resources
        for flavor_name in group.flavors
    ]
    usable = [
        flavor.name
        for flavor in offered
        if matches_affinity(main.spec, flavor) and not untolerated_taint(main.spec, flavor)
    ]
    given = workload.assignments.get(main.name)
    chosen = (given and given.flavors.get(resource)) or next(iter(usable), "")
    return chosen if len(usable) < len(offered) else ""
