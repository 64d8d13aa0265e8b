"""The words for what the scheduler finds in a Workload's way."""

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import DELETE, EDIT, WATCH, Explanation, merge_patch
from raykueue.diagnosis.queued.kueues_words import unmapped_in_words
from raykueue.diagnosis.queued.limits import rivals_in_words, short_of_quota
from raykueue.diagnosis.queued.other_flavors import with_unlisted_flavor
from raykueue.diagnosis.queued.queues import explain_queue
from raykueue.diagnosis.queued.topology import no_room
from raykueue.diagnosis.readers import Reader
from raykueue.k8s.objects import int_at, text_at
from raykueue.k8s.quantities import readable_amount
from raykueue.kinds.pods import is_gated
from raykueue.kueue.flavors import describe_taint, untolerated_taint
from raykueue.kueue.labels import MAX_EXECUTION_LABEL
from raykueue.kueue.messages import (
    cause_in,
    says_its_time_ran_out,
    says_only_that_it_was_deactivated,
)
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.obstacles import Obstacle
from raykueue.state.cluster_state import ClusterState
from raykueue.text import capitalised, listed, timestamp

_ANYONE = Reader()


def explain(
    snapshot: Snapshot, workload: Workload, obstacle: Obstacle, reader: Reader = _ANYONE
) -> Explanation:
    state = snapshot.state
    cause = obstacle.cause
    blocker = obstacle.blocker
    if obstacle.pod_set:
        queue = snapshot.queues[state.cluster_queue_name(workload)]
        return _does_not_fit(snapshot, queue, obstacle.pod_set, obstacle, reader)
    evicted = workload.eviction.message if workload.eviction else ""
    match cause:
        case Cause.INVALID_RESOURCES:
            return Explanation(cause, f"Kueue will not admit {'; '.join(obstacle.details)}.", EDIT)
        case Cause.DEVICE_CLASS_UNMAPPED:
            return Explanation(cause, unmapped_in_words(obstacle.details), state.kueue.edit_config)
        case Cause.BLOCKED_BY_QUEUE_HEAD:
            return _blocked(state, state.cluster_queue_name(workload), blocker)
        case Cause.DEACTIVATED if (
            workload.limit_reached or workload.reached_limit_at or says_its_time_ran_out(evicted)
        ):
            seconds = workload.limit_reached or workload.time_limit
            limit = f" of {seconds} seconds" if seconds else ""
            stopper = "raykueue-monitor" if workload.limit_reached else "Kueue"
            deadline = int_at(state.job(workload.owner), "spec", "activeDeadlineSeconds")
            too = "its activeDeadlineSeconds and " if 0 < deadline <= seconds else ""
            message = (
                f"{stopper} stopped it at its time limit{limit}. Raise {too}the label "
                f"{MAX_EXECUTION_LABEL} as far as its queue allows, and submit it again."
            )
            return Explanation(cause, message, DELETE, other_verdict=Verdict.CHANGE_JOB)
        case Cause.DEACTIVATED:
            message = (
                "Its Workload has been switched off (spec.active is false), so Kueue keeps it out "
                "of the queue."
            )
            if idle_since := workload.reclaimed_as_idle_since:
                message = (
                    f"Ray had run nothing since {timestamp(idle_since)}, so raykueue-monitor took "
                    "its quota back after its queue's idle timeout. Its pods are stopped, and the "
                    "RayCluster is kept. Switch its Workload on again to put it back in the queue."
                )
            if says_only_that_it_was_deactivated(evicted):
                evicted = ""
            step = merge_patch(*workload.target, change='{"spec":{"active":true}}')
            return Explanation(cause, f"{message} {evicted}".strip(), step)
        case Cause.REQUEUE_BACKOFF:
            until = f"{workload.backs_off_until(state.taken_at):%Y-%m-%d %H:%M:%S %Z}"
            message = (
                f"It was evicted ({evicted.rstrip('.') or 'no reason given'}), and stays out of "
                f"the queue until {until}, for retry {workload.past_retries or 1}."
            )
        case Cause.ADMISSION_GATED:
            message = (
                f"It is not in line until {workload.admission_gates} lifts its admission gate."
            )
        case Cause.ON_HOLD if workload.is_dropped:
            name = text_at(workload.owner_reference, "name")
            message = f"Kueue has evicted the pod {name}, and never queues the same pod again."
            pod = state.pods.get((workload.namespace, name))
            if pod and is_gated(pod) and not pod.is_deleting:
                message += " It had not started, and is left gated. Delete it."
                step = "delete", f"pod/{name}", "-n", workload.namespace
                return Explanation(cause, message, step, other_verdict=Verdict.CHANGE_JOB)
        case Cause.ON_HOLD:
            message = (
                "Its Workload is on hold, and is not in line until what owns it wants pods again."
            )
        case Cause.WAITING_FOR_PODS_READY:
            message = (
                "There is room for it, but Kueue admits one Workload at a time (blockAdmission), "
                f"and waits for the pods of {blocker and blocker.owner} to be ready."
            )
        case Cause.WAITING_FOR_QUOTA if blocker:
            message = f"{capitalised(blocker.owner)} is served first, and leaves too little for it."
        case Cause.WAITING_FOR_QUOTA:
            message = (
                "Kueue has set it aside after a failed attempt, and tries it again when quota "
                "next comes free in its cohort."
            )
        case _:
            return explain_queue(state, workload.namespace, workload.queue, obstacle)
    return Explanation(cause, message, WATCH)


