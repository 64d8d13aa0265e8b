"""What Kueue refuses in its own objects, beyond their types (`pkg/webhooks` and its CRDs)."""

from collections.abc import Iterator

from raykueue.k8s.faults import (
    Fault,
    conflict,
    duplicate,
    forbidden,
    immutable,
    needs,
    none_of,
    out_of_range,
    required,
)
from raykueue.k8s.objects import FieldPath, Obj, dig, kind_of, list_at, map_at, paths_in, text_at
from raykueue.k8s.quantities import nanos_at
from raykueue.k8s.selectors import key_faults, label_faults, selector_faults, value_faults
from raykueue.kueue.cohorts import WEIGHT_PATH, parent_of, parent_path
from raykueue.kueue.features import Feature, Features
from raykueue.text import listed, shown

_GROUPS = ("spec", "resourceGroups")
_MOST_IN_A_QUEUE = 256
_MOST_IN_A_GROUP = 512
_MOST_CONCURRENT_FLAVORS = 16
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def validate_queue(obj: Obj, old: Obj, kueue: Features) -> Iterator[Fault]:
    """Judge a ClusterQueue, Cohort, LocalQueue or flavor that fits its schema; `old` may be {}."""
    kind = kind_of(obj)
    if kind in ("ClusterQueue", "Cohort"):
        yield from _group_faults(obj)
        if (weight := nanos_at(obj, *WEIGHT_PATH) or 0) < 0 or weight == 1:
            yield out_of_range(
                WEIGHT_PATH, f"{shown(dig(obj, *WEIGHT_PATH))} must be 0, or above 1e-9"
            )
    if kind == "ClusterQueue":
        yield from selector_faults(obj, ("spec", "namespaceSelector"))
        yield from (*_size_faults(obj), *_policy_faults(obj), *_check_faults(obj, old, kueue))
        if kueue.gates.get("ConcurrentAdmission"):
            yield from _concurrency_faults(obj)
    elif kind == "ResourceFlavor":
        yield from _flavor_faults(obj)
    for field in _immutable_fields(old):
        if (before := map_at(old, "spec").get(field) or None) != (dig(obj, "spec", field) or None):
            yield immutable(
                ("spec", field), f"it cannot be changed from {shown(before)}; make it anew"
            )


def flavor_paths(obj: Obj) -> list[FieldPath]:
    return [
        entry for group in paths_in(obj, _GROUPS) for entry in paths_in(obj, (*group, "flavors"))
    ]


def _flavor_names(obj: Obj) -> set[str]:
    return {text_at(obj, *path, "name") for path in flavor_paths(obj)}


def _immutable_fields(old: Obj) -> list[str]:
    if text_at(old, "spec", "topologyName"):
        return ["topologyName", "nodeLabels", "tolerations"]
    fields = {"LocalQueue": ["clusterQueue"], "ClusterQueue": ["concurrentAdmissionPolicy"]}
    return fields.get(kind_of(old), [])


def _group_faults(obj: Obj) -> Iterator[Fault]:
    covered = set[str]()
    flavors = set[str]()
    for group in paths_in(obj, _GROUPS):
        names = list_at(obj, *group, "coveredResources")
        for index, name in enumerate(names):
            yield from key_faults(path := (*group, "coveredResources", index), name)
            if name in covered:
                yield duplicate(path, f"{shown(name)} is covered twice; a resource has one group")
            covered.add(name)
        for flavor in paths_in(obj, (*group, "flavors")):
            if (name := text_at(obj, *flavor, "name")) in flavors:
                message = f"{shown(name)} is in two groups; put all its resources in one"
                yield duplicate((*flavor, "name"), message)
            flavors.add(name)
            entries = list(paths_in(obj, (*flavor, "resources")))
            if (given := [text_at(obj, *entry, "name") for entry in entries]) != names:
                message = (
                    f"it lists {listed(given)}, and must list {listed(names)}, in the order of "
                    "coveredResources"
                )
                yield Fault((*flavor, "resources"), message)
            yield from (fault for entry in entries for fault in _quota_faults(obj, entry))


def _quota_faults(obj: Obj, entry: FieldPath) -> Iterator[Fault]:
    nominal = nanos_at(obj, *entry, "nominalQuota") or 0
    for field in ("nominalQuota", "borrowingLimit", "lendingLimit"):
        path = (*entry, field)
        if (amount := nanos_at(obj, *path)) is None:
            continue
        if amount < 0:
            yield out_of_range(path, f"{shown(dig(obj, *path))} must not be negative")
        elif field != "nominalQuota" and not parent_of(obj):
            yield forbidden(path, f"remove it, or set spec.{parent_path(obj)[1]}")
        elif field == "lendingLimit" and amount > nominal and kind_of(obj) == "ClusterQueue":
            most = shown(dig(obj, *entry, "nominalQuota"))
            yield out_of_range(
                path, f"{shown(dig(obj, *path))} is more than the nominalQuota, {most}"
            )


