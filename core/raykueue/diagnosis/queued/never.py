"""Work that its queue could not hold even if it were idle."""

from raykueue.causes import Trait
from raykueue.diagnosis.queued.obstacles import explain
from raykueue.forecast.forecaster import Forecaster, Start
from raykueue.k8s.objects import Obj, kind_of, namespaced_name
from raykueue.k8s.quantities import BadQuantity
from raykueue.kueue.workloads import Identity, Workload
from raykueue.scheduler.assigning.assignment import Against
from raykueue.state.arrivals import workload_for
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import joined_work


class NeverStarts:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._forecaster = Forecaster(state)
        self._waiting = {work.identity: work.waiting for work in joined_work(state, None)}

    def reason(self, obj: Obj) -> str:
        """Judge stored work by its waiting Workload, and new work by the one that it would get."""
        if (identity := Identity(kind_of(obj), *namespaced_name(obj))) in self._waiting:
            workload = self._waiting[identity]
            return self._lack_of(workload) if workload else ""
        try:
            return self._lack_of(workload_for(self._state, obj))
        except BadQuantity:
            return ""

    def _lack_of(self, workload: Workload) -> str:
        start, obstacle, *_ = self._forecaster.alone(workload, Against.FREE_QUOTA)
        if start != Start.NEVER or not obstacle:
            return ""
        if not obstacle.cause.has(Trait.SIZE):
            return ""
        return explain(self._forecaster.snapshot, workload, obstacle).message
