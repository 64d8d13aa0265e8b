"""Checks of an object against its schema, as the API server makes them under `kubectl apply`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from jsonschema import Draft4Validator, ValidationError, validators

from raykueue.k8s.faults import Code, Fault
from raykueue.k8s.objects import FieldPath, Obj, dig, list_at, map_at, text_at
from raykueue.text import listed, nearest, shown

# Between versions of Kueue's API. The first that the schema at hand has is the one to use.
_RENAMED = (
    ("cohortName", "cohort"),
    ("parentName", "parent"),
    ("admissionChecksStrategy", "admissionChecks"),
    ("priorityClassRef", "priorityClassName", "priorityClassSource"),
    ("MayStopSearch", "Borrow", "Preempt"),
)
_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a map",
}
_BITS = {"int32": 31, "int64": 63}
_LIMITS = {
    "minItems": "it needs at least {} items",
    "maxItems": "it may have at most {} items",
    "maxProperties": "it may have at most {} entries",
    "minLength": "it needs at least {} characters",
    "maxLength": "it may have at most {} characters",
    "minimum": "it must be {} or more",
    "maximum": "it must be {} or less",
    "uniqueItems": "it has an item twice",
}
_OF_TYPES = ("type", "anyOf", "oneOf")
# By the keyword of the schema that a value fails.
_CODES = dict.fromkeys([*_LIMITS, "format"], Code.OUT_OF_RANGE) | {
    "properties": Code.UNKNOWN_FIELD,
    "required": Code.REQUIRED,
    "enum": Code.NOT_SUPPORTED,
    "x-kubernetes-list-map-keys": Code.DUPLICATE,
}
_MOST_FAULTS = 100


def schema_faults(value: Any, schema: Obj, at: FieldPath = ()) -> Iterator[Fault]:
    for error in islice(_Validator(schema).iter_errors(value), _MOST_FAULTS):
        path = (*at, *error.absolute_path)
        if (
            error.validator in _OF_TYPES
            and type(error.instance) is float
            and _is_quantity(error.schema)
        ):
            message = f'a fraction must be in quotes, as "{error.instance}"'
            yield Fault(path, message, code=Code.UNQUOTED_FRACTION)
        else:
            code = _CODES.get(str(error.validator), Code.INVALID)
            subject = str(error.instance) if code == Code.NOT_SUPPORTED else ""
            yield Fault(path, _in_words(error), code=code, subject=subject)


def _is_quantity(schema: object) -> bool:
    return "KMGTPE" in text_at(schema, "pattern")


def _properties(validator: Any, known: Obj, value: Any, schema: Obj) -> Iterator[ValidationError]:
    # A null is dropped, and a field that the schema does not name is refused.
    if not isinstance(value, dict):
        return
    is_open = schema.get("x-kubernetes-preserve-unknown-fields") or "additionalProperties" in schema
    for key, inner in value.items():
        if inner is not None and key in known:
            yield from validator.descend(inner, known[key], path=key)
        elif inner is not None and not is_open:
            yield ValidationError(f"there is no field {shown(key)}{_hint(key, known)}", path=[key])


def _entries(validator: Any, entry: Any, value: Any, schema: Obj) -> Iterator[ValidationError]:
    if not (isinstance(value, dict) and isinstance(entry, dict)):
        return
    for key, inner in value.items():
        if inner is not None and key not in map_at(schema, "properties"):
            yield from validator.descend(inner, entry, path=key)


def _required(
    validator: Any, names: list[str], value: Any, schema: Obj
) -> Iterator[ValidationError]:
    if not isinstance(value, dict):
        return
    for name in names:
        if value.get(name) is None and "default" not in map_at(schema, "properties", name):
            yield ValidationError("add it; it is required", path=[name])


def _keys(validator: Any, keys: list[str], value: Any, schema: Obj) -> Iterator[ValidationError]:
    seen = set()
    for index, item in enumerate(list_at(value)):
        # A port is the only key with a default.
        key = repr([dig(item, key) or ("TCP" if key == "protocol" else None) for key in keys])
        if key in seen and dig(item, keys[0]) is not None:
            yield ValidationError(f"{shown(item[keys[0]])} is listed twice", path=[index, keys[0]])
        seen.add(key)


def _format(validator: Any, name: str, value: Any, schema: Obj) -> Iterator[ValidationError]:
    if type(value) is int and name in _BITS and not -(2 ** _BITS[name]) <= value < 2 ** _BITS[name]:
        yield ValidationError(f"{shown(value)} is too large")


def _pattern(validator: Any, pattern: str, value: Any, schema: Obj) -> Iterator[ValidationError]:
    # Go has patterns that Python does not.
    with suppress(re.error):
        if isinstance(value, str) and not re.search(pattern, value):
            form = f"of the form {pattern}"
            if _is_quantity(schema):
                form = "a quantity, such as 2, 500m or 16Gi"
            elif pattern.startswith("^[a-z0-9]([-a-z0-9]*"):
                form = "a name of lower-case letters, digits and dashes"
            yield ValidationError(f"{value!r:.70} is not {form}")


_KEYWORDS = {
    "properties": _properties,
    "additionalProperties": _entries,
    "required": _required,
    "x-kubernetes-list-map-keys": _keys,
    "format": _format,
    "pattern": _pattern,
}
_Validator = validators.extend(Draft4Validator, _KEYWORDS)  # type: ignore[no-untyped-call]


def _hint(name: str, known: Any) -> str:
    if name != name.strip():
        return "; it has a space in it that is not a plain one, so type it anew"
    renamed = (new for names in _RENAMED if name in names for new in names if new in known)
    if meant := next(renamed, None):
        return f'; in this API version it is "{meant}"'
    if meant := nearest(name, known, 0.8):
        return f'; did you mean "{meant}"?'
    for parent in map_at(known):
        if name in map_at(known, parent, "properties"):
            return f'; it belongs under "{parent}"'
    meant = nearest(name, known)
    return f'; did you mean "{meant}"?' if meant else ""


def _in_words(error: ValidationError) -> str:
    keyword = str(error.validator)
    value = error.instance
    wanted: Any = error.validator_value
    if keyword == "enum":
        hint = _hint(value, wanted) if isinstance(value, str) else ""
        return f"{shown(value)} is none of {listed(filter(None, map(str, wanted)))}{hint}"
    if keyword in _LIMITS:
        size = len(value) if isinstance(value, list | dict | str) else value
        limit = _LIMITS[keyword].format(wanted)
        return limit if keyword == "uniqueItems" else f"{limit}, not {size}"
    if keyword not in _OF_TYPES:
        return error.message
    types = [wanted] if keyword == "type" else [dig(option, "type") for option in list_at(wanted)]
    advice = ""
    if "string" in types and not isinstance(value, dict | list | None):
        advice = "; put it in quotes"
    elif isinstance(value, str) and re.fullmatch(r"-?[0-9]+|true|false", value):
        advice = "; remove the quotes"
    elif "array" in types and isinstance(value, dict):
        advice = "; start each item with a dash"
    wanted = " or ".join(_WORDS.get(str(type_name), "valid") for type_name in types)
    return f"{shown(value)} is not {wanted}{advice}"
