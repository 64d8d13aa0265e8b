"""What is known of a sum that is not exact."""

from enum import StrEnum
from math import inf, isclose

from msgspec import Struct

from raykueue.history.spans import HOUR


class Bound(StrEnum):
    AT_LEAST = "atLeast"
    AT_MOST = "atMost"
    ESTIMATE = "estimate"


class Figure(Struct, frozen=True, omit_defaults=True, gc=False):
    value: float
    bound: Bound | None = None
    # What is sure of a value that is not exact.
    least: float | None = None
    most: float | None = None


def in_hours(seconds: tuple[float, float, float]) -> Figure:
    """Return the figure of the least, the likely and the most seconds."""
    least, value, most = (amount / HOUR for amount in seconds)
    may_be_less, may_be_more = (not isclose(value, end, abs_tol=1e-7) for end in (least, most))
    if may_be_less:
        bound = Bound.ESTIMATE if may_be_more else Bound.AT_MOST
    elif may_be_more:
        bound = Bound.AT_LEAST
    else:
        return Figure(value)
    return Figure(value, bound, least, None if most == inf else most)
