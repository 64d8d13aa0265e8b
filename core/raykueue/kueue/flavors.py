"""ResourceFlavors, and whether a pod may run on their nodes."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from raykueue.k8s.nodes import Node
from raykueue.k8s.objects import Obj, list_at, map_at, name_of, text_at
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
    taints = tuple(list_at(spec, "nodeTaints"))
    tolerations = tuple(list_at(spec, "tolerations"))
    return ResourceFlavor(
        name_of(obj), map_at(spec, "nodeLabels"), taints, tolerations, text_at(spec, "topologyName")
    )


def untolerated_taint(
    pod_spec: Obj, flavor: ResourceFlavor, taints: Sequence[Obj] | None = None
) -> Obj | None:
    """Return a taint that keeps the pod off: one of the flavor's, unless others are given."""
    if taints is None:
        taints = flavor.taints
    for taint in taints:
        if text_at(taint, "effect") not in ("NoSchedule", "NoExecute"):
            continue
        tolerations = [*list_at(pod_spec, "tolerations"), *flavor.tolerations]
        if not any(_tolerates(toleration, taint) for toleration in tolerations):
            return dict(taint)
    return None


def matches_affinity(
    pod_spec: Obj, flavor: ResourceFlavor, more_keys: Collection[str] = ()
) -> bool:
    """Only the keys that the flavor sets count, and any more given: its nodes may have others."""
    return _selects(pod_spec, flavor.node_labels, None, more_keys)


def joined(flavors: Sequence[ResourceFlavor]) -> ResourceFlavor:
    """Kueue gives a pod the node labels and tolerations of all its flavors."""
    labels = {key: value for flavor in flavors for key, value in flavor.node_labels.items()}
    tolerations = tuple(toleration for flavor in flavors for toleration in flavor.tolerations)
    return ResourceFlavor("", labels, tolerations=tolerations)


def suits_node(pod_spec: Obj, flavor: ResourceFlavor, node: Node) -> bool:
    is_repelled = untolerated_taint(pod_spec, flavor, node.taints)
    return not is_repelled and _selects(pod_spec, node.labels, node.name)


def _selects(pod_spec: Obj, labels: Obj, node: str | None, more_keys: Collection[str] = ()) -> bool:
    """With no node, the labels are a flavor's, and a key that is not among them is no obstacle."""
    for key, value in map_at(pod_spec, "nodeSelector").items():
        if (node or key in labels or key in more_keys) and labels.get(key) != value:
            return False
    terms = list_at(pod_spec, *_REQUIRED_TERMS)
    return not terms or any(_meets_term(term, labels, node, more_keys) for term in terms)


def _meets_term(term: Any, labels: Obj, node: str | None, more_keys: Collection[str]) -> bool:
    for requirement in list_at(term, "matchExpressions"):
        key = text_at(requirement, "key")
        is_known = node or key in labels or key in more_keys
        if is_known and not meets(requirement, labels):
            return False
    if not node:
        return True
    fields = {"metadata.name": node}
    return all(meets(requirement, fields) for requirement in list_at(term, "matchFields"))


def describe_taint(taint: Obj) -> str:
    value = text_at(taint, "value")
    return f"{text_at(taint, 'key')}{'=' + value if value else ''}:{text_at(taint, 'effect')}"


def _tolerates(toleration: Any, taint: Any) -> bool:
    if any(text_at(toleration, key) not in ("", text_at(taint, key)) for key in ("effect", "key")):
        return False
    operator = text_at(toleration, "operator") or "Equal"
    tolerated = text_at(toleration, "value")
    value = text_at(taint, "value")
    if operator in ("Gt", "Lt"):
        return compares(value, operator, tolerated)
    return operator == "Exists" or (operator == "Equal" and tolerated == value)
