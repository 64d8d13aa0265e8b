"""The rule `submitted-by` notes who created a Ray object, and lets nobody say otherwise."""

from collections.abc import Iterator

from raykueue.k8s.objects import annotation, map_at
from raykueue.k8s.patches import Edit
from raykueue.kueue.labels import SUBMITTER_ANNOTATION
from raykueue.ray.kinds import is_child
from raykueue.rules.governance import has_forged_owner
from raykueue.rules.review import Change, Finding, Review

NAME = "submitted-by"
APPLIES_TO = frozenset(("RayJob", "RayCluster", "RayService"))

_PATH = ("metadata", "annotations", SUBMITTER_ANNOTATION)


def mutate(review: Review) -> Iterator[Change | Finding]:
    submitter = _submitter(review)
    if submitter is None or annotation(review.obj, SUBMITTER_ANNOTATION) == submitter:
        return
    others = dict(map_at(review.obj, *_PATH[:-1]))
    is_overruled = others.pop(SUBMITTER_ANNOTATION, None) is not None
    edit = Edit(_PATH, submitter) if submitter else Edit(_PATH[:-1], others)
    warnings = [f"raykueue ignored {SUBMITTER_ANNOTATION}, which it sets itself"] * is_overruled
    yield Change(_PATH, "note who submitted it", [edit], warnings, is_routine=not is_overruled)


def validate(review: Review) -> Iterator[Finding]:
    """Work that the mutating webhook has missed may have no note, but not a false one."""
    given = annotation(review.obj, SUBMITTER_ANNOTATION)
    if given and _submitter(review) not in (None, given):
        yield Finding("error", _PATH, "only raykueue sets this; remove it", backstop=True)


def _submitter(review: Review) -> str | None:
    """This gives None where the object is to be left alone. A child has its parent's note."""
    if not review.user:
        return None
    if review.old is not None:
        is_operators = is_child(review.obj) and is_child(review.old)
        return None if is_operators else annotation(review.old, SUBMITTER_ANNOTATION)
    if is_child(review.obj):
        has_note = annotation(review.obj, SUBMITTER_ANNOTATION)
        return review.user if has_note and has_forged_owner(review) else None
    return review.user
