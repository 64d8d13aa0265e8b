"""Checks of work that bypasses or wastes quota, of quota with no nodes, and of open dashboards."""

from collections.abc import Iterator

from raykueue.causes import Cause, Trait
from raykueue.diagnosis.admitted.ray_use import unanswered_in_words
from raykueue.diagnosis.deadlines import unheld_limit_in_words
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.node_room import Occupants
from raykueue.diagnosis.outside_quota import why_unqueued
from raykueue.diagnosis.queued.stuck import why_step
from raykueue.doctor.nodes import node_symptoms
from raykueue.doctor.results import Check, Symptom, unread
from raykueue.k8s import resources
from raykueue.k8s.history_api import API_SERVICE
from raykueue.k8s.installation import MONITOR
from raykueue.k8s.objects import describe, int_at, is_deleting, label, target_of
from raykueue.k8s.pods import Pod
from raykueue.kinds.pods import parent_of
from raykueue.kueue.labels import POD_SET_LABEL, is_multikueue_copy
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import Identity, State
from raykueue.ray.kinds import borrows_a_cluster
from raykueue.ray.operator import OPERATOR_NOT_FOUND, operator_namespaces
from raykueue.ray.proxy import has_proxy, open_dashboard_faults
from raykueue.rules.settings import installed_mode
from raykueue.rules.work import dashboard_auth
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.inside_ray import InRay, in_ray
from raykueue.state.nodes import room_taken_by
from raykueue.state.other_work import all_work
from raykueue.state.time_limits import time_limit_of
from raykueue.state.work import Work, work_in
from raykueue.text import age, counted, sentence
from raykueue.views.dashboards import EXPOSING, Exposures


def _outside_quota(diagnoser: Diagnoser) -> Iterator[Symptom]:
    state = diagnoser.state
    state.require(resources.WORKLOADS)
    for work in work_in(state, None):
        is_unqueued = work.state == State.UNMANAGED and not (
            borrows_a_cluster(work.obj) or is_deleting(work.obj)
        )
        step = "raykueue", "why", *work.target
        if lapse := diagnoser.outside_quota(work):
            yield Symptom("warning", f"{work.identity} {lapse}", step)
        elif is_unqueued:
            message = f"{work.identity} runs outside quota: {why_unqueued(work.obj)}."
            yield Symptom("warning", message, step)
    yield from _other_pods_outside_quota(state)
    yield from unread(state, resources.QUEUEABLE)


def _other_pods_outside_quota(state: ClusterState) -> Iterator[Symptom]:
    """Yield for pods that Kueue once started, and for GPUs in a namespace that has queues."""
    with_queues = {namespace for namespace, _ in state.local_queues}
    of_ray = {work.identity for work in work_in(state, None)}
    occupants, names = Occupants(state), gpu_names(state).counted
    outside: dict[Identity, list[Pod]] = {}
    for pod in state.pods.values():
        if not (pod.namespace in with_queues and pod.takes_room) or pod.is_deleting:
            continue
        owner, is_queued = occupants.of(pod)
        counts = label(pod.obj, POD_SET_LABEL) or gpus(room_taken_by(pod), names)
        if counts and not (is_queued or owner in of_ray or occupants.if_stopping(pod)):
            outside.setdefault(owner, []).append(pod)
    for owner, pods in sorted(outside.items()):
        count = sum(gpus(room_taken_by(pod), names) for pod in pods)
        what = counted(len(pods), "pod") + (f" with {counted(count, 'GPU')}" if count else "")
        was_queued = label(pods[0].obj, POD_SET_LABEL)
        why = "its pods have outlived their Workload" if was_queued else "Kueue does not queue it"
        message = f"{owner} runs {what} outside quota: {why}."
        yield Symptom("warning", message, ("describe", *pods[0].target))


def _wasted_quota(diagnoser: Diagnoser) -> Iterator[Symptom]:
    state = diagnoser.state
    state.require(resources.WORKLOADS)
    seen_inside = {work.workload for work, inside in _inside(state) if not inside.failure}
    # The replicas of a Deployment have one finding.
    listed_already: set[Identity] = set()
    for workload in state.workloads:
        since = workload.reserved_at or workload.deleted_at
        if workload.owner in listed_already:
            continue
        if (
            workload.holds_quota
            and diagnoser.patience.is_spent(since)
            and (why := diagnoser.why_stuck(workload))
            and not (why.cause == Cause.RAY_DEMAND_UNMET and workload in seen_inside)
        ):
            is_stopping = why.has(Trait.STOPPING)
            lack = "stopping" if is_stopping or why.cause == Cause.HELD_AFTER_ENDING else "starting"
            message = (
                f"{workload.owner} has held quota for {age(since, state.taken_at)} without "
                f"{lack} ({why.cause}): {why.message}"
            )
            listed_already.add(workload.owner)
            yield Symptom("warning", message, why_step(workload))


