"""The notation of the table in `fields.py`, and how an object is cut down to a shape.

A shape mirrors an object. A dict names the fields to keep, and `ANY_KEY` in it stands for every key
of a map. A list holds the shape of each item. The rest are leaves: `VALUE` keeps a text, a number
or a boolean, a `Message` is free text, and a function gives what to keep of a value.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

from raykueue.k8s.objects import Obj, list_at, text_at
from raykueue.ray.phrases import only_phrases

Shape = Any

VALUE = object()
ANY_KEY = "*"


class Message(NamedTuple):
    """Text that a program wrote, which may quote a job's output or a secret."""

    # It is given the map that holds the text, such as a condition.
    is_by_a_scheduler: Callable[[Obj], bool] = lambda holder: False


class Named(NamedTuple):
    """A list of which only the names are kept, and in a snapshot only these."""

    names: tuple[str, ...]


def values(names: str) -> dict[str, Shape]:
    """Return the shape of a map with these plain fields, which have spaces between them."""
    return dict.fromkeys(names.split(), VALUE)


def cut_to(shape: Shape, value: Any, *, with_messages: bool) -> Any:
    """Return a copy with only what the shape names, or None for a value of another type."""
    if shape is VALUE:
        return None if isinstance(value, dict | list) else value
    if isinstance(shape, Named):
        names = (text_at(item, "name") for item in list_at(value))
        return [{"name": name} for name in names if name in shape.names] or None
    if isinstance(shape, list):
        if not isinstance(value, list):
            return None
        return [cut_to(shape[0], item, with_messages=with_messages) for item in value]
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            return None
        return _cut_map(shape, value, with_messages=with_messages)
    return shape(value)


def _cut_map(shape: dict[str, Shape], holder: Obj, *, with_messages: bool) -> Obj:
    kept = {}
    for key, value in holder.items():
        inner = shape.get(key, shape.get(ANY_KEY))
        if inner is None:
            continue
        if not isinstance(inner, Message):
            value = cut_to(inner, value, with_messages=with_messages)
        elif not isinstance(value, str):
            continue
        elif value and not (with_messages or inner.is_by_a_scheduler(holder)):
            value = only_phrases(value)
        if value is not None:
            kept[key] = value
    return kept


def type_of(shape: Shape) -> Any:
    """With this type, msgspec skips the other fields as it parses. It keeps each leaf whole."""
    if isinstance(shape, Named):
        return type_of([values("name")])
    if isinstance(shape, list):
        return list[type_of(shape[0])] | None  # type: ignore[misc]
    if not isinstance(shape, dict):
        return Any
    if ANY_KEY in shape:
        return dict[str, type_of(shape[ANY_KEY])] | None  # type: ignore[misc]
    return map_type({key: type_of(inner) for key, inner in shape.items()}) | None


def map_type(fields: dict[str, Any]) -> Any:
    return TypedDict("Fields", fields, total=False)  # type: ignore[operator]
