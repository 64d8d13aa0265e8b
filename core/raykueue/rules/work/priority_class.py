"""A rule that lets work name only the priority classes that its queue allows."""

from collections.abc import Iterator, Mapping

from raykueue.k8s.objects import FieldPath, Obj, text_at
from raykueue.k8s.resources import PRIORITY_CLASSES
from raykueue.kueue.features import Feature
from raykueue.kueue.labels import PRIORITY_CLASS_LABEL, queue_of
from raykueue.kueue.policies import QueuePolicy
from raykueue.ray.kinds import group_paths, is_child, ray_kind
from raykueue.rules.review import Change, Finding, Review, Rule
from raykueue.rules.work.governance import is_judged_as_new, policy_in, policy_over
from raykueue.rules.work.other_kinds import OTHER_KINDS, class_paths, is_pod
from raykueue.rules.work.owners import is_by_operator
from raykueue.rules.work.parts import inherited_classes
from raykueue.text import shown

_LABEL = ("metadata", "labels", PRIORITY_CLASS_LABEL)
_KUEUES_DEFAULT = "default"


def mutate(review: Review) -> Iterator[Change | Finding]:
    """Judge the class `default` now, as after Kueue's webhook nobody can tell who named it."""
    facts = review.facts
    is_named = review.old is None and text_at(review.obj, *_LABEL) == _KUEUES_DEFAULT
    if is_named and review.is_of_ray and facts.state.kueue.config and not _kueue_defaults(review):
        yield from _forbidden({_LABEL: _KUEUES_DEFAULT}, policy_over(review, review.obj))


def validate(review: Review) -> Iterator[Finding]:
    obj, old = review.obj, review.old
    if not (review.facts.state.hierarchy.has_policies and (named := _classes_in(review, obj))):
        return
    before = [] if is_judged_as_new(review) else list(_classes_in(review, old or {}).values())
    judged = {
        path: name
        for place, (path, name) in enumerate(named.items())
        # Kueue goes by the first, so a class that comes to the front is as good as new.
        if name not in (before if place else before[:1])
    }
    if text_at(old or obj, *_LABEL) == judged.get(_LABEL) == _KUEUES_DEFAULT and (
        _kueue_defaults(review) or not review.facts.kueue_features().known
    ):
        # Kueue copies the label into the templates of pods that it gates.
        judged = {
            path: name
            for path, name in judged.items()
            if (path[-1], name) != (PRIORITY_CLASS_LABEL, _KUEUES_DEFAULT)
        }
    if not judged:
        return
    if is_pod(obj):
        yield from _forbidden_to_a_pod(review, judged)
    elif review.is_of_ray and old is not None and is_child(obj) and not is_by_operator(review):
        # It keeps these classes if its owner is deleted, and is then queued by itself.
        yield from _forbidden(judged, policy_in(review, queue_of(obj)))
    else:
        yield from _forbidden(judged, policy_over(review, obj))


def _forbidden_to_a_pod(review: Review, named: Mapping[FieldPath, str]) -> Iterator[Finding]:
    for finding in _forbidden(named, policy_over(review, review.obj)):
        name = named[finding.path]
        # Kubernetes writes the cluster's default class into each pod that names none.
        is_given = finding.path[-1] != PRIORITY_CLASS_LABEL and (
            review.facts.stored(PRIORITY_CLASSES, "", name) or {}
        ).get("globalDefault")
        if not (is_given or name in inherited_classes(review)):
            yield finding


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


def _classes_in(review: Review, obj: Obj) -> dict[FieldPath, str]:
    """Return the classes that it names, in the order in which Kueue looks for one."""
    paths = _class_paths_of_ray(obj) if review.is_of_ray else class_paths(obj)
    return {path: name for path in paths if (name := text_at(obj, *path))}


def _class_paths_of_ray(obj: Obj) -> list[FieldPath]:
    templates = [(*group, "template") for group in group_paths(obj)]
    if job := ray_kind(obj).job:
        templates.append((*job, "submitterPodTemplate"))
    return [_LABEL, *((*template, "spec", "priorityClassName") for template in templates)]


_KINDS = "RayJob", "RayCluster", "RayService", *OTHER_KINDS
RULE = Rule("priority-class", _KINDS, validate, mutate, is_of_policy=True)
