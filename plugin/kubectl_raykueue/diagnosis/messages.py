"""Reading a cause out of Kueue's message, for when the objects behind it are hidden."""

import re
from collections.abc import Sequence

from kubectl_raykueue.diagnosis.causes import CHANGE_JOB, EDIT, VERDICTS, WAIT, WATCH, Cause
from raykueue.kueue.fit import OBSTACLES, Shortfall
from raykueue.kueue.pod_sets import PodSet
from raykueue.quantity import BadQuantity, parse_nanos, to_amount

_WHOLE_MESSAGES = {
    "LocalQueueMissing": r"LocalQueue \S* (doesn't exist|is terminating or missing)",
    "LocalQueueStopped": r"LocalQueue \S+ is (inactive|stopped)",
    "ClusterQueueMissing": r"ClusterQueue \S+ (doesn't exist|not found|is terminating or missing)",
    "ClusterQueueStopped": r"ClusterQueue \S+ is stopped",
    "ClusterQueueInactive": r"ClusterQueue \S+ is inactive",
    "NamespaceNotSelected": r"[Ww]orkload namespace doesn't match ClusterQueue selector",
    "InvalidResources": r"resources (validation failed|didn't satisfy LimitRange)",
    "AdmissionGated": r"Admission is gated by",
    "WaitingForPodsReady": r"waiting for all admitted workloads to be in PodsReady",
    "WaitingForPreemption": r"Pending the preemption of \d+ workload",
    "TopologyUnavailable": (
        r"topology \S+ (doesn't allow to fit|allows to fit only)|no "
        r"topology domains"
    ),
    "WaitingForQuota": r"no longer fits after processing|overlapping preemption targets",
}
_FLAVOR_REASONS = [
    (cause, re.compile(pattern))
    for cause, pattern in (
        (
            "WaitingForQuota",
            r"insufficient unused quota for (?P<resource>\S+) in flavor (?P<flavor>\S+), "
            r"(?P<gap>\S+) more",
        ),
        (
            "ExceedsMaxQuota",
            r"insufficient quota for (?P<resource>\S+) in flavor (?P<flavor>\S+), previously "
            r"considered "
            r"podsets requests \((?P<earlier>\S+)\) \+ current podset request \((?P<own>\S+)\) > "
            r"maximum capacity \((?P<most>[^)]+)\)",
        ),
        (
            "ExceedsMaxQuota",
            r"insufficient quota for (?P<resource>\S+) in flavor (?P<flavor>\S+), "
            r"request > maximum capacity \((?P<own>\S+) > (?P<most>[^)]+)\)",
        ),
        ("UntoleratedTaint", r"untolerated taint .*? in flavor (?P<flavor>[\w.-]+)"),
        ("NodeAffinityMismatch", r"flavor (?P<flavor>\S+) doesn't match node affinity"),
        ("ResourceNotCovered", r"resource (?P<flavor>\S+) unavailable in ClusterQueue"),
    )
]
_LAST_RESORTS = {
    "FlavorMissing": r"flavor \S+ not found",
    "TopologyMismatch": r"TopologyAwareScheduling|requested (topology )?level",
}
_POD_SET = re.compile(r"couldn't assign flavors to pod set (\S+): ")
_LONGEST_MESSAGE = 32768


def cause_in(message: str, pod_sets: Sequence[PodSet]) -> Cause | None:
    if not (message := message[:_LONGEST_MESSAGE]):
        return None
    name, shortfall = _first_match(_WHOLE_MESSAGES, message), None
    if not name:
        parts = _POD_SET.split(message)[1:]
        found = [
            _closest_flavor(*part, pod_sets) for part in zip(parts[::2], parts[1::2], strict=True)
        ]
        # Every pod set has to fit, so the worst one decides.
        name, shortfall = max(filter(None, found), key=_distance, default=(None, None))
    if not (name := name or _first_match(_LAST_RESORTS, message)):
        return None
    step = {WAIT: WATCH, CHANGE_JOB: EDIT}.get(VERDICTS[name], ("raykueue", "doctor"))
    return Cause(name, f"At its last attempt, Kueue said: {message}", step, shortfall)


def _first_match(patterns: dict[str, str], message: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.search(pattern, message)), None)


def _distance(found: tuple[str, Shortfall | None]) -> int:
    return OBSTACLES.index(found[0])


def _closest_flavor(
    pod_set: str, reasons: str, pod_sets: Sequence[PodSet]
) -> tuple[str, Shortfall | None] | None:
    """A flavor is as far from fitting as its worst reason, and any one flavor would do."""
    worst: dict[str, tuple[str, Shortfall | None]] = {}
    for cause, pattern in _FLAVOR_REASONS:
        # The last match stands, which puts an accelerator before cpu and memory.
        for match in sorted(pattern.finditer(reasons), key=lambda each: "/" in each[0]):
            worst[match["flavor"]] = cause, _shortfall(match.groupdict(), pod_set, pod_sets)
    return min(worst.values(), key=_distance, default=None)


def _shortfall(said: dict[str, str], pod_set: str, pod_sets: Sequence[PodSet]) -> Shortfall | None:
    if not (resource := said.pop("resource", None)):
        return None
    flavor = said.pop("flavor")
    try:
        amounts = {key: to_amount(resource, parse_nanos(text)) for key, text in said.items()}
    except BadQuantity:
        return None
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