def _size_faults(obj: Obj) -> Iterator[Fault]:
    groups = list_at(obj, *_GROUPS)
    for field in ("flavors", "coveredResources"):
        if (total := sum(len(list_at(group, field)) for group in groups)) > _MOST_IN_A_QUEUE:
            yield out_of_range(_GROUPS, f"it has {total} {field}, and may have {_MOST_IN_A_QUEUE}")
    for index, group in enumerate(groups):
        total = sum(len(list_at(flavor, "resources")) for flavor in list_at(group, "flavors"))
        if total > _MOST_IN_A_GROUP:
            yield out_of_range(
                (*_GROUPS, index), f"it has {total} quotas, and may have {_MOST_IN_A_GROUP}"
            )


def _policy_faults(obj: Obj) -> Iterator[Fault]:
    borrowing = "spec", "preemption", "borrowWithinCohort", "policy"
    reclaims = text_at(obj, "spec", "preemption", "reclaimWithinCohort") not in ("", "Never")
    if text_at(obj, *borrowing) not in ("", "Never") and not reclaims:
        yield needs(borrowing, "a reclaimWithinCohort other than Never")
    fungibility = map_at(obj, "spec", "flavorFungibility")
    settings = {
        fungibility.get("whenCanBorrow"),
        fungibility.get("whenCanPreempt") or "TryNextFlavor",
    }
    if fungibility.get("preference") and settings != {"TryNextFlavor"}:
        path = "spec", "flavorFungibility", "preference"
        yield needs(path, "both whenCanBorrow and whenCanPreempt to be TryNextFlavor")


def _check_faults(obj: Obj, old: Obj, kueue: Features) -> Iterator[Fault]:
    at = ("spec", "admissionChecksStrategy", "admissionChecks")
    flavors = _flavor_names(obj)
    if list_at(obj, "spec", "admissionChecks") and list_at(obj, *at):
        if not kueue.has(Feature.V1BETA2):
            yield forbidden(at, "use either this or spec.admissionChecks")
        return
    # Kueue lets an update keep a fault that it already had.
    kept = list_at(old, *at) if _flavor_names(old) == flavors else []
    if not kueue.has(Feature.CHECKS_ON_FLAVORS):
        return
    for check in paths_in(obj, at):
        if dig(obj, *check) in kept:
            continue
        for path in paths_in(obj, (*check, "onFlavors")):
            if dig(obj, *path) not in flavors:
                yield Fault(path, f"{shown(dig(obj, *path))} is not one of this queue's flavors")


def _concurrency_faults(obj: Obj) -> Iterator[Fault]:
    at = "spec", "concurrentAdmissionPolicy"
    if dig(obj, *at) is None:
        return
    if len(list_at(obj, *_GROUPS)) != 1 or len(flavor_paths(obj)) > _MOST_CONCURRENT_FLAVORS:
        yield needs(at, f"one resource group, of at most {_MOST_CONCURRENT_FLAVORS} flavors")
    if text_at(obj, "spec", "queueingStrategy") == "StrictFIFO":
        yield conflict(at, "StrictFIFO")
    limits = *at, "migration", "constraints"
    last = text_at(obj, *limits, "lastAcceptableFlavorName")
    if (
        dig(obj, *limits) is not None
        and dig(obj, *at, "migration", "mode") != "TryPreferredFlavors"
    ):
        yield needs(limits, "the mode TryPreferredFlavors")
    elif last and last not in _flavor_names(obj):
        yield Fault(limits, f"{shown(last)} is not one of this queue's flavors")


def _flavor_faults(obj: Obj) -> Iterator[Fault]:
    yield from label_faults(obj, ("spec", "nodeLabels"))
    if text_at(obj, "spec", "topologyName") and not map_at(obj, "spec", "nodeLabels"):
        yield required(("spec", "topologyName"), "a flavor with a topology needs nodeLabels")
    taints = set()
    for path in paths_in(obj, ("spec", "nodeTaints")):
        key = text_at(obj, *path, "key")
        effect = text_at(obj, *path, "effect")
        yield from key_faults((*path, "key"), key)
        yield from value_faults((*path, "value"), dig(obj, *path, "value"))
        if effect not in _EFFECTS:
            yield none_of((*path, "effect"), effect, _EFFECTS)
        elif (key, effect) in taints:
            yield duplicate(path, "another taint has the same key and effect")
        taints.add((key, effect))
    for path in paths_in(obj, ("spec", "tolerations")):
        yield from _toleration_faults(map_at(obj, *path), path)


def _toleration_faults(toleration: Obj, at: FieldPath) -> Iterator[Fault]:
    key, operator, value, effect = (
        text_at(toleration, field) for field in ("key", "operator", "value", "effect")
    )
    if key:
        yield from key_faults((*at, "key"), key)
    yield from value_faults((*at, "value"), value)
    if toleration.get("operator") not in (None, "Equal", "Exists"):
        yield Fault((*at, "operator"), f"{shown(operator)} is neither Equal nor Exists")
    elif not key and operator != "Exists":
        yield Fault((*at, "operator"), "with no key, it must be Exists")
    elif toleration.get("value") is not None and operator == "Exists":
        yield forbidden((*at, "value"), "remove it; the operator Exists takes no value")
    if toleration.get("effect") not in (None, *_EFFECTS):
        yield none_of((*at, "effect"), effect, _EFFECTS)
    elif toleration.get("tolerationSeconds") is not None and effect != "NoExecute":
        yield needs((*at, "tolerationSeconds"), "the effect NoExecute")
