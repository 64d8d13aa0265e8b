"""A rule against the label `rayNodeType`, which `ray.io/node-type` has replaced."""

from collections import Counter
from collections.abc import Iterator

from raykueue.k8s.objects import FieldPath, Obj, dig, map_at
from raykueue.ray.kinds import KINDS, cron_job_of, group_paths, is_child, is_ray
from raykueue.ray.label_uses import (
    CURRENT_KEY,
    LEGACY_KEY,
    SELECTING_KINDS,
    LabelUse,
    place_of,
    uses_of,
)
from raykueue.rules.review import Finding, Review, Rule, Severity


def validate(review: Review) -> Iterator[Finding]:
    obj, old = review.obj, review.old
    # Refusing what a controller copies from an older parent would stall that parent.
    inherited = is_child(obj) or cron_job_of(obj) is not None
    severity: Severity = "warning" if inherited else "error"
    if uses := uses_of(obj):
        before = Counter(place_of(old, use.path) for use in uses_of(old)) if old else Counter()
        for use in uses:
            if before[place := place_of(obj, use.path)] > 0:
                before[place] -= 1
            else:
                yield Finding(severity, use.path, _fix_for(obj, use))
    if is_ray(obj) and not inherited:
        for path in _ignored_labels(obj):
            if dig(old, *path) != dig(obj, *path):
                yield Finding("warning", path, "KubeRay ignores this; delete it")


def _fix_for(obj: Obj, use: LabelUse) -> str:
    if use.role == "label":
        return f"delete this legacy label; KubeRay sets {CURRENT_KEY} itself"
    doubt = "" if is_ray(obj) else "if this is for KubeRay's pods, "
    return f"{doubt}use the key {CURRENT_KEY} in place of the legacy {LEGACY_KEY}"


def _ignored_labels(obj: Obj) -> Iterator[FieldPath]:
    for group in group_paths(obj):
        for at in ((*group, "template", "metadata", "labels"), (*group, "labels")):
            labels = map_at(obj, *at)
            for key in (CURRENT_KEY, "ray.io/group", "ray.io/cluster"):
                if key in labels:
                    yield (*at, key)


# The webhook is sent only the Ray kinds. `check` brings the others.
RULE = Rule("legacy-labels", (*KINDS, *SELECTING_KINDS), validate, counts_where_skipped=True)
