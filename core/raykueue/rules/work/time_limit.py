"""A rule that gives work its queue's time limit, and keeps edits from lifting it."""

import math
from collections.abc import Iterator

from raykueue.k8s.durations import format_duration
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    annotation,
    controller_of,
    finalizers_of,
    int_at,
    kind_of,
    label,
    labels_of,
    list_at,
    map_at,
)
from raykueue.k8s.patches import Edit
from raykueue.k8s.resources import RAY_JOBS
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.labels import MAX_EXECUTION_LABEL, UNJUDGED_ANNOTATION, labelled_limit, queue_of
from raykueue.kueue.pod_set_edits import without_defaults
from raykueue.kueue.policies import QueuePolicy, Setting
from raykueue.ray.footprint import REDIS_FINALIZER, is_fault_tolerant, submission_mode
from raykueue.ray.kinds import KINDS, group_paths, is_child
from raykueue.ray.status import deadline_of, has_ended
from raykueue.rules.review import Change, Finding, Review, Rule
from raykueue.rules.work import other_kinds
from raykueue.rules.work.edits import (
    ANEW,
    as_stored,
    loses_its_workload,
    may_have_pods,
    old_api_hint,
)
from raykueue.rules.work.governance import (
    has_moved,
    is_first_edit_in_queue,
    is_judged_as_new,
    lacks_its_queue,
    policy_in,
    policy_over,
    stays_suspended,
)
from raykueue.rules.work.owners import is_being_orphaned, is_by_operator
from raykueue.rules.work.parts import workload_joined

_LABEL = ("metadata", "labels", MAX_EXECUTION_LABEL)
_DEADLINE = ("spec", "activeDeadlineSeconds")
_PRE_RUNNING_DEADLINE = ("spec", "preRunningDeadlineSeconds")
_TTL = ("spec", "ttlSecondsAfterFinished")
_UNJUDGED = ("metadata", "annotations", UNJUDGED_ANNOTATION)
# The fields of a worker group that Ray's autoscaler writes.
_SCALING = ("replicas", "scaleStrategy")
# Kueue reads the label as an int32, and takes a larger number for no limit.
_LONGEST_LABEL = 2**31 - 1
# Kubernetes' own default for a pod, and ten minutes.
_SHORTEST_TIME_TO_GO = 30
_LONGEST_TIME_TO_GO = 600
# Kueue's clock starts first. Were it to stop a Job, that would stay suspended and never fail.
_AFTER_A_JOBS_DEADLINE = 60


def mutate(review: Review) -> Iterator[Change | Finding]:
    if not _may_be_limited(review):
        return
    yield from _marking(review)
    policy = policy_over(review, review.obj)
    if not policy.default_limit:
        return
    limit = labelled_limit(review.obj)
    if workload := workload_joined(review):
        # Kueue would delete the Workload, and end the group, for a pod with another limit.
        if workload.time_limit and not limit:
            edits = [Edit(_LABEL, str(workload.time_limit))]
            yield Change(_LABEL, "give it the time limit of its group", edits)
        return
    if change := _labelling(review, policy.default_limit, policy.max_limit):
        limit = int(change.edits[0].value)
        yield change
    if limit and review.is_of_ray and submission_mode(review.obj) == "InteractiveMode":
        yield from _bounding_the_wait(review, limit)


def _may_be_limited(review: Review) -> bool:
    if not review.facts.state.hierarchy.has_policies:
        return False
    return review.is_of_ray or not other_kinds.serves(review.obj)


def _deadline(obj: Obj) -> int:
    if kind_of(obj) in KINDS:
        return deadline_of(obj)
    deadline = adapter_for(obj).deadline(obj)
    return deadline.seconds if deadline else 0


def _marking(review: Review) -> Iterator[Change]:
    """Mark work that comes before its queue, for as long as that queue has not judged it."""
    was_marked = bool(annotation(review.old or {}, UNJUDGED_ANNOTATION))
    if has_moved(review):
        is_marked = lacks_its_queue(review)
    else:
        is_marked = was_marked and not is_first_edit_in_queue(review)
    annotations = dict(map_at(review.obj, *_UNJUDGED[:-1]))
    if is_marked != bool(annotations.pop(UNJUDGED_ANNOTATION, None)):
        edit = Edit(_UNJUDGED, "true") if is_marked else Edit(_UNJUDGED[:-1], annotations)
        yield Change(_UNJUDGED, "note whether a policy has judged it", [edit], is_routine=True)


