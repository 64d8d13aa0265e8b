"""Why a Workload has no quota. Current state comes first, and Kueue's message second."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.causes import ASK_ADMIN, WAIT, WATCH, Cause
from kubectl_raykueue.diagnosis.messages import cause_in
from kubectl_raykueue.diagnosis.queues import admits_namespace, queue_problem
from kubectl_raykueue.diagnosis.quota import can_fit, explain, fit_in, invalid_resources
from kubectl_raykueue.diagnosis.unqueued import kueue_is_down, kueue_is_late
from kubectl_raykueue.lines import Lines
from kubectl_raykueue.work import Work
from raykueue import resources
from raykueue.kueue.fit import Fit
from raykueue.kueue.holders import Holder
from raykueue.kueue.pod_sets import PodSet, Template
from raykueue.kueue.workloads import Workload
from raykueue.objects import condition, created_at, dig, int_at, name_of, namespace_of, text_at

# What Kueue knows and we do not model. Its message is the only evidence of these.
_UNMODELLED = (
    "AdmissionGated",
    "WaitingForPodsReady",
    "WaitingForPreemption",
    "TopologyUnavailable",
    "TopologyMismatch",
)


def pod_sets_of(cluster: Cluster, workload: Workload) -> Sequence[PodSet]:
    namespace, templates = namespace_of(workload.obj), workload.templates()
    pod_sets = cluster.charge(namespace, templates)
    if _pricing_is_known(cluster, namespace, templates):
        return pod_sets
    seen = dig(condition(workload.obj, "QuotaReserved", "False"), "observedGeneration")
    is_fresh = seen is None or seen >= int_at(workload.obj, "metadata", "generation")
    reported = workload.reported_requests() if is_fresh else {}
    return [replace(each, usage=reported.get(each.name, each.usage)) for each in pod_sets]


def fit_of(cluster: Cluster, work: Work, pod_sets: Sequence[PodSet]) -> Fit | None:
    """None where too little can be seen to tell."""
    holder = cluster.cluster_queue(work.namespace, work.queue)
    if not (holder and work.waiting and pod_sets and can_fit(cluster, holder)):
        return None
    held = work.workload.held() if work.workload and work.workload is not work.waiting else None
    result = fit_in(cluster, holder, pod_sets, held)
    uncovered = result.obstacle and result.obstacle.cause == "ResourceNotCovered"
    # Kueue's configuration may exclude that resource.
    if uncovered and not cluster.kueue_config and not work.waiting.reported_requests():
        return None
    return result


def pending_cause(
    cluster: Cluster, lines: Lines, work: Work, workload: Workload, pod_sets: Sequence[PodSet]
) -> Cause:
    if cause := queue_problem(cluster, work.namespace, workload.queue) or invalid_resources(
        pod_sets
    ):
        return cause
    holder = cluster.cluster_queue(work.namespace, workload.queue)
    said = cause_in(workload.message, pod_sets) if workload.message else None
    if said and said.name in _ruled_out(cluster, work, holder):
        said = None
    if said and said.name in ("NamespaceNotSelected", "InvalidResources", "ClusterQueueInactive"):
        return said
    # With no message, Kueue may not have got as far as checking a selector that we cannot.
    may_enter = holder and (admits_namespace(cluster, holder, work.namespace) or said)
    result = fit_of(cluster, work, pod_sets) if may_enter else None
    obstacle = (
        explain(cluster, holder, result.obstacle) if holder and result and result.obstacle else None
    )
    if obstacle and obstacle.verdict != WAIT:
        return obstacle
    if said and said.verdict != WAIT and not result:
        return said
    if cause := kueue_is_down(cluster) or _backoff(cluster, workload):
        return cause
    if holder and may_enter and (cause := _blocked(cluster, lines, holder, workload)):
        return cause
    if said and (not result or (said.name in _UNMODELLED and not obstacle)):
        return said
    if obstacle:
        return (
            obstacle._replace(name=said.name)
            if said and said.name == "WaitingForPreemption"
            else obstacle
        )
    if workload.message and not cause_in(workload.message, pod_sets):
        return Cause(None, f"Kueue says: {workload.message}", _describe(workload))
    if result:
        return kueue_is_late(
            cluster, "It fits now, and Kueue has not admitted it", _last_news(workload)
        )
    return Cause(
        None,
        "It waits in its queue. Kueue has left no current message, and what would explain it is "
        "hidden from you. Kueue leaves none on work behind the head of a StrictFIFO queue, or on "
        "work shaped like some that has just failed to fit.",
        ("raykueue", "queued", "-n", work.namespace),
    )


def _pricing_is_known(cluster: Cluster, namespace: str, templates: Sequence[Template]) -> bool:
    containers = (each for template in templates for each in template.containers)
    is_explicit = all("cpu" in each.requests and "memory" in each.requests for each in containers)
    has_runtime = any(template.spec.get("runtimeClassName") for template in templates)
    return (
        cluster.kueue_config is not None
        and (is_explicit or cluster.sees(resources.LIMIT_RANGES, namespace))
        and (not has_runtime or cluster.sees(resources.RUNTIME_CLASSES))
    )


def _ruled_out(cluster: Cluster, work: Work, holder: Holder | None) -> set[str]:
    """Causes that what we can see has disproved, so that a message giving one is stale."""
    names = set()
    if queue := cluster.local_queue(work.namespace, work.queue):
        names |= {"LocalQueueMissing", "LocalQueueStopped"}
        if holder or condition(queue.obj, "Active"):
            names |= {"ClusterQueueMissing", "ClusterQueueStopped", "FlavorMissing"}
    if holder and cluster.sees_tree_of(holder):
        names.add("ClusterQueueInactive")
    if holder and admits_namespace(cluster, holder, work.namespace):
        names.add("NamespaceNotSelected")
    if cluster.sees(resources.LIMIT_RANGES, work.namespace):
        names.add("InvalidResources")
    return names


def _backoff(cluster: Cluster, workload: Workload) -> Cause | None:
    if not (until := workload.backs_off_until(cluster.now)):
        return None
    count = int_at(workload.obj, "status", "requeueState", "count", default=1)
    why = text_at(workload.eviction, "message").rstrip(".") or "no reason given"
    message = (
        f"It was evicted ({why}), and stays out of the queue until {until:%Y-%m-%d %H:%M:%S %Z}, "
        f"for retry {count}."
    )
    return Cause("RequeueBackoff", message, WATCH)


def _blocked(cluster: Cluster, lines: Lines, holder: Holder, workload: Workload) -> Cause | None:
    if not holder.strict_fifo or holder.orders_by_past_usage:
        return None
    line = lines.line(holder.name)
    # Kueue sets these aside, and they block nobody.
    in_play = (
        each
        for each in line.workloads
        if not each.backs_off_until(cluster.now)
        and not each.message.endswith("doesn't match ClusterQueue selector")
    )
    head = next(in_play, None)
    is_first = not head or _identity(head) == _identity(workload)
    message = f"ClusterQueue {holder.name} is StrictFIFO, so nothing starts before its head"
    if not line.whole:
        behind = not is_first or (lines.position(workload) or 1) > 1
        return (
            Cause("BlockedByQueueHead", f"{message}, which you may not see.", WATCH)
            if behind
            else None
        )
    if is_first or not head:
        return None
    namespace = namespace_of(head.obj)
    message += f", {head.owner_kind} {namespace}/{head.owner_name}."
    cause = Cause("BlockedByQueueHead", message, WATCH, blocked_by=head.owner_name)
    stuck = cause_in(head.message, ())
    if stuck and stuck.verdict != WAIT:
        message += f" That one cannot start as it is ({stuck.name}), so it has to change or go."
        return cause._replace(message=message, step=_describe(head), other_verdict=ASK_ADMIN)
    return cause


def _identity(workload: Workload) -> tuple[str, str]:
    return namespace_of(workload.obj), name_of(workload.obj)


def _describe(workload: Workload) -> tuple[str, ...]:
    namespace, name = _identity(workload)
    return "describe", f"{resources.WORKLOADS.full_name}/{name}", "-n", namespace


def _last_news(workload: Workload) -> datetime | None:
    """A Workload that Kueue has looked at says nothing of how long it has fitted."""
    return None if workload.message else created_at(workload.obj)
