"""This module says what a pod set asks of topology-aware scheduling, and where Kueue placed its
pods.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from raykueue.k8s.objects import Obj, dig, int_at, list_at, map_at, text_at

HOSTNAME = "kubernetes.io/hostname"
_ANNOTATION = "kueue.x-k8s.io/podset-"

# How many pods are in each domain. A domain is a host's name, or else a value for each level.
Placement = Mapping[tuple[str, ...], int]


class TopologyRequest(NamedTuple):
    """A request with no level is unconstrained."""

    level: str = ""
    required: bool = False
    # It also asks for slices, or to be placed with another pod set. Neither is modelled.
    is_intricate: bool = False


def request_in_annotations(template: Obj) -> TopologyRequest | None:
    if not (notes := map_at(template, "metadata", "annotations")):
        return None
    fields = {
        key.removeprefix(_ANNOTATION): notes[key] for key in notes if key.startswith(_ANNOTATION)
    }
    return _request({key.removesuffix("-topology"): value for key, value in fields.items()})


def request_in_pod_set(pod_set: Obj) -> TopologyRequest | None:
    fields = map_at(pod_set, "topologyRequest")
    return _request(fields) if fields else None


def _request(fields: Obj) -> TopologyRequest | None:
    has_slices = any("slice" in key.lower() for key in fields)
    if not (has_slices or fields.keys() & {"required", "preferred", "unconstrained"}):
        return None
    is_grouped = "podSetGroupName" in fields or "group-name" in fields
    level = text_at(fields, "required") or text_at(fields, "preferred")
    return TopologyRequest(level, "required" in fields, has_slices or is_grouped)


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
