"""Whether an edit of a job's pod sets makes Kueue replace its Workload."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from raykueue.k8s.objects import list_at, map_at, text_at
from raykueue.kueue.pod_sets import Container, Template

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


def difference(
    old: Sequence[Template], new: Sequence[Template], *, is_whole: bool, is_admitted: bool
) -> Difference:
    """Compare as Kueue's `ComparePodSetSlices` does, which leaves out selectors and volumes."""
    if len(old) != len(new):
        return Difference.PODS
    pairs = list(zip(old, new, strict=True))
    for before, after in pairs:
        if _sizes(before) != _sizes(after):
            return Difference.PODS
        # The containers that Kueue itself adds are in `before` alone.
        settings = container_settings(before, is_whole=is_whole)
        for name, wanted in container_settings(after, is_whole=is_whole).items():
            if settings.get(name, wanted) != wanted:
                return Difference.PODS
        tolerations = [
            without_defaults(template.spec.get("tolerations")) for template in (before, after)
        ]
        if not is_admitted and tolerations[0] != tolerations[1]:
            return Difference.PODS
    if any((old.count, old.min_count) != (new.count, new.min_count) for old, new in pairs):
        return Difference.POD_COUNTS
    return Difference.NONE


def _sizes(template: Template) -> list[Container]:
    return [*template.containers, *template.init_containers]


def container_settings(template: Template, *, is_whole: bool) -> dict[str, Any]:
    """Return the fields of each container by its name. `_sizes` has the resources."""
    settings = {}
    for part in _CONTAINER_LISTS:
        for container in list_at(template.spec, part):
            fields = {
                key: value
                for key, value in map_at(container).items()
                if key != "resources" and (is_whole or key in _ALWAYS_KEPT)
            }
            settings[text_at(container, "name")] = without_defaults(fields)
    return settings


def without_defaults(value: Any) -> Any:
    """Drop empty values and defaults, which come and go as an object is stored."""
    if isinstance(value, list):
        return list(map(without_defaults, value)) or None
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, inner in value.items():
        # Here, false and 0 differ from no value at all.
        inner = inner if key == "securityContext" else without_defaults(inner)
        if inner and inner != _DEFAULTS.get(key):
            kept[key] = inner
    return kept
