"""Explanations in Kueue's own words, for when the objects behind its message are hidden."""

from collections.abc import Sequence

from raykueue.causes import Verdict
from raykueue.diagnosis.explanation import DOCTOR, EDIT, WATCH, Explanation
from raykueue.kueue.messages import Lack, cause_in, lack_in, unmapped_class_in
from raykueue.kueue.pod_sets import PodSet
from raykueue.scheduler.obstacles import Shortfall
from raykueue.text import listed

_STEPS = {Verdict.WAIT: WATCH, Verdict.CHANGE_JOB: EDIT}


def in_kueues_words(message: str, pod_sets: Sequence[PodSet]) -> Explanation:
    """The message must be one in which `cause_in` finds a cause."""
    cause = cause_in(message)
    lack = lack_in(message)
    assert cause
    said = f"At its last attempt, Kueue said: {message}"
    if device_class := unmapped_class_in(message):
        said = f"{unmapped_in_words([device_class])} {said}"
    return Explanation(
        cause,
        said,
        _STEPS.get(cause.verdict, DOCTOR),
        _shortfall(lack, pod_sets) if lack else None,
    )


def unmapped_in_words(device_classes: Sequence[str]) -> str:
    return (
        f"Its pods claim devices of DeviceClass {listed(device_classes)}, which is not in Kueue's "
        "resources.deviceClassMappings. An admin has to add it, restart Kueue, and give it quota."
    )


def _shortfall(lack: Lack, pod_sets: Sequence[PodSet]) -> Shortfall:
    resource, flavor = lack.resource, lack.flavor
    if lack.gap is None:
        return Shortfall(resource, flavor, lack.requested, None, lack.maximum)
    first = next((pod_set for pod_set in pod_sets if pod_set.usage.get(resource)), None)
    # After the first pod set that asks, the sum depends on flavors that we cannot see.
    if first and first.name == lack.pod_set and first.usage[resource] >= lack.gap:
        requested = first.usage[resource]
        return Shortfall(resource, flavor, requested, requested - lack.gap, None)
    return Shortfall(resource, flavor, None, None, None)
