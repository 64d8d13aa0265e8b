"""Workloads: their state, what they hold, and their order in a ClusterQueue."""

import marshal
import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum

from raykueue.kueue.fit import Held
from raykueue.kueue.local_queues import Pair
from raykueue.kueue.pod_sets import Template, read_template
from raykueue.objects import (
    FieldPath,
    Obj,
    condition,
    controller_of,
    created_at,
    dig,
    int_at,
    is_deleting,
    list_at,
    map_at,
    name_of,
    paths_in,
    text_at,
    time_at,
    uid_of,
)
from raykueue.quantity import resource_list_at, to_amount


class State(StrEnum):
    QUEUED = "Queued"
    RESERVED = "Reserved"
    ADMITTED = "Admitted"
    DEACTIVATED = "Deactivated"
    FINISHED = "Finished"
    FAILED = "Failed"
    SUSPENDED = "Suspended"
    UNMANAGED = "Unmanaged"
    UNKNOWN = "Unknown"


HOLDING = (State.ADMITTED, State.RESERVED)
ENDED = (State.FINISHED, State.FAILED)

_NO_TIME = datetime.min.replace(tzinfo=UTC)
_PREEMPTOR = re.compile(r"\(UID: ([\w-]+)(?:, JobUID: ([\w-]+))?")


class Workload:
    __slots__ = ("obj", "state")

    def __init__(self, obj: Obj) -> None:
        self.obj = obj
        self.state = self._state()

    def _state(self) -> State:
        # A finished Workload keeps its admission, so this comes first.
        if finished := condition(self.obj, "Finished"):
            failed = finished.get("reason") in ("Failed", "FailedToStart", "OutOfSync")
            return State.FAILED if failed else State.FINISHED
        if dig(self.obj, "spec", "active") is False:
            return State.DEACTIVATED
        if not map_at(self.obj, "status", "admission"):
            return State.QUEUED
        if condition(self.obj, "Admitted"):
            return State.ADMITTED
        waits = self.unready_checks or condition(self.obj, "Admitted", "False")
        return State.RESERVED if waits or condition(self.obj, "QuotaReserved") else State.ADMITTED

    @property
    def queue(self) -> str:
        return text_at(self.obj, "spec", "queueName")

    @property
    def admitting_queue(self) -> str:
        return text_at(self.obj, "status", "admission", "clusterQueue")

    @property
    def priority(self) -> int:
        return int_at(self.obj, "spec", "priority")

    @property
    def owner_name(self) -> str:
        return text_at(controller_of(self.obj), "name") or name_of(self.obj)

    @property
    def owner_kind(self) -> str:
        return text_at(controller_of(self.obj), "kind") or "Workload"

    @property
    def superseded(self) -> bool:
        return condition(self.obj, "Finished").get("reason") == "WorkloadSliceReplaced"

    @property
    def message(self) -> str:
        """Kueue's word on why it has no quota. It is only as fresh as the last attempt."""
        return text_at(condition(self.obj, "QuotaReserved", "False"), "message")

    @property
    def unready_checks(self) -> list[Obj]:
        checks = list_at(self.obj, "status", "admissionChecks")
        return [each for each in checks if isinstance(each, dict) and each.get("state") != "Ready"]

    @property
    def eviction(self) -> Obj:
        return condition(self.obj, "Evicted")

    @property
    def preemptor_uids(self) -> tuple[str, str] | None:
        """The UIDs of the Workload that preempted this one, and of its job."""
        said = condition(self.obj, "Preempted") or self.eviction
        match = _PREEMPTOR.search(text_at(said, "message"))
        return (match[1], match[2] or "") if match else None

    def backs_off_until(self, now: datetime) -> datetime | None:
        until = time_at(self.obj, "status", "requeueState", "requeueAt")
        held_out = until and (until > now or condition(self.obj, "Requeued", "False"))
        return until if held_out else None

    def templates(self) -> list[Template]:
        freed = {
            text_at(each, "name"): int_at(each, "count")
            for each in list_at(self.obj, "status", "reclaimablePods")
        }
        templates = []
        for path in paths_in(self.obj, ("spec", "podSets")):
            name = text_at(self.obj, *path, "name")
            count = int_at(self.obj, *path, "count", default=1) - freed.get(name, 0)
            templates.append(read_template(self.obj, (*path, "template"), name, count))
        return templates

    def reported_requests(self) -> dict[str, dict[str, int]]:
        """What Kueue charged each pod set at its last failed attempt, unless the spec is newer."""
        if not self._report_is_fresh():
            return {}
        return {
            text_at(self.obj, *path, "name"): self._amounts((*path, "resources"))
            for path in paths_in(self.obj, ("status", "resourceRequests"))
        }

    def _report_is_fresh(self) -> bool:
        generation = int_at(self.obj, "metadata", "generation")
        attempt = condition(self.obj, "QuotaReserved", "False")
        return int_at(attempt, "observedGeneration", default=generation) >= generation

    def shape(self) -> bytes:
        """Equal for Workloads whose templates and reported requests are equal."""
        status = map_at(self.obj, "status")
        reported = status.get("resourceRequests")
        parts = (
            dig(self.obj, "spec", "podSets"),
            status.get("reclaimablePods"),
            reported if reported and self._report_is_fresh() else None,
        )
        # Version 2 does not depend on which objects happen to be shared.
        return marshal.dumps(parts, 2)

    def held(self) -> dict[str, Held]:
        return {
            text_at(self.obj, *path, "name"): Held(
                map_at(self.obj, *path, "flavors"), self._amounts((*path, "resourceUsage"))
            )
            for path in paths_in(self.obj, ("status", "admission", "podSetAssignments"))
        }

    def held_quota(self) -> Counter[Pair]:
        quota: Counter[Pair] = Counter()
        for flavors, usage in self.held().values():
            for resource, amount in usage.items():
                quota[flavors.get(resource, ""), resource] += amount
        return quota

    def _amounts(self, path: FieldPath) -> dict[str, int]:
        sizes = resource_list_at(self.obj, *path)
        return {name: to_amount(name, size) for name, size in sizes.items()}


def deciding_workload(workloads: Iterable[Workload]) -> Workload | None:
    """Of a job's Workloads, the one that gives its state. An elastic job has several."""

    def rank(workload: Workload) -> tuple[bool, bool, bool, datetime]:
        return (
            workload.state not in ENDED,
            not is_deleting(workload.obj),
            workload.state in HOLDING,
            created_at(workload.obj) or _NO_TIME,
        )

    return max((each for each in workloads if not each.superseded), key=rank, default=None)


def in_queue_order(workloads: Iterable[Workload], by_eviction_time: bool) -> list[Workload]:
    """As `pkg/cache/queue/cluster_queue.go` sorts, less what only Kueue's memory holds."""

    def key(workload: Workload) -> tuple[int, datetime, str]:
        reason = workload.eviction.get("reason")
        since = None
        if reason == "AdmissionCheck" or (reason == "PodsReadyTimeout" and by_eviction_time):
            since = time_at(workload.eviction, "lastTransitionTime")
        since = since or created_at(workload.obj) or _NO_TIME
        return -workload.priority, since, uid_of(workload.obj)

    return sorted(workloads, key=key)
