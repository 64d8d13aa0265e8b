"""The runs that a Workload's status shows."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from raykueue.history.runs import Held, Holding, Run, seconds_run
from raykueue.k8s import resources
from raykueue.k8s.objects import NO_TIME, created_at
from raykueue.kinds.registry import adapter_named
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import gpus, total_usage
from raykueue.kueue.workloads import State, Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names

_FIRST_REPLICAS_COME_WITHIN = timedelta(seconds=10)


def held_in(state: ClusterState, usage: Mapping[FlavorResource, int]) -> Holding:
    names = gpu_names(state)
    by_flavor: dict[str, dict[str, int]] = {}
    for (flavor, resource), amount in usage.items():
        by_flavor.setdefault(flavor, {})[resource] = amount
    holding = {}
    for flavor, amounts in by_flavor.items():
        is_in_doubt = any(map(amounts.get, names.doubtful))
        holding[flavor] = Held(gpus(amounts, names.counted), amounts.get("cpu", 0), is_in_doubt)
    return {flavor: held for flavor, held in holding.items() if any(held)}


def current_run(state: ClusterState, workload: Workload, until: datetime) -> Run | None:
    """Return the run that its admission is of, whether or not that has ended."""
    if not (workload.admitting_queue and (start := workload.reserved_at or workload.admitted_at)):
        return None
    endings = until, workload.finished and workload.finished.since, _deactivated_at(workload)
    end = min(filter(None, endings))
    earlier = workload.time_used + _cleared_seconds(workload)
    waited = (start - workload.created).total_seconds() - earlier
    has_shrunk = workload.admitted_usage != workload.usage
    return _run(state, workload, start, max(start, end))._replace(
        held=held_in(state, workload.admitted_usage),
        least_held=held_in(state, workload.usage) if has_shrunk else None,
        # A scale-up goes on from the Workload before it, and so has not kept its job waiting.
        wait=0 if workload.replaces else time_in_line(workload, start, waited),
        was_preempted=bool(workload.eviction and workload.eviction.reason == "Preempted"),
        is_partial=bool(workload.fault),
    )


def time_in_line(workload: Workload, start: datetime, without_quota: float) -> float:
    """Return how much of those seconds before a start it waited. Deactivated work does not."""
    since = workload.reactivated_at
    if since and since <= start:
        without_quota = min(without_quota, (start - since).total_seconds())
    return max(0, without_quota)


def runs_of(state: ClusterState, workload: Workload) -> Iterator[Run]:
    """Yield all that a Workload's status shows of its runs, the latest first."""
    current = current_run(state, workload, state.taken_at)
    if current:
        yield current
    earlier = list(_earlier_runs(state, workload, current))
    if earlier and not (current or workload.replaces):
        last, *others = earlier
        waited = (last.start - workload.created).total_seconds() - seconds_run(others)
        earlier[0] = last._replace(wait=time_in_line(workload, last.start, waited))
    yield from earlier
    if _may_follow_deleted_workloads(state, workload):
        yield _deleted_workloads(state, workload)


def _may_follow_deleted_workloads(state: ClusterState, workload: Workload) -> bool:
    if workload.replaces:
        return not state.get(resources.WORKLOADS, workload.replaces, workload.namespace)
    adapter = adapter_named(workload.owner.kind)
    made = adapter and adapter.has_replicas and created_at(state.job(workload.owner))
    return bool(made and workload.created - made > _FIRST_REPLICAS_COME_WITHIN)


def _run(state: ClusterState, workload: Workload, start: datetime, end: datetime) -> Run:
    # Pods come and go as owners, while the work that they are of stays the same.
    is_of_pods = workload.pod_names and workload.owner.kind != "Pod"
    uid = "" if is_of_pods else next(iter(workload.owner_uids), workload.uid)
    job = uid or str(workload.owner)
    queue, user = state.cluster_queue_name(workload), state.submitter_of(workload.owner)
    kind, name = workload.owner.kind, workload.owner.name
    return Run(job, workload.namespace, queue, user, start, end, {}, wait=0, kind=kind, name=name)


def _deactivated_at(workload: Workload) -> datetime | None:
    """Return when it was switched off, which frees its quota before its pods have stopped."""
    eviction = workload.eviction
    if eviction and eviction.reason.startswith("Deactivated"):
        return eviction.since
    # Work that was being evicted already keeps the reason and the time of that eviction.
    return workload.reached_limit_at if workload.state == State.DEACTIVATED else None


def _cleared_seconds(workload: Workload) -> float:
    """Return the length of the earlier runs that Kueue forgot when the time limit was reached.

    Together with the last run they had taken the whole of the limit.
    """
    if not (reached := workload.reached_limit_at):
        return 0
    # Work that has been resumed may have been given another limit.
    if workload.eviction and workload.state != State.DEACTIVATED and not workload.finished:
        return 0
    began = workload.admitted_at
    if not began and workload.released_at:
        began = _before(workload.released_at, workload.time_used)
    if not began:
        return 0
    cleared = workload.time_limit - (reached - began).total_seconds()
    # What it still shows while it is admitted was not cleared.
    shown = workload.time_used if workload.admitted_at else 0
    return max(0, min(cleared, (began - workload.created).total_seconds()) - shown)


