"""What an update does to work that Kueue has already started."""

from raykueue.k8s.objects import Obj, int_at, name_of, uid_of, version_of
from raykueue.k8s.quantities import BadQuantity
from raykueue.kueue.labels import is_elastic, labelled_limit
from raykueue.kueue.pod_set_edits import Difference, difference
from raykueue.kueue.workloads import State
from raykueue.ray.footprint import templates_of
from raykueue.ray.kinds import is_suspended, ray_kind
from raykueue.ray.status import has_ended, ray_status
from raykueue.rules.review import Review

ANEW = "delete it and submit it again"

_WITHOUT_PODS = (None, "suspended", "Suspended", "ValidationFailed")


def _is_through_old_api(review: Review) -> bool:
    return review.is_of_ray and version_of(review.old or {}) == "v1alpha1"


def old_api_hint(review: Review) -> str:
    if _is_through_old_api(review):
        return ". An edit as ray.io/v1alpha1 drops the fields that only v1 has, so use ray.io/v1"
    return ""


def as_stored(review: Review) -> Obj:
    """Return the object that an update replaces, with all its fields.

    A write through v1alpha1 drops the fields that only v1 has, and the API server leaves them out
    of the old object too, so that the loss cannot be seen in the request.
    """
    old = review.old or {}
    if not _is_through_old_api(review):
        return old
    stored = review.facts.stored(ray_kind(old).resource, review.namespace, name_of(old))
    return stored if stored and uid_of(stored) == uid_of(old) else old


def may_have_pods(obj: Obj) -> bool:
    if has_ended(obj):
        return int_at(obj, "spec", "ttlSecondsAfterFinished") > 0
    return not is_suspended(obj) or ray_status(obj) not in _WITHOUT_PODS


def holds_quota(review: Review, old: Obj) -> bool:
    # Anyone can suspend admitted work for a moment, so only its Workload can tell.
    if has_ended(old):
        return False
    workloads = review.facts.workloads
    return not is_suspended(old) or any(
        workload.holds_quota for workload in workloads(review.namespace, uid_of(old))
    )


def loses_its_workload(review: Review, old: Obj) -> bool:
    """Tell whether Kueue would delete a Workload that has run, and make a new one."""
    obj = review.obj
    if has_ended(old) or not _differs_for_kueue(review, old):
        return False
    if holds_quota(review, old):
        return True
    # Kueue updates a waiting Workload in place, but only while its job is suspended.
    return not is_suspended(obj) and any(
        workload.time_used or workload.state == State.DEACTIVATED
        for workload in review.facts.workloads(review.namespace, uid_of(old))
    )


def _differs_for_kueue(review: Review, old: Obj) -> bool:
    obj, kueue = review.obj, review.facts.kueue_features()
    if labelled_limit(obj) != labelled_limit(old):
        return True
    if obj.get("spec") == old.get("spec") and obj.get("metadata") == old.get("metadata"):
        return False
    try:
        before, after = templates_of(old, kueue), templates_of(obj, kueue)
    except BadQuantity:
        return False
    if is_elastic(old):
        # Kueue scales it in place, for as long as it has the same groups.
        return {template.name for template in before} != {template.name for template in after}
    is_whole = review.facts.state.is_whole(old)
    return difference(before, after, is_whole=is_whole, is_admitted=True) != Difference.NONE
