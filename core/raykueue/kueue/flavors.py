"""Whether a pod may run on a ResourceFlavor's nodes."""

from typing import Any

from raykueue.objects import Obj, list_at, map_at, text_at
from raykueue.selectors import compares, meets

_REQUIRED_TERMS = (
    "affinity",
    "nodeAffinity",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "nodeSelectorTerms",
)


def untolerated_taint(pod_spec: Obj, flavor: Obj) -> Obj | None:
    tolerations = list_at(pod_spec, "tolerations") + list_at(flavor, "spec", "tolerations")
    for taint in list_at(flavor, "spec", "nodeTaints"):
        repels = text_at(taint, "effect") in ("NoSchedule", "NoExecute")
        if repels and not any(_tolerates(each, taint) for each in tolerations):
            return dict(taint)
    return None


def matches_affinity(pod_spec: Obj, flavor: Obj) -> bool:
    """Only the keys that the flavor sets count: the nodes may well have the others."""
    labels = node_labels(flavor)
    if any(
        labels.get(key, value) != value for key, value in map_at(pod_spec, "nodeSelector").items()
    ):
        return False
    terms = list_at(pod_spec, *_REQUIRED_TERMS)
    return not terms or any(
        all(
            meets(expression, labels)
            for expression in list_at(term, "matchExpressions")
            if text_at(expression, "key") in labels
        )
        for term in terms
    )


def node_labels(flavor: Obj) -> Obj:
    return map_at(flavor, "spec", "nodeLabels")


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