def _before(moment: datetime, seconds: float) -> datetime:
    return moment - timedelta(seconds=max(0, min(seconds, (moment - NO_TIME).total_seconds() - 1)))


def _earlier_runs(state: ClusterState, workload: Workload, current: Run | None) -> Iterator[Run]:
    """Yield the runs that were evicted. Kueue keeps only their total length, so most are as one."""
    # The eviction of a run that still has its admission is counted already.
    evictions = workload.evictions - bool(current and workload.eviction)
    preemptions = workload.preemptions - bool(current and current.was_preempted)
    seconds, cleared = float(workload.time_used), _cleared_seconds(workload)
    is_at_limit = bool(workload.reached_limit_at)
    # Time under an admission check is not in the total, and each limit that is reached clears it.
    lacks_time = evictions > 0 and workload.has_checks
    lacks_time |= workload.evictions > 1 and workload.limits_reached > bool(
        is_at_limit and workload.eviction
    )
    if not (seconds > 0 or cleared or lacks_time):
        return

    end = latest = current.start if current else state.taken_at
    released = workload.released_at
    # While it is admitted, the time comes from `Requeued`, which keeps that of the first eviction.
    is_last = not workload.admitted_at or (evictions == 1 and workload.counts_evictions)
    if released and is_last and _before(released, seconds + cleared) >= workload.created:
        end = min(released, latest)
    is_dated = workload.counts_evictions and end == min(released or latest, latest)
    is_dated &= not (workload.admitted_at and workload.was_requeued_late)
    start = _before(end, seconds + (cleared if current else 0))
    if not current and (evicted := _deactivated_at(workload)):
        # Kueue frees the quota at once, though it counts the time until the pods have stopped.
        end = max(start, min(end, evicted))

    run = _with_earlier_size(state, workload, _run(state, workload, start, end))
    if is_at_limit and not current:
        # It can reach its limit while a preemption is still stopping it.
        was_preempted = bool(workload.eviction and workload.eviction.reason == "Preempted")
        yield run._replace(
            is_partial=run.is_partial or workload.has_checks, was_preempted=was_preempted
        )
        evictions -= 1
        preemptions -= was_preempted
        if not (cleared or evictions > 0):
            return
        # A limit that Kueue applied late hides as much of the earlier runs.
        lacks_time |= not cleared
        run, is_dated = run._replace(start=_before(start, cleared), end=start), False
    is_dated &= evictions <= 1 and not lacks_time
    earliest = run.start if workload.created == NO_TIME else min(workload.created, run.start)
    # Early releases keep no count, and so show only the latest preemption.
    may_have_been_preempted = workload.preemptions > 0 and not workload.counts_evictions
    was_preempted = preemptions >= max(1, evictions)
    yield run._replace(
        window=None if is_dated else (earliest, run.end),
        is_partial=run.is_partial or lacks_time,
        was_preempted=was_preempted,
        was_partly_preempted=not was_preempted and (preemptions > 0 or may_have_been_preempted),
    )


def _with_earlier_size(state: ClusterState, workload: Workload, run: Run) -> Run:
    """Return the run with what it held, which the status shows only of the latest admission."""
    pod_sets = state.prices.pod_sets(workload)
    is_unknown = False
    if given := workload.assignments.values():
        first = total_usage(workload.admitted_amounts.values())
        last = total_usage(assignment.usage for assignment in given)
    else:
        is_unknown = any(pod_set.doubts or pod_set.is_refused for pod_set in pod_sets)
        first = last = total_usage(pod_set.usage for pod_set in pod_sets)
        if workload.has_reclaimable_pods and not is_unknown:
            asked = state.prices.charge(workload.namespace, workload.templates(as_asked=True))
            first = total_usage(pod_set.usage for pod_set in asked)
    may_differ = workload.may_have_been_resized or any(pod_set.min_count for pod_set in pod_sets)

    def held(requests: Mapping[str, int]) -> Holding:
        usage = {
            FlavorResource(_only_flavor(state, run.cluster_queue, name), name): amount
            for name, amount in requests.items()
        }
        return held_in(state, usage)

    return run._replace(
        held=held(first),
        least_held={} if may_differ else None if first == last else held(last),
        is_partial=is_unknown or may_differ,
    )


def _deleted_workloads(state: ClusterState, workload: Workload) -> Run:
    """Return a run of no known length, for the earlier sizes or replicas that are gone."""
    job = state.job(workload.owner)
    end = workload.created
    run = _with_earlier_size(state, workload, _run(state, workload, end, end))
    return run._replace(window=(min(created_at(job) or end, end), end), is_partial=True)


def _only_flavor(state: ClusterState, cluster_queue: str, resource: str) -> str:
    queue = state.cluster_queues.get(cluster_queue)
    flavors = [key.flavor for key in queue.quotas if key.resource == resource] if queue else []
    return flavors[0] if len(flavors) == 1 else ""
