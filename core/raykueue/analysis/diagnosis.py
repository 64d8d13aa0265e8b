"""Each piece of work with its requests, position and cause: a row of `status`."""

from typing import NamedTuple

from raykueue.analysis.explanation import WATCH, Explanation
from raykueue.analysis.obstacles import explain
from raykueue.analysis.pending import explain_pending
from raykueue.analysis.starting import PendingPods, refused_by_kuberay
from raykueue.analysis.unqueued import explain_unqueued
from raykueue.causes import Cause
from raykueue.kueue.pod_sets import total_usage
from raykueue.kueue.workloads import ENDED, State, Workload
from raykueue.quantity import BadQuantity
from raykueue.ray.footprint import templates_of
from raykueue.scheduler.forecast import Forecaster
from raykueue.scheduler.obstacles import Obstacle
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work


class Diagnosis(NamedTuple):
    work: Work
    cluster_queue: str | None
    position: int | None
    # In Kueue's units.
    requests: dict[str, int] | None
    explanation: Explanation | None

    @property
    def cause(self) -> Cause | None:
        return self.explanation.cause if self.explanation else None


class Diagnoser:
    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.forecaster = Forecaster(state)
        self.notices: dict[str, None] = {}
        self._pods = PendingPods(state)

    def diagnose(self, work: Work) -> Diagnosis:
        state, waiting = self.state, work.waiting
        local = state.local_queues.get((work.namespace, work.queue))
        name = (work.workload and work.workload.admitting_queue) or (local and local.cluster_queue)
        explanation = (
            None if work.state in ENDED else refused_by_kuberay(work) or self._explain(work)
        )
        position = self.forecaster.order.position(waiting) if waiting else None
        queue = state.cluster_queues.get(name or "")
        if waiting and not position and queue and queue.orders_by_past_usage:
            notice = "orders work by past usage, so only Kueue's visibility API can give positions"
            self.notices[f"ClusterQueue {name} {notice}"] = None
        return Diagnosis(
            work, name or None, position, self.requests(work, work.workload), explanation
        )

    def requests(self, work: Work, workload: Workload | None) -> dict[str, int] | None:
        state = self.state
        try:
            if workload and (
                held := total_usage(each.usage for each in workload.assignments.values())
            ):
                return held
            pod_sets = state.pod_sets(workload) if workload else ()
            pod_sets = pod_sets or state.charge(
                work.namespace, templates_of(work.obj, state.kueue.features)
            )
        except BadQuantity as error:
            self.notices[str(error)] = None
            return None
        return total_usage(each.usage for each in pod_sets) if pod_sets else None

    def _explain(self, work: Work) -> Explanation | None:
        workload = work.workload
        if work.waiting:
            return explain_pending(self.forecaster, work, work.waiting)
        if work.state in (State.SUSPENDED, State.UNMANAGED):
            found = explain_unqueued(self.state, work)
            return found or (self._pods.explain(work) if work.state == State.UNMANAGED else None)
        if not workload:
            return None
        if work.state == State.DEACTIVATED:
            return explain(self.forecaster.snapshot, workload, Obstacle(Cause.DEACTIVATED))
        if workload.eviction:
            message = f"It is being stopped, and will be queued again: {workload.eviction.message}"
            return Explanation(Cause.BEING_EVICTED, message, WATCH)
        if work.state == State.RESERVED:
            message = "It holds quota, and is not yet admitted." + "".join(
                f" Admission check {name} is {result}{': ' + said if said else '.'}"
                for name, result, said in workload.unready_checks
            )
            return Explanation(
                Cause.ADMISSION_CHECK_PENDING, message, ("describe", *workload.target)
            )
        return self._pods.explain(work)
