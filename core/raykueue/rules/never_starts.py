"""The rule `never-starts` warns of work that its queue could not hold even if it were idle."""

from collections.abc import Iterator

from raykueue.k8s.objects import map_at
from raykueue.ray.kinds import cluster_spec, is_suspended
from raykueue.rules.governance import governing_queue, has_moved
from raykueue.rules.review import Change, Finding, Review

NAME = "never-starts"
APPLIES_TO = frozenset(("RayJob", "RayCluster", "RayService"))


def mutate(review: Review) -> Iterator[Change | Finding]:
    return iter(())


def validate(review: Review) -> Iterator[Finding]:
    """It only warns, as the quota may be raised."""
    obj, old = review.obj, review.old or {}
    if not governing_queue(review, obj):
        return
    # Kueue itself edits the pods when it starts or stops the work.
    if not has_moved(review) and (
        is_suspended(obj) != is_suspended(old) or cluster_spec(obj) == cluster_spec(old)
    ):
        return
    metadata = map_at(obj, "metadata") | {"namespace": review.namespace}
    if reason := review.facts.why_it_never_starts(obj | {"metadata": metadata}):
        yield Finding("warning", (), f"this will never start. {reason}")
