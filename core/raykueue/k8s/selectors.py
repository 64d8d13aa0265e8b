"""Label selectors, node selector terms and the syntax of names."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from raykueue.errors import RaykueueError
from raykueue.k8s.faults import Fault, none_of
from raykueue.k8s.objects import FieldPath, Obj, list_at, map_at, paths_in, text_at
from raykueue.text import shown

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"

DNS_1035_LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
DNS_1123_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
DNS_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
MAX_LABEL_VALUE = 63
_MOST_VALUES = 50
_LABEL_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_LABEL_RULE = "at most 63 letters, digits, dashes, underscores and dots, first and last not a sign"

_TERM = re.compile(
    r"\s*(?P<absent>!)?\s*(?P<key>[\w./-]+)\s*"
    r"(?:(?P<sign>!=|==|=|<|>)\s*(?P<value>[\w.-]*)"
    r"|\s(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*(?:,(?!\s*$)|$)"
)
_OPERATORS = {
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    "<": "Lt",
    ">": "Gt",
}


def is_subdomain(name: str) -> bool:
    return len(name) <= 253 and bool(DNS_SUBDOMAIN.fullmatch(name))


def key_faults(path: FieldPath, key: object) -> Iterator[Fault]:
    """Check a label's or a taint's key, or a resource's name."""
    prefix, slash, name = str(key).rpartition("/")
    if not (_LABEL_NAME.fullmatch(name) and (is_subdomain(prefix) or not slash)):
        yield Fault(path, f"{shown(key)} must be {_LABEL_RULE}, after any domain and a slash")


def value_faults(path: FieldPath, value: object) -> Iterator[Fault]:
    if isinstance(value, str) and value and not _LABEL_NAME.fullmatch(value):
        yield Fault(path, f"{shown(value)} must be {_LABEL_RULE}")


def label_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    for key, value in map_at(obj, *at).items():
        yield from (*key_faults((*at, key), key), *value_faults((*at, key), value))


def selector_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    yield from label_faults(obj, (*at, "matchLabels"))
    for term in paths_in(obj, (*at, "matchExpressions")):
        operator = text_at(obj, *term, "operator")
        values = list_at(obj, *term, "values")
        yield from key_faults((*term, "key"), text_at(obj, *term, "key"))
        if operator not in (known := ("In", "NotIn", "Exists", "DoesNotExist")):
            yield none_of((*term, "operator"), operator, known)
        elif bool(values) != (takes_values := operator in ("In", "NotIn")):
            yield Fault(
                (*term, "values"), f"{operator} {'needs some' if takes_values else 'takes none'}"
            )
        for index, value in enumerate(values):
            yield from value_faults((*term, "values", index), value)


def requirements_of(selector: Obj) -> list[Any]:
    equalities = [
        {"key": key, "operator": "In", "values": [value]}
        for key, value in map_at(selector, "matchLabels").items()
    ]
    return equalities + list_at(selector, "matchExpressions")


def selects(selector: Obj, labels: Mapping[str, Any]) -> bool:
    return all(meets(requirement, labels) for requirement in requirements_of(selector))


def namespace_labels_suffice(selector: Obj) -> bool:
    """Tell whether a namespace's name alone decides the selector."""
    return all(
        text_at(requirement, "key") == NAMESPACE_NAME_LABEL
        for requirement in requirements_of(selector)
    )


def meets(requirement: Any, labels: Mapping[str, Any]) -> bool:
    key = text_at(requirement, "key")
    values = list_at(requirement, "values")
    match operator := text_at(requirement, "operator"):
        case "In":
            return key in labels and labels[key] in values
        case "NotIn":
            return key not in labels or labels[key] not in values
        case "Exists":
            return key in labels
        case "DoesNotExist":
            return key not in labels
        case "Gt" | "Lt":
            return len(values) == 1 and compares(labels.get(key), operator, values[0])
    return False


def compares(left: object, operator: str, right: object) -> bool:
    try:
        difference = int(str(left)) - int(str(right))
    except ValueError:
        return False
    return difference > 0 if operator == "Gt" else difference < 0


def parse_selector(text: str) -> Obj:
    """Turn kubectl's `-l` syntax into a label selector."""
    requirements = []
    text = text.strip()
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        sign = term and (term["sign"] or term["word"])
        if not term or (sign and term["absent"]):
            raise RaykueueError(f"cannot read the label selector at {text[position:]!r}")
        if sign:
            values = [value.strip() for value in (term["values"] or term["value"] or "").split(",")]
            requirements.append(
                {"key": term["key"], "operator": _OPERATORS[sign], "values": values}
            )
        else:
            operator = "DoesNotExist" if term["absent"] else "Exists"
            requirements.append({"key": term["key"], "operator": operator})
        position = term.end()
    return {"matchExpressions": requirements}


def one_of(key: str, values: set[str]) -> str:
    """Return a selector for these values, or for any value where they would make it too long."""
    is_short = len(values) <= _MOST_VALUES and all(
        len(value) <= MAX_LABEL_VALUE for value in values
    )
    return f"{key} in ({','.join(sorted(values))})" if is_short else key
