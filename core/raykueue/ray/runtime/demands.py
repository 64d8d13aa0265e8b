"""What waits in Ray for something that its cluster can never give.

Each test is one that every placement has to pass. So a demand may be missed, but none is blamed
that could be met.
"""

import math
from collections.abc import Sequence

from raykueue.k8s.objects import Obj
from raykueue.ray.footprint import autoscales
from raykueue.ray.runtime import selectors
from raykueue.ray.runtime.logical_resources import (
    Demand,
    Offer,
    in_units,
    in_words,
    offers_of,
    why_no_pod_has,
)
from raykueue.ray.runtime.report import PlacementGroup, RayReport, Shape
from raykueue.ray.status import wanted_workers
from raykueue.text import counted, listed

# Ray counts in ten-thousandths.
_DIGITS = 4
_REPLICA = "ServeReplica:"


def unmet_demand(cluster: Obj, report: RayReport) -> str | None:
    """Return a sentence, with no full stop, about the first such demand."""
    if not (offers := _possible_nodes(cluster, report.nodes)):
        return None
    for shape in report.demands:
        if lack := why_no_pod_has(offers, shape.resources):
            return f"{_asker(shape)} asks for {lack}"
    for group in report.pending_groups:
        if lack := _why_no_placement(offers, group):
            bundles = listed(
                f"{counted(shape.number, 'bundle')} of {in_words(shape.resources)}"
                for shape in group.bundles
            )
            strategy = f" ({group.strategy})" if group.strategy else ""
            return f"A placement group{strategy} of {bundles} {lack}"
    return None


def unmet_selector(cluster: Obj, report: RayReport) -> str | None:
    """Return a sentence, with no full stop, about the first label selector that no pod meets."""
    if not (offers := _possible_nodes(cluster, report.nodes)):
        return None
    # A node can have labels that its spec does not show.
    offers += _live_nodes(report.nodes)
    bundles = (shape for group in report.pending_groups for shape in group.bundles)
    for asker, shape in (
        *((_asker(shape), shape) for shape in report.selective_demands),
        *(("A bundle of a placement group", shape) for shape in bundles if shape.labels),
    ):
        lead = f"{asker} has the label selector {selectors.in_words(shape.labels)}"
        selected = [offer for offer in offers if offer.may_be_selected_by(shape.labels)]
        if not selected:
            return f"{lead}, and no pod of its cluster has such labels"
        if not any(offer.meets(shape.resources) for offer in selected):
            return f"{lead}, and no pod with such labels has {in_words(shape.resources)}"
    return None


def can_grow(cluster: Obj, report: RayReport) -> bool:
    """Return whether nodes may yet join, which would end a wait."""
    live = sum(node.number for node in report.nodes)
    if not autoscales(cluster):
        return live <= sum(wanted_workers(cluster).values())
    planned = offers_of(cluster)
    return not planned or live < sum(offer.pods for offer in planned)


def pinned_node(cluster: Obj, report: RayReport) -> str:
    """Return the node that an unmet demand names, where other nodes have all else that it asks."""
    offers = _possible_nodes(cluster, report.nodes)
    bundles = (shape for group in report.pending_groups for shape in group.bundles)
    for demand in (shape.resources for shape in (*report.demands, *bundles)):
        pins = [name for name in demand if name.startswith("node:")]
        rest = {name: size for name, size in demand.items() if name not in pins}
        if pins and why_no_pod_has(offers, demand) and not why_no_pod_has(offers, rest):
            return pins[0].removeprefix("node:")
    return ""


def has_more_than_its_spec(cluster: Obj, report: RayReport) -> bool:
    """Return whether Ray has found what the spec does not show, such as a GPU with no limit."""
    planned = offers_of(cluster)
    return any(
        use.total > sum(offer.of(name) * offer.pods for offer in planned)
        for name, use in report.usage.items()
    ) or any(not any(offer.meets(node.resources) for offer in planned) for node in report.nodes)


def _live_nodes(nodes: Sequence[Shape]) -> list[Offer]:
    return [Offer(node.resources, node.number, is_exact=True, labels=node.labels) for node in nodes]


def _possible_nodes(cluster: Obj, nodes: Sequence[Shape]) -> list[Offer]:
    """There are none where they cannot be told."""
    live = _live_nodes(nodes)
    is_whole = sum(node.number for node in nodes) > sum(wanted_workers(cluster).values())
    if not live or (is_whole and not autoscales(cluster)):
        return live
    if not (planned := offers_of(cluster)):
        return []
    # A node can have more than its spec shows, and then so may those that are yet to come.
    surprises = [node for node in live if not any(offer.meets(node.amounts) for offer in planned)]
    return [*planned, *(node._replace(pods=math.inf) for node in surprises)]


def _asker(shape: Shape) -> str:
    if shape.actor.startswith(_REPLICA):
        return f"A replica of Serve deployment {shape.actor.rpartition(':')[2]}"
    if shape.actor.isidentifier():
        return f"Actor {shape.actor}"
    return "An actor" if shape.actor else "A task"


def _why_no_placement(offers: Sequence[Offer], group: PlacementGroup) -> str | None:
    total = _total(group.bundles)
    if group.strategy == "STRICT_PACK":
        lack = why_no_pod_has(offers, total)
        return lack and f"has to fit on one pod. It asks for {lack}"
    for shape in group.bundles:
        if lack := why_no_pod_has(offers, shape.resources):
            return f"has a bundle that asks for {lack}"
    if group.strategy == "STRICT_SPREAD":
        return _too_few_pods(offers, group.bundles)
    for name, size in total.items():
        if size > (
            most := round(
                sum(offer.of(name) * offer.pods for offer in offers if offer.of(name)), _DIGITS
            )
        ):
            largest = in_units(name, max(offer.of(name) for offer in offers))
            return (
                f"asks for {in_words({name: size})}. Its cluster can have {in_units(name, most)} "
                f"at most, and its largest pod has {largest}"
            )
    for shape in group.bundles:
        room = sum(
            _room(offer, shape.resources) * offer.pods
            for offer in offers
            if offer.meets(shape.resources)
        )
        if room < shape.number:
            return (
                f"does not fit. A bundle cannot be split, and the pods that its cluster can have "
                f"hold only {room:.0f} of {in_words(shape.resources)}"
            )
    return None


def _too_few_pods(offers: Sequence[Offer], bundles: Sequence[Shape]) -> str | None:
    for among in (*([shape] for shape in bundles), bundles):
        needed = sum(shape.number for shape in among)
        suitable = (
            offer for offer in offers if any(offer.meets(shape.resources) for shape in among)
        )
        if needed > (pods := sum(offer.pods for offer in suitable)):
            return (
                f"needs a pod for each bundle, and its cluster can have only "
                f"{counted(int(pods), 'pod')} large enough for {needed} of them"
            )
    return None


def _total(bundles: Sequence[Shape]) -> Demand:
    total: dict[str, float] = {}
    for shape in bundles:
        for name, size in shape.resources.items():
            total[name] = round(total.get(name, 0) + size * shape.number, _DIGITS)
    return total


def _room(offer: Offer, demand: Demand) -> float:
    """Return how many of them one pod can hold."""
    most = min((offer.of(name) / size for name, size in demand.items()), default=math.inf)
    return most if math.isinf(most) else math.floor(round(most, _DIGITS))
