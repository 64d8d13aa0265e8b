"""Objects cut down to the table: quickly for a watch, and strictly for a snapshot."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from msgspec import Raw, ValidationError
from msgspec.json import Decoder, decode, encode

from raykueue.k8s.objects import FACTS, FieldPath, Obj, kind_of, map_at
from raykueue.k8s.resources import Resource
from raykueue.kueue.labels import SUBMITTER_ANNOTATION
from raykueue.ray.kinds import KINDS
from raykueue.ray.label_uses import uses_of
from raykueue.ray.validation.kuberay import first_refusal
from raykueue.reads.fields import FIELDS
from raykueue.reads.shapes import ANY_KEY, VALUE, Shape, cut_to, map_type, type_of

Trim = Callable[[Obj], Obj]

_SPECS_SHARED = 4096
_PARTS_SHARED = 8192
_MAP, _LIST = Decoder(dict[str, Raw]), Decoder(list[Raw])


def whole(obj: Obj) -> Obj:
    return obj


def trim_for_watch(obj: Obj) -> Obj:
    """Drop most of an object's size, and most of its changes. Its messages stay."""
    kept = _trimmed(obj)
    if "spec" in kept and kind_of(obj) in (*KINDS, "Workload"):
        kept["spec"] = _shared_spec(encode(kept["spec"]))
    return kept


def trim_for_monitor(obj: Obj) -> Obj:
    """Do the same more slowly, into less memory: every part that objects repeat is shared."""
    return {field: _shared(encode(value)) for field, value in _trimmed(obj).items()}


def _trimmed(obj: Obj) -> Obj:
    kind = kind_of(obj)
    kept = {
        field: parse(encode(obj[field])) for field, parse in _parsers(kind).items() if field in obj
    }
    if kind in KINDS and not kept.get("status"):
        kept |= _facts_of(decode(encode(obj)))
    return kept


def parsed_as(trim: Trim, resource: Resource) -> type[Any]:
    """Return the type to parse a list's items into, so that only what is kept gets opened."""
    return _unopened(resource.kind) if trim in (trim_for_watch, trim_for_monitor) else dict


def shareable(obj: Obj, *, with_messages: bool, shape: Shape = None) -> Obj:
    """Return a copy that can be attached to a ticket.

    A `shape` may keep less than the table.
    """
    kind = kind_of(obj)
    kept: Obj = cut_to(shape or FIELDS[kind], obj, with_messages=with_messages)
    map_at(kept, "metadata", "annotations").pop(SUBMITTER_ANNOTATION, None)
    if kind not in KINDS:
        return kept
    # `doctor` reports the legacy label also in places that are otherwise dropped.
    for use in uses_of(obj):
        _copy(obj, kept, use.path)
    return kept if kept.get("status") else kept | _facts_of(obj)


def _facts_of(obj: Obj) -> Obj:
    """Return what the dropped fields showed of a Ray object that is left with no status."""
    if obj.get("status"):
        # KubeRay has written to it, though nothing that an answer reads.
        return {"status": {"conditions": []}}
    if kind_of(obj) != "RayCluster":
        return {}
    # KubeRay writes no status on a RayCluster that it refuses, which it may do for any field.
    refusal = first_refusal(obj)
    return {FACTS: {"refusal": refusal and refusal._asdict()}}


def _copy(source: Any, target: Any, path: FieldPath) -> None:
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        target.extend({} for _ in range(key + 1 - len(target)))
    if not rest:
        target[key] = cut_to(VALUE, source[key], with_messages=False)
        return
    if isinstance(key, str):
        target.setdefault(key, type(source[key])())
    _copy(source[key], target[key], rest)


@cache
def _unopened(kind: str) -> type[Any]:
    fields = {field: Any if shape is VALUE else Raw for field, shape in FIELDS[kind].items()}
    # A list's reader needs the names, and KubeRay can refuse a cluster for any annotation.
    fields["metadata"] = type_of(FIELDS[kind]["metadata"] | {"annotations": {ANY_KEY: VALUE}})
    return map_type(fields)  # type: ignore[no-any-return]


@cache
def _parsers(kind: str) -> dict[str, Callable[[bytes], Any]]:
    """Return a parser for each top-level field."""
    return {field: _parser(shape) for field, shape in FIELDS[kind].items()}


def _parser(shape: Shape) -> Callable[[bytes], Any]:
    decoder = Decoder(type_of(shape))

    def parse(text: bytes) -> Any:
        try:
            return decoder.decode(text)
        except ValidationError:
            # A CRD with no schema lets in a field of any type, which then reads as absent.
            return cut_to(shape, decode(text), with_messages=True)

    return parse


# Once they are trimmed, the jobs of a sweep have equal specs, and so can all hold the same one.
_shared_spec = lru_cache(maxsize=_SPECS_SHARED)(decode)


@lru_cache(maxsize=_PARTS_SHARED)
def _shared(text: bytes) -> Any:
    if text.startswith(b"{"):
        return {key: _shared(bytes(part)) for key, part in _MAP.decode(text).items()}
    if text.startswith(b"["):
        return [_shared(bytes(part)) for part in _LIST.decode(text)]
    return decode(text)
