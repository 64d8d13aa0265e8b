"""The schemas that a CRD has, from the short notation of `schemas.yaml`."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from raykueue.k8s.objects import Obj
from raykueue.k8s.selectors import DNS_SUBDOMAIN

QUANTITY = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"

_INT_OR_STRING: Obj = {"anyOf": [{"type": "integer"}, {"type": "string"}]}
_SCALARS: dict[str, Obj] = {
    "text": {"type": "string"},
    "texts": {"type": "object", "additionalProperties": {"type": "string"}},
    "name": {"type": "string", "maxLength": 253, "pattern": f"^{DNS_SUBDOMAIN.pattern}$"},
    "int": {"type": "integer", "format": "int32"},
    "natural": {"type": "integer", "format": "int32", "minimum": 0},
    "long": {"type": "integer", "format": "int64"},
    "number": {"type": "number"},
    "bool": {"type": "boolean"},
    "map": {"type": "object"},
    "port": _INT_OR_STRING,
    "quantity": _INT_OR_STRING | {"pattern": QUANTITY},
}


@cache
def _types() -> Obj:
    text = files(__package__).joinpath("schemas.yaml").read_bytes()
    return dict(yaml.load(text, yaml.CSafeLoader))


def known_schema(group: str, version: str, kind: str) -> Obj | None:
    name = f"{group}/{kind}"
    return _named(name, version) if name in _types() else None


def metadata_schema() -> Obj:
    return _named("Metadata", "")


@cache
def _named(name: str, version: str) -> Obj:
    return _SCALARS.get(name) or _schema(_types()[name], version)


def _schema(notation: Any, version: str) -> Obj:
    if isinstance(notation, str) and "|" in notation:
        return {"type": "string", "enum": list(filter(None, notation.split("|")))}
    if isinstance(notation, str):
        return _named(notation, version)
    if isinstance(notation, list):
        item, least, most, keys = [*notation, None, None, None][:4]
        limits = {"minItems": least, "maxItems": most, "uniqueItems": keys == ""}
        limits["x-kubernetes-list-map-keys"] = keys and keys.split()
        return {"type": "array", "items": _schema(item, version)} | {
            key: value for key, value in limits.items() if value
        }
    if "*" in notation:
        most = {"maxProperties": notation["most"]} if "most" in notation else {}
        return {"type": "object", "additionalProperties": _schema(notation["*"], version)} | most
    fields = {
        name: inner
        for key, inner in notation.items()
        for name, *versions in [key.split("@")]
        if version in versions or not versions
    }
    return {
        "type": "object",
        "properties": {
            key.removesuffix("!"): _schema(field, version) for key, field in fields.items()
        },
        "required": [key.removesuffix("!") for key in fields if key.endswith("!")],
    }
