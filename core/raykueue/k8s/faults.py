"""Faults, each of which is something wrong at one field of an object."""

from collections.abc import Iterable
from enum import StrEnum, auto
from functools import partial
from typing import NamedTuple

from raykueue.k8s.objects import FieldPath, dotted
from raykueue.text import listed, shown


class Code(StrEnum):
    """What is wrong with a field, after Kubernetes' own `field.ErrorType`."""

    INVALID = auto()
    REQUIRED = auto()
    FORBIDDEN = auto()
    DUPLICATE = auto()
    OUT_OF_RANGE = auto()
    IMMUTABLE = auto()
    UNKNOWN_FIELD = auto()
    UNQUOTED_FRACTION = auto()
    NOT_SUPPORTED = auto()
    CONFLICT = auto()
    NEEDS = auto()
    GATED = auto()


class Fault(NamedTuple):
    path: FieldPath
    message: str
    # False where it depends on something that we cannot see, such as a feature gate.
    certain: bool = True
    code: Code = Code.INVALID
    # The value that is not supported, or what the field conflicts with, needs, or is gated by.
    # For other codes, the subject is the field at the path.
    subject: str = ""

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.message}" if self.path else self.message


required = partial(Fault, code=Code.REQUIRED)
forbidden = partial(Fault, code=Code.FORBIDDEN)
duplicate = partial(Fault, code=Code.DUPLICATE)
out_of_range = partial(Fault, code=Code.OUT_OF_RANGE)
immutable = partial(Fault, code=Code.IMMUTABLE)


def none_of(path: FieldPath, value: object, choices: Iterable[str]) -> Fault:
    message = f"{shown(value)} is none of {listed(choices)}"
    return Fault(path, message, code=Code.NOT_SUPPORTED, subject=str(value))


def conflict(path: FieldPath, other: str, value: str = "it") -> Fault:
    return Fault(path, f"{value} cannot be used with {other}", code=Code.CONFLICT, subject=other)


def needs(path: FieldPath, setting: str) -> Fault:
    return Fault(path, f"needs {setting}", code=Code.NEEDS, subject=setting)


def gated(path: FieldPath, gate: str) -> Fault:
    message = f"needs KubeRay's feature gate {gate}, which is off by default"
    return Fault(path, message, certain=False, code=Code.GATED, subject=gate)
