"""A rule that denies an edit which would leave pods running with no Workload."""

from collections.abc import Iterator

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, condition, controller_of, label, map_at, uid_of
from raykueue.kueue.labels import (
    MAX_EXECUTION_LABEL,
    MULTIKUEUE_ORIGIN_LABEL,
    PREBUILT_KEY,
    QUEUE_LABEL,
    QUEUE_LABEL_PATH,
    is_multikueue_copy,
    labelled_limit,
    prebuilt_workload_of,
    queue_of,
)
from raykueue.ray.kinds import is_child
from raykueue.ray.status import SERVICE_GETS_STUCK, awaits_job_id
from raykueue.ray.validation.kuberay import validate_for_kuberay
from raykueue.rules.review import Finding, Review, Rule, advice
from raykueue.rules.work.edits import (
    ANEW,
    as_stored,
    holds_quota,
    loses_its_workload,
    may_have_pods,
    old_api_hint,
)
from raykueue.rules.work.governance import governing_queue, policy_over, queues_labelled_work
from raykueue.rules.work.other_kinds import OTHER_KINDS, serves
from raykueue.rules.work.owners import gains_an_owner, hides_behind_other_work, is_by_operator


def validate(review: Review) -> Iterator[Finding]:
    if review.old is None or not queue_of(review.old) or is_by_operator(review):
        return
    faults = _faults if review.is_of_ray else _faults_of_another_kind
    findings = list(faults(review, as_stored(review)))
    if findings and queues_labelled_work(review):
        yield from findings


def _faults(review: Review, old: Obj) -> Iterator[Finding]:
    kueue = review.facts.kueue_features()
    if is_multikueue_copy(old, kueue):
        if not is_multikueue_copy(review.obj, kueue):
            message = "this is MultiKueue's copy of a job, and has to stay one"
            yield Finding("error", ("metadata", "labels", MULTIKUEUE_ORIGIN_LABEL), message)
    elif is_child(old):
        yield from _lost_labels(review, old)
    elif governing_queue(review, old):
        yield from _escapes(review, old)
    if review.kind != "RayService" and may_have_pods(old):
        yield from _refusals(review, old)
    if review.kind == "RayService" and condition(old, "Ready"):
        yield from advice(_stuck_upgrade(review, old))


def _stuck_upgrade(review: Review, old: Obj) -> Iterator[Finding]:
    if governing_queue(review, old) and loses_its_workload(review, old):
        yield Finding("warning", ("spec", "rayClusterConfig"), SERVICE_GETS_STUCK, topic="upgrade")


def _faults_of_another_kind(review: Review, old: Obj) -> Iterator[Finding]:
    # These are Kueue's own affair, except where they would get around a policy.
    queue = governing_queue(review, review.obj)
    if serves(old) or queue == governing_queue(review, old):
        return
    if not policy_over(review, old).binds_work:
        return
    yield from _second_workload(review)
    if queue_of(review.obj) != queue_of(old) and any(
        workload.holds_quota for workload in review.facts.workloads(review.namespace, uid_of(old))
    ):
        yield _stays_in_its_queue(old)


def _second_workload(review: Review) -> Iterator[Finding]:
    if prebuilt_workload_of(review.obj, review.facts.kueue_features()):
        part = "labels" if label(review.obj, PREBUILT_KEY) else "annotations"
        message = "this work has a Workload already, which would be left behind; remove this"
        yield Finding("error", ("metadata", part, PREBUILT_KEY), message)


def _stays_in_its_queue(old: Obj) -> Finding:
    message = f"its Workload would stay in queue {queue_of(old)}; to move it, {ANEW}"
    return Finding("error", QUEUE_LABEL_PATH, message)


def _lost_labels(review: Review, old: Obj) -> Iterator[Finding]:
    # A child that loses its owner is queued, and limited, by the labels that it inherited.
    if resources.RAY_JOBS.holds(controller_of(old)):
        for key in (QUEUE_LABEL, MAX_EXECUTION_LABEL):
            if label(old, key) and label(review.obj, key) != label(old, key):
                message = "this label comes from its RayJob, so it cannot be changed here"
                yield Finding("error", ("metadata", "labels", key), message)


def _escapes(review: Review, old: Obj) -> Iterator[Finding]:
    obj = review.obj
    ignored = "Kueue would lose sight of this work, and could no longer stop its pods"
    if map_at(obj, "spec", "clusterSelector") and not map_at(old, "spec", "clusterSelector"):
        message = f"{ignored}; to run on an existing cluster, {ANEW}"
        yield Finding("error", ("spec", "clusterSelector"), message)
    yield from _second_workload(review)
    if (is_child(obj) and gains_an_owner(review)) or hides_behind_other_work(review):
        yield Finding("error", ("metadata", "ownerReferences"), f"{ignored}; remove this owner")
    is_moved = queue_of(obj) not in ("", queue_of(old))
    if is_moved and policy_over(review, old).binds_work and holds_quota(review, old):
        yield _stays_in_its_queue(old)
    if awaits_job_id(old) and loses_its_workload(review, old):
        message = (
            "Kueue would delete its Workload for this change, and KubeRay does not stop a job "
            f"that waits for its jobId; {ANEW}"
        )
        yield Finding("error", ("spec",), message + old_api_hint(review), topic="waiting")


def _refusals(review: Review, old: Obj) -> Iterator[Finding]:
    # KubeRay does nothing more for an object that it refuses, and so never stops its pods.
    if not (faults := list(validate_for_kuberay(review.obj))):
        return
    known = set(validate_for_kuberay(old))
    if any(fault.certain for fault in known):
        return
    for fault in faults:
        # A feature gate may well be on, so only a time limit is worth the doubt.
        if fault not in known and (fault.certain or labelled_limit(old)):
            refuses = "would refuse" if fault.certain else "may refuse"
            message = f"KubeRay {refuses} this, and leave the pods running: {fault.message}"
            yield Finding("error", fault.path, message + old_api_hint(review))


RULE = Rule("keeps-workload", ("RayJob", "RayCluster", "RayService", *OTHER_KINDS), validate)
