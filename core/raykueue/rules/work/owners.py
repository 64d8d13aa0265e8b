"""Whether a Ray object is truly the child of the owner that it names."""

import re
from collections.abc import Iterable

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, controller_of, is_deleting, map_at, name_of, text_at, uid_of
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import QUEUED_AS_A_WHOLE, cron_job_of, is_child
from raykueue.rules.review import Review

_OPERATORS = re.compile("system:.*(kuberay|appwrapper|codeflare|kueue)")
_NAMES_OF_CLUSTERS = (
    ("status", "rayClusterName"),
    ("status", "activeServiceStatus", "rayClusterName"),
    ("status", "pendingServiceStatus", "rayClusterName"),
)


def is_by_operator(review: Review) -> bool:
    # A tenant can give a service account of its own namespace any name.
    is_tenants = review.user.startswith(f"system:serviceaccount:{review.namespace}:")
    return bool(_OPERATORS.match(review.user)) and not is_tenants


def gains_an_owner(review: Review) -> bool:
    owner = controller_of(review.obj)
    return bool(owner) and owner.get("uid") != controller_of(review.old or {}).get("uid")


def stored_owner(review: Review, obj: Obj, kinds: Iterable[resources.Resource]) -> Obj | None:
    """Return its owner, an empty object if that is gone, or None if it is of no such kind."""
    reference = controller_of(obj)
    if not (resource := next((kind for kind in kinds if kind.holds(reference)), None)):
        return None
    owner = review.facts.stored(resource, review.namespace, text_at(reference, "name")) or {}
    return owner if uid_of(owner) == text_at(reference, "uid") else {}


def parent_of(review: Review, child: Obj) -> Obj:
    return stored_owner(review, child, QUEUED_AS_A_WHOLE) or {}


def has_forged_owner(review: Review) -> bool:
    # An owner is true if an operator wrote it, or else if that owner names this object.
    obj = review.obj
    if not (review.user and is_child(obj) and gains_an_owner(review)) or is_by_operator(review):
        return False
    parent = parent_of(review, obj)
    names = set(map(name_of, components(parent).values()))
    # KubeRay copies a selector into the status, so there anyone can have any name written.
    if review.kind == "RayCluster" and not map_at(parent, "spec", "clusterSelector"):
        names |= {text_at(parent, *path) for path in _NAMES_OF_CLUSTERS}
    return name_of(obj) not in names - {""}


def hides_behind_other_work(review: Review) -> bool:
    """Tell whether its new owner is queued work of a kind that makes no Ray objects.

    Kueue takes it for that work's child all the same, and makes no Workload of it.
    """
    obj = review.obj
    if not (review.user and gains_an_owner(review)) or is_child(obj) or cron_job_of(obj):
        return False
    uid = text_at(controller_of(obj), "uid")
    return bool(uid and review.facts.workloads(review.namespace, uid))


def is_being_orphaned(review: Review) -> bool:
    """Tell whether a child loses an owner that is being deleted, which waits for this write."""
    if review.old is None or not is_child(review.old) or is_child(review.obj):
        return False
    parent = parent_of(review, review.old)
    return not parent or is_deleting(parent)
