"""The words for what the scheduler finds in a Workload's way."""

from collections.abc import Iterator

from raykueue.analysis.explanation import EDIT, WATCH, Explanation
from raykueue.analysis.messages import cause_in
from raykueue.analysis.queues import explain_queue
from raykueue.causes import Cause, Verdict
from raykueue.kueue.cluster_queues import NEVER, ClusterQueue
from raykueue.kueue.flavors import ResourceFlavor, describe_taint, untolerated_taint
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import Workload
from raykueue.quantity import readable_amount
from raykueue.scheduler.forecast import Forecast, Start
from raykueue.scheduler.obstacles import Obstacle, Shortfall
from raykueue.state.cluster_state import ClusterState
from raykueue.text import listed


def explain(state: ClusterState, workload: Workload, obstacle: Obstacle) -> Explanation:
    cause, name = obstacle.cause, state.cluster_queue_name(workload)
    if obstacle.pod_set:
        message = _unsuitable(state, state.cluster_queues[name], obstacle.pod_set, obstacle)
        step = WATCH if cause.verdict == Verdict.WAIT else EDIT
        return Explanation(cause, message, step, obstacle.shortfall)
    if cause == Cause.INVALID_RESOURCES:
        return Explanation(cause, f"Kueue will not admit {'; '.join(obstacle.details)}.", EDIT)
    if cause == Cause.BLOCKED_BY_QUEUE_HEAD:
        return _blocked(name, obstacle.blocker)
    if cause == Cause.REQUEUE_BACKOFF:
        why = workload.eviction.message.rstrip(".") if workload.eviction else "no reason given"
        until = f"{workload.backs_off_until(state.taken_at):%Y-%m-%d %H:%M:%S %Z}"
        message = f"It was evicted ({why}), and stays out of the queue until {until}"
        return Explanation(cause, f"{message}, for retry {workload.retries}.", WATCH)
    return explain_queue(state, workload.namespace, workload.queue, obstacle)


def caveats(state: ClusterState, workload: Workload, forecast: Forecast) -> Iterator[str]:
    """What is not modelled and could change the answer. Nothing changes `never`."""
    queue = state.cluster_queues.get(state.cluster_queue_name(workload))
    if not queue or not forecast.flavors:
        return
    if forecast.start == Start.WAIT and set(queue.preemption) != {NEVER}:
        yield f"ClusterQueue {queue.name} allows preemption, so it may start sooner."
    if queue.admission_checks:
        yield f"It must also pass the admission checks {listed(queue.admission_checks)}."
    used = sorted({flavor for chosen in forecast.flavors.values() for flavor in chosen.values()})
    if placed := [name for name in used if name in state.flavors and state.flavors[name].topology]:
        yield f"Flavor {listed(placed)} is topology-aware, so the pods must also fit its nodes."
    if queue.strict_fifo and queue.pending and not workload.uid:
        yield f"ClusterQueue {queue.name} is StrictFIFO, and work ahead in it starts first."


def _blocked(queue: str, head: Workload | None) -> Explanation:
    message = f"ClusterQueue {queue} is StrictFIFO, so nothing starts before its head, "
    message += f"{head.owner}." if head else "which you may not see."
    blocked = Explanation(
        Cause.BLOCKED_BY_QUEUE_HEAD, message, WATCH, None, head.owner.name if head else None
    )
    if head and (stuck := cause_in(head.message, ())) and stuck.verdict != Verdict.WAIT:
        message += f" That one cannot start as it is ({stuck.cause}), so it has to change or go."
        return blocked._replace(
            message=message, step=("describe", *head.target), other_verdict=Verdict.ASK_ADMIN
        )
    return blocked


def _unsuitable(
    state: ClusterState, queue: ClusterQueue, pod_set: PodSet, obstacle: Obstacle
) -> str:
    flavor = state.flavors.get(obstacle.flavor) or ResourceFlavor(obstacle.flavor)
    if obstacle.shortfall:
        return _short_of_quota(queue.name, obstacle.cause, pod_set, obstacle.shortfall)
    if obstacle.cause == Cause.UNTOLERATED_TAINT:
        taint = describe_taint(untolerated_taint(pod_set.spec, flavor) or {})
        return (
            f"Pod set {pod_set.name} does not tolerate the taint {taint} of flavor "
            f"{flavor.name}. Add that toleration."
        )
    if obstacle.cause == Cause.NODE_AFFINITY_MISMATCH:
        labels = listed(f"{key}={value}" for key, value in flavor.node_labels.items())
        return (
            f"The node selector or affinity of pod set {pod_set.name} matches no flavor of "
            f"ClusterQueue {queue.name}. Flavor {flavor.name} has {labels}."
        )
    covered = listed(sorted(name for group in queue.groups for name in group.resources))
    return (
        f"Pod set {pod_set.name} requests {obstacle.resource}, for which ClusterQueue "
        f"{queue.name} has no quota. It covers {covered or 'nothing'}."
    )


def _short_of_quota(queue: str, cause: Cause, pod_set: PodSet, shortfall: Shortfall) -> str:
    resource = shortfall.resource
    requested, available, maximum = (readable_amount(resource, each or 0) for each in shortfall[2:])
    needs = (
        f"It needs {requested} {resource} of flavor {shortfall.flavor}, and ClusterQueue {queue}"
    )
    if cause == Cause.WAITING_FOR_QUOTA:
        return f"{needs} has {available} available now, of at most {maximum}."
    message = f"{needs} can never have more than {maximum}, borrowing included."
    own = pod_set.usage.get(resource, pod_set.count)
    room = (shortfall.maximum or 0) - (shortfall.requested or 0) + own
    if own and (most := room * pod_set.count // own) > 0:
        message += f" That is room for {most} of the {pod_set.count} pods of {pod_set.name}."
    return message
