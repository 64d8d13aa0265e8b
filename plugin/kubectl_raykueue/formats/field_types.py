"""Slips in kinds and fields, which would otherwise read as absent."""

import re
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from raykueue.k8s import resources
from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import Obj, group_of, kind_of, text_at
from raykueue.text import nearest, shown

_KNOWN = {
    resource.kind.lower(): resource
    for resource in resources.EVERY
    if resource.group in (resources.RAY_GROUP, resources.KUEUE_GROUP)
}
_EVERY_KIND = {(resource.group, resource.kind) for resource in resources.EVERY}
_TYPO_LIKENESS = 0.85
_GROUP_LIKENESS = 0.75

# A shape mirrors an object: a dict for its fields, a one-item list for each item, or a type.
_COUNTS = dict.fromkeys(("replicas", "minReplicas", "maxReplicas", "numOfHosts"), int)
_CLUSTER = {
    "suspend": bool,
    "enableInTreeAutoscaling": bool,
    "workerGroupSpecs": [_COUNTS | {"suspend": bool}],
}
_WORKERS = {"readyWorkerReplicas": int, "desiredWorkerReplicas": int}
_QUEUE = {"pendingWorkloads": int, "admittedWorkloads": int, "fairSharing": {"weightedShare": int}}
_SPEC_AND_STATUS: dict[str, tuple[Obj, Obj]] = {
    "RayCluster": (_CLUSTER, _WORKERS),
    "RayJob": ({"suspend": bool, "rayClusterSpec": _CLUSTER}, {"rayClusterStatus": _WORKERS}),
    "RayService": ({"rayClusterConfig": _CLUSTER}, {}),
    "Workload": (
        {"active": bool, "priority": int, "podSets": [{"count": int, "minCount": int}]},
        {"reclaimablePods": [{"count": int}], "admission": {"podSetAssignments": [{"count": int}]}},
    ),
    "ClusterQueue": ({"preemption": {"borrowWithinCohort": {"maxPriorityThreshold": int}}}, _QUEUE),
    "LocalQueue": ({}, _QUEUE),
    "Cohort": ({}, _QUEUE),
    "Deployment": ({}, {"availableReplicas": int}),
}
_SHAPES: dict[str, Obj] = {
    kind: {
        "metadata": {"generation": int, "ownerReferences": [{"controller": bool}]},
        "spec": spec,
        "status": status | {"conditions": [{"status": str}]},
    }
    for kind, (spec, status) in _SPEC_AND_STATUS.items()
} | {"WorkloadPriorityClass": {"value": int}, "PriorityClass": {"value": int}}
_WORDS = {int: "a whole number", bool: "true or false", str: "text", list: "a list", dict: "a map"}


def misspelt_kind(obj: Obj) -> Fault | None:
    return _misspelt(text_at(obj, "apiVersion"), kind_of(obj))


def correct_types(obj: Obj) -> Fault | None:
    """Take `"4"` for 4, in place, as it can mean nothing else. Return any other slip."""
    if (fault := misspelt_kind(obj)) and fault.certain:
        return fault
    is_known = (group_of(obj), kind_of(obj)) in _EVERY_KIND
    return _corrected(obj, _SHAPES.get(kind_of(obj), {})) if is_known else None


@lru_cache
def _misspelt(api_version: str, kind: str) -> Fault | None:
    group, _, version = api_version.rpartition("/")
    meant = _KNOWN.get(nearest(normalize("NFKC", kind).lower(), _KNOWN, _TYPO_LIKENESS) or "")
    if not meant:
        return None
    advice = f"use {meant.api_version()}"
    if group != meant.group:
        # Other projects have a Workload or a Topology too.
        is_near = (
            "." not in group
            or group.endswith(f".{resources.RAY_GROUP}")
            or nearest(group, [meant.group], _GROUP_LIKENESS)
        )
        if kind == meant.kind and is_near:
            return Fault(("apiVersion",), f"{shown(api_version)} has no {kind}; {advice}")
        if kind == meant.kind and meant.group == resources.RAY_GROUP:
            message = f"this is not KubeRay's {kind}, so it is not checked; for that, {advice}"
            return Fault(("apiVersion",), message, certain=False)
        return None
    if kind != meant.kind:
        return Fault(("kind",), f'there is no kind "{kind}"; did you mean "{meant.kind}"?')
    if version not in meant.versions:
        return Fault(("apiVersion",), f"there is no version {shown(version)}; {advice}")
    return None


def _corrected(parent: Any, shape: Any) -> Fault | None:
    is_list = type(shape) is list
    keys = range(len(parent)) if is_list else shape
    for key in keys:
        if (value := parent[key] if is_list else parent.get(key)) is None:
            continue
        inner = shape[0 if is_list else key]
        wanted = inner if type(inner) is type else type(inner)
        if type(value) is wanted:
            if wanted is not inner and (fault := _corrected(value, inner)):
                return fault._replace(path=(key, *fault.path))
        elif wanted is int and re.fullmatch(r"-?\d{1,19}(\.0)?", text := str(value).strip()):
            parent[key] = int(text.removesuffix(".0"))
        elif wanted in (bool, str) and (text := str(value).capitalize()) in ("True", "False"):
            parent[key] = text if wanted is str else text == "True"
        else:
            return Fault((key,), f"{value!r:.40} is not {_WORDS[wanted]}")
    return None
