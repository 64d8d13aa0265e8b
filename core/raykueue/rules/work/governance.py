"""Which policy governs a piece of work, and when a write is judged by it."""

from raykueue.k8s.objects import Obj, annotation, labels_of, map_at
from raykueue.kueue.features import Feature
from raykueue.kueue.labels import UNJUDGED_ANNOTATION, prebuilt_workload_of, queue_of
from raykueue.kueue.policies import QueuePolicy
from raykueue.ray.kinds import borrows_a_cluster, is_child, is_suspended
from raykueue.rules.review import Review
from raykueue.rules.work import other_kinds, parts
from raykueue.rules.work.owners import is_being_orphaned, is_by_operator

_NO_POLICY = QueuePolicy()


def governing_queue(review: Review, obj: Obj) -> str | None:
    """Return its LocalQueue's name, or None for an object that Kueue makes no Workload of.

    One of another kind than Ray's may still be a part of other work, which takes a read to tell.
    """
    is_prebuilt = prebuilt_workload_of(obj, review.facts.kueue_features())
    if not review.is_of_ray:
        is_exempt = (is_prebuilt and parts.can_be_prebuilt(obj)) or parts.is_copy(review, obj)
        is_queued = parts.kueue_queues_kind(review, obj) and not is_exempt
        return other_kinds.queue_named_by(obj) if is_queued else None
    return None if is_child(obj) or borrows_a_cluster(obj) or is_prebuilt else queue_of(obj)


def queues_labelled_work(review: Review) -> bool:
    # Before v0.15, Kueue queues work that has the label in any namespace.
    is_selective = review.facts.kueue_features().has(Feature.SELECTOR_COVERS_LABELLED_JOBS)
    return not is_selective or review.facts.kueue_manages(review.namespace)


def has_moved(review: Review) -> bool:
    """Tell whether the write puts the object in a queue, as a creation does."""
    if review.old is None:
        return True
    if governing_queue(review, review.old) != governing_queue(review, review.obj):
        return True
    return not review.is_of_ray and parts.is_cut_loose(review, review.old)


def is_judged_as_new(review: Review) -> bool:
    if has_moved(review):
        return not (review.is_of_ray and is_being_orphaned(review))
    return is_first_edit_in_queue(review)


def stays_suspended(review: Review) -> bool:
    # Only then does Kueue let an update change the time limit.
    waits = is_suspended if review.is_of_ray else other_kinds.is_suspended
    return review.old is not None and waits(review.old) and waits(review.obj)


def is_first_edit_in_queue(review: Review) -> bool:
    """Tell whether work that came before its queue can be judged now.

    A denial would stall a controller, so their edits of finalizers and of Kueue's own annotations
    are no occasion for it.
    """
    old = review.old or {}
    if not (annotation(old, UNJUDGED_ANNOTATION) and stays_suspended(review)):
        return False
    is_edited = _owners_part(review.obj) != _owners_part(old)
    return is_edited and not is_by_operator(review) and not lacks_its_queue(review)


def _owners_part(obj: Obj) -> tuple[Obj, Obj, Obj]:
    annotations = {
        key: value
        for key, value in map_at(obj, "metadata", "annotations").items()
        if not key.startswith("kueue.x-k8s.io/")
    }
    return labels_of(obj), annotations, map_at(obj, "spec")


def lacks_its_queue(review: Review) -> bool:
    queue = governing_queue(review, review.obj)
    return bool(
        queue
        and review.facts.state.hierarchy.has_policies
        and _policy_in(review, queue) is None
        and not _is_part(review, review.obj)
    )


def _is_part(review: Review, obj: Obj) -> bool:
    return not review.is_of_ray and parts.is_part(review, obj)


def policy_over(review: Review, obj: Obj) -> QueuePolicy:
    if (queue := governing_queue(review, obj)) is None:
        return _NO_POLICY
    kueue = review.facts.kueue_features()
    if not queue and review.old is None and kueue.has(Feature.LOCAL_QUEUE_DEFAULTING):
        # Kueue's own webhook has yet to see it, and gives it this one.
        queue = "default"
    policy = policy_in(review, queue)
    return _NO_POLICY if policy.binds_work and _is_part(review, obj) else policy


def policy_in(review: Review, local_queue: str) -> QueuePolicy:
    if not (
        local_queue and review.facts.state.hierarchy.has_policies and queues_labelled_work(review)
    ):
        return _NO_POLICY
    return _policy_in(review, local_queue) or _NO_POLICY


def _policy_in(review: Review, local_queue: str) -> QueuePolicy | None:
    facts = review.facts
    queues = facts.local_queues(review.namespace)
    if local_queue not in queues.names:
        queues = facts.local_queues(review.namespace, confirmed=True)
    return facts.policy_of(queues.cluster_queues.get(local_queue, ""))
