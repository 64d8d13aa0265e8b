"""Readers of raw Kubernetes objects.

Mutation runs before schema validation, and files hold anything, so a field of the wrong type reads
as absent. Objects stay raw so that fields unknown to us survive.
"""

from collections.abc import Callable, Container, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

Obj = dict[str, Any]
FieldPath = tuple[str | int, ...]
NO_TIME = datetime.min.replace(tzinfo=UTC)
_FIRST_YEAR = 1970
_LAST_YEAR = 2999
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# An object that was trimmed has, under this key, what was worked out from the fields that it lost.
FACTS = "raykueue"


def dig(value: Any, *path: str | int) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


# The next three repeat `dig`, as a large cluster has them called a million times.
def map_at(value: Any, *path: str | int) -> Obj:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return {}
    return value if isinstance(value, dict) else {}


def list_at(value: Any, *path: str | int) -> list[Any]:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return []
    return value if isinstance(value, list) else []


def text_at(value: Any, *path: str | int) -> str:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return ""
    return value if isinstance(value, str) else ""


def int_at(value: Any, *path: str | int, default: int = 0) -> int:
    found = dig(value, *path)
    if isinstance(found, float) and found.is_integer():
        found = int(found)
    return found if type(found) is int and found.bit_length() < 64 else default


def time_at(value: Any, *path: str | int) -> datetime | None:
    """A time that cannot be true gives None too, as sums with the year 1 or 9999 would overflow."""
    if not (text := text_at(value, *path)):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if not _FIRST_YEAR <= moment.year <= _LAST_YEAR:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def paths_in(obj: Obj, path: FieldPath) -> Iterator[FieldPath]:
    for index in range(len(list_at(obj, *path))):
        yield (*path, index)


def maps_in_spec(obj: Obj, skipped: Container[str] = ()) -> Iterator[tuple[FieldPath, Obj]]:
    """Yield each map in its spec in the order of the text, but none under a `skipped` key."""
    stack: list[tuple[FieldPath, object]] = [(("spec",), obj.get("spec"))]
    while stack:
        path, value = stack.pop()
        if isinstance(value, dict):
            yield path, value
            stack += (((*path, key), value[key]) for key in reversed(value) if key not in skipped)
        elif isinstance(value, list):
            stack += (((*path, index), value[index]) for index in reversed(range(len(value))))


@lru_cache(maxsize=1024)
def dotted(path: FieldPath) -> str:
    """Return a path as Kubernetes prints one: `spec.groups[0].labels[example.com/key]`."""
    return "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key}]" for key in path
    ).removeprefix(".")


def _text_in_metadata(key: str) -> Callable[[Obj], str]:
    def read(obj: Obj) -> str:
        try:
            found = obj["metadata"][key]
        except (LookupError, TypeError):
            return ""
        return found if isinstance(found, str) else ""

    return read


name_of, namespace_of, uid_of = map(_text_in_metadata, ("name", "namespace", "uid"))


def kind_of(obj: Obj) -> str:
    return kind if isinstance(kind := obj.get("kind"), str) else ""


def group_of(obj: Obj) -> str:
    return text_at(obj, "apiVersion").rpartition("/")[0]


def version_of(obj: Obj) -> str:
    return text_at(obj, "apiVersion").rpartition("/")[2]


def display_name(obj: Obj) -> str:
    return name_of(obj) or text_at(obj, "metadata", "generateName")


def namespaced_name(obj: Obj) -> tuple[str, str]:
    return namespace_of(obj), name_of(obj)


def labels_of(obj: Obj) -> Obj:
    return map_at(obj, "metadata", "labels")


def label(obj: Obj, key: str) -> str:
    return text_at(obj, "metadata", "labels", key)


def annotation(obj: Obj, key: str) -> str:
    return text_at(obj, "metadata", "annotations", key)


def created_at(obj: Obj) -> datetime | None:
    return time_at(obj, "metadata", "creationTimestamp")


def is_deleting(obj: Obj) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def finalizers_of(obj: Obj) -> list[str]:
    return list(map(str, list_at(obj, "metadata", "finalizers")))


def controller_of(obj: Obj) -> Obj:
    for owner in list_at(obj, "metadata", "ownerReferences"):
        if isinstance(owner, dict) and owner.get("controller") is True:
            return owner
    return {}


def owner_uids(obj: Obj) -> list[str]:
    owners = list_at(obj, "metadata", "ownerReferences")
    return [uid for owner in owners if (uid := text_at(owner, "uid"))]


def condition(obj: Obj, kind: str, status: str = "True") -> Obj:
    """Return the condition of that type if it has that status, or an empty one."""
    for found in list_at(obj, "status", "conditions"):
        if isinstance(found, dict) and found.get("type") == kind:
            return found if found.get("status") == status else {}
    return {}


class Condition(NamedTuple):
    reason: str
    message: str
    since: datetime | None


def read_condition(obj: Obj, kind: str, status: str = "True") -> Condition | None:
    return _typed(found) if (found := condition(obj, kind, status)) else None


def true_conditions(obj: Obj) -> dict[str, Condition]:
    every = list_at(obj, "status", "conditions")
    return {
        text_at(entry, "type"): _typed(entry) for entry in every if dig(entry, "status") == "True"
    }


def _typed(found: Obj) -> Condition:
    since = time_at(found, "lastTransitionTime")
    return Condition(text_at(found, "reason"), text_at(found, "message"), since)


def target_of(obj: Obj) -> tuple[str, ...]:
    resource = ".".join(filter(None, [kind_of(obj).lower(), group_of(obj)]))
    reference = f"{resource}/{name_of(obj)}"
    return (reference, "-n", namespace_of(obj)) if namespace_of(obj) else (reference,)


def describe(obj: Obj) -> str:
    namespace = namespace_of(obj)
    return f"{kind_of(obj)} {namespace + '/' if namespace else ''}{display_name(obj)}"
