"""Cohorts and ClusterQueues, the two holders of quota, read from any API version."""

from dataclasses import dataclass
from typing import NamedTuple

from raykueue.kueue.local_queues import Pair, is_stopped, reserved_quota
from raykueue.objects import (
    FieldPath,
    Obj,
    dig,
    int_at,
    kind_of,
    list_at,
    name_of,
    paths_in,
    text_at,
    version_of,
)
from raykueue.quantity import NANO, nanos_at, to_amount
from raykueue.resources import CLUSTER_QUEUES, COHORTS

WEIGHT_PATH = ("spec", "fairSharing", "weight")


class Quota(NamedTuple):
    nominal: int = 0
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(NamedTuple):
    resources: frozenset[str]
    flavors: tuple[str, ...]


def is_holder(obj: Obj) -> bool:
    return COHORTS.holds(obj) or CLUSTER_QUEUES.holds(obj)


def parent_path(obj: Obj) -> FieldPath:
    if kind_of(obj) == "Cohort":
        return ("spec", "parent" if version_of(obj) == "v1alpha1" else "parentName")
    return ("spec", "cohort" if version_of(obj) == "v1beta1" else "cohortName")


def parent_of(obj: Obj) -> str:
    return text_at(obj, *parent_path(obj))


@dataclass(frozen=True, slots=True)
class Holder:
    obj: Obj
    kind: str
    name: str
    parent: str
    weight_nanos: int
    quotas: dict[Pair, Quota]
    groups: tuple[ResourceGroup, ...]
    reserved: dict[Pair, int]

    @property
    def stopped(self) -> bool:
        return is_stopped(self.obj)

    @property
    def strict_fifo(self) -> bool:
        return text_at(self.obj, "spec", "queueingStrategy") == "StrictFIFO"

    @property
    def flavors(self) -> list[str]:
        return [flavor for group in self.groups for flavor in group.flavors]

    @property
    def pending(self) -> int:
        return int_at(self.obj, "status", "pendingWorkloads")

    @property
    def reported_share(self) -> int | None:
        share = int_at(self.obj, "status", "fairSharing", "weightedShare", default=-1)
        return None if share < 0 else share

    @property
    def namespace_selector(self) -> Obj | None:
        """None selects no namespace, and an empty one selects all."""
        selector = dig(self.obj, "spec", "namespaceSelector")
        return selector if isinstance(selector, dict) else None

    @property
    def admission_checks(self) -> list[str]:
        rules = list_at(self.obj, "spec", "admissionChecksStrategy", "admissionChecks")
        plain = list_at(self.obj, "spec", "admissionChecks")
        return [*map(str, plain), *(text_at(rule, "name") for rule in rules)]

    @property
    def preempts(self) -> bool:
        policies = ("withinClusterQueue", "reclaimWithinCohort")
        return any(self._preemption(policy) for policy in policies)

    def preempts_while_borrowing(self, fair_sharing: bool) -> bool:
        return self._preemption("borrowWithinCohort", "policy") or (
            fair_sharing and self._preemption("reclaimWithinCohort")
        )

    @property
    def tries_next_flavor_before_borrowing(self) -> bool:
        return text_at(self.obj, "spec", "flavorFungibility", "whenCanBorrow") == "TryNextFlavor"

    @property
    def orders_by_past_usage(self) -> bool:
        mode = text_at(self.obj, "spec", "admissionScope", "admissionMode")
        return mode == "UsageBasedAdmissionFairSharing"

    def _preemption(self, *policy: str) -> bool:
        return text_at(self.obj, "spec", "preemption", *policy) not in ("", "Never")


def read_holder(obj: Obj) -> Holder:
    quotas, groups = {}, []
    for group in paths_in(obj, ("spec", "resourceGroups")):
        flavors = []
        for flavor in paths_in(obj, (*group, "flavors")):
            flavors.append(text_at(obj, *flavor, "name"))
            for entry in paths_in(obj, (*flavor, "resources")):
                resource = text_at(obj, *entry, "name")
                quotas[flavors[-1], resource] = _read_quota(obj, entry, resource)
        covered = frozenset(map(str, list_at(obj, *group, "coveredResources")))
        groups.append(ResourceGroup(covered, tuple(flavors)))
    weight = nanos_at(obj, *WEIGHT_PATH)
    return Holder(
        obj=obj,
        kind=kind_of(obj),
        name=name_of(obj),
        parent=parent_of(obj),
        weight_nanos=NANO if weight is None else weight,
        quotas=quotas,
        groups=tuple(groups),
        reserved=reserved_quota(obj),
    )


def _read_quota(obj: Obj, entry: FieldPath, resource: str) -> Quota:
    def amount(field: str) -> int | None:
        nanos = nanos_at(obj, *entry, field)
        return None if nanos is None else to_amount(resource, nanos)

    return Quota(amount("nominalQuota") or 0, amount("borrowingLimit"), amount("lendingLimit"))
