"""This module says what an edit of existing work stores, and whether Kueue minds the edit."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from raykueue.k8s.applying import applied_over, last_applied
from raykueue.k8s.objects import (
    Obj,
    dig,
    is_deleting,
    list_at,
    map_at,
    name_of,
    namespace_of,
    text_at,
)
from raykueue.k8s.patches import Edit, WrongShape, apply_edits
from raykueue.kueue.pod_sets import Container, Template
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.kinds import is_ray, ray_kind
from raykueue.state.arrivals import templates_for
from raykueue.state.cluster_state import ClusterState

_CONTAINER_LISTS = ("containers", "initContainers")
# A watch and a snapshot keep these of a container, as does every kind of work unchanged.
_ALWAYS_KEPT = ("name", "image", "resources", "restartPolicy")
# The API server, or Kueue's own Go types, fill these in.
_DEFAULTS = {"protocol": "TCP", "divisor": "0"}


class Difference(Enum):
    NONE = auto()
    # An elastic job is scaled in place. For any other, this is as any other change.
    POD_COUNTS = auto()
    PODS = auto()


def namesake(state: ClusterState, obj: Obj) -> Obj:
    """This gives the Ray object that applying this one would update, or an empty object."""
    if not is_ray(obj):
        return {}
    found = state.get(ray_kind(obj).resource, name_of(obj), namespace_of(obj))
    return {} if is_deleting(found) else found


def as_updated(live: Obj, written: Obj) -> Obj:
    """This gives the Ray object as `kubectl apply` would leave it."""
    written = {key: value for key, value in written.items() if key != "status"}
    if (previous := last_applied(live)) is not None:
        return applied_over(live, written, previous)
    # With no record, the whole spec is taken for its author's, but for the switch that Kueue works.
    merged = applied_over(live, written, {"spec": map_at(live, "spec")})
    suspend = ray_kind(live).suspend
    if dig(live, *suspend) is True and dig(written, *suspend) is None:
        with suppress(WrongShape):
            return apply_edits(merged, [Edit(suspend, True)])[0]
    return merged


def difference_made(state: ClusterState, obj: Obj, workload: Workload) -> Difference:
    """This compares an applied object with the Workload of its namesake, as Kueue would.

    The Workload follows its job, so the job stands in for it where it was read. That leaves out
    what Kueue adds, which differs by release, and the counts that an autoscaler has changed.
    """
    live = namesake(state, obj)
    old = templates_for(state, live) if live else workload.templates(as_asked=True)
    is_whole = bool(live) and state.has_whole_objects
    return _difference(old, templates_for(state, obj), workload, is_whole=is_whole)


def has_outgrown(state: ClusterState, obj: Obj, workload: Workload) -> bool:
    """This tells whether a Ray object has been edited, and its Workload is still the old one."""
    old = workload.templates(as_asked=True)
    difference = _difference(old, templates_for(state, obj), workload, is_whole=False)
    return difference != Difference.NONE


def has_uncompared_fields(state: ClusterState, obj: Obj) -> bool:
    """This tells whether its containers set something that Kueue compares and the state lacks."""
    if state.has_whole_objects and namesake(state, obj):
        return False
    return any(
        _settings(template, is_whole=True) != _settings(template, is_whole=False)
        for template in templates_for(state, obj)
    )


def _difference(
    old: Sequence[Template], new: Sequence[Template], workload: Workload, *, is_whole: bool
) -> Difference:
    """This is Kueue's `ComparePodSetSlices`, which leaves out selectors and volumes."""
    if len(old) != len(new):
        return Difference.PODS
    pairs = list(zip(old, new, strict=True))
    for before, after in pairs:
        if _sizes(before) != _sizes(after):
            return Difference.PODS
        # The containers that Kueue itself adds are in `before` alone.
        settings = _settings(before, is_whole=is_whole)
        for name, wanted in _settings(after, is_whole=is_whole).items():
            if settings.get(name, wanted) != wanted:
                return Difference.PODS
        tolerations = [_plain(template.spec.get("tolerations")) for template in (before, after)]
        if workload.state == State.QUEUED and tolerations[0] != tolerations[1]:
            return Difference.PODS
    if any((old.count, old.min_count) != (new.count, new.min_count) for old, new in pairs):
        return Difference.POD_COUNTS
    return Difference.NONE


def _sizes(template: Template) -> list[Container]:
    return [*template.containers, *(container for container, _ in template.init_containers)]


def _settings(template: Template, *, is_whole: bool) -> dict[str, Any]:
    """This gives the fields of each container by its name. `_sizes` has the resources."""
    settings = {}
    for part in _CONTAINER_LISTS:
        for container in list_at(template.spec, part):
            fields = {
                key: value
                for key, value in map_at(container).items()
                if key != "resources" and (is_whole or key in _ALWAYS_KEPT)
            }
            settings[text_at(container, "name")] = _plain(fields)
    return settings


def _plain(value: Any) -> Any:
    """This drops empty values and defaults, which come and go as an object is stored."""
    if isinstance(value, list):
        return list(map(_plain, value)) or None
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, inner in value.items():
        # Here, false and 0 differ from no value at all.
        inner = inner if key == "securityContext" else _plain(inner)
        if inner and inner != _DEFAULTS.get(key):
            kept[key] = inner
    return kept
