"""ClusterQueues: their quota and their policies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from raykueue.kueue.cohorts import CohortMember, FlavorResource, read_member
from raykueue.kueue.local_queues import is_stopped, reserved_quota
from raykueue.objects import (
    Condition,
    Obj,
    int_at,
    is_deleting,
    list_at,
    map_at,
    read_condition,
    text_at,
)

NEVER = "Never"


class ResourceGroup(NamedTuple):
    resources: frozenset[str]
    flavors: tuple[str, ...]


class Preemption(NamedTuple):
    within_cluster_queue: str
    reclaim_within_cohort: str
    borrow_within_cohort: str


@dataclass(frozen=True, kw_only=True)
class ClusterQueue(CohortMember):
    groups: tuple[ResourceGroup, ...]
    # None selects no namespace, and an empty one selects all.
    namespace_selector: Obj | None
    strict_fifo: bool
    orders_by_past_usage: bool
    preemption: Preemption
    searches_past_borrowing: bool
    admission_checks: tuple[str, ...]
    stopped: bool
    deleting: bool
    # The rest is as Kueue last reported it.
    has_status: bool
    inactive: Condition | None
    pending: int
    reserved: Mapping[FlavorResource, int]

    @property
    def flavors(self) -> list[str]:
        return [flavor for group in self.groups for flavor in group.flavors]


def read_cluster_queue(obj: Obj) -> ClusterQueue:
    spec = map_at(obj, "spec")
    selector, preemption = spec.get("namespaceSelector"), map_at(spec, "preemption")
    checks = list_at(spec, "admissionChecksStrategy", "admissionChecks")
    mode = text_at(spec, "admissionScope", "admissionMode")
    return ClusterQueue(
        **vars(read_member(obj)),
        groups=tuple(
            ResourceGroup(
                frozenset(map(str, list_at(group, "coveredResources"))),
                tuple(text_at(flavor, "name") for flavor in list_at(group, "flavors")),
            )
            for group in list_at(spec, "resourceGroups")
        ),
        namespace_selector=selector if isinstance(selector, dict) else None,
        strict_fifo=spec.get("queueingStrategy") == "StrictFIFO",
        orders_by_past_usage=mode == "UsageBasedAdmissionFairSharing",
        preemption=Preemption(
            text_at(preemption, "withinClusterQueue") or NEVER,
            text_at(preemption, "reclaimWithinCohort") or NEVER,
            text_at(preemption, "borrowWithinCohort", "policy") or NEVER,
        ),
        searches_past_borrowing=text_at(spec, "flavorFungibility", "whenCanBorrow")
        == "TryNextFlavor",
        admission_checks=(
            *map(str, list_at(spec, "admissionChecks")),
            *(text_at(each, "name") for each in checks),
        ),
        stopped=is_stopped(obj),
        deleting=is_deleting(obj),
        has_status=bool(obj.get("status")),
        inactive=read_condition(obj, "Active", "False"),
        pending=int_at(obj, "status", "pendingWorkloads"),
        reserved=reserved_quota(obj),
    )
