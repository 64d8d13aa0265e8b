"""The rule `kuberay-spec` warns of what KubeRay stores and refuses, as it holds quota for
nothing.
"""

from collections.abc import Iterator

from raykueue.ray.kinds import KINDS, cron_job_of, has_ray_parent
from raykueue.ray.kuberay_validation import validate_for_kuberay
from raykueue.rules.review import Change, Finding, Review

NAME = "kuberay-spec"
APPLIES_TO = frozenset(KINDS)


def mutate(review: Review) -> Iterator[Change | Finding]:
    return iter(())


def validate(review: Review) -> Iterator[Finding]:
    """It only warns, as another release of KubeRay may take the object."""
    obj, old = review.obj, review.old
    if has_ray_parent(obj) or cron_job_of(obj):
        return
    faults = [fault for fault in validate_for_kuberay(obj) if fault.certain]
    known = set(validate_for_kuberay(old)) if faults and old is not None else set()
    for fault in faults:
        if fault not in known:
            yield Finding("warning", fault.path, f"KubeRay will refuse this: {fault.message}")
