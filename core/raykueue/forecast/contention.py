"""Between waiting and running work: what is in whose way, and who may take what back."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.flavor_assigner import Against, FlavorAssigner, Mode
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import WorkloadInfo


def must_end(snapshot: Snapshot, info: WorkloadInfo, obstacle: Obstacle) -> list[WorkloadInfo]:
    """Running work whose end would make room, with none to spare. Other sets may do too."""
    own, lacking = info.queue, FlavorResource(obstacle.flavor, obstacle.resource)
    flavors = set(own.spec.flavors)

    def order(each: WorkloadInfo) -> tuple[object, ...]:
        assert each.admission
        usage = each.admission.usage
        on_flavor = any(key.flavor == obstacle.flavor for key in usage)
        is_entitled = each.queue is not own and not each.queue.borrowed(lacking)
        size = usage.get(lacking, 0) or sum(each.admission.node_usage.values())
        return not on_flavor, not each.evicted, is_entitled, -size, each.workload.owner

    def fits_without(leaving: Sequence[WorkloadInfo]) -> bool:
        with snapshot.without(leaving):
            return FlavorAssigner(snapshot, info, Against.FREE_QUOTA).best().mode == Mode.FIT

    # Nodes are shared by every tree that lists their flavor.
    queues = snapshot.queues.values() if own.has_topology else own.root.queues
    running = sorted(
        (
            each
            for queue in queues
            for each in queue.workloads.values()
            if each.admission
            and each is not info.replaces
            and any(key.flavor in flavors for key in each.admission.usage)
        ),
        key=order,
    )
    enough = bisect_left(range(len(running) + 1), True, key=lambda n: fits_without(running[:n]))
    if enough > len(running):
        return []
    needed = running[:enough]
    for each in needed:
        snapshot.charge(each, -1)
    for each in needed[::-1]:
        snapshot.charge(each)
        if fits_without([]):
            needed.remove(each)
        else:
            snapshot.charge(each, -1)
    for each in needed:
        snapshot.charge(each)
    return needed


def borrowed_by(info: WorkloadInfo) -> list[FlavorResource]:
    """What it holds of which its queue uses more than its own quota. Accelerators come first."""
    usage = info.admission.usage if info.admission else {}
    keys = (key for key, size in usage.items() if size and info.queue.borrowed(key))
    return sorted(keys, key=lambda key: ("/" not in key.resource, key))


def reclaimers(snapshot: Snapshot, info: WorkloadInfo) -> Iterator[QueueNode]:
    """The queues whose policies and quota would let work of theirs preempt this."""
    keys = borrowed_by(info)
    for queue in info.queue.root.queues:
        if queue is info.queue or queue.spec.preemption.reclaim_within_cohort == NEVER:
            continue
        theirs, ours = _apart(queue, info.queue), _apart(info.queue, queue)
        if queue.is_active and any(
            key in queue.spec.quotas
            and all(node.borrowed(key) for node in ours)
            and (snapshot.preempts_while_borrowing(queue) or _lends(theirs, key))
            for key in keys
        ):
            yield queue


def _apart(node: ResourceNode, other: ResourceNode) -> list[ResourceNode]:
    """It and its ancestors, below the Cohort that the two have in common."""
    shared = set(other.lineage())
    return [each for each in node.lineage() if each not in shared]


def _lends(nodes: Sequence[ResourceNode], key: FlavorResource) -> bool:
    return any(each.usage.get(key, 0) < each.subtree.get(key, 0) for each in nodes)
