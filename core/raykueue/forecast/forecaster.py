"""Will it start? Every command that has to know asks here."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from raykueue.assumptions import Assumed, Assumption
from raykueue.causes import Cause, Trait, Verdict
from raykueue.forecast.crowding import with_the_nodes
from raykueue.forecast.positions import PendingOrder
from raykueue.forecast.rivals import with_rivals
from raykueue.forecast.simulator.simulation import Simulation, reason_to_evict
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.cache.admissibility import standing_obstacle
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.workload_info import Flavors, WorkloadInfo
from raykueue.scheduler.events import STARTS
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.shortcuts import Shortcut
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
    # Where `start` is None, this says why an obstacle that would mean `never` may not be one.
    doubt: Assumption | None = None


class Forecaster:
    def __init__(self, state: ClusterState, shortcuts: Shortcut = Shortcut.ALL) -> None:
        self.state = state
        self.simulation = Simulation(state, shortcuts)
        self.snapshot = self.simulation.snapshot
        self.assignments = self.simulation.assignments
        self._shortcuts = shortcuts
        self._at_rest: dict[ResourceNode, bool] = {}
        self._fits: dict[tuple[WorkloadInfo, Against, int], Forecast] = {}

    @cached_property
    def order(self) -> PendingOrder:
        return PendingOrder(self.state)

    def info(self, workload: Workload) -> WorkloadInfo | None:
        return self.simulation.workloads.info(workload)

    def outlook(self, root: ResourceNode) -> "Forecaster":
        later = self._later
        later.simulation.wake(later.snapshot.queues[root.queues[0].name].root)
        later.simulation.settle()
        return later

    def forecast(self, workload: Workload) -> Forecast:
        """Return how the Workload fares among all the other work that waits."""
        alone = self.alone(workload, Against.FREE_QUOTA)
        info = self.info(workload)
        if not info or alone.flavors is None or alone.start not in (Start.NOW, Start.WAIT):
            return alone
        lacks_quota = alone.start == Start.WAIT
        # Work that may not preempt waits for quota, even if others' victims are about to free some.
        if lacks_quota and not info.queue.spec.preemption.is_on:
            return alone
        if lacks_quota and self._is_at_rest(info.queue.root):
            return alone
        later = self.outlook(info.queue.root)
        if started := later.started(workload):
            # Victims that were told to stop before we looked are in no event.
            return started._replace(victims=started.victims or self.alone(workload).victims)
        if lacks_quota:
            return alone._replace(obstacle=later._why_skipped(workload) or alone.obstacle)
        return later.left_waiting(workload)

    def alone(self, workload: Workload, against: Against = Against.CLUSTER) -> Forecast:
        """Return how the Workload would fare if the other queues had nothing waiting."""
        barred = standing_obstacle(self.state, self.snapshot, workload)
        if barred and not barred.cause.has(Trait.PAUSE):
            return Forecast(Start.NEVER, barred)
        pod_sets = self.state.prices.pod_sets(workload)
        info = self.info(workload)
        faults = [
            f"pod set {pod_set.name}: {fault}" for pod_set in pod_sets for fault in pod_set.faults
        ]
        if faults:
            return Forecast(Start.NEVER, Obstacle(Cause.INVALID_RESOURCES, details=tuple(faults)))
        if unmapped := [name for pod_set in pod_sets for name in pod_set.unmapped_classes]:
            classes = tuple(dict.fromkeys(unmapped))
            return Forecast(Start.NEVER, Obstacle(Cause.DEVICE_CLASS_UNMAPPED, details=classes))
        fit = Forecast()
        if info and pod_sets and not info.queue.cycle:
            fit = self._fit(info, against)
        if info and not barred:
            barred = self._head_before(info)
        if barred and fit.start != Start.NEVER:
            return Forecast(Start.WAIT, barred, fit.flavors, fit.by_flavor)
        return fit

    def started(self, workload: Workload) -> Forecast | None:
        victims: dict[Workload, Victim] = {}
        for event in self.simulation.log.involving(workload):
            if event.type in STARTS:
                return Forecast(Start.NOW, flavors=event.flavors, victims=list(victims.values()))
            if event.by is workload:
                victims[event.workload] = Victim(event.workload, event.reason or "")
        return None

    def left_waiting(self, workload: Workload) -> Forecast:
        """Return why the Workload has not started, now that the simulation has run."""
        alone = self.alone(workload, Against.FREE_QUOTA)
        info = self.info(workload)
        if alone.start == Start.WAIT and (skipped := self._why_skipped(workload)):
            return alone._replace(obstacle=skipped)
        if info and alone.start == Start.NOW:
            return Forecast(Start.WAIT, self._why_passed_over(info), alone.flavors)
        if info and alone.obstacle and alone.obstacle.cause == Cause.WAITING_FOR_QUOTA:
            blocker = self._last_started_on(info.queue.root, alone.obstacle.flavor)
            return alone._replace(obstacle=alone.obstacle._replace(blocker=blocker))
        return alone

    def _why_skipped(self, workload: Workload) -> Obstacle | None:
        """Return who went first, if it could have started or preempted at its last turn."""
        info = self.info(workload)
        return self.simulation.scheduler.skipped.get(info) if info else None

    def _why_passed_over(self, info: WorkloadInfo) -> Obstacle:
        """Return why it has not started, though there is room for it."""
        if awaited := self.simulation.scheduler.pods_ready.awaited:
            return Obstacle(Cause.WAITING_FOR_PODS_READY, blocker=awaited.workload)
        queue = self.simulation.queue_of(info)
        if not queue.is_set_aside(info) and queue.head and queue.head is not info:
            return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD, blocker=queue.head.workload)
        return self._why_skipped(info.workload) or Obstacle(Cause.WAITING_FOR_QUOTA)

    def _last_started_on(self, root: ResourceNode, flavor: str) -> Workload | None:
        for event in reversed(self.simulation.log.events):
            info = self.simulation.workloads.infos.get(event.workload)
            if not (event.type in STARTS and info and info.admission and info.queue.root is root):
                continue
            if any(key.flavor == flavor for key in info.admission.usage):
                return event.workload
        return None

    def _is_at_rest(self, root: ResourceNode) -> bool:
        """Tell whether nothing can start or stop, which spares a deep queue a run."""
        if root not in self._at_rest:
            holders = self.snapshot.holders_under(root)
            is_stopping = any(
                info.evicted or info.workload.unhealthy_nodes or reason_to_evict(self.state, info)
                for info in holders
            )
            distinct = {
                (self.assignments.representative(info), info.priority): info
                for info in self.simulation.workloads.waiting_under(root)
            }
            may_start = any(map(self.assignments.may_fit, distinct.values()))
            self._at_rest[root] = not (is_stopping or may_start)
        return self._at_rest[root]

    @cached_property
    def _later(self) -> "Forecaster":
        return Forecaster(self.state, self._shortcuts)

    def _fit(self, info: WorkloadInfo, against: Against) -> Forecast:
        if not self.snapshot.sees_quota_of(info.queue):
            return Forecast()
        if against == Against.CLUSTER:
            return self._try_flavors(info, against)
        representative = self.assignments.representative(info)
        key = representative, against, self.snapshot.generation
        if key not in self._fits:
            self._fits[key] = self._try_flavors(representative, against)
        return self._fits[key]

    def _try_flavors(self, info: WorkloadInfo, against: Against) -> Forecast:
        today = self.assignments.alone(info, against)
        if today.is_workable:
            victims = [Victim(victim.workload, reason) for victim, reason in today.targets]
            return Forecast(Start.NOW, flavors=today.flavors, victims=victims)
        # Kueue stops at the first pod set that has to wait, which can hide one that never fits.
        idle = self.assignments.alone(info, Against.IDLE_CLUSTER)
        if idle.mode == Mode.FIT:
            obstacles = with_rivals(info.queue, today, idle)
            nearest = obstacles[0]
            if nearest.cause.verdict != Verdict.WAIT:
                nearest = nearest._replace(cause=Cause.WAITING_FOR_QUOTA)
            if info.queue.has_topology:
                nearest = with_the_nodes(self.snapshot, info, nearest)
            if nearest.cause == Cause.TOPOLOGY_UNAVAILABLE:
                obstacles = [nearest]
            return Forecast(Start.WAIT, nearest, idle.flavors, obstacles)
        # A Cohort that is not in the input may hold more.
        may_have_more = self.state.is_offline and info.queue.root.implicit
        if may_have_more and any(_could_borrow(info.queue, lack) for lack in idle.obstacles):
            doubt: Assumption | None = Assumption(Assumed.MISSING_COHORT, info.queue.root.name)
        else:
            doubt = _doubt_about_never(info, idle.obstacles[0])
        start = None if doubt else Start.NEVER
        obstacles = with_rivals(info.queue, idle, idle)
        return Forecast(start, obstacles[0], {}, obstacles, doubt=doubt)

    def _head_before(self, info: WorkloadInfo) -> Obstacle | None:
        if not info.queue.spec.strict_fifo:
            return None
        queue = self.simulation.queue_of(info)
        head = None if queue.would_be_head(info) else queue.head
        if self.order.sees_all_of(info.queue.name) or self.state.is_offline:
            return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD, blocker=head.workload) if head else None
        is_behind = head or (self.order.position(info.workload) or 1) > 1
        return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD) if is_behind else None


def _doubt_about_never(info: WorkloadInfo, obstacle: Obstacle) -> Assumption | None:
    state, pod_set = info.state, obstacle.pod_set
    if not (obstacle.cause.has(Trait.SIZE) and pod_set):
        return None
    # A claim only adds to the charge, while an extended resource may be charged by another name.
    if (renaming := Assumption(Assumed.HIDDEN_DEVICE_CLASS, obstacle.resource)) in pod_set.doubts:
        return renaming
    is_charge_known = state.kueue.config or state.is_offline or info.workload.reported_requests
    if obstacle.cause == Cause.RESOURCE_NOT_COVERED and not is_charge_known:
        return Assumption(Assumed.HIDDEN_CONFIG, obstacle.resource)
    return None


def _could_borrow(queue: QueueNode, obstacle: Obstacle) -> bool:
    """Tell whether its borrowing limits would let it have enough, if its cohort had more."""
    if obstacle.cause != Cause.EXCEEDS_MAX_QUOTA or not obstacle.shortfall:
        return False
    key = FlavorResource(obstacle.flavor, obstacle.resource)
    return (obstacle.shortfall.requested or 0) <= queue.ceiling(key)
