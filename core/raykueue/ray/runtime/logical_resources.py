"""Ray places tasks and actors by each node's logical resources, which KubeRay sets from its pod.

The rules are those of KubeRay's `generateRayStartCommand`. What Ray adds by itself counts as the
most that it could be, by Ray's `ResourceAndLabelSpec` and its accelerator managers.
"""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import orjson

from raykueue.k8s.objects import FieldPath, Obj, annotation, dig, int_at, list_at, map_at, text_at
from raykueue.k8s.quantities import NANO, BadQuantity, parse_nanos
from raykueue.ray.footprint import autoscales
from raykueue.ray.kinds import cluster_spec, head_path, ray_kind, worker_paths
from raykueue.ray.runtime import selectors
from raykueue.ray.runtime.selectors import Selector

Demand = Mapping[str, float]

RAY_START = "ray start"
OWN_COMMAND_ANNOTATION = "ray.io/overwrite-container-cmd"

_NO_MAXIMUM = 2**31 - 1
_START_PARAMS = {"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory"}
_DEVICES = {"google.com/tpu": "TPU", "aws.amazon.com/neuroncore": "neuron_cores"}
_GPU = re.compile(r"gpu$|nvidia\.com/mig-\d+g\.\d+gb$")
# Every node has 1 of each such resource, and lists none. Serve's `max_replicas_per_node` uses them.
_IMPLICIT = "node:__internal_implicit_resource_"
_HEAD = "node:__internal_head__"
# A node gets these when a bundle is placed on it. A bundle that cannot be is a demand of its own.
_OF_A_BUNDLE = re.compile(r"bundle|.+_group_([0-9]+_)?[0-9a-f]{6,}")
# Ray measures these where it is not told.
_MEASURED = ("CPU", "memory", "object_store_memory")
# A node has 1 for its address, and 1 for the model of its accelerator.
_MARKS = ("node:", "accelerator_type:")
# NVIDIA's runtime gives a container the GPUs that this names, whatever its limits.
_VISIBLE_GPUS = "NVIDIA_VISIBLE_DEVICES"
_OVERRIDE = "RAY_OVERRIDE_RESOURCES"
_OVERRIDE_LABELS = "RAY_OVERRIDE_LABELS"
VARIABLES = _VISIBLE_GPUS, _OVERRIDE, _OVERRIDE_LABELS
_ACCELERATOR = re.compile(r"[A-Z]{3,8}|neuron_cores")


class Offer(NamedTuple):
    """What each pod of one group tells Ray that it has."""

    amounts: Demand
    # The most pods that the group can have.
    pods: float
    # Ray has listed all that it has, so nothing is left for Ray to detect.
    is_exact: bool = False
    # It may see devices that KubeRay does not count, and that Ray would find.
    has_other_devices: bool = False
    is_head: bool = False
    # None where they cannot be told.
    labels: Mapping[str, str] | None = None

    def of(self, name: str) -> float:
        if name.startswith(_IMPLICIT):
            return 1
        if _OF_A_BUNDLE.fullmatch(name):
            return math.inf
        if name in self.amounts or self.is_exact:
            return self.amounts.get(name, 0)
        if name == _HEAD:
            return int(self.is_head)
        if name in _MEASURED:
            return math.inf
        if _ACCELERATOR.fullmatch(name):
            return math.inf if self.has_other_devices else 0
        # A TPU's host has 1 of its slice's name, which can be any, and the first has `TPU-*-head`.
        may_have_tpus = self.amounts.get("TPU") or (self.has_other_devices and name[:4] == "TPU-")
        return int(name.startswith(_MARKS) or bool(may_have_tpus))

    def meets(self, demand: Demand) -> bool:
        return all(size <= self.of(name) for name, size in demand.items())

    def may_be_selected_by(self, selector: Selector) -> bool:
        labels = self.labels
        return labels is None or all(
            selectors.meets(term, labels.get(key))
            or (not self.is_exact and key.startswith(selectors.OWN_PREFIX) and key not in labels)
            for key, term in selector.items()
        )


def why_no_pod_has(offers: Sequence[Offer], demand: Demand) -> str | None:
    """Return words that read on from "asks for", or None if a pod may meet the demand."""
    if not offers or any(offer.meets(demand) for offer in offers):
        return None
    for name, size in demand.items():
        if size > (most := max(offer.of(name) for offer in offers)):
            has = f"more than {in_units(name, most)}" if most else "any"
            return f"{in_words({name: size})}, and no pod of its cluster has {has}"
    written = {name: size for name, size in demand.items() if not name.startswith(_IMPLICIT)}
    return f"{in_words(written)}, and no pod of its cluster has all of that"


def in_words(demand: Demand) -> str:
    return " and ".join(f"{in_units(name, size)} {name}" for name, size in demand.items() if size)


def in_units(name: str, size: float) -> str:
    return f"{size / 2**30:.4g} GiB" if name.endswith("memory") else f"{size:.12g}"


def _entrypoint_demand(obj: Obj) -> dict[FieldPath, Demand]:
    """Return what a job's entrypoint reserves, by the field that asks for it."""
    if not (job := ray_kind(obj).job):
        return {}
    spec = map_at(obj, *job)
    demands = {
        "entrypointNumGpus": amounts_in({"GPU": spec.get("entrypointNumGpus")}),
        "entrypointNumCpus": amounts_in({"CPU": spec.get("entrypointNumCpus")}),
        "entrypointResources": amounts_in(_json(text_at(spec, "entrypointResources"))),
    }
    return {(*job, field): demand for field, demand in demands.items() if demand}


