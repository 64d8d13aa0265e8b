"""This module says which policy governs a Ray object, and whether it is truly another's child."""

import re

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, controller_of, label, name_of, text_at, uid_of
from raykueue.kueue.features import Feature
from raykueue.kueue.labels import PREBUILT_LABEL, queue_of
from raykueue.kueue.policies import QueuePolicy
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import borrows_a_cluster, is_child
from raykueue.rules.review import Review

_NO_POLICY = QueuePolicy()
_OPERATORS = re.compile("system:.*(kuberay|appwrapper|codeflare)")
_PARENTS = (resources.RAY_JOBS, resources.RAY_SERVICES, resources.APP_WRAPPERS)
_NAMES_OF_CLUSTERS = (
    ("status", "rayClusterName"),
    ("status", "activeServiceStatus", "rayClusterName"),
    ("status", "pendingServiceStatus", "rayClusterName"),
)


def governing_queue(obj: Obj) -> str | None:
    """This gives None for an object that Kueue makes no Workload of."""
    if is_child(obj) or borrows_a_cluster(obj) or label(obj, PREBUILT_LABEL):
        return None
    return queue_of(obj)


def has_moved(review: Review) -> bool:
    """This is true of a new object too."""
    return review.old is None or governing_queue(review.old) != governing_queue(review.obj)


def policy_over(review: Review, obj: Obj) -> QueuePolicy:
    facts, namespace = review.facts, review.namespace
    if not facts.has_policies() or (queue := governing_queue(obj)) is None:
        return _NO_POLICY
    queues = facts.local_queues(namespace)
    if queue and queue not in queues.names:
        queues = facts.local_queues(namespace, confirmed=True)
    if (
        not queue
        and review.old is None
        and facts.kueue_features().has(Feature.LOCAL_QUEUE_DEFAULTING)
    ):
        # Kueue's own webhook comes next, and gives it this one.
        queue = "default"
    return facts.policy_of(queues.cluster_queues.get(queue, ""))


def has_forged_owner(review: Review) -> bool:
    """An owner is true if an operator wrote it, or else if that owner names this object."""
    obj, user = review.obj, review.user
    if not (user and is_child(obj)) or controller_of(review.old or {}) == controller_of(obj):
        return False
    # A tenant can give a service account of its own namespace any name.
    if _OPERATORS.match(user) and not user.startswith(f"system:serviceaccount:{review.namespace}:"):
        return False
    reference = controller_of(obj)
    resource = next(parent for parent in _PARENTS if parent.holds(reference))
    owner = review.facts.owner(resource, review.namespace, text_at(reference, "name")) or {}
    names = {text_at(owner, *path) for path in _NAMES_OF_CLUSTERS if review.kind == "RayCluster"}
    names |= set(map(name_of, components(owner).values()))
    return (
        not owner or uid_of(owner) != text_at(reference, "uid") or name_of(obj) not in names - {""}
    )
