"""Cohorts, and what they share with ClusterQueues: a parent, a weight and quota."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    annotation,
    int_at,
    kind_of,
    name_of,
    paths_in,
    text_at,
    version_of,
)
from raykueue.k8s.quantities import NANO, amount_at, capped_nanos_at
from raykueue.k8s.resources import CLUSTER_QUEUES, COHORTS
from raykueue.kueue.labels import POLICY_ANNOTATIONS

WEIGHT_PATH = ("spec", "fairSharing", "weight")
_MOST_SHOWN = 20


class FlavorResource(NamedTuple):
    """Quota is kept for each of these."""

    flavor: str
    resource: str


class ResourceQuota(NamedTuple):
    nominal: int = 0
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class CohortMember(Struct, frozen=True):
    """A member is whatever can have a Cohort as its parent."""

    kind: str
    name: str
    parent: str = ""
    weight_nanos: int = NANO
    quotas: Mapping[FlavorResource, ResourceQuota] = {}
    reported_share: int | None = None
    # Those of `POLICY_ANNOTATIONS` that it has.
    policies: Mapping[str, str] = {}


class Cohort(CohortMember, frozen=True):
    # Named as a parent, with no object behind it.
    implicit: bool = False


def is_cohort_member(obj: Obj) -> bool:
    return COHORTS.holds(obj) or CLUSTER_QUEUES.holds(obj)


def parent_path(obj: Obj) -> FieldPath:
    if kind_of(obj) == "Cohort":
        return ("spec", "parent" if version_of(obj) == "v1alpha1" else "parentName")
    return ("spec", "cohort" if version_of(obj) == "v1beta1" else "cohortName")


def parent_of(obj: Obj) -> str:
    return text_at(obj, *parent_path(obj))


def read_cohort(obj: Obj) -> Cohort:
    return Cohort(**asdict(read_member(obj)))


def read_member(obj: Obj) -> CohortMember:
    quotas = {}
    for group in paths_in(obj, ("spec", "resourceGroups")):
        for flavor in paths_in(obj, (*group, "flavors")):
            for entry in paths_in(obj, (*flavor, "resources")):
                key = FlavorResource(text_at(obj, *flavor, "name"), text_at(obj, *entry, "name"))
                nominal, *limits = (
                    amount_at(obj, (*entry, name), key.resource)
                    for name in ("nominalQuota", "borrowingLimit", "lendingLimit")
                )
                quotas[key] = ResourceQuota(nominal or 0, *limits)
    share = int_at(obj, "status", "fairSharing", "weightedShare", default=-1)
    return CohortMember(
        kind_of(obj),
        name_of(obj),
        parent_of(obj),
        weight_of(obj),
        quotas,
        None if share < 0 else share,
        {key: text for key in POLICY_ANNOTATIONS if (text := annotation(obj, key))},
    )


def weight_of(obj: Obj) -> int:
    weight = capped_nanos_at(obj, *WEIGHT_PATH)
    return NANO if weight is None else weight


def cycle_above(name: str, parents: Mapping[str, str]) -> list[str]:
    """Return the cycle that following parents from `name` runs into, if any, in that order."""
    seen: dict[str, int] = {}
    while name and name not in seen:
        seen[name] = len(seen)
        name = parents.get(name, "")
    return list(seen)[seen[name] :] if name else []


def cycle_path(cycle: Sequence[str]) -> str:
    shown = list(cycle[:_MOST_SHOWN])
    if len(cycle) > _MOST_SHOWN:
        shown.append(f"({len(cycle) - _MOST_SHOWN} more)")
    return " -> ".join([*shown, cycle[0]])
