"""Deployment, StatefulSet and LeaderWorkerSet. Kueue gates their pods, and they never finish."""

from collections.abc import Sequence

from raykueue.k8s.objects import FieldPath, Obj, condition, dig, int_at, text_at
from raykueue.k8s.resources import Resource
from raykueue.kinds.adapter import Adapter, Status
from raykueue.kueue.features import Features
from raykueue.kueue.pod_sets import Template, read_template

LEADER_WORKER_SET_LABEL = "leaderworkerset.sigs.k8s.io/name"
_GROUP = "spec", "leaderWorkerTemplate"


class _Serving(Adapter):
    runs_to_an_end = False
    serves = True
    is_editable = True
    has_gated_pods = True
    suspend_fields = ()

    def is_suspended(self, obj: Obj) -> bool:
        return not _replicas(obj)

    def status(self, obj: Obj) -> Status:
        return Status(
            is_running=int_at(obj, "status", "readyReplicas") > 0,
            refusal=text_at(condition(obj, "ReplicaFailure"), "message"),
        )

    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        return [("spec", "template")]


class Deployment(_Serving):
    has_replicas = True

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self.framework = "deployment"

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return [read_template(obj, ("spec", "template"), "main", 1)]

    def workload_count(self, obj: Obj) -> int:
        return _replicas(obj)


class StatefulSet(_Serving):
    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self.framework = "statefulset"

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return [read_template(obj, ("spec", "template"), "main", _replicas(obj))]

    def workload_count(self, obj: Obj) -> int:
        return min(1, _replicas(obj))


class LeaderWorkerSet(_Serving):
    has_replicas = True
    pod_label = LEADER_WORKER_SET_LABEL

    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        paths = (*_GROUP, "leaderTemplate"), (*_GROUP, "workerTemplate")
        return [path for path in paths if dig(obj, *path) is not None]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        size = int_at(obj, *_GROUP, "size", default=1)
        leader, worker = (*_GROUP, "leaderTemplate"), (*_GROUP, "workerTemplate")
        if dig(obj, *leader) is None:
            return [read_template(obj, worker, "main", size)]
        return [
            read_template(obj, leader, "leader", 1),
            read_template(obj, worker, "worker", size - 1),
        ]

    def workload_count(self, obj: Obj) -> int:
        return _replicas(obj)


def _replicas(obj: Obj) -> int:
    return max(0, int_at(obj, "spec", "replicas", default=1))
