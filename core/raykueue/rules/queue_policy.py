"""The rule `queue-policy` keeps the policy of a ClusterQueue or a Cohort readable and sound."""

from collections.abc import Iterator

from raykueue.k8s.durations import format_duration
from raykueue.k8s.objects import Obj, dig, name_of
from raykueue.k8s.selectors import DNS_SUBDOMAIN
from raykueue.kueue import labels
from raykueue.kueue.cohorts import parent_of
from raykueue.kueue.policies import ANY_CLASS, NONE, Setting, setting_for
from raykueue.rules.review import Change, Finding, Review
from raykueue.text import shown

NAME = "queue-policy"
APPLIES_TO = frozenset(("Cohort", "ClusterQueue"))


def mutate(review: Review) -> Iterator[Change | Finding]:
    return iter(())


def validate(review: Review) -> Iterator[Finding]:
    own, before = _settings(review, review.obj), _settings(review, review.old or {})
    changed = {key for key in own if own[key] != before.get(key)}
    for key in sorted(changed):
        if problem := _problem(key, own[key]):
            yield Finding("error", _path(key), f"{shown(own[key].text)} {problem}")
    default = own.get(labels.DEFAULT_LIMIT_ANNOTATION)
    if not (default and changed & {labels.DEFAULT_LIMIT_ANNOTATION, labels.MAX_LIMIT_ANNOTATION}):
        return
    cohorts = review.facts.cohorts()
    key = labels.MAX_LIMIT_ANNOTATION
    most = own.get(key) or setting_for(cohorts.get(parent_of(review.obj)), cohorts, key)
    if most and 0 < most.seconds < default.seconds:
        message = (
            f"the default of {format_duration(default.seconds)} is above the maximum of "
            f"{format_duration(most.seconds)}, which {most.source} sets"
        )
        yield Finding("error", _path(labels.DEFAULT_LIMIT_ANNOTATION), message)


def _settings(review: Review, obj: Obj) -> dict[str, Setting]:
    source = f"{review.kind} {name_of(review.obj)}"
    texts = {key: dig(obj, *_path(key)) for key in labels.POLICY_ANNOTATIONS}
    return {key: Setting(text, source) for key, text in texts.items() if isinstance(text, str)}


def _path(key: str) -> tuple[str, ...]:
    return "metadata", "annotations", key


def _problem(key: str, setting: Setting) -> str:
    if setting.is_off:
        return ""
    if key == labels.PRIORITY_CLASSES_ANNOTATION:
        is_sound = all(
            name == ANY_CLASS or DNS_SUBDOMAIN.fullmatch(name) for name in setting.classes
        )
        return "" if is_sound else f"is not a list of classes, such as low,normal, or {ANY_CLASS}"
    if key == labels.IDLE_TIMEOUT_ANNOTATION:
        return "" if setting.duration else f"is not a duration of 1m or more, such as 2h, or {NONE}"
    return "" if setting.seconds else f"is not a duration, such as 8h or 2d, or {NONE}"
