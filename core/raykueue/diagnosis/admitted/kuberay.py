"""What KubeRay itself reports as wrong."""

from collections.abc import Sequence

from raykueue.causes import Cause
from raykueue.diagnosis.admitted.output import read_output
from raykueue.diagnosis.admitted.refusals import pods_refused
from raykueue.diagnosis.explanation import DELETE, DESCRIBE, EDIT, LOGS, Explanation, Step
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    condition,
    describe,
    int_at,
    map_at,
    name_of,
    target_of,
    text_at,
)
from raykueue.kueue.labels import MAX_EXECUTION_LABEL, labelled_limit
from raykueue.kueue.workloads import ENDED, State
from raykueue.ray.footprint import submission_mode
from raykueue.ray.kinds import borrows_a_cluster, is_ray, is_suspended
from raykueue.ray.phrases import Phrase
from raykueue.ray.pods import CLUSTER_LABEL
from raykueue.ray.status import JOB_FAILURES, active_cluster_name, validation_failure
from raykueue.ray.validation.kuberay import first_refusal
from raykueue.state.chains import Chains, Event
from raykueue.state.cluster_state import ClusterState
from raykueue.state.inside_ray import clusters_of
from raykueue.state.work import Work
from raykueue.text import counted, did_you_mean, sentence, shown

_AGAIN = "Delete it, and submit it again"
_POD_REFUSALS = (
    "FailedToCreateHeadPod",
    "FailedToCreateWorkerPod",
    "FailedCreate",
    "PodReconciliationError",
)
_INVALID = [
    f"InvalidRay{kind}{part}"
    for kind in ("Cluster", "Job", "Service")
    for part in ("Spec", "Metadata")
]
_OTHER_REFUSALS = ("FailedToCreate", "AutoscalerServiceAccountNotFound")


def refused(work: Work, chains: Chains) -> Explanation | None:
    said = validation_failure(work.obj)
    if said is not None:
        return _invalid(f"KubeRay refused it: {said}", is_of_name=Phrase.INVALID_METADATA in said)
    # KubeRay 1.3 and 1.4 write only an Event, and leave the status as it was.
    if work.kind != "RayCluster" and not (work.children or work.status.word):
        events = (event for event in chains.events_of(work.obj) if event.reason in _INVALID)
        return refusal_in(work.obj, list(events))
    # For a RayCluster, KubeRay writes an Event and no status.
    if work.kind != "RayCluster" or work.waiting or map_at(work.obj, "status"):
        return None
    if refusal := first_refusal(work.obj):
        message = f"KubeRay refuses {refusal.field}: {refusal.fix}."
        return _invalid(message, is_of_name=refusal.field.startswith("metadata"))
    return None


def missing_cluster(state: ClusterState, work: Work, chains: Chains) -> Explanation | None:
    if not borrows_a_cluster(work.obj) or work.state in ENDED or clusters_of(state, work):
        return None
    is_said = any(event.reason == "RayClusterNotFound" for event in chains.events_of(work.obj))
    if not (is_said or state.sees(resources.RAY_CLUSTERS, work.namespace)):
        return None
    name = text_at(work.obj, "spec", "clusterSelector", CLUSTER_LABEL)
    others = (key[1] for key in state.objects(resources.RAY_CLUSTERS) if key[0] == work.namespace)
    message = (
        f"Its clusterSelector names RayCluster {shown(name)}, and namespace {work.namespace} has "
        f"none of that name{did_you_mean(name, others) or '.'}"
    )
    return Explanation(Cause.RAY_CLUSTER_MISSING, message, EDIT)


def refusal_in(link: Obj, events: Sequence[Event]) -> Explanation | None:
    """`events` are those of the link since anything was last made."""
    if is_ray(link) and (said := _why_it_has_no_pods(link)):
        return pods_refused(link, said)
    for _, reason, message, *_ in reversed(events):
        if reason in _INVALID:
            return _invalid(
                f"KubeRay refused it: {message}", is_of_name=reason.endswith("Metadata")
            )
        # It also fails so, with no status from Ray, while the head is starting.
        if reason == "FailedToUpdateServeApplications" and Phrase.BAD_REQUEST in message:
            message = f"Ray refuses its Serve config: {read_output(message).summary}"
            return Explanation(Cause.SERVE_DEPLOY_FAILED, message, EDIT, may_pass=True)
        if reason in _POD_REFUSALS:
            return pods_refused(link, message)
        if reason == "FailedToCreateRayJobSubmitter" and Phrase.IS_INVALID in message:
            message = (
                f"The API server refuses the Job made from its submitterPodTemplate: {message}"
            )
            return Explanation(Cause.POD_CREATION_REFUSED, f"{sentence(message)} {_AGAIN}.", DELETE)
        if reason.startswith(_OTHER_REFUSALS):
            message = f"KubeRay cannot go on with {describe(link)}: {message}"
            return Explanation(Cause.KUBERAY_BLOCKED, message, ("describe", *target_of(link)))
    return None


