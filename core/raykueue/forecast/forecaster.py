"""Will it start? Every command that has to know asks here."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.causes import Cause, Verdict
from raykueue.forecast.positions import PendingOrder
from raykueue.forecast.simulation import STARTS, Simulation
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.admissibility import PASSING, standing_obstacle
from raykueue.scheduler.cycle import Entry, winners
from raykueue.scheduler.flavor_assigner import Against, Mode
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.quota_tree import ResourceNode
from raykueue.scheduler.workload_info import Flavors, WorkloadInfo
from raykueue.state.cluster_state import ClusterState


class Start(StrEnum):
    NOW = "now"
    WAIT = "wait"
    NEVER = "never"


class Victim(NamedTuple):
    workload: Workload
    reason: str


class Forecast(NamedTuple):
    # None where too little can be seen to tell.
    start: Start | None = None
    obstacle: Obstacle | None = None
    # Pod set to resource to flavor: now, or else on an idle cluster. None if quota is hidden.
    flavors: Flavors | None = None
    # What is in its way on each flavor, the nearest to fitting first.
    by_flavor: Sequence[Obstacle] = ()
    victims: Sequence[Victim] = ()


class Forecaster:
    def __init__(self, state: ClusterState) -> None:
        self.state, self.simulation = state, Simulation(state)
        self.snapshot = self.simulation.snapshot
        self._at_rest: dict[ResourceNode, bool] = {}

    @cached_property
    def order(self) -> PendingOrder:
        return PendingOrder(self.state)

    def outlook(self, root: ResourceNode) -> "Forecaster":
        """The same cluster once Kueue has done all that it will do in that tree."""
        later = self._later
        later.simulation.wake(later.snapshot.queues[root.queues[0].name].root)
        later.simulation.settle()
        return later

    def forecast(self, workload: Workload) -> Forecast:
        """With all the other work that waits."""
        found, info = self.alone(workload, Against.FREE_QUOTA), self.simulation.info(workload)
        if not (info and found.flavors is not None and found.start in (Start.NOW, Start.WAIT)):
            return found
        if found.start == Start.WAIT and (
            not info.queue.spec.preemption.is_on or self._is_at_rest(info.queue.root)
        ):
            return found
        later = self.outlook(info.queue.root)
        if started := later.started(workload):
            # Victims that were told to stop before we looked are in no event.
            stopping = () if started.victims else self.alone(workload).victims
            return started._replace(victims=started.victims or stopping)
        if found.start == Start.WAIT:
            return found._replace(obstacle=later.simulation.skipped(workload) or found.obstacle)
        return later.left_waiting(workload)

    def alone(self, workload: Workload, against: Against = Against.CLUSTER) -> Forecast:
        """As if the other queues had nothing waiting."""
        barred = standing_obstacle(self.state, self.snapshot, workload)
        if barred and barred.cause not in PASSING:
            return Forecast(Start.NEVER, barred)
        pod_sets, info = self.state.pod_sets(workload), self.simulation.info(workload)
        if faults := tuple(f"pod set {each.name}: {it}" for each in pod_sets for it in each.faults):
            return Forecast(Start.NEVER, Obstacle(Cause.INVALID_RESOURCES, details=faults))
        fit = self._fit(info, against) if info and pod_sets and not info.queue.cycle else Forecast()
        barred = barred or (self._head_before(info) if info else None)
        if barred and fit.start != Start.NEVER:
            return Forecast(Start.WAIT, barred, fit.flavors, fit.by_flavor)
        return fit

    def started(self, workload: Workload) -> Forecast | None:
        """How it first started as the simulation ran, if it did."""
        events = self.simulation.events_of(workload)
        if not (start := next((each for each in events if each.type in STARTS), None)):
            return None
        victims = {
            each.workload: Victim(each.workload, each.reason or "")
            for each in events[: events.index(start)]
            if each.by is workload
        }
        return Forecast(Start.NOW, None, start.flavors, (), list(victims.values()))

    def left_waiting(self, workload: Workload) -> Forecast:
        """Why it has not started, now that the simulation has run."""
        found, info = self.alone(workload, Against.FREE_QUOTA), self.simulation.info(workload)
        if found.start == Start.WAIT and (skipped := self.simulation.skipped(workload)):
            return found._replace(obstacle=skipped)
        if info and found.start == Start.NOW:
            return Forecast(Start.WAIT, self.simulation.passed_over(info), found.flavors)
        if info and found.obstacle and found.obstacle.cause == Cause.WAITING_FOR_QUOTA:
            first = self.simulation.last_started_on(info.queue.root, found.obstacle.flavor)
            return found._replace(obstacle=found.obstacle._replace(blocker=first))
        return found

    def served_next(self, root: ResourceNode) -> dict[ResourceNode, WorkloadInfo]:
        """For each node with work waiting beneath it, the work that has the first claim."""
        simulation, heads = self.simulation, dict[ResourceNode, Entry]()
        for info in sorted(simulation.waiting_under(root), key=self.snapshot.place_in_line):
            if info.queue not in heads and (entry := self._claim(info)):
                heads[info.queue] = entry
        fitting = [each for each in heads.values() if each.assignment.mode == Mode.FIT]
        first = winners(self.snapshot, list(heads.values())) | winners(self.snapshot, fitting)
        return {node: entry.info for node, entry in first.items()}

    def _is_at_rest(self, root: ResourceNode) -> bool:
        """True only where nothing can start or stop, which spares a deep queue a simulation."""
        if root not in self._at_rest:
            simulation = self.simulation
            running = (each for queue in root.queues for each in queue.workloads.values())
            like = simulation.twins.first_like
            unlike = {(like(it), it.priority): it for it in simulation.waiting_under(root)}
            self._at_rest[root] = not (
                any(each.evicted or simulation.reason_to_stop(each) for each in running)
                or any(map(simulation.hopes.has_hope, unlike.values()))
            )
        return self._at_rest[root]

    @cached_property
    def _later(self) -> "Forecaster":
        return Forecaster(self.state)

    def _claim(self, info: WorkloadInfo) -> Entry | None:
        """Work that does not fit today counts as it would once there is room."""
        if not self.snapshot.sees_quota_of(info.queue):
            return None
        if (today := self.simulation.alone(info, Against.FREE_QUOTA)).mode == Mode.FIT:
            return Entry(info, today)
        if (idle := self.simulation.alone(info, Against.IDLE_CLUSTER)).mode != Mode.FIT:
            return None
        heights = (info.queue.borrowing_height(*each)[0] for each in idle.usage.items())
        return Entry(info, replace(idle, mode=Mode.NO_FIT, borrowing=max(heights, default=0)))

    def _fit(self, info: WorkloadInfo, against: Against) -> Forecast:
        if not self.snapshot.sees_quota_of(info.queue):
            return Forecast()
        if against == Against.CLUSTER:
            return self._try_flavors(info, against)
        twins = self.simulation.twins
        if (key := (twins.first_like(info), against)) not in twins.answers:
            twins.answers[key] = self._try_flavors(*key)
        found: Forecast = twins.answers[key]
        return found

    def _try_flavors(self, info: WorkloadInfo, against: Against) -> Forecast:
        state, queue = self.state, info.queue
        today = self.simulation.alone(info, against)
        if today.is_workable:
            victims = [Victim(each.workload, reason) for each, reason in today.targets]
            return Forecast(Start.NOW, None, today.flavors, (), victims)
        # Kueue stops at the first pod set that has to wait, which can hide one that never fits.
        idle = self.simulation.alone(info, Against.IDLE_CLUSTER)
        if idle.mode == Mode.FIT:
            nearest = today.obstacles[0]
            if nearest.cause.verdict != Verdict.WAIT:
                nearest = nearest._replace(cause=Cause.WAITING_FOR_QUOTA)
            return Forecast(Start.WAIT, nearest, idle.flavors, today.obstacles)
        # A Cohort that is not in the input may hold more.
        is_open = state.is_offline and queue.root.implicit
        is_unsure = is_open and any(
            each.cause == Cause.EXCEEDS_MAX_QUOTA
            and each.shortfall
            and (each.shortfall.requested or 0)
            <= queue.ceiling(FlavorResource(each.flavor, each.resource))
            for each in idle.obstacles
        )
        return Forecast(None if is_unsure else Start.NEVER, idle.obstacles[0], {}, idle.obstacles)

    def _head_before(self, info: WorkloadInfo) -> Obstacle | None:
        if not info.queue.spec.strict_fifo:
            return None
        queue = self.simulation.queue_of(info)
        head = None if queue.would_be_head(info) else queue.head
        if self.order.sees_all_of(info.queue.name) or self.state.is_offline:
            return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD, blocker=head.workload) if head else None
        is_behind = head or (self.order.position(info.workload) or 1) > 1
        return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD) if is_behind else None