def on_flavor(snapshot: Snapshot, obstacle: Obstacle) -> str:
    flavor = snapshot.state.flavor(obstacle.flavor)
    pod_set = obstacle.pod_set
    assert pod_set
    if shortfall := obstacle.shortfall:
        needs, free, most = (
            readable_amount(shortfall.resource, amount or 0) for amount in shortfall[2:]
        )
        has = (
            f"{free} free"
            if obstacle.cause == Cause.WAITING_FOR_QUOTA
            else f"never more than {most}"
        )
        shared = f" with {rivals_in_words(obstacle)}" if obstacle.rivals else ""
        return f"needs {needs} {shortfall.resource}{shared}, and has {has}"
    match obstacle.cause:
        case Cause.UNTOLERATED_TAINT:
            taint = describe_taint(untolerated_taint(pod_set.spec, flavor) or {})
            return f"{pod_set.name} does not tolerate {taint}"
        case Cause.NODE_AFFINITY_MISMATCH:
            return f"the node selector or affinity of {pod_set.name} rules it out"
        case Cause.TOPOLOGY_UNAVAILABLE:
            return (
                f"its nodes have room for {obstacle.room} of the {pod_set.count} pods of "
                f"{pod_set.name}"
            )
    return f"its topology does not suit {pod_set.name}"


def _blocked(state: ClusterState, queue: str, head: Workload | None) -> Explanation:
    theirs = state.cluster_queue_name(head) if head else queue
    if head and theirs != queue:
        message = (
            f"There is idle quota to borrow, but Kueue keeps it for {head.owner}, which is first "
            f"in line in ClusterQueue {theirs} and cannot start yet."
        )
    elif head and not state.cluster_queues[queue].strict_fifo:
        message = (
            f"Kueue keeps trying {head.owner}, which is first in line in ClusterQueue {queue}."
        )
    else:
        message = f"ClusterQueue {queue} starts work strictly in order (StrictFIFO), and "
        message += f"{head.owner} is first in line." if head else "other work is first in line."
    blocked = Explanation(
        Cause.BLOCKED_BY_QUEUE_HEAD, message, WATCH, None, head.owner.name if head else None
    )
    if head and (stuck := cause_in(head.message)) and stuck.verdict != Verdict.WAIT:
        message += f" That one cannot start as it is ({stuck}), so it has to change or go."
        return blocked._replace(
            message=message, step=("describe", *head.target), other_verdict=Verdict.ASK_ADMIN
        )
    return blocked


def _does_not_fit(
    snapshot: Snapshot, queue: QueueNode, pod_set: PodSet, obstacle: Obstacle, reader: Reader
) -> Explanation:
    cause = obstacle.cause
    if cause == Cause.TOPOLOGY_UNAVAILABLE:
        return no_room(snapshot, pod_set, obstacle, reader)
    message = _unsuitable(snapshot, queue, pod_set, obstacle)
    step = WATCH if cause.verdict == Verdict.WAIT else EDIT
    found = Explanation(cause, message, step, obstacle.shortfall)
    return with_unlisted_flavor(snapshot, queue, pod_set, obstacle, found)


def _unsuitable(snapshot: Snapshot, queue: QueueNode, pod_set: PodSet, obstacle: Obstacle) -> str:
    flavor = snapshot.state.flavor(obstacle.flavor)
    request = pod_set.topology
    if obstacle.shortfall:
        lead = f"{capitalised(obstacle.blocker.owner)} starts first. " if obstacle.blocker else ""
        return lead + short_of_quota(snapshot, queue, obstacle)
    if obstacle.cause == Cause.TOPOLOGY_MISMATCH:
        if not obstacle.flavor:
            has = f"would get {listed(obstacle.details)}" if obstacle.details else "would get none"
            return (
                f"Kueue places pod set {pod_set.name} on the nodes of one topology-aware flavor, "
                f"and by its requests it {has}."
            )
        if not request:
            return (
                f"Flavor {flavor.name} is only for pods that ask for a topology, and pod "
                f"set {pod_set.name} does not."
            )
        levels = listed(snapshot.topologies.levels_of(flavor))
        asked = listed(request.levels) or "placement"
        return (
            f"Pod set {pod_set.name} asks for topology {asked}, and flavor "
            f"{flavor.name} has {f'the levels {levels}' if levels else 'no topology'}."
        )
    if obstacle.cause == Cause.UNTOLERATED_TAINT:
        taint = describe_taint(untolerated_taint(pod_set.spec, flavor) or {})
        return (
            f"The nodes of flavor {flavor.name} have the taint {taint}, and the pods of pod set "
            f"{pod_set.name} do not tolerate it. Add that toleration."
        )
    if obstacle.cause == Cause.NODE_AFFINITY_MISMATCH:
        labels = listed(f"{key}={value}" for key, value in flavor.node_labels.items())
        return (
            f"The node selector or affinity of pod set {pod_set.name} matches no flavor of "
            f"ClusterQueue {queue.name}. Flavor {flavor.name} has {labels}."
        )
    covered = listed(sorted(queue.spec.covered))
    return (
        f"Pod set {pod_set.name} requests {obstacle.resource}, for which ClusterQueue "
        f"{queue.name} has no quota. It covers {covered or 'nothing'}."
    )
