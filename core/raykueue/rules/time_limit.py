"""The rule `time-limit` gives work its queue's default time limit, and holds it to the maximum."""

import math
from collections.abc import Iterator

from raykueue.k8s.durations import format_duration
from raykueue.k8s.objects import Obj, label, labels_of
from raykueue.k8s.patches import Edit
from raykueue.kueue.labels import MAX_EXECUTION_LABEL, labelled_limit
from raykueue.ray.kinds import is_suspended
from raykueue.ray.status import deadline_of, has_ended
from raykueue.rules.governance import has_moved, policy_over
from raykueue.rules.review import Change, Finding, Review

NAME = "time-limit"
APPLIES_TO = frozenset(("RayJob", "RayCluster"))

_LABEL = ("metadata", "labels", MAX_EXECUTION_LABEL)
_DEADLINE = ("spec", "activeDeadlineSeconds")


def mutate(review: Review) -> Iterator[Change | Finding]:
    obj, old = review.obj, review.old
    if MAX_EXECUTION_LABEL in labels_of(obj) or not _is_judged(review):
        return
    if not (default := policy_over(review, obj).default_limit):
        return
    kept = label(old or {}, MAX_EXECUTION_LABEL)
    if old and kept and not (is_suspended(old) and is_suspended(obj)):
        # Kueue refuses any other value once the work has started.
        yield Change(_LABEL, f"keep the time limit of {kept} seconds", [Edit(_LABEL, kept)])
    elif not deadline_of(obj):
        length = format_duration(default.seconds)
        told = (
            f"Kueue will stop this after {length}, which is the default time limit of "
            f"{default.source}; to choose your own, set the label {MAX_EXECUTION_LABEL}"
        )
        edits = [Edit(_LABEL, str(default.seconds))]
        yield Change(_LABEL, f"set a time limit of {length}, from {default.source}", edits, [told])


def validate(review: Review) -> Iterator[Finding]:
    obj = review.obj
    if not _is_judged(review) or (review.old is None and has_ended(obj)):
        return
    default, most, *_ = policy_over(review, obj)
    path, asked = (
        (_LABEL, labelled_limit(obj)) if labelled_limit(obj) else (_DEADLINE, deadline_of(obj))
    )
    if default and not asked:
        message = (
            f"it has no time limit, and {default.source} wants one; add "
            f"\"{MAX_EXECUTION_LABEL}: '{default.seconds}'\" under metadata.labels"
        )
        yield Finding("error", _LABEL, message, backstop=True)
    elif most and asked > most.seconds:
        retries = (
            ", with its retries," if path == _DEADLINE and asked != obj["spec"][path[1]] else ""
        )
        message = (
            f"it asks{retries} for {format_duration(asked)}, and {most.source} allows "
            f"{format_duration(most.seconds)} at most; ask for {most.seconds} seconds or fewer"
        )
        yield Finding("error", path, message)


def _is_judged(review: Review) -> bool:
    """An update that leaves the work in its queue, and gives it no more time, is not."""
    if has_moved(review):
        return True
    obj, old = review.obj, review.old or {}
    return _longest(obj) > _longest(old) or (bool(labelled_limit(old)) and not labelled_limit(obj))


def _longest(obj: Obj) -> float:
    return labelled_limit(obj) or deadline_of(obj) or math.inf
