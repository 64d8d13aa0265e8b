"""Deployment, StatefulSet and LeaderWorkerSet. Kueue gates their pods, and they never finish."""

import re
from collections.abc import Iterator, Sequence

from raykueue.k8s.faults import Fault, immutable
from raykueue.k8s.objects import FieldPath, Obj, condition, dig, int_at, labels_of, map_at, text_at
from raykueue.kinds.adapter import Adapter, Role, Status
from raykueue.kinds.pod_defaults import read_as_pod
from raykueue.kueue.features import Features
from raykueue.kueue.labels import MAX_EXECUTION_LABEL, QUEUE_LABEL_PATH, queue_of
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

    def roles(self, obj: Obj) -> list[Role]:
        return [Role("main", ("spec", "template"), _replicas(obj))]

    def refusals(self, obj: Obj, live: Obj, kueue: Features) -> Iterator[Fault]:
        if not queue_of(live):
            return
        if self.status(live).is_running and queue_of(obj) != queue_of(live):
            message = f'it cannot change while pods are ready; keep it at "{queue_of(live)}"'
            yield immutable(QUEUE_LABEL_PATH, message)
        if self.rolls_out:
            return
        for path in self.pod_templates(obj):
            if _requests(obj, path) != _requests(live, path):
                message = "its requests cannot change; delete the object and apply it again"
                yield immutable((*path, "spec"), message)


class Deployment(_Serving):
    has_replicas = True
    rolls_out = True

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return [read_as_pod(obj, ("spec", "template"), "main", 1)]

    def needs_room_to_roll_out(self, obj: Obj) -> bool:
        if text_at(obj, "spec", "strategy", "type") == "Recreate":
            return False
        rolling = map_at(obj, "spec", "strategy", "rollingUpdate")
        # Kubernetes lets one pod go where neither setting would allow any change.
        if rolling.get("maxSurge") in (0, "0%"):
            return False
        may_lack = rolling.get("maxUnavailable", "25%")
        if percent := re.fullmatch(r"([0-9]{1,3})%", str(may_lack)):
            return int(percent[1]) * _replicas(obj) < 100
        return not may_lack

    def as_queued(self, obj: Obj) -> Obj:
        # Kueue queues its pods, and hands them its queue and its class, but not its time limit.
        own = {key: text for key, text in labels_of(obj).items() if key != MAX_EXECUTION_LABEL}
        labels = labels_of(map_at(obj, "spec", "template")) | (own if queue_of(obj) else {})
        return obj | {"metadata": map_at(obj, "metadata") | {"labels": labels}}

    def workload_count(self, obj: Obj) -> int:
        return _replicas(obj)


class StatefulSet(_Serving):
    def workload_count(self, obj: Obj) -> int:
        return min(1, _replicas(obj))

    def refusals(self, obj: Obj, live: Obj, kueue: Features) -> Iterator[Fault]:
        yield from super().refusals(obj, live, kueue)
        before, after = _replicas(live), _replicas(obj)
        if queue_of(live) and before and after not in (0, before):
            message = f"it can change only to or from 0; keep it at {before}, or scale to 0 first"
            yield immutable(("spec", "replicas"), message)


class LeaderWorkerSet(_Serving):
    has_replicas = True
    pod_label = LEADER_WORKER_SET_LABEL

    def roles(self, obj: Obj) -> list[Role]:
        size = int_at(obj, *_GROUP, "size", default=1)
        leader, worker = (*_GROUP, "leaderTemplate"), (*_GROUP, "workerTemplate")
        if dig(obj, *leader) is None:
            return [Role("main", worker, size)]
        return [Role("leader", leader, 1), Role("worker", worker, size - 1)]

    def workload_count(self, obj: Obj) -> int:
        return _replicas(obj)


def _replicas(obj: Obj) -> int:
    return max(0, int_at(obj, "spec", "replicas", default=1))


def _requests(obj: Obj, path: FieldPath) -> list[dict[str, int]]:
    return [container.requests for container in read_template(obj, path, "", 1).containers]