def unmet_entrypoint(obj: Obj) -> tuple[FieldPath, str] | None:
    """Return the field that asks for too much, and words that read on from "asks for"."""
    together: dict[str, float] = {}
    for path, demand in _entrypoint_demand(obj).items():
        together |= demand
        if lack := why_no_pod_has(offers_of(obj), together):
            return path, lack
    return None


def amounts_in(value: object) -> dict[str, float]:
    return {
        str(name): size
        for name, size in map_at(value).items()
        if isinstance(size, int | float) and 0 < size < 1e300
    }


def custom_resources(start_param: str) -> object:
    """The parameter `resources` passes through a shell, and Ray then reads it as JSON."""
    try:
        words = shlex.split(start_param)
    except ValueError:
        return None
    return _json(words[0]) if len(words) == 1 else None


def counted_gpus(container: Obj) -> float:
    """Return the GPUs that KubeRay finds in the container's limits."""
    limits = map_at(container, "resources", "limits")
    counts = (_whole(limits[name]) for name in sorted(limits) if _GPU.search(name))
    return next(filter(None, counts), 0)


def starts_ray_itself(obj: Obj, group: FieldPath) -> bool:
    """KubeRay leaves such a command alone, so `rayStartParams` may count for nothing."""
    container = map_at(obj, *group, "template", "spec", "containers", 0)
    command = " ".join(map(str, [*list_at(container, "command"), *list_at(container, "args")]))
    overwrites = annotation(obj, OWN_COMMAND_ANNOTATION)
    return RAY_START in command or overwrites.lower() == "true"


def offers_of(obj: Obj) -> list[Offer]:
    """There are none where they cannot be told."""
    if not cluster_spec(obj):
        return []
    sizes = {head_path(obj): 1} | {path: _most_pods(obj, path) for path in worker_paths(obj)}
    groups = [path for path, pods in sizes.items() if pods > 0]
    for group in groups:
        variables = list_at(obj, *group, "template", "spec", "containers", 0, "env")
        is_overridden = any(dig(entry, "name") == _OVERRIDE for entry in variables)
        is_from_shell = "$" in text_at(obj, *group, "rayStartParams", "resources")
        if is_overridden or is_from_shell or starts_ray_itself(obj, group):
            return []
    return [
        _offer(map_at(obj, *group), sizes[group])._replace(is_head=group == head_path(obj))
        for group in groups
    ]


def _most_pods(obj: Obj, group: FieldPath) -> int:
    replicas = max(int_at(obj, *group, "replicas"), int_at(obj, *group, "minReplicas"))
    if autoscales(obj):
        replicas = int_at(obj, *group, "maxReplicas", default=_NO_MAXIMUM)
    return replicas * max(1, int_at(obj, *group, "numOfHosts"))


def _offer(group: Obj, pods: int) -> Offer:
    pod = map_at(group, "template", "spec")
    container = map_at(pod, "containers", 0)
    limits = map_at(container, "resources", "limits")
    params = map_at(group, "rayStartParams")
    from_pod = {
        "CPU": _whole(limits.get("cpu", 0))
        or _whole(dig(container, "resources", "requests", "cpu") or 0),
        "memory": _whole(limits.get("memory", 0)),
        "GPU": counted_gpus(container),
        **{name: _whole(limits.get(device, 0)) for device, name in _DEVICES.items()},
    }
    amounts = {name: size for name, size in from_pod.items() if size}
    amounts |= amounts_in(custom_resources(text_at(params, "resources")))
    for name, param in _START_PARAMS.items():
        if param in params:
            amounts[name] = _whole(params[param])
    for name, quantity in map_at(group, "resources").items():
        standard = {"cpu": "CPU", "memory": "memory"}.get(name.lower(), name)
        amounts["GPU" if _GPU.search(name.lower()) else standard] = _whole(quantity)
    return Offer(
        amounts, pods, has_other_devices=_may_see_other_devices(pod), labels=_labels(group)
    )


def _labels(group: Obj) -> dict[str, str] | None:
    """The parameter passes through a shell, and has more than one form."""
    variables = list_at(group, "template", "spec", "containers", 0, "env")
    is_overridden = any(dig(entry, "name") == _OVERRIDE_LABELS for entry in variables)
    if is_overridden or map_at(group, "rayStartParams").keys() & {"labels", "labels-file"}:
        return None
    return {key: str(value) for key, value in map_at(group, "labels").items()}


def _may_see_other_devices(pod: Obj) -> bool:
    container = map_at(pod, "containers", 0)
    limits = map_at(container, "resources", "limits")
    counted = {name for name in limits if _GPU.search(name) or name in _DEVICES}
    # A LimitRange can give a request the limit that KubeRay did not see.
    asked = limits | map_at(container, "resources", "requests")
    visible = (entry for entry in list_at(container, "env") if dig(entry, "name") == _VISIBLE_GPUS)
    return bool(
        any("/" in name for name in asked.keys() - counted)
        or pod.get("resourceClaims")
        or dig(container, "securityContext", "privileged")
        or "nvidia" in text_at(pod, "runtimeClassName")
        or any(entry.get("value") not in ("", "none", "void") for entry in visible)
    )


def _whole(quantity: object) -> float:
    """KubeRay rounds up. What is no quantity may be a variable of the shell, and so anything."""
    with suppress(BadQuantity):
        return math.ceil(parse_nanos(quantity) / NANO)
    return math.inf


def _json(text: str) -> object:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return None
