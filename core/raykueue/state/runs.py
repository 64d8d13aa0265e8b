"""A run is a span of time for which a Workload held quota."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import gpus, total_usage
from raykueue.kueue.workloads import State, Workload
from raykueue.state.cluster_state import ClusterState


class Held(NamedTuple):
    gpus: int = 0
    millicores: int = 0


class Run(NamedTuple):
    # This is equal for all the runs of one job.
    job: str
    namespace: str
    cluster_queue: str
    user: str
    start: datetime
    end: datetime
    # The keys are flavors. The empty name stands for one that is not known.
    held: Mapping[str, Held]
    # These are the seconds for which the job waited before this run.
    wait: float = 0
    was_preempted: bool = False


def held_in(usage: Mapping[FlavorResource, int]) -> dict[str, Held]:
    by_flavor: dict[str, dict[str, int]] = {}
    for (flavor, resource), amount in usage.items():
        by_flavor.setdefault(flavor, {})[resource] = amount
    held = {name: Held(gpus(it), it.get("cpu", 0)) for name, it in by_flavor.items()}
    return {flavor: amounts for flavor, amounts in held.items() if any(amounts)}


def current_run(state: ClusterState, workload: Workload, until: datetime) -> Run | None:
    """This is the run that its admission is of, whether or not that has ended."""
    if not (workload.admitting_queue and (start := workload.reserved_at or workload.admitted_at)):
        return None
    ending = workload.finished
    if not ending and workload.state == State.DEACTIVATED:
        ending = workload.eviction
    end = min(until, ending.since or until) if ending else until
    # A scale-up goes on from the Workload before it, and so has not kept its job waiting.
    waited = (start - workload.created).total_seconds() - workload.time_used
    return Run(
        job=job_key(workload),
        namespace=workload.namespace,
        cluster_queue=workload.admitting_queue,
        user=state.submitter_of(workload.owner),
        start=start,
        end=max(start, end),
        held=held_in(workload.usage),
        wait=0 if workload.replaces else max(0, waited),
        was_preempted=bool(workload.eviction and workload.eviction.reason == "Preempted"),
    )


def job_key(workload: Workload) -> str:
    return next(iter(workload.owner_uids), "") or workload.uid or str(workload.owner)


def runs_of(state: ClusterState, workload: Workload) -> Iterator[Run]:
    """Kueue keeps only the total length of earlier runs, so they are given as one."""
    if current := current_run(state, workload, state.taken_at):
        yield current
    if not workload.time_used:
        return
    end = min(workload.released_at or state.taken_at, current.start if current else state.taken_at)
    start = end - min(timedelta(seconds=workload.time_used), end - min(end, workload.created))
    eviction = workload.eviction
    if eviction and eviction.since and eviction.reason.startswith("Deactivated") and not current:
        # Kueue frees the quota at once, though it counts the time until the pods have stopped.
        end = max(start, min(end, eviction.since))
    queue = state.cluster_queue_name(workload)
    requests = total_usage([pod_set.usage for pod_set in state.pod_sets(workload)])
    usage = {
        FlavorResource(_only_flavor(state, queue, name), name): amount
        for name, amount in requests.items()
    }
    yield Run(
        job=job_key(workload),
        namespace=workload.namespace,
        cluster_queue=queue,
        user=state.submitter_of(workload.owner),
        start=start,
        end=end,
        held=held_in(usage),
        wait=0 if current else max(0, (start - workload.created).total_seconds()),
        was_preempted=0 < workload.evictions_for("Preempted") >= workload.evictions,
    )


def _only_flavor(state: ClusterState, cluster_queue: str, resource: str) -> str:
    queue = state.cluster_queues.get(cluster_queue)
    flavors = [key.flavor for key in queue.quotas if key.resource == resource] if queue else []
    return flavors[0] if len(flavors) == 1 else ""
