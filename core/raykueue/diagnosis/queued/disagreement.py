"""Where Kueue has tried a Workload as things stand, and said what the model would not.

Kueue tries waiting work again within seconds of any change that could help it, and rewrites its
message. So that is current once Kueue has caught up with the tree, and the tree has been still.
"""

from datetime import datetime, timedelta
from functools import cached_property

from raykueue.causes import Cause, Verdict
from raykueue.forecast.forecaster import Forecast, Forecaster, Start
from raykueue.k8s.objects import NO_TIME
from raykueue.kueue.features import Feature
from raykueue.kueue.messages import cause_in
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.assigning.assignment import Against
from raykueue.scheduler.assigning.flavor_assigner import FlavorAssigner
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.workload_info import WorkloadInfo

# Kueue may gather changes for ten seconds before it tries again.
_STILL_FOR = timedelta(seconds=15)


class Disagreements:
    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._state = forecaster.state
        self._is_settled: dict[ResourceNode, bool] = {}
        self._firsts: dict[str, dict[object, Workload]] = {}

    def contrary_message(self, workload: Workload, forecast: Forecast) -> str:
        """Return Kueue's current message if it disagrees with the forecast, or nothing."""
        info = self._forecaster.info(workload)
        if not (workload.message and info and forecast.start and forecast.flavors is not None):
            return ""
        if _agrees_outright(cause_in(workload.message), forecast):
            return ""
        tried = self._tried_for(info)
        if not (tried and (said := cause_in(tried.message))) or tried.was_edited_since_attempt:
            return ""
        if _agrees_outright(said, forecast) or not self._has_settled(info.queue.root):
            return ""
        # Kueue stops at the first pod set that fails, and may name only some of the flavors.
        assigner = FlavorAssigner(self._forecaster.snapshot, info, Against.FREE_QUOTA)
        expected = {
            obstacle.cause for attempt in assigner.attempts() for obstacle in attempt.obstacles
        }
        return "" if said in expected else tried.message

    def _tried_for(self, info: WorkloadInfo) -> Workload | None:
        """Kueue tries only the head of a strict queue, and only the first of each shape."""
        line = self._forecaster.order.pending_in(info.queue.name)
        if info.queue.spec.strict_fifo:
            return info.workload if line and line[0] is info.workload else None
        if not self._state.kueue.features.has(Feature.EQUIVALENCE_HASHING):
            return info.workload
        if info.queue.name not in self._firsts:
            infos = filter(None, map(self._forecaster.info, reversed(line)))
            self._firsts[info.queue.name] = {other.shape: other.workload for other in infos}
        return self._firsts[info.queue.name].get(info.shape)

    def _has_settled(self, root: ResourceNode) -> bool:
        if root not in self._is_settled:
            snapshot = self._forecaster.snapshot
            self._is_settled[root] = not self._state.kueue.is_down and all(
                not queue.spec.has_unseen_edit
                and self._state.taken_at - self._changed_at.get(queue.name, NO_TIME) > _STILL_FOR
                and (
                    not (queue.spec.has_status and snapshot.sees_work_under(root))
                    or queue.spec.reserving == len(list(snapshot.holders_in(queue)))
                )
                for queue in root.queues
            )
        return self._is_settled[root]

    @cached_property
    def _changed_at(self) -> dict[str, datetime]:
        """When quota was last given back in each ClusterQueue."""
        times: dict[str, datetime] = {}
        for workload in self._state.workloads:
            if ending := workload.finished or workload.eviction:
                name = self._state.cluster_queue_name(workload)
                # Kueue has not finished with an eviction while the reservation still stands.
                is_under_way = workload.admitting_queue and not workload.finished
                moment = self._state.taken_at if is_under_way else ending.since or NO_TIME
                times[name] = max(times.get(name, NO_TIME), moment)
        return times


def _agrees_outright(said: Cause | None, forecast: Forecast) -> bool:
    if not said:
        return True
    if forecast.start == Start.NOW:
        # Kueue says that it lacks quota until its victims have stopped.
        return bool(forecast.victims) and said.verdict == Verdict.WAIT
    is_waiting = forecast.start == Start.WAIT and said.verdict == Verdict.WAIT
    return is_waiting or bool(forecast.obstacle and forecast.obstacle.cause == said)
