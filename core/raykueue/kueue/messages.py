"""What Kueue writes in its conditions and Events, and what each message means.

Kueue may reword these in any release, so no other module looks inside one.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from raykueue.causes import FLAVOR_CAUSES, Cause
from raykueue.k8s.objects import Obj, text_at
from raykueue.k8s.quantities import BadQuantity, parse_nanos, to_amount

PODS_READY_TIMEOUT = "PodsReadyTimeout"
ADMISSION_CHECK = "AdmissionCheck"

_CONDITIONS = (
    "QuotaReserved",
    "Admitted",
    "Evicted",
    "Preempted",
    "Requeued",
    "PodsReady",
    "DeactivationTarget",
)
# For any other reason, Kueue copies the job's own last message into the condition `Finished`.
_OWN_ENDINGS = ("OutOfSync", "OwnerNotFound", "WorkloadSliceReplaced")
# Each is the beginning of one or more reasons.
_EVENT_REASONS = (
    "Pending",
    "WaitingFor",
    "NoMatchingFlavor",
    "ExceedsMaxQuota",
    "TopologyPlacementFailed",
    "Misconfigured",
    "QuotaReserved",
    "Admitted",
    "Admission",
    "Preempted",
    "EvictedDueTo",
)
_BYPASSED = "Bypassed scheduling evaluation"
_WHOLE_MESSAGES = {
    Cause.LOCAL_QUEUE_MISSING: r"LocalQueue \S* (doesn't exist|is terminating or missing)",
    Cause.LOCAL_QUEUE_STOPPED: r"LocalQueue \S+ is (inactive|stopped)",
    Cause.CLUSTER_QUEUE_MISSING: r"ClusterQueue \S+ (doesn't exist|not found|is terminating)",
    Cause.CLUSTER_QUEUE_STOPPED: r"ClusterQueue \S+ is stopped",
    Cause.CLUSTER_QUEUE_INACTIVE: r"ClusterQueue \S+ is inactive",
    Cause.NAMESPACE_NOT_SELECTED: r"[Ww]orkload namespace doesn't match ClusterQueue selector",
    Cause.DEVICE_CLASS_UNMAPPED: r"DeviceClass \S+ is not mapped in DRA configuration",
    Cause.INVALID_RESOURCES: (
        r"resources (validation failed|didn't satisfy LimitRange)|\.resourceClaims\[\d+\]|"
        r"does not support use of resource claims|Workload uses DRA resources but"
    ),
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
    Cause.WAITING_FOR_QUOTA: rf"{_BYPASSED}.*\(WaitingForQuota\)",
    Cause.EXCEEDS_MAX_QUOTA: rf"{_BYPASSED}.*\(ExceedsMaxQuota\)",
    Cause.TOPOLOGY_UNAVAILABLE: rf"{_BYPASSED}.*\(TopologyPlacementFailed\)",
    Cause.FLAVOR_MISSING: r"flavor \S+ not found",
    Cause.TOPOLOGY_MISMATCH: (
        r"TopologyAwareScheduling|requested (topology )?level|TAS flavor|than one flavor"
    ),
}
_POD_SET = re.compile(r"couldn't assign flavors to pod set (\S+): ")
_LONGEST_MESSAGE = 32768


class Lack(NamedTuple):
    """What Kueue says a pod set is short of on one flavor, in Kueue's units."""

    pod_set: str
    resource: str
    flavor: str
    # Where it can wait, Kueue says how much more it needs. Where it cannot, it gives the other two.
    gap: int | None = None
    requested: int | None = None
    maximum: int | None = None


def is_kueues_condition(condition: Obj) -> bool:
    """Tell whether the message of this condition of a Workload is in Kueue's own words."""
    if condition.get("type") == "Finished":
        return condition.get("reason") in _OWN_ENDINGS
    return condition.get("type") in _CONDITIONS


def is_kueues_event(event: Obj) -> bool:
    is_about_a_workload = text_at(event, "involvedObject", "kind") == "Workload"
    return is_about_a_workload and text_at(event, "reason").startswith(_EVENT_REASONS)


def without_uids(message: str) -> str:
    """Kueue names a preemptor by its UIDs, which mean nothing to a person."""
    return re.sub(r" \(UID: [^)]*\)", "", message)


def naming_preemptor(message: str, preemptor: object) -> str:
    """Put a name where Kueue has UIDs, and leave out its paths through the cohort tree."""
    if not preemptor_in(message):
        return message
    before, *after = re.split(r"a workload \(UID: [^)]*\)", message, maxsplit=1)
    if after and preemptor:
        message = f"{before}{preemptor}{after[0]}"
    return re.sub(r"; preemptor (path|effective priority):.*", "", without_uids(message))


