"""The work that holds quota while Ray runs nothing, and who waits for that."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.holdings import kept_summary
from raykueue.diagnosis.queued.stuck import lacking_in
from raykueue.forecast.forecaster import Forecaster, Start
from raykueue.history.efficiency import FEWEST_SAMPLES
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import Identity, Workload
from raykueue.ray.runtime.report import Alive
from raykueue.scheduler.assigning.assignment import Against
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.inside_ray import InRay, clusters_to_ask, in_ray
from raykueue.state.work import Work
from raykueue.views.bounds import Bound


class Idler(NamedTuple):
    work: Work
    cluster_queue: str
    since: datetime
    requests: dict[str, int]
    gpus: int
    gpu_hours: float
    bound: Bound | None
    waiting: Sequence[Identity]
    # Why it is not known to be quiet outside Ray, or nothing.
    unmeasured: str = ""
    # What lives in Ray while its GPUs do nothing. None there stands for reserved resources.
    alive: Alive | None = None


class IdleWork(NamedTuple):
    # The most GPU-hours come first.
    idlers: list[Idler]
    # Each comes with the reason why its head could not be asked.
    unanswered: list[tuple[Work, str]]
    answered: int
    # Something is alive in these, and their GPUs have long been at 0. None is ever reclaimed.
    dormant: list[Idler]
    # Ray runs nothing in these, and each comes with the sign that something else does.
    busy_outside: list[tuple[Work, str]]
    # These hold quota, and have no head that is up.
    without_head: list[Work]


class _Waiter(NamedTuple):
    workload: Workload
    queue: QueueNode
    lacking: set[FlavorResource]


def idle_work(diagnoser: Diagnoser, among: Iterable[Work], longer_than: timedelta) -> IdleWork:
    state = diagnoser.state
    idlers, dormant, unanswered, busy_outside = [], [], [], []
    without_head, answered = [], 0
    waiters = _Waiters(diagnoser.forecaster)
    for work in among:
        if not (work.workload and work.holds_quota):
            continue
        if not (inside := in_ray(state, work)):
            if work.is_ray and not (work.is_remote or clusters_to_ask(state, work)):
                without_head.append(work)
            continue
        if inside.failure:
            unanswered.append((work, inside.failure))
            continue
        answered += 1
        if inside.is_empty and not inside.idle_since:
            busy_outside.append((work, inside.load.reason))
        since = inside.idle_since or _gpus_quiet_since(state, work, inside)
        if not since or max(timedelta(), state.taken_at - since) < longer_than:
            continue
        idler = _idler(diagnoser, work, work.workload, since, waiters)
        if inside.idle_since:
            idlers.append(idler._replace(unmeasured=inside.load.reason))
        else:
            dormant.append(idler._replace(alive=inside.reports[0][1].alive))
    for found in (idlers, dormant):
        found.sort(key=lambda idler: (-idler.gpu_hours, idler.since, idler.work.identity))
    return IdleWork(idlers, unanswered, answered, dormant, busy_outside, without_head)


def _gpus_quiet_since(state: ClusterState, work: Work, inside: InRay) -> datetime | None:
    """Only the monitor has looked for long enough to say."""
    summary = kept_summary(state, work)
    if inside.is_empty or not (summary and summary.quiet):
        return None
    has_woken = any(gpu.utilization for pod in inside.pods for gpu in pod.gpus)
    is_long = summary.quiet.samples >= FEWEST_SAMPLES
    return summary.quiet.since if is_long and not has_woken else None


def _idler(
    diagnoser: Diagnoser, work: Work, workload: Workload, since: datetime, waiters: "_Waiters"
) -> Idler:
    names = gpu_names(diagnoser.state)
    length = max(timedelta(), diagnoser.state.taken_at - since)
    requests = diagnoser.requests(work, workload) or {}
    held = gpus(requests, names.counted)
    # Kueue does not show whether a scale-down came before the work fell idle, or after.
    given_back = workload.admitted_usage - workload.usage
    is_least = any(map(requests.get, names.doubtful)) or any(
        gpus({key.resource: size}, names.counted) for key, size in given_back.items()
    )
    return Idler(
        work,
        workload.admitting_queue,
        since,
        requests,
        held,
        held * length / timedelta(hours=1),
        Bound.AT_LEAST if is_least else None,
        waiters.behind(workload),
    )


class _Waiters:
    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._by_tree: dict[ResourceNode, list[_Waiter]] = {}

    def behind(self, holder: Workload) -> list[Identity]:
        """Return the work that lacks what the holder would give back."""
        snapshot = self._forecaster.snapshot
        if not (info := self._forecaster.info(holder)):
            return []
        waiters = self._in_tree(info.queue.root)
        wanted = {
            (waiter.queue, key)
            for waiter in waiters
            for key in holder.usage
            if key in waiter.lacking
        }
        before = {(queue, key): queue.available(key) for queue, key in wanted}
        with snapshot.without([info]):
            freed = {
                (queue, key)
                for queue, key in wanted
                # A queue that is over its quota may have nothing available even then.
                if queue is info.queue or queue.available(key) > before[queue, key]
            }
        return [
            waiter.workload.owner
            for waiter in waiters
            if waiter.workload.owner != holder.owner
            and any(
                (waiter.queue, key) in freed or (key.flavor, "") in waiter.lacking
                for key in holder.usage
            )
        ]

    def _in_tree(self, root: ResourceNode) -> list[_Waiter]:
        if root not in self._by_tree:
            forecaster = self._forecaster
            self._by_tree[root] = [
                _Waiter(workload, queue, lacking_in(forecast))
                for queue in root.queues
                for workload in forecaster.order.pending_in(queue.name)
                if (forecast := forecaster.alone(workload, Against.FREE_QUOTA)).start == Start.WAIT
            ]
        return self._by_tree[root]
