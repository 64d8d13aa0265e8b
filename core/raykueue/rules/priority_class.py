"""The rule `priority-class` lets work name only the classes that its queue allows."""

from collections.abc import Iterator

from raykueue.k8s.objects import FieldPath, Obj, text_at
from raykueue.kueue.labels import PRIORITY_CLASS_LABEL
from raykueue.ray.kinds import group_paths, ray_kind
from raykueue.rules.governance import has_moved, policy_over
from raykueue.rules.review import Change, Finding, Review
from raykueue.text import listed, shown

NAME = "priority-class"
APPLIES_TO = frozenset(("RayJob", "RayCluster", "RayService"))


def mutate(review: Review) -> Iterator[Change | Finding]:
    return iter(())


def validate(review: Review) -> Iterator[Finding]:
    if not review.facts.has_policies():
        return
    named = _classes_in(review.obj)
    before = [] if has_moved(review) else list(_classes_in(review.old or {}).values())
    judged = {
        path: name
        for place, (path, name) in enumerate(named.items())
        # Kueue goes by the first, so a class that comes to the front is as good as new.
        if name not in (before if place else before[:1])
    }
    if not (judged and (allowed := policy_over(review, review.obj).priority_classes)):
        return
    fix = f"use {listed(allowed.classes)}, or none" if allowed.classes else "remove it"
    for path, name in judged.items():
        if name not in allowed.classes:
            message = f"{allowed.source} does not allow the priority class {shown(name)}; {fix}"
            yield Finding("error", path, message)


def _classes_in(obj: Obj) -> dict[FieldPath, str]:
    """These come in the order in which Kueue looks for one."""
    templates = [(*group, "template") for group in group_paths(obj)]
    if job := ray_kind(obj).job:
        templates.append((*job, "submitterPodTemplate"))
    paths: list[FieldPath] = [("metadata", "labels", PRIORITY_CLASS_LABEL)]
    paths += ((*template, "spec", "priorityClassName") for template in templates)
    return {path: name for path in paths if (name := text_at(obj, *path))}
