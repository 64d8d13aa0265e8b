"""What a pod set asks of topology-aware scheduling, and where Kueue placed its pods."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from raykueue.k8s.objects import Obj, dig, int_at, list_at, map_at, text_at

HOSTNAME = "kubernetes.io/hostname"
_LAYERS_FIELD = "podsetSliceRequiredTopologyConstraints"
REQUIRED = "kueue.x-k8s.io/podset-required-topology"
PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"
UNCONSTRAINED = "kueue.x-k8s.io/podset-unconstrained-topology"
GROUP = "kueue.x-k8s.io/podset-group-name"
SLICE_LEVEL = "kueue.x-k8s.io/podset-slice-required-topology"
SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
LAYERS = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
# This has the annotation of a pod template for each field of a pod set's `topologyRequest`.
ANNOTATIONS = {
    "required": REQUIRED,
    "preferred": PREFERRED,
    "unconstrained": UNCONSTRAINED,
    "podSetGroupName": GROUP,
    "podSetSliceRequiredTopology": SLICE_LEVEL,
    "podSetSliceSize": SLICE_SIZE,
    _LAYERS_FIELD: LAYERS,
}

# How many pods are in each domain. A domain is a host's name, or else a value for each level.
Placement = Mapping[tuple[str, ...], int]


class Slice(NamedTuple):
    """Pods come in slices of this size, and each slice lies in one domain of this level."""

    level: str
    size: int


class TopologyRequest(NamedTuple):
    """A request with no level is unconstrained."""

    level: str = ""
    required: bool = False
    # The outermost comes first.
    slices: tuple[Slice, ...] = ()
    # The pod sets of one group get the same flavors, and are placed together.
    group: str = ""

    @property
    def levels(self) -> list[str]:
        return list(filter(None, [self.level, *(layer.level for layer in self.slices)]))


def request_in_annotations(template: Obj) -> TopologyRequest | None:
    if not (notes := map_at(template, "metadata", "annotations")):
        return None
    fields = {field: notes[key] for field, key in ANNOTATIONS.items() if key in notes}
    size = text_at(fields, "podSetSliceSize")
    fields["podSetSliceSize"] = int(size) if size.isdecimal() and len(size) < 10 else 0
    with suppress(orjson.JSONDecodeError):
        fields[_LAYERS_FIELD] = orjson.loads(text_at(fields, _LAYERS_FIELD))
    return _request(fields)


def request_in_pod_set(pod_set: Obj) -> TopologyRequest | None:
    fields = map_at(pod_set, "topologyRequest")
    return _request(fields) if fields else None


def _request(fields: Obj) -> TopologyRequest | None:
    slices = [
        Slice(text_at(layer, "topology"), int_at(layer, "size"))
        for layer in list_at(fields, _LAYERS_FIELD)
    ]
    if not slices and (level := text_at(fields, "podSetSliceRequiredTopology")):
        slices = [Slice(level, int_at(fields, "podSetSliceSize"))]
    if not (slices or fields.keys() & {"required", "preferred", "unconstrained"}):
        return None
    return TopologyRequest(
        text_at(fields, "required") or text_at(fields, "preferred"),
        "required" in fields,
        tuple(slices),
        text_at(fields, "podSetGroupName"),
    )


def read_placement(assignment: Obj) -> Placement:
    """v1beta1 lists the domains, and v1beta2 packs them into slices."""
    placement = {
        tuple(map(str, list_at(domain, "values"))): int_at(domain, "count")
        for domain in list_at(assignment, "domains")
    }
    for part in list_at(assignment, "slices"):
        counts = map_at(part, "podCounts")
        levels = [list(_values(level)) for level in list_at(part, "valuesPerLevel")]
        for n in range(max(map(len, levels), default=0)):
            domain = tuple(values[min(n, len(values) - 1)] for values in levels if values)
            placement[domain] = int_at(counts, "individual", n, default=int_at(counts, "universal"))
    return placement


def _values(level: Any) -> Iterator[str]:
    if dig(level, "universal") is not None:
        yield text_at(level, "universal")
    prefix, suffix = (text_at(level, "individual", affix) for affix in ("prefix", "suffix"))
    yield from (f"{prefix}{root}{suffix}" for root in list_at(level, "individual", "roots"))