def _why_it_has_no_pods(cluster: Obj) -> str:
    failure = condition(cluster, "ReplicaFailure")
    if (reason := text_at(failure, "reason")).startswith("FailedCreate"):
        return text_at(failure, "message").removeprefix(f"{reason}\n") or reason
    # KubeRay 1.1 has no conditions.
    has_failed = text_at(cluster, "status", "state") == "failed"
    return text_at(cluster, "status", "reason") if has_failed else ""


def job_failure(work: Work) -> Explanation | None:
    status = work.job_status
    ending = work.workload and work.workload.finished
    is_over = status.deployment == "Failed" or work.state == State.FAILED
    if not is_over:
        return _failed_in_ray(work)
    reason = status.reason or (ending.reason if ending else "")
    said, lines = read_output(
        status.message or (ending and ending.message) or reason or "KubeRay gives no reason"
    )
    if reason in ("DeadlineExceeded", "PreRunningDeadlineExceeded"):
        field = (
            "activeDeadlineSeconds" if reason == "DeadlineExceeded" else "preRunningDeadlineSeconds"
        )
        # The webhook keeps this deadline within the time limit.
        is_the_limit = int_at(work.obj, "spec", field) == labelled_limit(work.obj)
        setting = (
            f"the label {MAX_EXECUTION_LABEL}"
            if is_the_limit and reason != "DeadlineExceeded"
            else f"spec.{field}"
        )
        message = f"It ran out of time. {said} Raise {setting}, and submit it again."
        return Explanation(Cause.DEADLINE_EXCEEDED, message, DESCRIBE)
    step = _log_of(work) if reason in ("AppFailed", "SubmissionFailed") else DESCRIBE
    lead = "It was stopped in Ray." if status.in_ray == "STOPPED" else "It has failed."
    return Explanation(Cause.JOB_FAILED, f"{lead} {said}", step, output=lines)


def _failed_in_ray(work: Work) -> Explanation | None:
    """KubeRay waits for the submitter to exit before it calls the job failed, or tries again."""
    status = work.job_status
    in_ray = status.in_ray
    if in_ray not in JOB_FAILURES or work.status.word not in ("Running", "Complete"):
        return None
    said, lines = read_output(status.message)
    retries_left = int_at(work.obj, "spec", "backoffLimit") - status.failures
    will_retry = in_ray == "FAILED" and retries_left > 0
    sentences = ["It has failed in Ray." if in_ray == "FAILED" else "It was stopped in Ray.", said]
    if will_retry:
        sentences.append(f"KubeRay will try it again, up to {counted(retries_left, 'more time')}.")
    elif work.holds_quota:
        sentences.append("It holds its quota until KubeRay has seen it end.")
    message = " ".join(filter(None, sentences))
    return Explanation(Cause.JOB_FAILED, message, _log_of(work), may_pass=will_retry, output=lines)


def _log_of(work: Work) -> Step:
    """The submitter has followed the job's log, and outlives its cluster."""
    is_kept = (
        submission_mode(work.obj) == "K8sJobMode" or work.children or borrows_a_cluster(work.obj)
    )
    return LOGS if is_kept else DESCRIBE


def service_timeout(work: Work) -> Explanation | None:
    said = condition(work.obj, "Ready", "False") if work.kind == "RayService" else {}
    if said.get("reason") != "InitializingTimeout":
        return None
    held = " Its quota is held until it is deleted." if work.state == State.ADMITTED else ""
    message = (
        f"KubeRay has given up on it for good, and no edit revives it: "
        f"{sentence(text_at(said, 'message'))}{held} {_AGAIN}."
    )
    return Explanation(Cause.SERVICE_TIMED_OUT, message, DELETE)


def stuck_upgrade(work: Work) -> Explanation | None:
    """Kueue suspends a RayService's cluster spec, which KubeRay takes for a new version."""
    if work.kind != "RayService" or not work.is_suspended:
        return None
    running = [child for child in work.children if not is_suspended(child)]
    if not condition(work.obj, "Ready"):
        return None
    if condition(work.obj, "UpgradeInProgress"):
        how = (
            "takes that for an upgrade, and waits for a new, suspended cluster that is never ready"
        )
    elif running and text_at(work.obj, "spec", "upgradeStrategy", "type") == "None":
        how = "does not pass that on to its cluster, as its upgradeStrategy is None"
    else:
        return None
    name = active_cluster_name(work.obj) or name_of(next(iter(running), {}))
    serving = (
        f" RayCluster {name} goes on serving the old version."
        if running or not work.children
        else ""
    )
    message = (
        f"It was suspended, as Kueue does when its pods change, and KubeRay {how}.{serving} "
        f"{_AGAIN}."
    )
    return Explanation(Cause.UPGRADE_STUCK, message, DELETE)


def _invalid(message: str, *, is_of_name: bool) -> Explanation:
    if is_of_name:
        message = f"{sentence(message)} A name cannot be edited. {_AGAIN} under another."
    return Explanation(Cause.VALIDATION_FAILED, message, DELETE if is_of_name else EDIT)
