"""A rule that keeps the policy of a ClusterQueue or a Cohort readable and sound."""

from collections.abc import Iterator

from raykueue.k8s.durations import format_duration
from raykueue.k8s.objects import Obj, dig, map_at, name_of, text_at
from raykueue.k8s.selectors import DNS_SUBDOMAIN
from raykueue.kueue import labels
from raykueue.kueue.cohorts import parent_of
from raykueue.kueue.policies import ANY_CLASS, NONE, Setting, setting_for
from raykueue.kueue.workloads import State
from raykueue.rules.review import Audit, Finding, Review, Rule, advice
from raykueue.text import counted, did_you_mean, shown

_OUR_PREFIX = "raykueue.io"
_KNOWN = *labels.POLICY_ANNOTATIONS, labels.CHILD_WEIGHT_ANNOTATION, labels.WAIVER_ANNOTATION


def validate(review: Review) -> Iterator[Finding]:
    yield from _without_effect(review)
    if review.kind == "LocalQueue":
        yield from advice(_work_that_came_first(review))
        return
    own, before = _settings(review, review.obj), _settings(review, review.old or {})
    changed = {key for key in own if own[key] != before.get(key)}
    for key in sorted(changed):
        if problem := _problem(key, own[key]):
            yield Finding("error", _path(key), f"{shown(own[key].text)} {problem}")
    default = own.get(labels.DEFAULT_LIMIT_ANNOTATION)
    if not (default and changed & {labels.DEFAULT_LIMIT_ANNOTATION, labels.MAX_LIMIT_ANNOTATION}):
        return
    cohorts = review.facts.state.cohorts
    key = labels.MAX_LIMIT_ANNOTATION
    most = own.get(key) or setting_for(cohorts.get(parent_of(review.obj)), cohorts, key)
    if most and 0 < most.seconds < default.seconds:
        message = (
            f"the default of {format_duration(default.seconds)} is above the maximum of "
            f"{format_duration(most.seconds)}, which {most.source} sets"
        )
        yield Finding("error", _path(labels.DEFAULT_LIMIT_ANNOTATION), message)


def _without_effect(review: Review) -> Iterator[Finding]:
    before = map_at(review.old, "metadata", "annotations")
    for key in sorted(map_at(review.obj, "metadata", "annotations").keys() - before.keys()):
        prefix, _, name = key.rpartition("/")
        if key in labels.POLICY_ANNOTATIONS and review.kind == "LocalQueue":
            message = "this has no effect on a LocalQueue; put it on its ClusterQueue"
            yield Finding("warning", _path(key), message, topic="misplaced")
        elif prefix == _OUR_PREFIX and key not in _KNOWN:
            names = (known.rpartition("/")[2] for known in _KNOWN)
            message = f"raykueue has no such setting{did_you_mean(name, names)}"
            yield Finding("warning", _path(key), message, topic="unknown")


def _work_that_came_first(review: Review) -> Iterator[Finding]:
    facts, name = review.facts, name_of(review.obj)
    if review.old is not None or not review.user or not facts.state.hierarchy.has_policies:
        return
    policy = facts.policy_of(text_at(review.obj, "spec", "clusterQueue"))
    if not (policy and policy.binds_work):
        return
    states = [
        workload.state for workload in facts.workloads(review.namespace) if workload.queue == name
    ]
    if waiting := states.count(State.QUEUED):
        message = (
            f"this queue's policy has not judged {counted(waiting, 'Workload')} that came before "
            "the queue; kubectl raykueue doctor lists any that break the policy"
        )
        yield Finding("warning", (), message, topic="unjudged")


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
    if setting.lacks_unit and setting.text.strip("0 "):
        return f"needs a unit, as in {setting.text.strip():.9}h; the units are s, m, h and d"
    if key == labels.IDLE_TIMEOUT_ANNOTATION:
        return "" if setting.duration else f"is not a duration of 1m or more, such as 2h, or {NONE}"
    return "" if setting.seconds else f"is not a duration, such as 8h or 2d, or {NONE}"


RULE = Rule(
    "queue-policy",
    ("Cohort", "ClusterQueue", "LocalQueue"),
    validate,
    doctor_lists=Audit.WARNINGS_TOO,
)
