"""JSON patches that always apply.

A patch that cannot be applied fails the user's write even under `failurePolicy: Ignore`, so each
operation is worked out against the object as the earlier ones left it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from raykueue.k8s.objects import FieldPath, Obj

APPEND = -1


class Edit(NamedTuple):
    """A value to set at a path, whose missing parents are made. APPEND extends a list."""

    path: FieldPath
    value: Any


class WrongShape(Exception):
    """Something on the path has the wrong type. The schema will refuse the object."""


def apply_edits(obj: Obj, edits: Iterable[Edit]) -> tuple[Obj, list[Obj]]:
    """Return an edited copy of the object, and the patch that makes it."""
    operations: list[Obj] = []
    for path, value in edits:
        obj = _edited(obj, path, value, "", operations)
    return obj, operations


def _edited(parent: Any, path: FieldPath, value: Any, pointer: str, operations: list[Obj]) -> Any:
    key, rest = path[0], path[1:]
    if isinstance(key, str) and isinstance(parent, dict):
        pointer += "/" + key.replace("~", "~0").replace("/", "~1")
        if rest and parent.get(key) is not None:
            return {**parent, key: _edited(parent[key], rest, value, pointer, operations)}
        child = _nested(rest, value)
        operations.append({"op": "add", "path": pointer, "value": child})
        return {**parent, key: child}
    if not isinstance(key, int) or not isinstance(parent, list) or key >= len(parent):
        raise WrongShape
    if key == APPEND:
        operations.append({"op": "add", "path": f"{pointer}/-", "value": value})
        return [*parent, value]
    if rest:
        value = _edited(parent[key], rest, value, f"{pointer}/{key}", operations)
    else:
        operations.append({"op": "replace", "path": f"{pointer}/{key}", "value": value})
    return [*parent[:key], value, *parent[key + 1 :]]


def _nested(path: FieldPath, value: Any) -> Any:
    for key in reversed(path):
        if isinstance(key, int) and key != APPEND:
            raise WrongShape
        value = [value] if key == APPEND else {key: value}
    return value
