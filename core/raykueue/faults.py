"""Something wrong at one field of an object."""

from typing import NamedTuple

from raykueue.objects import FieldPath


class Fault(NamedTuple):
    path: FieldPath
    message: str
    # False where it depends on something that we cannot see, such as a feature gate.
    certain: bool = True