def last_attempt_in(unreserved: Obj) -> str:
    """Return the message of a `QuotaReserved` that is false, unless Kueue has made no attempt.

    From v0.20, Kueue also writes on work that it has not tried, and only the reason tells why.
    """
    reason = text_at(unreserved, "reason")
    message = text_at(unreserved, "message")
    if message.startswith(_BYPASSED):
        return f"{message} ({reason})"
    return "" if "is pending evaluation" in message else message


def cause_in(message: str) -> Cause | None:
    return _parsed(message[:_LONGEST_MESSAGE])[0]


def lack_in(message: str) -> Lack | None:
    return _parsed(message[:_LONGEST_MESSAGE])[1]


def says_it_awaits_victims(message: str) -> bool:
    return "Pending the preemption" in message


def says_no_flavor_fitted(message: str) -> bool:
    return "couldn't assign flavors" in message or _BYPASSED in message


def says_another_went_first(message: str) -> bool:
    return "no longer fits after processing" in message


def says_its_namespace_is_not_selected(message: str) -> bool:
    return message.endswith("doesn't match ClusterQueue selector")


def says_its_time_ran_out(eviction: str) -> bool:
    return "maximum execution time" in eviction


def says_only_that_it_was_deactivated(eviction: str) -> bool:
    return eviction == "The workload is deactivated"


def eviction_reason_in(eviction: str) -> str:
    """Once work has quota again, only the message says why it was last evicted.

    This knows the two reasons for which Kueue tries the same thing again.
    """
    if "PodsReady timeout" in eviction:
        return PODS_READY_TIMEOUT
    return ADMISSION_CHECK if re.search("AdmissionCheck|admission check", eviction) else ""


def unmapped_class_in(message: str) -> str:
    match = re.search(r"DeviceClass (\S+) is not mapped", message)
    return match[1] if match else ""


def flavors_named_in(message: str) -> set[str]:
    return set(re.findall(r"in flavor ([\w.-]*\w)", message))


def past_eviction_in(message: str) -> str:
    """Return the message as it was before the Workload was admitted again."""
    return message.removeprefix("Previously: ")


def preemptor_in(message: str) -> tuple[str, str] | None:
    """Return the UIDs of the Workload that a message blames, and of its job."""
    match = re.search(r"\(UID: ([\w-]+)(?:, JobUID: ([\w-]+))?", message)
    return (match[1], match[2] or "") if match else None


def remote_cluster_in(admission_check_message: str) -> str:
    pattern = r'The workload (?:was admitted|got reservation) on "(.+)"'
    match = re.match(pattern, admission_check_message)
    return match[1] if match else ""


@lru_cache(maxsize=256)
def _parsed(message: str) -> tuple[Cause | None, Lack | None]:
    if cause := _first_match(_WHOLE_MESSAGES, message):
        return cause, None
    _, *parts = _POD_SET.split(message)
    pod_sets, reasons = parts[::2], parts[1::2]
    closest = list(filter(None, map(_closest_flavor, pod_sets, reasons)))
    if not closest:
        return _first_match(_LAST_RESORTS, message), None
    # Every pod set has to fit, so the worst one decides.
    return max(closest, key=_distance)


def _first_match(patterns: dict[Cause, str], message: str) -> Cause | None:
    matching = (cause for cause, pattern in patterns.items() if re.search(pattern, message))
    return next(matching, None)


def _distance(reason: tuple[Cause, object]) -> int:
    return FLAVOR_CAUSES.index(reason[0])


def _closest_flavor(pod_set: str, reasons: str) -> tuple[Cause, Lack | None] | None:
    """A flavor is as far from fitting as its worst reason, and any one flavor would do."""
    worst: dict[str, tuple[Cause, re.Match[str]]] = {}
    for cause, pattern in _FLAVOR_REASONS:
        # The last match stands, which puts an accelerator before cpu and memory.
        for match in sorted(pattern.finditer(reasons), key=lambda match: "/" in match[0]):
            worst[match["flavor"]] = cause, match
    if not worst:
        return None
    cause, match = min(worst.values(), key=_distance)
    return cause, _lack(pod_set, match.groupdict())


def _lack(pod_set: str, said: dict[str, str]) -> Lack | None:
    if not (resource := said.pop("resource", None)):
        return None
    flavor = said.pop("flavor")
    try:
        amounts = {name: to_amount(resource, parse_nanos(text)) for name, text in said.items()}
    except BadQuantity:
        return None
    if "gap" in amounts:
        return Lack(pod_set, resource, flavor, gap=amounts["gap"])
    requested = amounts.get("earlier", 0) + amounts["own"]
    return Lack(pod_set, resource, flavor, requested=requested, maximum=amounts["most"])
