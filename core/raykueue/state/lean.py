"""Objects without what no diagnosis rests on, which is most of their size and of their changes."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import orjson

from raykueue.objects import Obj, condition, dig, list_at, map_at
from raykueue.ray.kinds import KINDS, group_paths

Trim = Callable[[Obj], Obj]

_PREFIXES = ("kueue.x-k8s.io/", "ray.io/", "raykueue.io/")
_OF_CONTAINERS = ("name", "resources", "restartPolicy")


def whole(obj: Obj) -> Obj:
    return obj


def lean(obj: Obj) -> Obj:
    """It changes the object, and gives it back."""
    kind, metadata = obj.get("kind"), map_at(obj, "metadata")
    for key in ("managedFields", "resourceVersion"):
        metadata.pop(key, None)
    if kind == "RayCluster" and not obj.get("status"):
        # KubeRay may have refused it, for any of its fields.
        return obj
    if notes := map_at(metadata, "annotations"):
        metadata["annotations"] = {key: notes[key] for key in notes if key.startswith(_PREFIXES)}
    if not metadata.get("annotations"):
        metadata.pop("annotations", None)
    if kind == "Pod":
        _trim_pod(map_at(obj, "spec"))
    elif kind == "Node":
        ready = [{"type": "Ready", "status": "True"}] if condition(obj, "Ready") else []
        obj["status"] = {"allocatable": dig(obj, "status", "allocatable"), "conditions": ready}
    elif kind == "Job":
        map_at(obj, "spec").pop("template", None)
    elif kind == "Workload":
        _share_templates(list_at(obj, "spec", "podSets"))
    elif kind in KINDS:
        map_at(obj, "status").pop("lastUpdateTime", None)
        _share_templates([dig(obj, *path) for path in group_paths(obj)])
    return obj


def _share_templates(groups: list[Any]) -> None:
    for group in groups:
        if template := map_at(group, "template"):
            _trim_pod(map_at(template, "spec"))
            group["template"] = _shared(orjson.dumps(template))


def _trim_pod(spec: Obj) -> None:
    spec.pop("volumes", None)
    for part in ("containers", "initContainers"):
        if containers := list_at(spec, part):
            spec[part] = [
                {key: each[key] for key in _OF_CONTAINERS if key in each}
                for each in containers
                if isinstance(each, dict)
            ]


# The jobs of a sweep have equal templates, and so can all hold the same one.
_shared = lru_cache(maxsize=4096)(orjson.loads)
