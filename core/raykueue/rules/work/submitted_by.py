"""A rule that notes who created a piece of work, and lets nobody say otherwise."""

from collections.abc import Iterator

from raykueue.k8s.objects import annotation, map_at
from raykueue.k8s.patches import Edit
from raykueue.kueue.labels import SUBMITTER_ANNOTATION, queue_of
from raykueue.ray.kinds import has_ray_parent, is_child
from raykueue.rules.review import Change, Finding, Review, Rule
from raykueue.rules.work.other_kinds import OTHER_KINDS, is_pod, serves
from raykueue.rules.work.owners import has_forged_owner, is_by_operator, parent_of
from raykueue.rules.work.parts import may_be_a_part

_PATH = ("metadata", "annotations", SUBMITTER_ANNOTATION)
_IGNORED = f"raykueue ignored {SUBMITTER_ANNOTATION}, which it sets itself"


def mutate(review: Review) -> Iterator[Change | Finding]:
    submitter = _submitter(review)
    if submitter is None or annotation(review.obj, SUBMITTER_ANNOTATION) == submitter:
        return
    others = dict(map_at(review.obj, *_PATH[:-1]))
    is_overruled = others.pop(SUBMITTER_ANNOTATION, None) is not None
    edit = Edit(_PATH, submitter) if submitter else Edit(_PATH[:-1], others)
    warnings = [_IGNORED] if is_overruled else []
    yield Change(_PATH, "note who submitted it", [edit], warnings, is_routine=not is_overruled)


def validate(review: Review) -> Iterator[Finding]:
    # Work that the mutating webhook has missed may have no note, but not a false one.
    given = annotation(review.obj, SUBMITTER_ANNOTATION)
    if given and _submitter(review) not in (None, given):
        yield Finding("error", _PATH, "only raykueue sets this; remove it", backstop=True)


def _submitter(review: Review) -> str | None:
    """Return None where the object is to be left alone."""
    obj = review.obj
    if not review.user:
        return None
    if not review.is_of_ray:
        return _submitter_of_another_kind(review)
    if review.old is not None:
        return annotation(review.old, SUBMITTER_ANNOTATION)
    if not is_child(obj):
        return review.user
    if not has_ray_parent(obj):
        # An AppWrapper's author writes its children, annotations and all.
        return review.user if annotation(obj, SUBMITTER_ANNOTATION) else None
    if is_by_operator(review):
        return None
    if has_forged_owner(review):
        return review.user
    return annotation(parent_of(review, obj), SUBMITTER_ANNOTATION)


def _submitter_of_another_kind(review: Review) -> str | None:
    obj, old = review.obj, review.old or {}
    # The webhook sees it only while it is in a queue, so a note from before may say anything.
    if queue_of(old):
        return annotation(old, SUBMITTER_ANNOTATION)
    is_made = may_be_a_part(obj) or (is_pod(obj) and serves(obj))
    if not queue_of(obj) or (is_made and not annotation(obj, SUBMITTER_ANNOTATION)):
        return None
    return review.user


RULE = Rule("submitted-by", ("RayJob", "RayCluster", "RayService", *OTHER_KINDS), validate, mutate)
