"""What Kueue writes in its conditions and Events, and what each message means."""

import re

from raykueue.k8s.objects import Obj, text_at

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


def is_kueues_condition(condition: Obj) -> bool:
    """Whether the message of this condition of a Workload is in Kueue's own words."""
    if condition.get("type") == "Finished":
        return condition.get("reason") in _OWN_ENDINGS
    return condition.get("type") in _CONDITIONS


def is_kueues_event(event: Obj) -> bool:
    is_about_a_workload = text_at(event, "involvedObject", "kind") == "Workload"
    return is_about_a_workload and text_at(event, "reason").startswith(_EVENT_REASONS)


def without_uids(message: str) -> str:
    """Kueue names a preemptor by its UIDs, which mean nothing to a person."""
    return re.sub(r" \(UID: [^)]*\)", "", message)