def _labelling(review: Review, default: Setting, most: Setting | None) -> Change | None:
    obj, old = review.obj, review.old
    has_label = MAX_EXECUTION_LABEL in labels_of(obj)
    if old is not None and not stays_suspended(review):
        # Kueue refuses any other value once the work has started.
        if (kept := labelled_limit(old)) and not has_label:
            edits = [Edit(_LABEL, label(old, MAX_EXECUTION_LABEL))]
            return Change(_LABEL, f"keep the time limit of {format_duration(kept)}", edits)
        return None
    if has_label and not _follows_its_deadline(review, default, most):
        return None
    if not (has_label or _is_judged(review, old or {})):
        return None
    if not (deadline := _deadline(obj)):
        seconds, basis = default.seconds, f"the default time limit of {default.source}"
    elif most and deadline > most.seconds and not has_label:
        # Validation says so, of the field that its owner wrote.
        return None
    else:
        seconds = _limit_by_deadline(obj, most)
        basis = "what its activeDeadlineSeconds allows"
        basis = f"just past {basis}" if seconds > deadline else basis
    length = format_duration(seconds)
    told = (
        f"Kueue will stop this after {length}, which is {basis}; to choose your own, set the "
        f"label {MAX_EXECUTION_LABEL}"
    )
    source = "its activeDeadlineSeconds" if deadline else default.source
    action = f"set a time limit of {length}, from {source}"
    return Change(_LABEL, action, [Edit(_LABEL, str(seconds))], [told])


def _limit_by_deadline(obj: Obj, most: Setting | None) -> int:
    seconds = deadline = _deadline(obj)
    if deadline and kind_of(obj) not in KINDS:
        seconds = deadline + _AFTER_A_JOBS_DEADLINE
        seconds = min(seconds, max(deadline, most.seconds)) if most else seconds
    return min(seconds, _LONGEST_LABEL)


def _follows_its_deadline(review: Review, default: Setting, most: Setting | None) -> bool:
    """Tell whether the deadline changes, and the label is still the one that this rule chose."""
    obj, old = review.obj, review.old
    if old is None or _deadline(obj) in (0, _deadline(old)):
        return False
    chosen = _limit_by_deadline(old, most) or default.seconds
    return labelled_limit(obj) == labelled_limit(old) == chosen


def _bounding_the_wait(review: Review, limit: int) -> Iterator[Change]:
    # KubeRay does not suspend a job that waits for its jobId. Only this deadline ends it.
    old = review.old or {}
    given = int_at(review.obj, *_PRE_RUNNING_DEADLINE)
    before = int_at(old, *_PRE_RUNNING_DEADLINE)
    was_ours = given == before == labelled_limit(old)
    # An older KubeRay's CRD drops the field, and each later update would add it in vain.
    is_new = has_moved(review) or labelled_limit(old) != limit
    is_new = is_new or submission_mode(old) != "InteractiveMode"
    if given == limit or (0 < given < limit and not was_ours) or not (given or before or is_new):
        return
    action = f"end it if it has no jobId after {format_duration(limit)}"
    yield Change(_PRE_RUNNING_DEADLINE, action, [Edit(_PRE_RUNNING_DEADLINE, limit)])


def validate(review: Review) -> Iterator[Finding]:
    obj = review.obj
    if not _may_be_limited(review) or (review.old is None and has_ended(obj)):
        return
    if review.is_of_ray:
        yield from _edits_of_a_jobs_cluster(review)
    policy = policy_over(review, obj)
    if not policy.default_limit:
        return
    if (workload := workload_joined(review)) and workload.time_limit == labelled_limit(obj):
        return
    old = as_stored(review)
    if _is_judged(review, old):
        yield from _beyond_the_policy(review, policy.default_limit, policy.max_limit)
    yield from _lingering(review, old, policy)
    if not labelled_limit(old) or has_moved(review) or is_by_operator(review):
        return
    length = format_duration(labelled_limit(old))
    if policy.max_limit and review.is_of_ray and loses_its_workload(review, old):
        message = (
            f"Kueue would give it a new Workload for this change, and its time limit of {length} "
            f"would start again; {ANEW}{old_api_hint(review)}"
        )
        yield Finding("error", ("spec",), message, topic="restart")
    elif _deadline(obj) > max(_deadline(old), labelled_limit(obj)):
        yield Finding("warning", _DEADLINE, f"Kueue still stops it after {length}, its time limit")


def _is_judged(review: Review, old: Obj) -> bool:
    # An update that leaves the work in its queue, and gives it no more time, is not judged.
    if is_judged_as_new(review):
        return True
    obj = review.obj
    return _longest(obj) > _longest(old) or (bool(labelled_limit(old)) and not labelled_limit(obj))


def _longest(obj: Obj) -> float:
    return labelled_limit(obj) or _deadline(obj) or math.inf


