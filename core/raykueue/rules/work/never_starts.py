"""A rule that warns of work which its queue could not hold even if it were idle."""

from collections.abc import Iterator

from raykueue.k8s.objects import map_at
from raykueue.kueue.labels import queue_of
from raykueue.ray.kinds import borrows_a_cluster, cluster_spec, is_child, is_suspended
from raykueue.rules.review import Audit, Finding, Review, Rule
from raykueue.rules.work.governance import has_moved


def validate(review: Review) -> Iterator[Finding]:
    """Only warn, as the quota may be raised."""
    obj, old = review.obj, review.old or {}
    if not queue_of(obj) or is_child(obj) or borrows_a_cluster(obj):
        return
    # Kueue itself edits the pods when it starts or stops the work.
    if not has_moved(review) and (
        is_suspended(obj) != is_suspended(old) or cluster_spec(obj) == cluster_spec(old)
    ):
        return
    metadata = map_at(obj, "metadata") | {"namespace": review.namespace}
    if reason := review.facts.why_it_never_starts(obj | {"metadata": metadata}):
        yield Finding("warning", (), f"this will never start. {reason}")


RULE = Rule(
    "never-starts",
    ("RayJob", "RayCluster", "RayService"),
    validate,
    check_has_its_own=True,
    doctor_lists=Audit.WARNINGS_TOO,
)
