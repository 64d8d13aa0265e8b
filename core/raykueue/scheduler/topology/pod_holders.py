"""Which Workload holds quota for a pod."""

from functools import cached_property

from raykueue.k8s import resources
from raykueue.k8s.objects import annotation, controller_of, label, text_at, uid_of
from raykueue.k8s.pods import Pod
from raykueue.kueue.labels import POD_SET_LABEL, WORKLOAD_ANNOTATION
from raykueue.kueue.workloads import Identity, Workload
from raykueue.state.chains import maker_of, makers_of
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import joined_work


class PodHolders:
    def __init__(self, state: ClusterState) -> None:
        self._state = state

    def of(self, pod: Pod) -> Workload | None:
        namespace = pod.namespace
        keys = (
            (namespace, *(maker_of(pod) or ())),
            (namespace, annotation(pod.obj, WORKLOAD_ANNOTATION)),
            (namespace, text_at(controller_of(pod.obj), "uid")),
            (namespace, uid_of(pod.obj)),
        )
        if known := next(filter(None, map(self._known.get, keys)), None):
            return known
        # Without topology-aware scheduling, Kueue does not name the Workload on a pod.
        makers = (Identity(kind, namespace, name) for kind, name in sorted(makers_of(pod)))
        return next(filter(None, map(self._by_owner.get, makers)), None)

    def is_hidden_for(self, pod: Pod) -> bool:
        """Tell whether Kueue has marked the pod, and its Workload may not be read."""
        is_marked = annotation(pod.obj, WORKLOAD_ANNOTATION) or label(pod.obj, POD_SET_LABEL)
        return bool(is_marked) and not self._state.sees(resources.WORKLOADS, pod.namespace)

    @cached_property
    def _by_owner(self) -> dict[Identity, Workload]:
        return {each.owner: each for each in self._state.workloads if each.holds_quota}

    @cached_property
    def _known(self) -> dict[object, Workload]:
        known: dict[object, Workload] = {}
        for workload in self._state.workloads:
            if workload.holds_quota:
                keys = (workload.name, *workload.owner_uids)
                known |= {(workload.namespace, key): workload for key in keys if key}
        for work in joined_work(self._state, None):
            if work.workload and work.workload.holds_quota:
                known |= {(work.namespace, *maker): work.workload for maker in work.pod_makers}
        return known
