"""A rule that lets work name only the priority classes that its queue allows."""

from collections.abc import Iterator, Mapping

from raykueue.k8s.objects import FieldPath, Obj, text_at
from raykueue.kueue.features import Feature
from raykueue.kueue.labels import PRIORITY_CLASS_LABEL, queue_of
from raykueue.kueue.policies import QueuePolicy
from raykueue.ray.kinds import group_paths, is_child, ray_kind
from raykueue.rules.review import Change, Finding, Review, Rule
from raykueue.rules.work.governance import is_judged_as_new, policy_in, policy_over
from raykueue.rules.work.owners import is_by_operator
from raykueue.text import shown

_LABEL = ("metadata", "labels", PRIORITY_CLASS_LABEL)
_KUEUES_DEFAULT = "default"


def mutate(review: Review) -> Iterator[Change | Finding]:
    """Judge the class `default` now, as after Kueue's webhook nobody can tell who named it."""
    facts = review.facts
    is_named = review.old is None and text_at(review.obj, *_LABEL) == _KUEUES_DEFAULT
    if is_named and facts.state.kueue.config and not _kueue_defaults(review):
        yield from _forbidden({_LABEL: _KUEUES_DEFAULT}, policy_over(review, review.obj))


def validate(review: Review) -> Iterator[Finding]:
    obj, old = review.obj, review.old
    if not (review.facts.state.hierarchy.has_policies and (named := _classes_in(obj))):
        return
    before = [] if is_judged_as_new(review) else list(_classes_in(old or {}).values())
    judged = {
        path: name
        for place, (path, name) in enumerate(named.items())
        # Kueue goes by the first, so a class that comes to the front is as good as new.
        if name not in (before if place else before[:1])
    }
    if text_at(old or obj, *_LABEL) == judged.get(_LABEL) == _KUEUES_DEFAULT and (
        _kueue_defaults(review) or not review.facts.kueue_features().known
    ):
        del judged[_LABEL]
    if not judged:
        return
    if old is not None and is_child(obj) and not is_by_operator(review):
        # It keeps these classes if its owner is deleted, and is then queued by itself.
        yield from _forbidden(judged, policy_in(review, queue_of(obj)))
    else:
        yield from _forbidden(judged, policy_over(review, obj))


def _kueue_defaults(review: Review) -> bool:
    return review.facts.kueue_features().has(Feature.PRIORITY_CLASS_DEFAULTING)


def _forbidden(named: Mapping[FieldPath, str], policy: QueuePolicy) -> Iterator[Finding]:
    if not (allowed := policy.priority_classes):
        return
    fix = (
        f"use {' or '.join(allowed.classes[:10])}, or remove it" if allowed.classes else "remove it"
    )
    for path, name in named.items():
        if name not in allowed.classes:
            message = f"{allowed.source} does not allow the priority class {shown(name)}; {fix}"
            yield Finding("error", path, message)


def _classes_in(obj: Obj) -> dict[FieldPath, str]:
    """Return the classes that it names, in the order in which Kueue looks for one."""
    templates = [(*group, "template") for group in group_paths(obj)]
    if job := ray_kind(obj).job:
        templates.append((*job, "submitterPodTemplate"))
    paths: list[FieldPath] = [_LABEL]
    paths += ((*template, "spec", "priorityClassName") for template in templates)
    return {path: name for path in paths if (name := text_at(obj, *path))}


RULE = Rule(
    "priority-class", ("RayJob", "RayCluster", "RayService"), validate, mutate, is_of_policy=True
)
