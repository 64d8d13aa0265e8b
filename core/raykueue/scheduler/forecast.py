"""Will it start? `status`, `why`, `check` and `cohorts -f` all ask here."""

from collections.abc import Hashable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from raykueue.causes import Cause
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.admissibility import PASSING, queue_obstacle
from raykueue.scheduler.flavor_assigner import FlavorAssigner
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.ordering import PendingOrder, queue_order
from raykueue.scheduler.snapshot import QueueNode, Snapshot
from raykueue.state.cluster_state import ClusterState


class Start(StrEnum):
    NOW = "now"
    WAIT = "wait"
    NEVER = "never"


class Forecast(NamedTuple):
    # None where too little can be seen to tell.
    start: Start | None = None
    obstacle: Obstacle | None = None
    # Pod set to resource to flavor: now, or else on an idle cluster. None if quota is hidden.
    flavors: Mapping[str, Mapping[str, str]] | None = None


class Forecaster:
    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.snapshot = Snapshot(state)
        self.order = PendingOrder(state)
        self._fits: dict[Hashable, tuple[Sequence[PodSet], Forecast]] = {}

    def forecast(
        self, workload: Workload, pod_sets: Sequence[PodSet], replaces: Workload | None = None
    ) -> Forecast:
        """`replaces` is what an elastic job holds already, which its scale-up keeps."""
        state = self.state
        barred = queue_obstacle(state, self.snapshot, workload.namespace, workload.queue)
        if barred and barred.cause not in PASSING:
            return Forecast(Start.NEVER, barred)
        if faults := tuple(f"pod set {each.name}: {it}" for each in pod_sets for it in each.faults):
            return Forecast(Start.NEVER, Obstacle(Cause.INVALID_RESOURCES, details=faults))
        queue = self.snapshot.queues.get(state.cluster_queue_name(workload))
        fit = Forecast()
        if queue and pod_sets and not queue.cycle:
            key = queue, id(pod_sets), replaces
            if key not in self._fits:
                self._fits[key] = pod_sets, self._fit(queue, pod_sets, replaces)
            fit = self._fits[key][1]
        if not barred and workload.backs_off_until(state.taken_at):
            barred = Obstacle(Cause.REQUEUE_BACKOFF)
        if queue and not barred:
            barred = self._head_before(queue, workload)
        return (
            Forecast(Start.WAIT, barred, fit.flavors)
            if barred and fit.start != Start.NEVER
            else fit
        )

    def _fit(
        self, queue: QueueNode, pod_sets: Sequence[PodSet], replaces: Workload | None
    ) -> Forecast:
        state, held = self.state, replaces.assignments if replaces else {}
        sees_flavors = all(name in state.flavors for name in queue.spec.flavors)
        if not (state.is_offline or (sees_flavors and state.sees_tree_of(queue.spec))):
            return Forecast()
        today = FlavorAssigner(state, queue, held, idle=False).assign(pod_sets)
        if not today.obstacle:
            return Forecast(Start.NOW, None, today.flavors)
        # Kueue stops at the first pod set that has to wait, which can hide one that never fits.
        idle = FlavorAssigner(state, queue, held, idle=True).assign(pod_sets)
        if not idle.obstacle:
            return Forecast(
                Start.WAIT, today.obstacle._replace(cause=Cause.WAITING_FOR_QUOTA), idle.flavors
            )
        # A Cohort that is not in the input may hold more.
        is_open = state.is_offline and queue.root.implicit
        is_unsure = is_open and idle.obstacle.cause == Cause.EXCEEDS_MAX_QUOTA
        return Forecast(None if is_unsure else Start.NEVER, idle.obstacle, {})

    def _head_before(self, queue: QueueNode, workload: Workload) -> Obstacle | None:
        if not queue.spec.strict_fifo or queue.spec.orders_by_past_usage:
            return None
        state = self.state
        # Work that is set aside keeps its position, and blocks nobody.
        in_line = (
            each
            for each in self.order.pending_in(queue.name)
            if not each.message.endswith("doesn't match ClusterQueue selector")
            and not each.backs_off_until(state.taken_at)
        )
        head = next(in_line, workload)
        is_behind = queue_order(state, head) < queue_order(state, workload)
        if self.order.sees_all_of(queue.name):
            return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD, blocker=head) if is_behind else None
        is_behind |= (self.order.position(workload) or 1) > 1
        return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD) if is_behind else None
