"""Kueue's second placement of work that has its quota: once its nodes come, or when one fails."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor
from raykueue.kueue.pod_sets import PodSet, scaled
from raykueue.kueue.topologies import Placement, Slice, TopologyRequest
from raykueue.scheduler.assigning.node_placement import grouped_requests
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.topology.topologies import Request
from raykueue.state.admission_checks import sends_elsewhere


def second_pass(snapshot: Snapshot, holder: WorkloadInfo) -> bool:
    """Move the holder's pods where Kueue would. Return False if Kueue would evict it."""
    if not holder.queue.has_topology:
        return True
    features = snapshot.state.kueue.features
    workload = holder.workload
    if workload.unhealthy_nodes and features.has(Feature.TAS_REPLACES_NODES):
        is_replaced = replace_node(snapshot, holder, holder.workload.unhealthy_nodes[0]) is not None
        return is_replaced or not features.has(Feature.TAS_FAILS_FAST)
    if not (workload.unready_checks or sends_elsewhere(snapshot.state, holder.queue.name)):
        delayed = [
            (pod_set, flavor)
            for pod_set, flavor in _on_topologies(snapshot, holder)
            if workload.assignments[pod_set.name].is_delayed
        ]
        for request in grouped_requests(delayed):
            _place(snapshot, holder, request)
    return True


def replace_node(snapshot: Snapshot, holder: WorkloadInfo, node: str) -> list[str] | None:
    """Return the nodes that take its pods from that one, or None if there are none."""
    assert holder.admission
    lost = (node,)
    nodes: list[str] = []
    for pod_set, flavor in _on_topologies(snapshot, holder):
        staying = dict(holder.admission.placements.get(pod_set.name, {}))
        if not (pods := staying.pop(lost, 0)):
            continue
        request = _replacement(snapshot, flavor, scaled(pod_set, pods), staying)
        if not (request and (placed := _place(snapshot, holder, request))):
            return None
        nodes += (name[-1] for name in placed[pod_set.name])
    return nodes


def _on_topologies(snapshot: Snapshot, holder: WorkloadInfo) -> list[tuple[PodSet, ResourceFlavor]]:
    assignments = holder.workload.assignments
    return [
        (pod_set, flavor)
        for pod_set in holder.pod_sets
        if pod_set.count and pod_set.name in assignments
        for flavor in map(snapshot.state.flavor, set(assignments[pod_set.name].flavors.values()))
        if snapshot.topologies.can_place_on(flavor)
        and snapshot.topologies.suits(flavor, pod_set.topology or TopologyRequest())
    ]


def _replacement(
    snapshot: Snapshot, flavor: ResourceFlavor, lost: PodSet, staying: Placement
) -> Request | None:
    # The pods have to stay in the domain that was required, and to make their slice whole.
    tree = snapshot.topologies.tree(flavor)
    if not staying.keys() <= tree.leaves.keys():
        return None
    asked = lost.topology or TopologyRequest()
    counts = {tree.leaves[name].values: pods for name, pods in staying.items()}
    if broken := [layer for layer in asked.slices if lost.count % layer.size]:
        within = _with_broken_slice(counts, tree.labels.index(broken[-1].level), broken[-1], lost)
        whole = [layer for layer in asked.slices if layer not in broken][-1:]
        if within:
            lost = replace(lost, topology=asked._replace(slices=tuple(whole)))
        return Request(flavor, lost, within=within)
    if asked.required and counts:
        return Request(
            flavor, lost, within=next(iter(counts))[: tree.labels.index(asked.level) + 1]
        )
    return Request(flavor, lost)


def _with_broken_slice(
    counts: Mapping[tuple[str, ...], int], level: int, layer: Slice, lost: PodSet
) -> tuple[str, ...]:
    by_domain = Counter[tuple[str, ...]]()
    for values, pods in counts.items():
        by_domain[values[: level + 1]] += pods
    short = (values for values, pods in by_domain.items() if (pods + lost.count) % layer.size == 0)
    return next(short, ())


def _place(
    snapshot: Snapshot, holder: WorkloadInfo, request: Request
) -> dict[str, Placement] | None:
    topologies = snapshot.topologies
    placed = topologies.place(request, {}, as_if_empty=False)
    if isinstance(placed, int) or not holder.admission:
        return None
    usage = Counter(holder.admission.node_usage)
    for pod_set in filter(None, [request.workers, request.leader]):
        added = topologies.usage_of(request.flavor.name, placed[pod_set.name], pod_set.per_pod)
        topologies.take(added)
        usage.update(added)
    holder.admission = holder.admission._replace(node_usage=usage)
    snapshot.generation += 1
    return placed
