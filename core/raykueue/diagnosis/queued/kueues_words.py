"""Reading a cause out of Kueue's message, for when the objects behind it are hidden."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import DOCTOR, EDIT, WATCH, Explanation
from raykueue.k8s.quantities import BadQuantity, parse_nanos, to_amount
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import BYPASSED
from raykueue.scheduler.obstacles import FLAVOR_CAUSES, Shortfall

_WHOLE_MESSAGES = {
    Cause.LOCAL_QUEUE_MISSING: r"LocalQueue \S* (doesn't exist|is terminating or missing)",
    Cause.LOCAL_QUEUE_STOPPED: r"LocalQueue \S+ is (inactive|stopped)",
    Cause.CLUSTER_QUEUE_MISSING: r"ClusterQueue \S+ (doesn't exist|not found|is terminating)",
    Cause.CLUSTER_QUEUE_STOPPED: r"ClusterQueue \S+ is stopped",
    Cause.CLUSTER_QUEUE_INACTIVE: r"ClusterQueue \S+ is inactive",
    Cause.NAMESPACE_NOT_SELECTED: r"[Ww]orkload namespace doesn't match ClusterQueue selector",
    Cause.INVALID_RESOURCES: r"resources (validation failed|didn't satisfy LimitRange)",
    Cause.ADMISSION_GATED: r"Admission is gated by",
    Cause.WAITING_FOR_PODS_READY: r"waiting for all admitted workloads to be in PodsReady",
    Cause.WAITING_FOR_PREEMPTION: r"Pending the preemption of \d+ workload",
    Cause.TOPOLOGY_UNAVAILABLE: (
        r"topology \S+ (doesn't allow to fit|allows to fit only)|no "
        r"topology domains"
    ),
    Cause.WAITING_FOR_QUOTA: r"no longer fits after processing|overlapping preemption targets",
}
_FLAVOR_REASONS = [
    (cause, re.compile(pattern))
    for cause, pattern in (
        (
            Cause.WAITING_FOR_QUOTA,
            r"insufficient unused quota for (?P<resource>\S+) in flavor (?P<flavor>\S+), "
            r"(?P<gap>\S+) more",
        ),
        (
            Cause.EXCEEDS_MAX_QUOTA,
            r"insufficient quota for (?P<resource>\S+) in flavor (?P<flavor>\S+), previously "
            r"considered "
            r"podsets requests \((?P<earlier>\S+)\) \+ current podset request \((?P<own>\S+)\) > "
            r"maximum capacity \((?P<most>[^)]+)\)",
        ),
        (
            Cause.EXCEEDS_MAX_QUOTA,
            r"insufficient quota for (?P<resource>\S+) in flavor (?P<flavor>\S+), "
            r"request > maximum capacity \((?P<own>\S+) > (?P<most>[^)]+)\)",
        ),
        (Cause.UNTOLERATED_TAINT, r"untolerated taint .*? in flavor (?P<flavor>[\w.-]+)"),
        (Cause.NODE_AFFINITY_MISMATCH, r"flavor (?P<flavor>\S+) doesn't match node affinity"),
        (Cause.RESOURCE_NOT_COVERED, r"resource (?P<flavor>\S+) unavailable in ClusterQueue"),
    )
]
_LAST_RESORTS = {
    Cause.WAITING_FOR_QUOTA: rf"{BYPASSED}.*\(WaitingForQuota\)",
    Cause.EXCEEDS_MAX_QUOTA: rf"{BYPASSED}.*\(ExceedsMaxQuota\)",
    Cause.TOPOLOGY_UNAVAILABLE: rf"{BYPASSED}.*\(TopologyPlacementFailed\)",
    Cause.FLAVOR_MISSING: r"flavor \S+ not found",
    Cause.TOPOLOGY_MISMATCH: r"TopologyAwareScheduling|requested (topology )?level",
}
_POD_SET = re.compile(r"couldn't assign flavors to pod set (\S+): ")
_LONGEST_MESSAGE = 32768
_STEPS = {Verdict.WAIT: WATCH, Verdict.CHANGE_JOB: EDIT}


class _Lack(NamedTuple):
    """What Kueue says is short, with its amounts under the names of `_FLAVOR_REASONS`."""

    pod_set: str
    resource: str
    flavor: str
    amounts: Mapping[str, int]


def cause_in(message: str) -> Cause | None:
    return _parsed(message[:_LONGEST_MESSAGE])[0]


def in_kueues_words(message: str, pod_sets: Sequence[PodSet]) -> Explanation:
    """For a message that has a cause in it."""
    cause, lack = _parsed(message := message[:_LONGEST_MESSAGE])
    assert cause
    step, said = _STEPS.get(cause.verdict, DOCTOR), f"At its last attempt, Kueue said: {message}"
    return Explanation(cause, said, step, lack and _shortfall(lack, pod_sets))


@lru_cache(maxsize=256)
def _parsed(message: str) -> tuple[Cause | None, _Lack | None]:
    if cause := _first_match(_WHOLE_MESSAGES, message):
        return cause, None
    parts = _POD_SET.split(message)[1:]
    found = filter(None, map(_closest_flavor, parts[::2], parts[1::2]))
    # Every pod set has to fit, so the worst one decides.
    return max(found, key=_distance, default=None) or (_first_match(_LAST_RESORTS, message), None)


def _first_match(patterns: dict[Cause, str], message: str) -> Cause | None:
    return next((name for name, pattern in patterns.items() if re.search(pattern, message)), None)


def _distance(found: tuple[Cause, object]) -> int:
    return FLAVOR_CAUSES.index(found[0])


def _closest_flavor(pod_set: str, reasons: str) -> tuple[Cause, _Lack | None] | None:
    """A flavor is as far from fitting as its worst reason, and any one flavor would do."""
    worst: dict[str, tuple[Cause, re.Match[str]]] = {}
    for cause, pattern in _FLAVOR_REASONS:
        # The last match stands, which puts an accelerator before cpu and memory.
        for match in sorted(pattern.finditer(reasons), key=lambda each: "/" in each[0]):
            worst[match["flavor"]] = cause, match
    closest = min(worst.values(), key=_distance, default=None)
    return closest and (closest[0], _lack(pod_set, closest[1].groupdict()))


def _lack(pod_set: str, said: dict[str, str]) -> _Lack | None:
    if not (resource := said.pop("resource", None)):
        return None
    flavor = said.pop("flavor")
    try:
        amounts = {key: to_amount(resource, parse_nanos(text)) for key, text in said.items()}
    except BadQuantity:
        return None
    return _Lack(pod_set, resource, flavor, amounts)


def _shortfall(lack: _Lack, pod_sets: Sequence[PodSet]) -> Shortfall:
    pod_set, resource, flavor, amounts = lack
    if "most" in amounts:
        return Shortfall(
            resource, flavor, amounts.get("earlier", 0) + amounts["own"], None, amounts["most"]
        )
    first = next((each for each in pod_sets if each.usage.get(resource)), None)
    # After the first pod set that asks, the sum depends on flavors that we cannot see.
    if first and first.name == pod_set and first.usage[resource] >= amounts["gap"]:
        requested = first.usage[resource]
        return Shortfall(resource, flavor, requested, requested - amounts["gap"], None)
    return Shortfall(resource, flavor, None, None, None)
