"""ResourceFlavors, and whether a pod may run on their nodes."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from raykueue.k8s.objects import Obj, labels_of, list_at, map_at, name_of, text_at
from raykueue.k8s.selectors import compares, meets

_REQUIRED_TERMS = (
    "affinity",
    "nodeAffinity",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "nodeSelectorTerms",
)


class ResourceFlavor(Struct, frozen=True):
    name: str
    node_labels: Obj = {}
    taints: tuple[Obj, ...] = ()
    tolerations: tuple[Obj, ...] = ()
    topology: str = ""


def read_flavor(obj: Obj) -> ResourceFlavor:
    spec = map_at(obj, "spec")
    taints, tolerations = tuple(list_at(spec, "nodeTaints")), tuple(list_at(spec, "tolerations"))
    return ResourceFlavor(
        name_of(obj), map_at(spec, "nodeLabels"), taints, tolerations, text_at(spec, "topologyName")
    )


def untolerated_taint(
    pod_spec: Obj, flavor: ResourceFlavor, taints: Sequence[Obj] | None = None
) -> Obj | None:
    """Of the flavor's own taints, unless others are given."""
    for taint in flavor.taints if taints is None else taints:
        tolerations = [*list_at(pod_spec, "tolerations"), *flavor.tolerations]
        repels = text_at(taint, "effect") in ("NoSchedule", "NoExecute")
        if repels and not any(_tolerates(each, taint) for each in tolerations):
            return dict(taint)
    return None


def matches_affinity(pod_spec: Obj, flavor: ResourceFlavor) -> bool:
    """Only the keys that the flavor sets count: the nodes may well have the others."""
    return _selects(pod_spec, flavor.node_labels, None)


def suits_node(pod_spec: Obj, flavor: ResourceFlavor, node: Obj) -> bool:
    is_repelled = untolerated_taint(pod_spec, flavor, list_at(node, "spec", "taints"))
    return not is_repelled and _selects(pod_spec, labels_of(node), name_of(node))


def _selects(pod_spec: Obj, labels: Obj, node: str | None) -> bool:
    for key, value in map_at(pod_spec, "nodeSelector").items():
        if (node or key in labels) and labels.get(key) != value:
            return False
    terms = list_at(pod_spec, *_REQUIRED_TERMS)
    return not terms or any(
        all(
            meets(each, labels)
            for each in list_at(term, "matchExpressions")
            if node or text_at(each, "key") in labels
        )
        and all(
            meets(each, {"metadata.name": node}) for each in list_at(term, "matchFields") if node
        )
        for term in terms
    )


def describe_taint(taint: Obj) -> str:
    value = text_at(taint, "value")
    return f"{text_at(taint, 'key')}{'=' + value if value else ''}:{text_at(taint, 'effect')}"


def _tolerates(toleration: Any, taint: Any) -> bool:
    if any(text_at(toleration, key) not in ("", text_at(taint, key)) for key in ("effect", "key")):
        return False
    operator = text_at(toleration, "operator") or "Equal"
    tolerated, value = text_at(toleration, "value"), text_at(taint, "value")
    if operator in ("Gt", "Lt"):
        return compares(value, operator, tolerated)
    return operator == "Exists" or (operator == "Equal" and tolerated == value)
