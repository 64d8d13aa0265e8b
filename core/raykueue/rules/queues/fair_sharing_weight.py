"""A rule that gives every Cohort and ClusterQueue an explicit, valid weight."""

from collections.abc import Iterator

from raykueue.errors import RaykueueError
from raykueue.k8s.objects import dig
from raykueue.k8s.patches import Edit
from raykueue.k8s.quantities import BadQuantity, format_nanos, parse_nanos
from raykueue.k8s.resources import COHORTS
from raykueue.kueue.cohorts import WEIGHT_PATH, parent_of
from raykueue.kueue.labels import CHILD_WEIGHT_ANNOTATION
from raykueue.rules.review import Change, Finding, Review, Rule

_ANNOTATION_PATH = ("metadata", "annotations", CHILD_WEIGHT_ANNOTATION)


def mutate(review: Review) -> Iterator[Change | Finding]:
    weight = dig(review.obj, *WEIGHT_PATH)
    if isinstance(weight, float):
        # The schema takes integers and strings only, and would refuse this before we could.
        if problem := _problem(weight):
            yield Finding("error", WEIGHT_PATH, problem, backstop=True)
        else:
            yield _set_weight(parse_nanos(weight))
    elif _needs_default(review):
        parent = parent_of(review.obj)
        cohort = review.facts.stored(COHORTS, "", parent) if parent else None
        inherited = dig(cohort, *_ANNOTATION_PATH)
        if inherited is not None and (problem := _problem(inherited)):
            yield Finding(
                "warning", (), f"ignored {CHILD_WEIGHT_ANNOTATION} of {parent}: {problem}"
            )
            inherited = None
        default = review.settings.default_weight_nanos
        yield _set_weight(default if inherited is None else parse_nanos(inherited))


def validate(review: Review) -> Iterator[Finding]:
    for path in (WEIGHT_PATH, _ANNOTATION_PATH):
        value = dig(review.obj, *path)
        if value is None or value == dig(review.old, *path):
            continue
        if problem := _problem(value):
            yield Finding("error", path, problem)
        elif parse_nanos(value) == 0:
            yield Finding(
                "warning", path, "weight 0 borrows last, is preempted first", topic="zero"
            )


def _problem(value: object) -> str | None:
    try:
        nanos = parse_nanos(value)
    except BadQuantity:
        return f'{value!r:.40} is not a weight; use a quantity such as 2 or "0.5"'
    if nanos < 0:
        return f"a weight cannot be negative, and this is {value}"
    if nanos == 1:
        return f"a weight must be 0 or above 1e-9, and this is {value}"
    return None


def parse_weight(value: str) -> int:
    if problem := _problem(value):
        raise RaykueueError(problem)
    return parse_nanos(value)


def _needs_default(review: Review) -> bool:
    # An object that never had a weight keeps none, so that an unrelated edit moves no share.
    had_one = review.old is None or dig(review.old, *WEIGHT_PATH) is not None
    return had_one and dig(review.obj, *WEIGHT_PATH) is None


def _set_weight(nanos: int) -> Change:
    weight = format_nanos(nanos)
    return Change(WEIGHT_PATH, f"set the weight to {weight}", [Edit(WEIGHT_PATH, weight)])


RULE = Rule("fair-sharing-weight", ("Cohort", "ClusterQueue"), validate, mutate)
