"""What running work is in whose way, and who may take what back."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from raykueue.forecast.forecaster import Forecaster
from raykueue.kueue.cluster_queues import NEVER
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.assigning.flavor_assigner import FlavorAssigner
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.cycle import Entry, Tournament
from raykueue.scheduler.obstacles import Obstacle


def must_end(snapshot: Snapshot, info: WorkloadInfo, obstacle: Obstacle) -> list[WorkloadInfo]:
    """Return running work whose end would make room, with none to spare.

    Other sets may do too.
    """
    lacking = FlavorResource(obstacle.flavor, obstacle.resource)

    def order(holder: WorkloadInfo) -> tuple[object, ...]:
        assert holder.admission
        usage = holder.admission.usage
        is_on_flavor = any(key.flavor == obstacle.flavor for key in usage)
        is_entitled = holder.queue is not info.queue and not holder.queue.borrowed(lacking)
        size = usage.get(lacking, 0) or sum(holder.admission.node_usage.values())
        # Nobody ends one replica to make room for another.
        is_its_own = holder.workload.owner == info.workload.owner
        return (
            not is_on_flavor,
            not holder.evicted,
            is_its_own,
            is_entitled,
            -size,
            holder.workload.owner,
        )

    def fits_without(leaving: Sequence[WorkloadInfo]) -> bool:
        with snapshot.without(leaving):
            return FlavorAssigner(snapshot, info, Against.FREE_QUOTA).best().mode == Mode.FIT

    holders = sorted(_holders_of_its_flavors(snapshot, info), key=order)
    counts = range(len(holders) + 1)
    enough = bisect_left(counts, True, key=lambda count: fits_without(holders[:count]))
    if enough > len(holders):
        return []
    needed = holders[:enough]
    # With all of those gone, each is brought back in turn, and stays if there is still room.
    for holder in needed:
        snapshot.refund(holder)
    for holder in needed[::-1]:
        snapshot.charge(holder)
        if fits_without([]):
            needed.remove(holder)
        else:
            snapshot.refund(holder)
    for holder in needed:
        snapshot.charge(holder)
    return needed


def served_next(forecaster: Forecaster, root: ResourceNode) -> dict[ResourceNode, WorkloadInfo]:
    """Gives, for each node with work waiting beneath it, the work that has the first claim."""
    snapshot = forecaster.snapshot
    heads = dict[ResourceNode, Entry]()
    waiting = forecaster.simulation.workloads.waiting_under(root)
    for info in sorted(waiting, key=snapshot.place_in_line):
        if info.queue not in heads and (entry := _entry_once_there_is_room(forecaster, info)):
            heads[info.queue] = entry
    fitting = [entry for entry in heads.values() if entry.assignment.mode == Mode.FIT]
    first = Tournament(snapshot, [*heads.values()]).winners | Tournament(snapshot, fitting).winners
    return {node: entry.info for node, entry in first.items()}


def borrowed_by(info: WorkloadInfo) -> list[FlavorResource]:
    """Return the resources it holds of which its queue borrows. Accelerators come first."""
    usage = info.admission.usage if info.admission else {}
    keys = (key for key, size in usage.items() if size and info.queue.borrowed(key))
    return sorted(keys, key=lambda key: ("/" not in key.resource, key))


def reclaimers(snapshot: Snapshot, info: WorkloadInfo) -> Iterator[QueueNode]:
    """Yield the queues whose policies and quota would let work of theirs preempt this."""
    keys = borrowed_by(info)
    for queue in info.queue.root.queues:
        if queue is info.queue or queue.spec.preemption.reclaim_within_cohort == NEVER:
            continue
        theirs = _apart(queue, info.queue)
        ours = _apart(info.queue, queue)
        if queue.is_active and any(
            key in queue.spec.quotas
            and all(node.borrowed(key) for node in ours)
            and (snapshot.preempts_while_borrowing(queue) or _lends(theirs, key))
            for key in keys
        ):
            yield queue


def _apart(node: ResourceNode, other: ResourceNode) -> list[ResourceNode]:
    """Return the node and its ancestors, below the Cohort that the two have in common."""
    shared = set(other.lineage())
    return [ancestor for ancestor in node.lineage() if ancestor not in shared]


def _lends(nodes: Sequence[ResourceNode], key: FlavorResource) -> bool:
    return any(node.usage.get(key, 0) < node.subtree.get(key, 0) for node in nodes)


def _holders_of_its_flavors(snapshot: Snapshot, info: WorkloadInfo) -> Iterator[WorkloadInfo]:
    flavors = set(info.queue.spec.flavors)
    replaced = snapshot.replaced_by(info)
    # Nodes are shared by every tree that lists their flavor.
    queues = snapshot.queues.values() if info.queue.has_topology else info.queue.root.queues
    for queue in queues:
        for holder in snapshot.holders_in(queue):
            usage = holder.admission.usage if holder.admission else {}
            if holder is not replaced and any(key.flavor in flavors for key in usage):
                yield holder


def _entry_once_there_is_room(forecaster: Forecaster, info: WorkloadInfo) -> Entry | None:
    if not forecaster.snapshot.sees_quota_of(info.queue):
        return None
    today = forecaster.assignments.alone(info, Against.FREE_QUOTA)
    if today.mode == Mode.FIT:
        return Entry(info, today)
    idle = forecaster.assignments.alone(info, Against.IDLE_CLUSTER)
    if idle.mode != Mode.FIT:
        return None
    heights = (info.queue.borrowing_height(key, size)[0] for key, size in idle.usage.items())
    return Entry(info, replace(idle, mode=Mode.NO_FIT, borrowing=max(heights, default=0)))
