"""A fault is something wrong at one field of an object."""

from typing import NamedTuple

from raykueue.k8s.objects import FieldPath


class Fault(NamedTuple):
    path: FieldPath
    message: str
    # False where it depends on something that we cannot see, such as a feature gate.
    certain: bool = True


def faults_where(at: FieldPath, *conflicts: tuple[object, str, str]) -> list[Fault]:
    """Each conflict is whether it holds, the field under `at`, and the message."""
    return [Fault((*at, field), message) for holds, field, message in conflicts if holds]
