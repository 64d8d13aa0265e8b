"""Work that waits for quota which stuck work holds."""

from collections.abc import Callable
from functools import cached_property

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import Explanation, Patience, Step
from raykueue.diagnosis.readers import Reader
from raykueue.forecast.forecaster import Forecaster
from raykueue.forecast.simulation import Simulation
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.kinds import KINDS
from raykueue.scheduler.assignment import Against, Mode
from raykueue.text import capitalised, counted, sentence

_FOR_OTHERS = (
    Cause.WAITING_FOR_QUOTA,
    Cause.WAITING_FOR_PREEMPTION,
    Cause.WAITING_FOR_PODS_READY,
    Cause.BLOCKED_BY_QUEUE_HEAD,
    Cause.TOPOLOGY_UNAVAILABLE,
)


class StuckWork:
    """`why_stuck` gives the reason why a Workload that holds quota makes no use of it."""

    def __init__(
        self,
        forecaster: Forecaster,
        why_stuck: Callable[[Workload], Explanation | None],
        patience: Patience,
    ) -> None:
        self._forecaster, self._why_stuck, self._patience = forecaster, why_stuck, patience
        self._drained_trees: set[object] = set()
        self._near: dict[object, dict[Workload, Explanation]] = {}

    def told(self, workload: Workload, found: Explanation, reader: Reader) -> Explanation:
        """The verdict changes only where it cannot start until the stuck work goes."""
        if found.cause not in _FOR_OTHERS or found.verdict != Verdict.WAIT:
            return found
        if not (stuck := self._in_tree_of(workload)):
            return found
        forecast = self._forecaster.forecast(workload)
        blocker = forecast.obstacle and forecast.obstacle.blocker
        if blocker and blocker.state == State.QUEUED and found.cause == Cause.BLOCKED_BY_QUEUE_HEAD:
            workload, forecast = blocker, self._forecaster.alone(blocker)
        named = {blocker, *(each.workload for each in forecast.victims)}
        lacking = {
            FlavorResource(each.flavor, each.resource)
            for each in forecast.by_flavor
            if each.cause.verdict == Verdict.WAIT
        }
        lacking |= (
            {FlavorResource(found.shortfall.flavor, found.shortfall.resource)}
            if found.shortfall
            else set()
        )
        in_way = [
            each
            for each in stuck
            if each in named
            or any(
                size and (key in lacking or (key.flavor, "") in lacking)
                for key, size in each.usage.items()
            )
        ]
        if not in_way:
            return found
        first = max(in_way, key=self._is_overdue)
        more = f", as is {counted(len(in_way) - 1, 'other job')}" if in_way[1:] else ""
        who = capitalised(reader.identity(first.owner))
        detail = f": {sentence(stuck[first].message)}" if reader.may_see(first.namespace) else "."
        message = (
            f"{sentence(found.message)} {who} is in its way and is stuck{more} "
            f"({stuck[first].cause}){detail}"
        )
        is_barred = self._is_overdue(first) and (
            first in named or self._needs_their_quota(workload)
        )
        if not is_barred:
            return found._replace(message=message)
        step = why_step(first)
        return found._replace(message=message, step=step, other_verdict=Verdict.ASK_ADMIN)

    def _is_overdue(self, workload: Workload) -> bool:
        """Until then its owner may fix it, or Kueue's own timeout may evict it."""
        return self._patience.is_spent(workload.reserved_at)

    def _in_tree_of(self, workload: Workload) -> dict[Workload, Explanation]:
        name = self._forecaster.state.cluster_queue_name(workload)
        queue = self._forecaster.snapshot.queues.get(name)
        if (key := queue.root if queue else name) not in self._near:
            names = [each.name for each in queue.root.queues] if queue else [name]
            holders = (each for name in names for each in self._holders.get(name, ()))
            self._near[key] = {each: why for each in holders if (why := self._why_stuck(each))}
        return self._near[key]

    def _needs_their_quota(self, workload: Workload) -> bool:
        info = self._drained.workloads.info(workload)
        if not (info and self._drained.snapshot.sees_work_under(info.queue.root)):
            return False
        if info.queue.root not in self._drained_trees:
            self._drained_trees.add(info.queue.root)
            stuck = self._in_tree_of(workload)
            for each in self._drained.snapshot.holders_under(info.queue.root):
                if not (each.workload in stuck and self._is_overdue(each.workload)):
                    self._drained.snapshot.remove(each)
        return self._drained.assignments.alone(info, Against.FREE_QUOTA).mode != Mode.FIT

    @cached_property
    def _drained(self) -> Simulation:
        """The cluster once all that can end has ended."""
        return Simulation(self._forecaster.state)

    @cached_property
    def _holders(self) -> dict[str, list[Workload]]:
        holders: dict[str, list[Workload]] = {}
        for each in self._forecaster.state.workloads:
            if each.holds_quota:
                holders.setdefault(each.admitting_queue, []).append(each)
        return holders


def why_step(workload: Workload) -> Step:
    kind, namespace, name = workload.owner
    if kind in KINDS and not workload.deleted_at:
        return "raykueue", "why", f"{kind.lower()}/{name}", "-n", namespace
    return "describe", *workload.target
