"""Whom waiting work evicts or why it cannot, and what the risk to running work is."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from raykueue.forecast.contention import borrowed_by, reclaimers
from raykueue.forecast.forecaster import Forecaster, Victim
from raykueue.k8s.quantities import readable_amount, readable_amounts
from raykueue.kueue.cluster_queues import NEVER, Policy
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.events import EventType
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.preemption.search import Reason, policy_allows
from raykueue.text import listed

REASONS: dict[str, str] = {
    Reason.IN_CLUSTER_QUEUE: "it ranks lower in the same ClusterQueue",
    Reason.RECLAMATION: "it runs on borrowed quota",
    Reason.FAIR_SHARING: "its queue has more than its fair share",
    Reason.RECLAIM_WHILE_BORROWING: "it runs on borrowed quota at a lower priority",
    "ClusterQueueStopped": "its ClusterQueue is stopped",
    "LocalQueueStopped": "its LocalQueue is stopped",
    "OutOfSync": "its pods have changed",
}


class Risk(NamedTuple):
    borrowed: dict[FlavorResource, int]
    reclaimers: list[QueueNode]
    # Waiting work that preempts it.
    threats: list[Workload]
    message: str


def victims_in_words(victims: Iterable[Victim]) -> str:
    named = (f"{victim.workload.owner} ({REASONS[victim.reason]})" for victim in victims)
    # Each replica of a Deployment is a victim.
    return listed(dict.fromkeys(named))


def why_not_preempt(forecaster: Forecaster, info: WorkloadInfo, obstacle: Obstacle) -> str | None:
    """Explain for work that waits for quota or nodes, unless others' work is hidden."""
    queue, snapshot = info.queue, forecaster.snapshot
    if not queue.spec.preemption.is_on:
        return f"It cannot preempt other work: ClusterQueue {queue.name} has no preemption policy."
    if not snapshot.sees_work_under(queue.root):
        return None
    if victims := forecaster.alone(info.workload).victims:
        return (
            f"It could preempt {victims_in_words(victims)}, but Kueue does not get to it, or has "
            "set it aside until quota next comes free in its cohort."
        )
    if obstacle.crowd:
        return "It cannot preempt for that room: Kueue frees nodes only of pods that it placed."
    if obstacle.rivals and obstacle.pod_set:
        return (
            "It cannot preempt: Kueue looks for victims only once every pod set has a flavor, and "
            f"{listed(rival.name for rival in obstacle.rivals)} leaves none for "
            f"{obstacle.pod_set.name}."
        )
    key = FlavorResource(obstacle.flavor, obstacle.resource)
    shortfall = obstacle.shortfall
    nominal = readable_amount(key.resource, queue.quota(key).nominal)
    is_barred = forecaster.assignments.alone(info, Against.FREE_QUOTA).mode == Mode.NO_FIT
    is_over = shortfall and (shortfall.requested or 0) > queue.quota(key).nominal
    if is_barred and is_over and queue.parent and not snapshot.preempts_while_borrowing(queue):
        return (
            f"It cannot preempt: it needs more than the {nominal} {key.resource} that "
            f"ClusterQueue {queue.name} owns, and that queue may not preempt in "
            f"order to borrow."
        )
    reasons = [_in_own_queue(snapshot, info, key), _in_cohort(forecaster, info, obstacle)]
    return f"It cannot preempt. {' '.join(filter(None, reasons))}"


def risk_to(forecaster: Forecaster, info: WorkloadInfo) -> Risk | None:
    queue, snapshot = info.queue, forecaster.snapshot
    if not snapshot.sees_quota_of(queue) or queue.cycle:
        return None
    borrowed = {key: queue.borrowed(key) for key in borrowed_by(info)}
    takers = list(reclaimers(snapshot, info))
    will, could = _threats(forecaster, info) if takers or queue.spec.preemption.is_on else ([], [])
    if not (borrowed or will or could):
        return None
    sentences = list(_borrowing(info, borrowed, takers))
    if will:
        sentences.append(f"{will[0].owner} is waiting, and Kueue will preempt this for it.")
    elif could:
        sentences.append(
            f"{could[0].owner} is waiting, and would preempt this when Kueue next tries it."
        )
    elif takers and snapshot.sees_work_under(queue.root):
        sentences.append(
            "Nothing that waits would preempt it yet, though that can change as other work ends."
        )
    elif takers:
        sentences.append("Other Workloads are hidden, so whether one is about to is not known.")
    return Risk(borrowed, takers, will or could, " ".join(sentences))


