"""A rule that warns of what the API server stores and KubeRay will not run."""

from collections.abc import Iterator

from raykueue.k8s.objects import Obj, dig
from raykueue.ray.kinds import KINDS, cron_job_of, has_ray_parent
from raykueue.ray.status import has_ended, why_it_will_not_run_again
from raykueue.ray.validation.kuberay import validate_for_kuberay
from raykueue.rules.review import Finding, Review, Rule


def validate(review: Review) -> Iterator[Finding]:
    """Only warn, as another release of KubeRay may take the object."""
    obj, old = review.obj, review.old
    if has_ray_parent(obj) or cron_job_of(obj):
        return
    if old is not None and has_ended(old) and _is_applied_again(obj, old):
        yield Finding("warning", (), f"this RayJob {why_it_will_not_run_again(old)}")
    faults = [fault for fault in validate_for_kuberay(obj) if fault.certain]
    known = set(validate_for_kuberay(old)) if faults and old is not None else set()
    for fault in faults:
        if fault not in known:
            yield Finding("warning", fault.path, f"KubeRay will refuse this: {fault.message}")


def _is_applied_again(obj: Obj, old: Obj) -> bool:
    # Someone who only changes its labels, annotations or finalizers expects no run.
    if obj.get("spec") != old.get("spec"):
        return True
    marks = ("labels", "annotations", "finalizers", "ownerReferences")
    return all(dig(obj, "metadata", key) == dig(old, "metadata", key) for key in marks)


RULE = Rule("kuberay-spec", KINDS, validate, check_has_its_own=True)
