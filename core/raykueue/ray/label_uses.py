"""Every place where an object sets the legacy label `rayNodeType`, or names it as a pod's."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.objects import FieldPath, Obj, dig, group_of, kind_of, labels_of, map_at
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import KINDS, is_ray

LEGACY_KEY = "rayNodeType"
CURRENT_KEY = "ray.io/node-type"

# label, selector: the last step of the path is the key itself.
# key: the value at the path is the key. field: the value names it through the downward API.
Role = Literal["label", "selector", "key", "field"]

# A shape mirrors an object: a dict for its fields, a one-item list for each item, or a Role.
Shape = Any


class LabelUse(NamedTuple):
    path: FieldPath
    role: Role


_METADATA = {"labels": "label"}
_SELECTOR = {"matchLabels": "selector", "matchExpressions": [{"key": "key"}]}
_TERM = {"labelSelector": _SELECTOR, "matchLabelKeys": ["key"], "mismatchLabelKeys": ["key"]}
_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": [_TERM],
    "preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": _TERM}],
}
_FIELD = {"fieldRef": {"fieldPath": "field"}}
_CONTAINER = {"env": [{"valueFrom": _FIELD}]}
_DOWNWARD = {"downwardAPI": {"items": [_FIELD]}}
_TEMPLATE = {
    "metadata": _METADATA,
    "spec": {
        "affinity": {"podAffinity": _AFFINITY, "podAntiAffinity": _AFFINITY},
        "topologySpreadConstraints": [_TERM],
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "volumes": [
            {
                **_DOWNWARD,
                "projected": {"sources": [_DOWNWARD]},
                "ephemeral": {"volumeClaimTemplate": {"metadata": _METADATA}},
            }
        ],
    },
}
_SERVICE = {"metadata": _METADATA, "spec": {"selector": "selector"}}
_FROM, _TO = ([{side: [{"podSelector": _SELECTOR}]}] for side in ("from", "to"))
_POLICY = {"ingressRules": _FROM, "egressRules": _TO}
_GROUP = {"labels": "label", "template": _TEMPLATE}
_CLUSTER = {
    "headGroupSpec": {**_GROUP, "headService": _SERVICE},
    "workerGroupSpecs": [_GROUP],
    "autoscalerOptions": _CONTAINER,
    "networkPolicy": {"head": _POLICY, "worker": _POLICY, "workerGroups": [_POLICY]},
}
_JOB = {"rayClusterSpec": _CLUSTER, "submitterPodTemplate": _TEMPLATE}
_RAY_SPECS = {
    "RayCluster": _CLUSTER,
    "RayJob": _JOB,
    "RayService": {"rayClusterConfig": _CLUSTER, "serveService": _SERVICE},
    "RayCronJob": {"jobTemplate": _JOB},
}
_RAY_SHAPES = {kind: {"metadata": _METADATA, "spec": _RAY_SPECS[kind]} for kind in KINDS}
_SELECTING_SPECS = {
    ("", "Service"): {"selector": "selector"},
    ("networking.k8s.io", "NetworkPolicy"): {
        "podSelector": _SELECTOR,
        "ingress": _FROM,
        "egress": _TO,
    },
    ("policy", "PodDisruptionBudget"): {"selector": _SELECTOR},
    ("monitoring.coreos.com", "PodMonitor"): {"selector": _SELECTOR, "podTargetLabels": ["key"]},
    ("monitoring.coreos.com", "ServiceMonitor"): {
        "selector": _SELECTOR,
        "podTargetLabels": ["key"],
    },
}
SELECTING_KINDS = [kind for _, kind in _SELECTING_SPECS]
_LEGACY_WORD = re.compile(rf"(?<![^\W_]){LEGACY_KEY}\b")
# Fields that read no label of a pod.
_NOT_READERS = (
    "metadata",
    "status",
    "nodeSelector",
    "nodeAffinity",
    "namespaceSelector",
    "nodeLabels",
    "tolerations",
    "volumeClaimTemplate",
)


def uses_of(obj: Obj) -> list[LabelUse]:
    """Return its uses in a Ray object, or in a kind that selects pods and not nodes."""
    if resources.APP_WRAPPERS.holds(obj):
        return [
            use._replace(path=(*path, *use.path))
            for path, inner in components(obj).items()
            for use in uses_of(inner)
        ]
    if is_ray(obj):
        shape: Shape = _RAY_SHAPES[kind_of(obj)]
    else:
        shape = {"spec": _SELECTING_SPECS.get((group_of(obj), kind_of(obj)), {})}
    return list(_search(obj, shape, ()))


def mentions_of(obj: Obj) -> list[FieldPath]:
    """Return where else it may read the label of Ray's pods, as in a relabeling or a script."""
    if LEGACY_KEY not in repr(obj) or has_own_pods_labelled(obj):
        return []
    known = {use.path for use in uses_of(obj)}
    return [path for path in _occurrences(obj, ()) if path not in known]


def has_own_pods_labelled(obj: Obj) -> bool:
    # Pods that are not KubeRay's get no label in place of this one.
    pods = [map_at(obj, "spec", "template"), map_at(obj, "spec", "jobTemplate", "spec", "template")]
    if kind_of(obj) == "Pod":
        pods.append(obj)
    return any(LEGACY_KEY in labels_of(pod) for pod in pods)


def _occurrences(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _occurrences(item, (*path, index))
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _NOT_READERS:
                continue
            if isinstance(key, str) and _LEGACY_WORD.search(key):
                yield (*path, key)
            else:
                yield from _occurrences(inner, (*path, key))
    elif isinstance(value, str) and _LEGACY_WORD.search(value):
        yield path


def _search(value: Any, shape: Shape, path: FieldPath) -> Iterator[LabelUse]:
    if type(shape) is dict:
        if type(value) is dict:
            for field, inner in shape.items():
                if field in value:
                    yield from _search(value[field], inner, (*path, field))
    elif type(shape) is list:
        if type(value) is list:
            for index, item in enumerate(value):
                yield from _search(item, shape[0], (*path, index))
    elif shape in ("label", "selector"):
        if type(value) is dict and LEGACY_KEY in value:
            yield LabelUse((*path, LEGACY_KEY), shape)
    elif value == (LEGACY_KEY if shape == "key" else f"metadata.labels['{LEGACY_KEY}']"):
        yield LabelUse(path, shape)


def place_of(obj: Obj, path: FieldPath) -> tuple[str, ...]:
    """Return a path that survives reordering: groups go by name, and other items by nothing."""
    return tuple(
        str(dig(obj, *path[: depth + 1], "groupName")) if isinstance(step, int) else step
        for depth, step in enumerate(path)
    )