def _time_limits(state: ClusterState) -> Iterator[Symptom]:
    state.require(resources.WORKLOADS)
    advice = "Install the monitor with monitor.holdTimeLimits on, and see that it is ready."
    for work in all_work(state, None):
        if not (workload := work.workload) or is_multikueue_copy(work.obj, state.kueue.features):
            continue
        limit = time_limit_of(state, workload)
        if limit and not limit.holds and workload.admitting_queue and not workload.finished:
            yield Symptom("warning", f"{work.identity} {unheld_limit_in_words(limit)}", advice)


def _inside_ray(diagnoser: Diagnoser) -> Iterator[Symptom]:
    state = diagnoser.state
    unanswered = []
    for work, inside in _inside(state):
        if inside.failure:
            unanswered.append((work, inside.failure))
        elif (why := diagnoser.diagnose(work).explanation) and why.is_from_ray:
            message = f"{work.identity} ({why.cause}): {why.message}"
            yield Symptom("warning", message, ("raykueue", "why", *work.target))
    for failure in unanswered_in_words(unanswered):
        yield Symptom("warning", f"not checked: {failure}.", ("raykueue", "status", "-A", "--ray"))


def _inside(state: ClusterState) -> Iterator[tuple[Work, InRay]]:
    for work in work_in(state, None):
        if work.clusters and (inside := in_ray(state, work)):
            yield work, inside


def _monitor(state: ClusterState) -> Iterator[Symptom]:
    namespace = state.webhook.namespace
    if not (monitor := state.get(resources.DEPLOYMENTS, MONITOR, namespace)):
        state.require(resources.DEPLOYMENTS, namespace)
        yield Symptom("ok", "The monitor is not installed.")
    elif not int_at(monitor, "status", "availableReplicas"):
        own = (
            pod
            for pod in state.pods.values()
            if pod.namespace == namespace and parent_of(pod.obj) == ("Deployment", MONITOR)
        )
        dead = [
            pod.node
            for pod in own
            if pod.node in state.nodes and not state.nodes[pod.node].is_ready
        ]
        where = f" Its pod is on node {dead[0]}, which is not ready." if dead else ""
        message = (
            "The monitor is down, so Events and metrics are out of date, and it holds no time "
            f"limit and records nothing.{where}"
        )
        yield Symptom("warning", message, ("describe", *target_of(monitor)))
    elif failure := state.monitors_failure:
        message = (
            f"The monitor runs, and its history cannot be read: {sentence(failure)} If "
            f"APIService {API_SERVICE} is not available, no namespace can be deleted either."
        )
        yield Symptom("error", message, ("logs", *target_of(monitor)))


def _dashboards(state: ClusterState) -> Iterator[Symptom]:
    exposures = Exposures(obj for resource in EXPOSING for obj in state.objects(resource).values())
    for work in work_in(state, None):
        others = exposures.faults(work.obj, work.cluster_names)
        # What KubeRay makes from a field is the same fault as that field.
        for fault in list(open_dashboard_faults(work.obj)) or others:
            yield Symptom("warning", f"{describe(work.obj)}: {fault}.", ("edit", *work.target))
    yield from unread(state, EXPOSING)
    if must_find_operator(state):
        yield from _operator(state)


def must_find_operator(state: ClusterState) -> bool:
    """Tell whether dashboards get a login, and the chart was not told where the operator runs."""
    is_on = installed_mode(state, dashboard_auth.RULE) == "enforce"
    has_logins = is_on or any(map(has_proxy, state.ray_objects(None)))
    return has_logins and not state.webhook.kuberay_namespace


def _operator(state: ClusterState) -> Iterator[Symptom]:
    yield from unread(state, [resources.CLUSTER_ROLE_BINDINGS])
    bindings = state.objects(resources.CLUSTER_ROLE_BINDINGS).values()
    if state.sees(resources.CLUSTER_ROLE_BINDINGS) and not any(map(operator_namespaces, bindings)):
        advice = "Set the chart's dashboard.kuberayNamespace to where the operator runs."
        yield Symptom("error", OPERATOR_NOT_FOUND, advice)


def checks(diagnoser: Diagnoser) -> list[Check]:
    state = diagnoser.state
    unstuck = "No work holds quota while stuck starting or ending."
    return [
        Check("outside-quota", "No work runs outside quota.", _outside_quota(diagnoser)),
        Check("wasted-quota", unstuck, _wasted_quota(diagnoser)),
        Check("time-limits", "Every time limit of running work holds.", _time_limits(state)),
        Check("inside-ray", "Nothing hangs or idles inside Ray.", _inside_ray(diagnoser)),
        Check("nodes", "All quota has nodes behind it.", node_symptoms(state)),
        Check("monitor", "The monitor is ready.", _monitor(state)),
        Check("dashboards", "No dashboard is exposed without a login.", _dashboards(state)),
    ]
