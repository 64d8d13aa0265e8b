"""Objects without what no diagnosis rests on, which is most of their size and of their changes."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypedDict

from msgspec import Raw, ValidationError
from msgspec.json import Decoder, decode, encode

from raykueue.objects import Obj, condition, dig, map_at
from raykueue.ray.kinds import KINDS
from raykueue.resources import Resource

Trim = Callable[[Obj], Obj]

_PREFIXES = ("kueue.x-k8s.io/", "ray.io/", "raykueue.io/")
_WITH_POD_SPECS = {"Pod", "Workload", *KINDS}
_TEMPLATES_KEPT = 4096


class _Metadata(TypedDict, total=False):
    """All of ObjectMeta but `managedFields` and `resourceVersion`."""

    name: Any
    generateName: Any
    namespace: Any
    uid: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


class _Unopened(TypedDict, total=False):
    apiVersion: Any
    kind: Any
    metadata: _Metadata
    spec: Raw
    status: Any


class _Container(TypedDict, total=False):
    name: Any
    resources: Any
    restartPolicy: Any


def whole(obj: Obj) -> Obj:
    return obj


def parsed_as(trim: Trim, resource: Resource) -> type[Any]:
    """What to parse a list's items into, so that no time goes into what `trim` would drop."""
    return _Unopened if trim is lean and resource.kind in _WITH_POD_SPECS else dict


def lean(obj: Obj) -> Obj:
    """It changes the object, and gives it back."""
    kind, metadata = obj.get("kind"), map_at(obj, "metadata")
    for key in ("managedFields", "resourceVersion"):
        metadata.pop(key, None)
    # KubeRay may have refused such a cluster, for any of its fields.
    is_suspect = kind == "RayCluster" and not obj.get("status")
    if kind in _WITH_POD_SPECS and "spec" in obj:
        obj["spec"] = (decode if is_suspect else _spec)(encode(obj["spec"]))
    if is_suspect:
        return obj
    if notes := metadata.pop("annotations", None):
        kept = {key: notes[key] for key in notes if key.startswith(_PREFIXES)}
        metadata |= {"annotations": kept} if kept else {}
    if kind == "Node":
        ready = [{"type": "Ready", "status": "True"}] if condition(obj, "Ready") else []
        obj["status"] = {"allocatable": dig(obj, "status", "allocatable"), "conditions": ready}
    elif kind == "Job":
        map_at(obj, "spec").pop("template", None)
    elif kind in KINDS:
        map_at(obj, "status").pop("lastUpdateTime", None)
    return obj


_fields_of = Decoder(dict[str, Raw]).decode
_fields_of_each = Decoder(list[dict[str, Raw]]).decode


def _opened(fields: dict[str, Raw]) -> Obj:
    fields.pop("volumes", None)
    return {key: _PARSERS.get(key, decode)(text) for key, text in fields.items()}


def _spec(text: bytes | Raw) -> Any:
    try:
        return _opened(_fields_of(text))
    except ValidationError:
        # A CRD with no schema lets in a field of any type, which then reads as absent.
        return decode(text)


def _groups(text: Raw) -> list[Obj]:
    return list(map(_opened, _fields_of_each(text)))


# A job's Workload repeats its templates, and most heads are alike.
@lru_cache(maxsize=_TEMPLATES_KEPT)
def _template(text: bytes) -> Any:
    return _shared(encode(_spec(text)))


# Once they are lean, the jobs of a sweep have equal templates, and so can all hold the same one.
_shared = lru_cache(maxsize=_TEMPLATES_KEPT)(decode)

# The fields that lead from a `spec` down to its containers. Any other is parsed as it is.
_PARSERS: dict[str, Callable[[Raw], Any]] = {
    **{str(field): _spec for kind in KINDS.values() for field in kind.cluster},
    **dict.fromkeys(("headGroupSpec", "spec"), _spec),
    **dict.fromkeys(("workerGroupSpecs", "podSets"), _groups),
    **dict.fromkeys(("containers", "initContainers"), Decoder(list[_Container]).decode),
    "template": lambda text: _template(bytes(text)),
}
