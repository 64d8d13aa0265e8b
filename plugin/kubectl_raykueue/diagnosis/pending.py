"""Why a Workload has no quota. Current state comes first, and Kueue's message second."""

from collections.abc import Hashable
from itertools import takewhile
from typing import NamedTuple

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.causes import ASK_ADMIN, WAIT, WATCH, Cause
from kubectl_raykueue.diagnosis.messages import cause_in
from kubectl_raykueue.diagnosis.queues import admits_namespace, queue_problem
from kubectl_raykueue.diagnosis.quota import explain, invalid_resources
from kubectl_raykueue.diagnosis.sizing import Size, Sizer
from kubectl_raykueue.diagnosis.unqueued import kueue_is_down, kueue_is_late
from kubectl_raykueue.lines import Lines
from kubectl_raykueue.work import Work
from raykueue import resources
from raykueue.kueue.holders import Holder
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import Workload
from raykueue.objects import condition, created_at, int_at, namespace_of, namespaced_name, text_at

# What Kueue knows and we do not model. Its message is the only evidence of these.
_UNMODELLED = (
    "AdmissionGated",
    "WaitingForPodsReady",
    "WaitingForPreemption",
    "TopologyUnavailable",
    "TopologyMismatch",
)
_BEFORE_FLAVORS = ("NamespaceNotSelected", "InvalidResources", "ClusterQueueInactive")
_NO_EVIDENCE = (
    "It waits in its queue. Kueue has left no current message, and what would explain it is "
    "hidden from you. Kueue leaves none on work behind the head of a StrictFIFO queue, or on "
    "work shaped like some that has just failed to fit."
)


class _Evidence(NamedTuple):
    """All that is the same for Workloads of one queue, shape and message."""

    # What stays in the way however long it waits.
    lasting: Cause | None = None
    # Known to admit the namespace.
    holder: Holder | None = None
    # Why it waits, once nothing about this one Workload explains it.
    passing: Cause | None = None
    fits: bool = False


class PendingCauses:
    def __init__(self, cluster: Cluster, lines: Lines, sizer: Sizer) -> None:
        self._cluster = cluster
        self._lines = lines
        self._sizer = sizer
        self._evidence: dict[Hashable, _Evidence] = {}

    def cause(self, work: Work, workload: Workload, size: Size) -> Cause:
        cluster, is_scale_up = self._cluster, workload is not work.workload
        key = work if is_scale_up else (id(size), workload.queue, workload.message)
        if key not in self._evidence:
            self._evidence[key] = self._gather(work, workload, size)
        lasting, holder, passing, fits = self._evidence[key]
        if cause := (
            _ignored_move(work, workload)
            or lasting
            or kueue_is_down(cluster)
            or _backoff(cluster, workload)
            or (holder and _blocked(cluster, self._lines, holder, workload))
            or passing
        ):
            return cause
        if workload.message and not cause_in(workload.message, ()):
            return Cause(None, f"Kueue says: {workload.message}", ("describe", *_target(workload)))
        if fits:
            # A message shows that it did not always fit, and not for how long it has.
            since = None if workload.message else created_at(workload.obj)
            return kueue_is_late(cluster, "It fits now, and Kueue has not admitted it", since)
        return Cause(None, _NO_EVIDENCE, ("raykueue", "queued", "-n", work.namespace))

    def _gather(self, work: Work, workload: Workload, size: Size) -> _Evidence:
        cluster, namespace = self._cluster, work.namespace
        problem = queue_problem(cluster, namespace, workload.queue)
        if cause := problem or invalid_resources(size.pod_sets):
            return _Evidence(cause)
        holder = cluster.cluster_queue(namespace, workload.queue)
        said = cause_in(workload.message, size.pod_sets)
        if said and said.name in _ruled_out(cluster, work, holder):
            said = None
        if said and said.name in _BEFORE_FLAVORS:
            return _Evidence(said)
        # With no message, Kueue may not have got as far as checking a selector that we cannot.
        if holder and not (said or admits_namespace(cluster, holder, namespace)):
            holder = None
        if not (holder and (fit := self._sizer.fit(work, size))):
            cause = said
        elif not fit.obstacle:
            cause = said if said and said.name in _UNMODELLED else None
            if not cause:
                return _Evidence(None, holder, None, fits=True)
        else:
            cause = explain(cluster, holder, fit.obstacle)
            if fit.when == "wait" and said and said.name == "WaitingForPreemption":
                cause = cause._replace(name=said.name)
        is_lasting = cause and cause.verdict != WAIT
        return _Evidence(cause) if is_lasting else _Evidence(None, holder, cause)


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


def _ignored_move(work: Work, workload: Workload) -> Cause | None:
    """Kueue's reconciler returns early for an evicted Workload, before it compares queues."""
    wanted = queue_of(work.obj)
    if not (wanted and wanted != workload.queue and workload.eviction):
        return None
    message = (
        f"Its label names queue {wanted}, but its Workload stays in {workload.queue}: Kueue does "
        "not move one that has been evicted. Submit it again, or delete the Workload, and Kueue "
        "makes a new one."
    )
    return Cause("QueueChangeIgnored", message, ("delete", *_target(workload)))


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
    own = namespaced_name(workload.obj)
    ahead = takewhile(lambda each: namespaced_name(each.obj) != own, line.workloads)
    head = next((each for each in ahead if not _is_set_aside(cluster, each)), None)
    message = f"ClusterQueue {holder.name} is StrictFIFO, so nothing starts before its head"
    if not line.whole and (head or (lines.position(workload) or 1) > 1):
        return Cause("BlockedByQueueHead", f"{message}, which you may not see.", WATCH)
    if not head:
        return None
    namespace = namespace_of(head.obj)
    message += f", {head.owner_kind} {namespace}/{head.owner_name}."
    cause = Cause("BlockedByQueueHead", message, WATCH, blocked_by=head.owner_name)
    stuck = cause_in(head.message, ())
    if stuck and stuck.verdict != WAIT:
        message += f" That one cannot start as it is ({stuck.name}), so it has to change or go."
        return cause._replace(
            message=message, step=("describe", *_target(head)), other_verdict=ASK_ADMIN
        )
    return cause


def _is_set_aside(cluster: Cluster, workload: Workload) -> bool:
    """Such work keeps its position, and blocks nobody."""
    is_shut_out = workload.message.endswith("doesn't match ClusterQueue selector")
    return is_shut_out or workload.backs_off_until(cluster.now) is not None


def _target(workload: Workload) -> tuple[str, ...]:
    namespace, name = namespaced_name(workload.obj)
    return f"{resources.WORKLOADS.full_name}/{name}", "-n", namespace