def _beyond_the_policy(review: Review, default: Setting, most: Setting | None) -> Iterator[Finding]:
    obj = review.obj
    limit, deadline = labelled_limit(obj), _deadline(obj)
    can_be_labelled = review.old is None or stays_suspended(review)
    if most and (limit or deadline) > most.seconds:
        attempts = 1 if limit else deadline // int_at(obj, *_DEADLINE)
        has_retries = attempts > 1
        each = f" for each of its {attempts} attempts, or for fewer retries" if has_retries else ""
        message = (
            f"it asks{', with its retries,' if has_retries else ''} for "
            f"{format_duration(limit or deadline)}, and {most.source} allows "
            f"{format_duration(most.seconds)} at most; ask for {most.seconds // attempts} "
            f"seconds or fewer{each}"
        )
        yield Finding("error", _LABEL if limit else _DEADLINE, message)
    elif MAX_EXECUTION_LABEL in labels_of(obj):
        # Kueue refuses a label that is no positive number, and says so.
        return
    elif can_be_labelled and review.user and other_kinds.is_pod(obj):
        # The mutating hook did not answer, and no pod is refused for an outage.
        return
    elif can_be_labelled:
        message = (
            f"it has no time limit, and {default.source} wants one; add "
            f"\"{MAX_EXECUTION_LABEL}: '{deadline or default.seconds}'\" under metadata.labels"
        )
        yield Finding("error", _LABEL, message, backstop=True)
    elif has_moved(review) or not deadline:
        message = (
            f"{default.source} wants a time limit, and Kueue lets none be added to work that has "
            f"started; {ANEW}{old_api_hint(review)}"
        )
        yield Finding("error", _LABEL, message)


def _lingering(review: Review, old: Obj, policy: QueuePolicy) -> Iterator[Finding]:
    # Pods that stay once Kueue has freed their quota count toward the limit, past a short time.
    path, seconds = _time_to_go(review.obj)
    limit = labelled_limit(review.obj)
    if not (limit and seconds):
        return
    if not is_judged_as_new(review):
        if seconds <= _time_to_go(old)[1] and limit <= labelled_limit(old):
            return
        has_pods = may_have_pods(old) if review.is_of_ray else not other_kinds.is_suspended(old)
        if has_pods and seconds > (allowed := _free_time_to_go(limit)):
            message = (
                f"its pods could stay for {format_duration(seconds)} past its time limit; now "
                f"that it has started, this can be raised to {allowed} at most"
            )
            yield Finding("error", path, message)
            return
    if not (most := policy.max_limit):
        return
    allowed = max(0, most.seconds - limit) + _free_time_to_go(most.seconds)
    if seconds > allowed:
        would_fit = seconds < most.seconds + _free_time_to_go(most.seconds)
        shorter = f", or lower the label {MAX_EXECUTION_LABEL}" if would_fit else ""
        message = (
            f"its pods could stay for {format_duration(seconds)} past its time limit of "
            f"{format_duration(limit)}, and {most.source} allows {format_duration(most.seconds)} "
            f"in all; make this {allowed} at most{shorter}"
        )
        yield Finding("error", path, message)


def _time_to_go(obj: Obj) -> tuple[FieldPath, int]:
    """Return the longest of the settings that keep pods after their work has ended."""
    if kind_of(obj) in KINDS:
        paths, templates = [_TTL], [(*group, "template") for group in group_paths(obj)]
    else:
        paths, templates = [], adapter_for(obj).pod_templates(obj)
    graces = [(*template, "spec", "terminationGracePeriodSeconds") for template in templates]
    times = ((path, int_at(obj, *path)) for path in (*paths, *graces))
    return max(times, key=lambda pair: pair[1], default=((), 0))


def _free_time_to_go(limit: int) -> int:
    return max(_SHORTEST_TIME_TO_GO, min(_LONGEST_TIME_TO_GO, limit // 10))


def _edits_of_a_jobs_cluster(review: Review) -> Iterator[Finding]:
    # KubeRay stops a job by deleting its cluster, and many an edit would keep the pods.
    obj, old = review.obj, review.old
    if old is None or not labelled_limit(old) or is_by_operator(review):
        return
    if not RAY_JOBS.holds(controller_of(old)):
        return
    paths: list[FieldPath] = []
    if _fixed_part(obj) != _fixed_part(old):
        paths.append(("spec",))
    if is_fault_tolerant(obj) != is_fault_tolerant(old):
        paths.append(("metadata", "annotations"))
    kuberays = [REDIS_FINALIZER] if is_fault_tolerant(old) else []
    if set(finalizers_of(obj)) - {*finalizers_of(old), *kuberays}:
        paths.append(("metadata", "finalizers"))
    if not (is_child(obj) or is_being_orphaned(review)):
        # Kueue would give it a Workload of its own, whose clock starts at 0.
        paths.append(("metadata", "ownerReferences"))
    if paths and policy_in(review, queue_of(old)).max_limit:
        message = "the cluster of a job with a time limit can only be scaled or suspended"
        yield from (Finding("error", path, message, topic="child") for path in paths)


def _fixed_part(cluster: Obj) -> object:
    groups = [
        {key: value for key, value in map_at(group).items() if key not in _SCALING}
        for group in list_at(cluster, "spec", "workerGroupSpecs")
    ]
    return without_defaults(map_at(cluster, "spec") | {"workerGroupSpecs": groups, "suspend": None})


_KINDS = "RayJob", "RayCluster", *other_kinds.OTHER_KINDS
RULE = Rule("time-limit", _KINDS, validate, mutate, is_of_policy=True)
