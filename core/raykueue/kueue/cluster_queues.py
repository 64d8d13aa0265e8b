"""A ClusterQueue's quota and policies."""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import asdict

from raykueue.k8s.objects import (
    Condition,
    Obj,
    int_at,
    is_deleting,
    list_at,
    map_at,
    read_condition,
    text_at,
)
from raykueue.kueue.cohorts import CohortMember, FlavorResource, read_member
from raykueue.kueue.features import Feature, Features
from raykueue.kueue.local_queues import is_draining, is_stopped, reserved_quota


class Policy(StrEnum):
    """A policy says whom a queue may preempt."""

    NEVER = "Never"
    LOWER_PRIORITY = "LowerPriority"
    LOWER_OR_NEWER = "LowerOrNewerEqualPriority"
    ANY = "Any"


NEVER = Policy.NEVER


class ResourceGroup(NamedTuple):
    # Accelerators first, as they are what people ask about, and what is most often lacking.
    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class Preemption(NamedTuple):
    within_cluster_queue: Policy
    reclaim_within_cohort: Policy
    borrow_within_cohort: Policy
    max_priority_threshold: int | None

    @property
    def goes_by_age(self) -> bool:
        return self.within_cluster_queue == Policy.LOWER_OR_NEWER

    @property
    def is_on(self) -> bool:
        return self.within_cluster_queue != NEVER or self.reclaim_within_cohort != NEVER


class Fungibility(NamedTuple):
    stops_at_borrowing: bool
    stops_at_preemption: bool
    preference: str

    def prefers_preemption(self, kueue: Features) -> bool:
        is_as_named = kueue.has(Feature.PREFERENCE_AS_NAMED)
        return self.preference == (
            "PreemptionOverBorrowing" if is_as_named else "BorrowingOverPreemption"
        )


class ClusterQueue(CohortMember, frozen=True, kw_only=True, dict=True):
    groups: tuple[ResourceGroup, ...]
    # None selects no namespace, and an empty one selects all.
    namespace_selector: Obj | None
    strict_fifo: bool
    orders_by_past_usage: bool
    preemption: Preemption
    fungibility: Fungibility
    # Each with the flavors that it is for, or with none if it is for all.
    admission_checks: Mapping[str, tuple[str, ...]]
    stopped: bool
    drains: bool
    deleting: bool
    # The rest is as Kueue last reported it.
    has_status: bool
    has_unseen_edit: bool
    inactive: Condition | None
    pending: int
    reserving: int
    reserved: Mapping[FlavorResource, int]

    @property
    def flavors(self) -> list[str]:
        return [flavor for group in self.groups for flavor in group.flavors]

    @cached_property
    def covered(self) -> frozenset[str]:
        return frozenset(name for group in self.groups for name in group.resources)

    def checks_on(self, flavors: Collection[str]) -> list[str]:
        checks = self.admission_checks.items()
        return [
            name for name, only in checks if not only or any(flavor in flavors for flavor in only)
        ]


def read_cluster_queue(obj: Obj) -> ClusterQueue:
    spec = map_at(obj, "spec")
    selector = spec.get("namespaceSelector")
    preemption = map_at(spec, "preemption")
    fungibility = map_at(spec, "flavorFungibility")
    threshold = map_at(preemption, "borrowWithinCohort").get("maxPriorityThreshold")
    mode = text_at(spec, "admissionScope", "admissionMode")
    generation = int_at(obj, "metadata", "generation")
    return ClusterQueue(
        **asdict(read_member(obj)),
        groups=tuple(_read_groups(spec)),
        namespace_selector=selector if isinstance(selector, dict) else None,
        strict_fifo=spec.get("queueingStrategy") == "StrictFIFO",
        orders_by_past_usage=mode == "UsageBasedAdmissionFairSharing",
        preemption=Preemption(
            _policy(preemption, "withinClusterQueue"),
            _policy(preemption, "reclaimWithinCohort"),
            _policy(preemption, "borrowWithinCohort", "policy"),
            threshold if isinstance(threshold, int) else None,
        ),
        fungibility=Fungibility(
            stops_at_borrowing=fungibility.get("whenCanBorrow") != "TryNextFlavor",
            stops_at_preemption=fungibility.get("whenCanPreempt") in ("MayStopSearch", "Preempt"),
            preference=text_at(fungibility, "preference"),
        ),
        admission_checks=_read_checks(spec),
        stopped=is_stopped(obj),
        drains=is_draining(obj),
        deleting=is_deleting(obj),
        has_status=bool(obj.get("status")),
        has_unseen_edit=any(
            int_at(said, "observedGeneration", default=generation) < generation
            for said in list_at(obj, "status", "conditions")
        ),
        inactive=read_condition(obj, "Active", "False"),
        pending=int_at(obj, "status", "pendingWorkloads"),
        reserving=int_at(obj, "status", "reservingWorkloads"),
        reserved=reserved_quota(obj),
    )


def _read_groups(spec: Obj) -> Iterator[ResourceGroup]:
    """Kueue's webhook refuses a resource that is in two groups. Its scheduler takes the first."""
    seen = set[str]()
    for group in list_at(spec, "resourceGroups"):
        covered = set(map(str, list_at(group, "coveredResources"))) - seen
        seen |= covered
        accelerators_first = sorted(covered, key=lambda resource: ("/" not in resource, resource))
        flavors = (text_at(flavor, "name") for flavor in list_at(group, "flavors"))
        yield ResourceGroup(tuple(accelerators_first), tuple(flavors))


def _read_checks(spec: Obj) -> dict[str, tuple[str, ...]]:
    """v1beta1 also has a plain list of names."""
    checks: dict[str, tuple[str, ...]] = {
        str(name): () for name in list_at(spec, "admissionChecks")
    }
    for check in list_at(spec, "admissionChecksStrategy", "admissionChecks"):
        checks[text_at(check, "name")] = tuple(list_at(check, "onFlavors"))
    return checks


def _policy(preemption: Obj, *path: str) -> Policy:
    return next((policy for policy in Policy if policy == text_at(preemption, *path)), NEVER)
