"""Work that waits for quota which stuck work holds."""

from collections.abc import Callable, Set
from functools import cached_property

from raykueue.causes import Cause, End, Verdict
from raykueue.diagnosis.explanation import Explanation, Patience, Step
from raykueue.diagnosis.readers import Reader
from raykueue.forecast.crowding import unplaced_work_near
from raykueue.forecast.forecaster import Forecast, Forecaster
from raykueue.forecast.simulator.simulation import Simulation
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.workloads import State, Workload
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.obstacles import Shortfall
from raykueue.text import capitalised, counted, sentence


class StuckWork:
    """`why_stuck` gives the reason why a Workload that holds quota makes no use of it."""

    def __init__(
        self,
        forecaster: Forecaster,
        why_stuck: Callable[[Workload], Explanation | None],
        patience: Patience,
    ) -> None:
        self._forecaster = forecaster
        self._why_stuck = why_stuck
        self._patience = patience
        self._drained_trees: set[object] = set()
        self._in_way: dict[object, tuple[Workload | None, int]] = {}
        self._near: dict[object, dict[Workload, Explanation]] = {}

    def with_stuck_work(
        self, workload: Workload, found: Explanation, reader: Reader
    ) -> Explanation:
        """Add any stuck work that is in the way.

        The verdict changes only if that has to go.
        """
        is_for_others = found.cause and found.cause.end in (End.WITH_ROOM, End.IN_TURN)
        if not is_for_others or found.verdict != Verdict.WAIT:
            return found
        if not (stuck := self._in_tree_of(workload)):
            return found
        forecast = self._forecaster.forecast(workload)
        blocker = forecast.obstacle.blocker if forecast.obstacle else None
        if blocker and blocker.state == State.QUEUED and found.cause == Cause.BLOCKED_BY_QUEUE_HEAD:
            # It waits for whatever the head of its queue waits for.
            workload = blocker
            forecast = self._forecaster.alone(blocker)
        named = {blocker, *(victim.workload for victim in forecast.victims)}
        lacking = lacking_in(forecast, found.shortfall)
        crowd = forecast.obstacle.crowd if forecast.obstacle else None
        known = frozenset({*named, *(crowd.unplaced if crowd else ())})
        first, count = self._in_the_way(workload, known, frozenset(lacking))
        if not first:
            return found

        who = capitalised(reader.identity(first.owner))
        more = f", like {counted(count - 1, 'other job')}" if count > 1 else ""
        detail = f": {sentence(stuck[first].message)}" if reader.may_see(first.namespace) else "."
        message = (
            f"{sentence(found.message)} {who} is in its way and is stuck{more} "
            f"({stuck[first].cause}){detail}"
        )
        if self._is_overdue(first) and (first in named or self._needs_their_quota(workload)):
            step = why_step(first)
            return found._replace(message=message, step=step, other_verdict=Verdict.ASK_ADMIN)
        return found._replace(message=message)

    def _in_the_way(
        self, workload: Workload, named: Set[Workload | None], lacking: Set[FlavorResource]
    ) -> tuple[Workload | None, int]:
        """Return the one to name, and how many there are. Most waiting work asks the same."""
        key = self._tree_of(workload), named, lacking
        if key not in self._in_way:
            stuck = self._in_tree_of(workload)
            in_way = [holder for holder in stuck if holder in named or _holds_any(holder, lacking)]
            self._in_way[key] = max(in_way, key=self._is_overdue, default=None), len(in_way)
        return self._in_way[key]

    def _tree_of(self, workload: Workload) -> ResourceNode | str:
        name = self._forecaster.state.cluster_queue_name(workload)
        queue = self._forecaster.snapshot.queues.get(name)
        return queue.root if queue else name

    def _is_overdue(self, workload: Workload) -> bool:
        """Until it is overdue, its owner may fix it, or Kueue's own timeout may evict it."""
        return self._patience.is_spent(workload.reserved_at)

    def _in_tree_of(self, workload: Workload) -> dict[Workload, Explanation]:
        if (key := self._tree_of(workload)) not in self._near:
            names = [key] if isinstance(key, str) else [queue.name for queue in key.queues]
            holders = [workload for name in names for workload in self._holders.get(name, ())]
            if not isinstance(key, str):
                holders += unplaced_work_near(self._forecaster.snapshot, key)
            self._near[key] = {
                workload: why for workload in holders if (why := self._why_stuck(workload))
            }
        return self._near[key]

    def _needs_their_quota(self, workload: Workload) -> bool:
        # Jobs that fare alike today do so too with more quota free.
        if today := self._forecaster.info(workload):
            workload = self._forecaster.assignments.representative(today).workload
        info = self._drained.workloads.info(workload)
        if not (info and self._drained.snapshot.sees_work_under(info.queue.root)):
            return False
        if info.queue.root not in self._drained_trees:
            self._drained_trees.add(info.queue.root)
            stuck = self._in_tree_of(workload)
            staying, snapshot = set(filter(self._is_overdue, stuck)), self._drained.snapshot
            for holder in snapshot.holders_under(info.queue.root):
                if holder.workload not in staying:
                    snapshot.remove(holder)
            for neighbour in unplaced_work_near(snapshot, info.queue.root):
                if neighbour not in staying:
                    snapshot.vacate(neighbour)
        assignments = self._drained.assignments
        alike = assignments.representative(info)
        return assignments.alone(alike, Against.FREE_QUOTA).mode != Mode.FIT

    @cached_property
    def _drained(self) -> Simulation:
        """The cluster once all that can end has ended."""
        return Simulation(self._forecaster.state)

    @cached_property
    def _holders(self) -> dict[str, list[Workload]]:
        holders: dict[str, list[Workload]] = {}
        for workload in self._forecaster.state.workloads:
            if workload.holds_quota:
                holders.setdefault(workload.admitting_queue, []).append(workload)
        return holders


def lacking_in(forecast: Forecast, shortfall: Shortfall | None = None) -> set[FlavorResource]:
    """Where it lacks nodes and not quota, the resource's name is empty."""
    waits = (obstacle for obstacle in forecast.by_flavor if obstacle.cause.verdict == Verdict.WAIT)
    lacking = {FlavorResource(obstacle.flavor, obstacle.resource) for obstacle in waits}
    if shortfall:
        lacking.add(FlavorResource(shortfall.flavor, shortfall.resource))
    return lacking


def _holds_any(holder: Workload, lacking: Set[FlavorResource]) -> bool:
    held = (key for key, size in holder.usage.items() if size)
    return any(key in lacking or (key.flavor, "") in lacking for key in held)


def why_step(workload: Workload) -> Step:
    kind, namespace, name = workload.owner
    if not workload.deleted_at:
        return "raykueue", "why", f"{kind.lower()}/{name}", "-n", namespace
    return "describe", *workload.target