def _threats(forecaster: Forecaster, info: WorkloadInfo) -> tuple[list[Workload], list[Workload]]:
    """Return the work that preempts it now, and the work that would if Kueue tried it."""
    simulation, root = forecaster.simulation, info.queue.root
    events = forecaster.outlook(root).simulation.log.involving(info.workload)
    will = [
        event.by
        for event in events
        if event.type == EventType.PREEMPTED and event.workload is info.workload and event.by
    ]
    could = (
        waiting.workload
        for waiting in simulation.workloads.waiting_under(root)
        if policy_allows(waiting, info)
        and any(target.victim is info for target in simulation.assignments.alone(waiting).targets)
    )
    return list(dict.fromkeys(will)), [] if will else list(could)


def _borrowing(
    info: WorkloadInfo, borrowed: dict[FlavorResource, int], takers: Sequence[QueueNode]
) -> Iterator[str]:
    if not borrowed:
        return
    by_flavor: dict[str, dict[str, int]] = {}
    for (flavor, resource), size in borrowed.items():
        by_flavor.setdefault(flavor, {})[resource] = size
    amounts = ", and ".join(
        f"{readable_amounts(amounts)} of flavor {name}" for name, amounts in by_flavor.items()
    )
    yield f"It runs on borrowed quota: ClusterQueue {info.queue.name} borrows {amounts}."
    if not takers:
        yield "No queue can take that back."
        return
    names = [
        taker.name
        if taker.spec.preemption.reclaim_within_cohort == Policy.ANY
        else f"{taker.name} (for work of priority above {info.priority})"
        for taker in takers
    ]
    yield f"That can be taken back by ClusterQueue {listed(names)}."


def _holders(
    snapshot: Snapshot, queues: Iterable[QueueNode], key: FlavorResource
) -> list[WorkloadInfo]:
    """Return all the work on the flavor if no resource is named, as when nodes are full."""
    return [
        info
        for queue in queues
        for info in snapshot.holders_in(queue)
        if info.admission
        and any(
            size and held.flavor == key.flavor and key.resource in ("", held.resource)
            for held, size in info.admission.usage.items()
        )
    ]


def _in_own_queue(snapshot: Snapshot, info: WorkloadInfo, key: FlavorResource) -> str:
    queue = info.queue
    holders = _holders(snapshot, [info.queue], key)
    if not holders:
        return f"Nothing in ClusterQueue {queue.name} holds what it lacks."
    if queue.spec.preemption.within_cluster_queue == NEVER:
        return f"ClusterQueue {queue.name} does not preempt its own work (withinClusterQueue)."
    if not any(policy_allows(info, holder) for holder in holders):
        return f"Nothing in its way in ClusterQueue {queue.name} has a lower priority than it."
    return f"What ranks lower in ClusterQueue {queue.name} would not make enough room."


def _in_cohort(forecaster: Forecaster, info: WorkloadInfo, obstacle: Obstacle) -> str:
    queue = info.queue
    key = FlavorResource(obstacle.flavor, obstacle.resource)
    if not queue.parent:
        return ""
    borrowers = (
        other
        for other in queue.root.queues
        if other is not queue
        and any(
            other.borrowed(held)
            for held in other.usage
            if held.flavor == key.flavor and key.resource in ("", held.resource)
        )
    )
    if not (holders := _holders(forecaster.snapshot, borrowers, key)):
        return "No other queue borrows what it lacks, and work within its own quota is safe."
    if queue.spec.preemption.reclaim_within_cohort == NEVER:
        return "It may not take quota back from queues that borrow (reclaimWithinCohort)."
    if not any(policy_allows(info, holder) for holder in holders):
        return f"No work on borrowed quota has a priority lower than {info.priority}."
    wanted = (obstacle.shortfall.requested or 0) if obstacle.shortfall else 0
    if queue.usage.get(key, 0) + wanted <= queue.quota(key).nominal:
        return "The work on borrowed quota that it may evict would not make enough room."
    if forecaster.state.fair_sharing:
        return "It would be borrowing too, and no fairer share-out makes room for it."
    if queue.spec.preemption.borrow_within_cohort == NEVER:
        return "It would be borrowing too, and may not preempt for that (borrowWithinCohort)."
    return "It would be borrowing too, and borrowWithinCohort lets it evict too little."
