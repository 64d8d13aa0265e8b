"""A Workload's state, what it asks for, and what it holds."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from raykueue.k8s.objects import (
    NO_TIME,
    Condition,
    FieldPath,
    Obj,
    annotation,
    condition,
    controller_of,
    created_at,
    dig,
    finalizers_of,
    int_at,
    list_at,
    map_at,
    name_of,
    namespace_of,
    owner_uids,
    paths_in,
    read_condition,
    text_at,
    time_at,
    true_conditions,
    uid_of,
)
from raykueue.k8s.quantities import BadQuantity, amounts_at
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.labels import (
    ADMISSION_GATES_ANNOTATION,
    LIMIT_REACHED_ANNOTATION,
    RECLAIMED_ANNOTATION,
    REPLACES_ANNOTATION,
    STOPS_AT_ANNOTATION,
    is_elastic,
)
from raykueue.kueue.messages import (
    ADMISSION_CHECK,
    PODS_READY_TIMEOUT,
    last_attempt_in,
    past_eviction_in,
    preemptor_in,
    remote_cluster_in,
)
from raykueue.kueue.pod_sets import PodSet, Template, is_gpu, read_template
from raykueue.kueue.topologies import Placement, read_placement, request_in_pod_set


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

    @cached_property
    def holds_quota(self) -> bool:
        """Kueue's `HasActiveQuotaReservation`.

        Kueue's cache drops a Workload the moment that it is finished or deactivated, though its
        admission stays in its status and its pods may still run.
        """
        return self in (State.ADMITTED, State.RESERVED)


ENDED = (State.FINISHED, State.FAILED)

_TIME_LIMIT = "MaximumExecutionTimeExceeded"
# Every reason that Kueue gives in the condition `Evicted`.
EVICTION_REASONS = (
    "Preempted",
    PODS_READY_TIMEOUT,
    ADMISSION_CHECK,
    "ClusterQueueStopped",
    "LocalQueueStopped",
    "NodeFailures",
    "FlavorMigration",
    "EvictedOnManagerCluster",
    "Deactivated",
    "DeactivatedDueToAdmissionCheck",
    "DeactivatedDueToEvictedOnManagerCluster",
    "DeactivatedDueToMaximumExecutionTimeExceeded",
    "DeactivatedDueToRequeuingLimitExceeded",
)
# No API server has this kind. Pods that share a group's name are queued as one.
POD_GROUP = "PodGroup"
MULTIKUEUE = "kueue.x-k8s.io/multikueue"


class Identity(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        if self == ANOTHERS_WORK:
            return "work of another namespace"
        return f"{self.kind} {self.namespace}/{self.name}"


# It stands for any work whose name the reader may not see.
ANOTHERS_WORK = Identity("", "", "")


class PodSetAssignment(NamedTuple):
    flavors: Mapping[str, str]
    usage: Mapping[str, int]
    placement: Placement
    # Its nodes are chosen only once its admission checks have passed.
    is_delayed: bool = False


class CheckState(NamedTuple):
    name: str
    state: str
    message: str


class Workload(Struct, frozen=True, eq=False, dict=True):
    """With the defaults, this is a Workload that has just been made."""

    namespace: str
    name: str
    # The job that it stands for, or else the Workload itself.
    owner: Identity
    queue: str
    created: datetime
    priority: int = 0
    uid: str = ""
    owner_uids: tuple[str, ...] = ()
    state: State = State.QUEUED
    deleted_at: datetime | None = None
    admitting_queue: str = ""
    reserved_at: datetime | None = None
    # Kueue's word on why it has no quota. It is only as fresh as the last attempt.
    message: str = ""
    eviction: Condition | None = None
    finished: Condition | None = None
    # The Workload of an elastic job that this one is a scale-up of.
    replaces: str = ""
    admission_gates: str = ""
    requeue_at: datetime | None = None
    on_hold: bool = False
    pods_ready: bool = False
    # In seconds, or 0 if it has none.
    time_limit: int = 0
    # Of one that is not in the cluster yet, and so has no templates to read.
    pod_sets: Sequence[PodSet] | None = None
    # What is costly to read, and seldom needed, is read from here on first use.
    _obj: Obj = {}

    @property
    def holds_quota(self) -> bool:
        return self.state.holds_quota

    @property
    def target(self) -> tuple[str, ...]:
        return f"workloads.kueue.x-k8s.io/{self.name}", "-n", self.namespace

    @property
    def owner_reference(self) -> Obj:
        return _owner_of(self._obj)

    @property
    def pod_names(self) -> list[str]:
        """The pods that it stands for, where Kueue queues pods and not what makes them."""
        owners = list_at(self._obj, "metadata", "ownerReferences")
        return [text_at(owner, "name") for owner in owners if text_at(owner, "kind") == "Pod"]

    @property
    def waiting_since(self) -> datetime:
        """When it was made, or last evicted."""
        evicted = self.eviction.since if self.eviction and not self.holds_quota else None
        return evicted or self.created

    @property
    def priority_class(self) -> str:
        spec = map_at(self._obj, "spec")
        source = text_at(spec, "priorityClassRef", "kind") or text_at(spec, "priorityClassSource")
        name = text_at(spec, "priorityClassRef", "name") or text_at(spec, "priorityClassName")
        return name if source.lower().endswith("workloadpriorityclass") else ""

    @property
    def unready_checks(self) -> list[CheckState]:
        checks = list_at(self._obj, "status", "admissionChecks")
        states = (
            CheckState(*(text_at(check, key) for key in CheckState._fields)) for check in checks
        )
        return [check_state for check_state in states if check_state.state != "Ready"]

    @property
    def preemptor_uids(self) -> tuple[str, str] | None:
        said = read_condition(self._obj, "Preempted") or self.eviction
        return preemptor_in(said.message) if said else None

    @cached_property
    def admitted_at(self) -> datetime | None:
        return time_at(condition(self._obj, "Admitted"), "lastTransitionTime")

    @property
    def released_at(self) -> datetime | None:
        """When its last run gave its quota back, or its first if it is admitted again."""
        said = condition(self._obj, "Admitted", "False") or condition(self._obj, "Requeued")
        return time_at(said, "lastTransitionTime")

    @property
    def is_dropped(self) -> bool:
        """Whether Kueue has evicted it for good, as it expects a single pod's to go with it."""
        requeued = condition(self._obj, "Requeued", "False")
        return requeued.get("reason") in ("Preempted", "NodeFailures")

    @property
    def reactivated_at(self) -> datetime | None:
        requeued = read_condition(self._obj, "Requeued")
        return requeued.since if requeued and requeued.reason == "Reactivated" else None

    @property
    def was_requeued_late(self) -> bool:
        """Whether `Requeued` has the time at which a backoff or a stop ended."""
        requeued = read_condition(self._obj, "Requeued")
        return bool(requeued and requeued.reason not in ("Preempted", "NodeFailures"))

    @property
    def reached_limit_at(self) -> datetime | None:
        """When its time limit stopped it, unless it has had quota again since."""
        if self.eviction and self.eviction.reason == f"DeactivatedDueTo{_TIME_LIMIT}":
            return self.eviction.since
        target = read_condition(self._obj, "DeactivationTarget")
        return target.since if target and target.reason == _TIME_LIMIT else None

    @property
    def limits_reached(self) -> int:
        stats = list_at(self._obj, "status", "schedulingStats", "evictions")
        causes = (stat for stat in stats if dig(stat, "underlyingCause") == _TIME_LIMIT)
        return sum(int_at(stat, "count") for stat in causes)

    @property
    def counts_evictions(self) -> bool:
        return bool(list_at(self._obj, "status", "schedulingStats", "evictions"))

    @property
    def preemptions(self) -> int:
        """How often it was preempted, or the least that can be where Kueue keeps no count."""
        if self.counts_evictions:
            return self.evictions_for("Preempted")
        return int(any(condition(self._obj, "Preempted", status) for status in ("True", "False")))

    @property
    def has_checks(self) -> bool:
        return bool(list_at(self._obj, "status", "admissionChecks"))

    @property
    def has_reclaimable_pods(self) -> bool:
        return bool(list_at(self._obj, "status", "reclaimablePods"))

    @property
    def may_have_been_resized(self) -> bool:
        """Whether an elastic job's counts may have been rewritten, which Kueue does in place."""
        unedited = 1 + (dig(self._obj, "spec", "active") is False)
        return self.is_elastic and self.generation != unedited

    @property
    def last_eviction(self) -> Condition | None:
        """Once it is admitted again, the condition keeps the message, and loses the time."""
        if not (past := read_condition(self._obj, "Evicted", "False")):
            return self.eviction
        # That condition changes at the first eviction only.
        requeued = read_condition(self._obj, "Requeued") if self.evictions == 1 else None
        return Condition("", past_eviction_in(past.message), requeued and requeued.since)

    @property
    def evictions(self) -> int:
        """Early releases of Kueue keep no count, and then this is the least that it can be."""
        stats = list_at(self._obj, "status", "schedulingStats", "evictions")
        was_evicted = self.eviction or condition(self._obj, "Evicted", "False")
        retries = int_at(self._obj, "status", "requeueState", "count")
        return sum(int_at(stat, "count") for stat in stats) or max(int(bool(was_evicted)), retries)

    def evictions_for(self, reason: str) -> int:
        """Early releases of Kueue count only the retries, whatever their reason."""
        if not (stats := list_at(self._obj, "status", "schedulingStats", "evictions")):
            return int_at(self._obj, "status", "requeueState", "count")
        return sum(int_at(stat, "count") for stat in stats if dig(stat, "reason") == reason)

    @property
    def unready_since(self) -> datetime:
        """An eviction does not move this, though it moves the time of every other condition."""
        unready = condition(self._obj, "PodsReady", "False")
        return time_at(unready, "lastTransitionTime") or self.created

    @property
    def time_used(self) -> int:
        """The seconds of its time limit that earlier runs have taken. v1beta1 misspells it."""
        names = "accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds"
        return max(int_at(self._obj, "status", name) for name in names)

    @property
    def remote_cluster(self) -> str:
        """Where MultiKueue has sent it. Early releases say so only in a message."""
        if name := text_at(self._obj, "status", "clusterName"):
            return name
        for check in list_at(self._obj, "status", "admissionChecks"):
            if name := remote_cluster_in(text_at(check, "message")):
                return name
        return ""

    @property
    def reclaimed_as_idle_since(self) -> datetime | None:
        """The annotation stays when the work is resumed, so it names its generation."""
        generation, _, since = annotation(self._obj, RECLAIMED_ANNOTATION).partition(" ")
        return time_at(since) if generation == str(self.generation) else None

    @property
    def is_elastic(self) -> bool:
        return bool(self.replaces) or is_elastic(self._obj)

    @property
    def is_active(self) -> bool:
        return dig(self._obj, "spec", "active") is not False

    @property
    def stops_at(self) -> datetime | None:
        """When the monitor will stop it. The annotation names the admission that it is for."""
        admitted, _, end = annotation(self._obj, STOPS_AT_ANNOTATION).partition(" ")
        return time_at(end) if end and time_at(admitted) == self.admitted_at else None

    @property
    def limit_reached(self) -> int:
        """The time limit at which the monitor once stopped it, or 0."""
        seconds = annotation(self._obj, LIMIT_REACHED_ANNOTATION)[:10]
        return int(seconds) if seconds.isascii() and seconds.isdecimal() else 0

    @property
    def is_variant(self) -> bool:
        """Concurrent admission makes one for each flavor. Its parent has the admission too."""
        return self.owner.kind == "Workload" and self.owner.name != self.name

    @property
    def claims_devices(self) -> bool:
        pod_sets = list_at(self._obj, "spec", "podSets")
        return any(dig(pod_set, "template", "spec", "resourceClaims") for pod_set in pod_sets)

    @property
    def unhealthy_nodes(self) -> list[str]:
        return [text_at(node, "name") for node in list_at(self._obj, "status", "unhealthyNodes")]

    @property
    def nominated_clusters(self) -> list[str]:
        """MultiKueue has offered it to these."""
        return list(map(str, list_at(self._obj, "status", "nominatedClusterNames")))

    @property
    def pods_unready(self) -> Condition | None:
        return read_condition(self._obj, "PodsReady", "False")

    @property
    def was_edited_since_attempt(self) -> bool:
        attempt = condition(self._obj, "QuotaReserved", "False")
        return int_at(attempt, "observedGeneration", default=self.generation) < self.generation

    @property
    def generation(self) -> int:
        return int_at(self._obj, "metadata", "generation")

    @property
    def finalizers(self) -> list[str]:
        return finalizers_of(self._obj)

    @property
    def pod_counts(self) -> dict[str, int]:
        parts = (
            list_at(self._obj, "spec", "podSets"),
            list_at(self._obj, "status", "admission", "podSetAssignments"),
        )
        return {
            text_at(entry, "name"): int_at(entry, "count")
            for part in parts
            for entry in part
            if dig(entry, "count") is not None
        }

    @property
    def pods_wanted(self) -> int:
        """How many pods it has yet to see to their end, at once."""
        given = self.pod_counts
        pod_sets = list_at(self._obj, "spec", "podSets")
        return sum(
            min(self._pods_left(pod_set), given.get(text_at(pod_set, "name"), 1))
            for pod_set in pod_sets
        )

    @property
    def flavors(self) -> list[str]:
        return sorted({flavor for flavor, _ in self.usage})

    def backs_off_until(self, now: datetime) -> datetime | None:
        until = self.requeue_at
        held_out = until and (until > now or condition(self._obj, "Requeued", "False"))
        return until if held_out else None

    @property
    def past_retries(self) -> int:
        return int_at(self._obj, "status", "requeueState", "count")

    @property
    def shapes(self) -> list[bytes]:
        """There is a shape for each pod set. Shapes are equal where the templates are."""
        freed = dig(self._obj, "status", "reclaimablePods")
        return [encode((pod_set, freed)) for pod_set in list_at(self._obj, "spec", "podSets")]

    def template(self, index: int, *, as_asked: bool = False) -> Template:
        """Pods that have ended are left out of its count, unless it is wanted `as_asked`."""
        pod_set = map_at(self._obj, "spec", "podSets", index)
        name = text_at(pod_set, "name")
        count = int_at(pod_set, "count", default=1) if as_asked else self._pods_left(pod_set)
        path = "spec", "podSets", index, "template"
        template = read_template(self._obj, path, name, count, is_annotated=False)
        least = int_at(pod_set, "minCount") or None
        return replace(template, topology=request_in_pod_set(pod_set), min_count=least)

    def templates(self, *, as_asked: bool = False) -> list[Template]:
        indexes = range(len(list_at(self._obj, "spec", "podSets")))
        return [self.template(index, as_asked=as_asked) for index in indexes]

    @cached_property
    def reported_requests(self) -> dict[str, dict[str, int]]:
        """What Kueue charged each pod set at its last failed attempt, unless the spec is newer."""
        if self.was_edited_since_attempt:
            return {}
        try:
            return {
                text_at(self._obj, *path, "name"): amounts_at(self._obj, *path, "resources")
                for path in paths_in(self._obj, ("status", "resourceRequests"))
            }
        except BadQuantity:
            return {}

    @property
    def assignments(self) -> dict[str, PodSetAssignment]:
        """What each pod set was given, or nothing if that cannot be read. `fault` then says why."""
        return {} if self.fault else self._assignments

    @cached_property
    def fault(self) -> str:
        try:
            _ = self._assignments
        except BadQuantity as error:
            return str(error)
        return ""

    @cached_property
    def _assignments(self) -> dict[str, PodSetAssignment]:
        return {
            text_at(self._obj, *path, "name"): PodSetAssignment(
                {name: str(flavor) for name, flavor in map_at(self._obj, *path, "flavors").items()},
                self._still_used(path),
                read_placement(map_at(self._obj, *path, "topologyAssignment")),
                text_at(self._obj, *path, "delayedTopologyRequest") == "Pending",
            )
            for path in paths_in(self._obj, ("status", "admission", "podSetAssignments"))
        }

    def charges(self) -> Iterator[tuple[set[str], Collection[str]]]:
        """Yield what each pod set with no claims requests, and what Kueue charged it."""
        admitted = {name: given.usage for name, given in self.assignments.items()}
        for pod_set in list_at(self._obj, "spec", "podSets"):
            spec = map_at(pod_set, "template", "spec")
            charged = (admitted or self.reported_requests).get(text_at(pod_set, "name"))
            if charged and not list_at(spec, "resourceClaims"):
                yield _requested_in(spec), charged

    def charged_for_devices(self) -> Iterator[str]:
        """Yield the names under which Kueue charged for claims, or for GPUs that it renamed."""
        admitted = {name: given.usage for name, given in self.assignments.items()}
        for pod_set in list_at(self._obj, "spec", "podSets"):
            if charged := (admitted or self.reported_requests).get(text_at(pod_set, "name")):
                spec = map_at(pod_set, "template", "spec")
                requested = _requested_in(spec)
                if list_at(spec, "resourceClaims") or any(map(is_gpu, requested - set(charged))):
                    yield from charged.keys() - requested

    def _pods_left(self, pod_set: Obj) -> int:
        ended = (
            int_at(freed, "count")
            for freed in list_at(self._obj, "status", "reclaimablePods")
            if text_at(freed, "name") == text_at(pod_set, "name")
        )
        return int_at(pod_set, "count", default=1) - sum(ended)

    def _still_used(self, assignment: FieldPath) -> Mapping[str, int]:
        """Kueue gives back the quota of pods that have ended, and leaves the admission as it is."""
        amounts = amounts_at(self._obj, *assignment, "resourceUsage")
        given = map_at(self._obj, *assignment)
        for pod_set in list_at(self._obj, "spec", "podSets"):
            if text_at(pod_set, "name") == text_at(given, "name"):
                admitted = int_at(given, "count", default=int_at(pod_set, "count", default=1))
                if 0 <= (left := self._pods_left(pod_set)) < admitted:
                    return {name: size // admitted * left for name, size in amounts.items()}
        return amounts

    @cached_property
    def usage(self) -> Counter[FlavorResource]:
        usage: Counter[FlavorResource] = Counter()
        for flavors, amounts, *_ in self.assignments.values():
            for resource, flavor in flavors.items():
                usage[FlavorResource(flavor, resource)] += amounts.get(resource, 0)
        return usage

    @cached_property
    def admitted_amounts(self) -> dict[str, dict[str, int]]:
        """What each pod set was given, before a scale-down or pods that ended gave some back."""
        paths = paths_in(self._obj, ("status", "admission", "podSetAssignments"))
        return {
            text_at(self._obj, *path, "name"): amounts_at(self._obj, *path, "resourceUsage")
            for path in (() if self.fault else paths)
        }

    @cached_property
    def admitted_usage(self) -> Counter[FlavorResource]:
        """What it held when it was admitted. `usage` is what is left of that."""
        usage: Counter[FlavorResource] = Counter()
        for name, amounts in self.admitted_amounts.items():
            for resource, flavor in self.assignments[name].flavors.items():
                usage[FlavorResource(flavor, resource)] += amounts.get(resource, 0)
        return usage


def _requested_in(pod_spec: Obj) -> set[str]:
    return {
        name
        for container in list_at(pod_spec, "containers")
        for side in ("requests", "limits")
        for name in map_at(container, "resources", side)
    }


def read_workload(obj: Obj) -> Workload:
    namespace = namespace_of(obj)
    name = name_of(obj)
    owner = _owner_of(obj)
    spec = map_at(obj, "spec")
    notes = map_at(obj, "metadata", "annotations")
    held = true_conditions(obj)
    unreserved = condition(obj, "QuotaReserved", "False")
    finished = held.get("Finished")
    reserved = held.get("QuotaReserved")
    return Workload(
        namespace=namespace,
        name=name,
        owner=Identity(
            text_at(owner, "kind") or "Workload", namespace, text_at(owner, "name") or name
        ),
        queue=text_at(spec, "queueName"),
        created=created_at(obj) or NO_TIME,
        priority=int_at(spec, "priority"),
        uid=uid_of(obj),
        owner_uids=tuple(owner_uids(obj)),
        state=_state(obj, finished),
        deleted_at=time_at(obj, "metadata", "deletionTimestamp"),
        admitting_queue=text_at(obj, "status", "admission", "clusterQueue"),
        reserved_at=reserved and reserved.since,
        message=last_attempt_in(unreserved),
        eviction=held.get("Evicted"),
        finished=finished,
        replaces=text_at(notes, REPLACES_ANNOTATION).rpartition("/")[2],
        admission_gates=text_at(notes, ADMISSION_GATES_ANNOTATION),
        requeue_at=time_at(obj, "status", "requeueState", "requeueAt"),
        on_hold=unreserved.get("reason") == "OnHold" or "WaitingForReplacementPods" in held,
        pods_ready="PodsReady" in held,
        time_limit=int_at(spec, "maximumExecutionTimeSeconds"),
        _obj=obj,
    )


def _owner_of(workload: Obj) -> Obj:
    """Return the reference to its job. A group's Workload has its pods as its owners."""
    if controller := controller_of(workload):
        return controller
    owners = {
        text_at(owner, "kind"): owner for owner in list_at(workload, "metadata", "ownerReferences")
    }
    of_pods = {"apiVersion": "v1", "kind": POD_GROUP} if "Pod" in owners else {}
    return owners.get("LeaderWorkerSet") or owners.get("StatefulSet") or of_pods


def _state(obj: Obj, finished: Condition | None) -> State:
    # A finished Workload keeps its admission, so this comes first.
    if finished:
        failed = finished.reason in ("Failed", "FailedToStart", "OutOfSync")
        return State.FAILED if failed else State.FINISHED
    if dig(obj, "spec", "active") is False:
        return State.DEACTIVATED
    if not map_at(obj, "status", "admission"):
        return State.QUEUED
    if condition(obj, "Admitted"):
        return State.ADMITTED
    checks = (dig(check, "state") for check in list_at(obj, "status", "admissionChecks"))
    waits = any(state != "Ready" for state in checks) or condition(obj, "Admitted", "False")
    return State.RESERVED if waits or condition(obj, "QuotaReserved") else State.ADMITTED
