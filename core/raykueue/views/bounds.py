"""What is known of a sum that is not exact."""

from enum import StrEnum
from math import isclose
from typing import NamedTuple


class Bound(StrEnum):
    AT_LEAST = "atLeast"
    AT_MOST = "atMost"
    ESTIMATE = "estimate"


class Range(NamedTuple):
    """A figure, with the least and the most that the truth can be. The most may be infinite."""

    least: float
    figure: float
    most: float

    @property
    def bound(self) -> Bound | None:
        may_be_less, may_be_more = (
            not isclose(self.figure, end, abs_tol=1e-7) for end in (self.least, self.most)
        )
        if may_be_less:
            return Bound.ESTIMATE if may_be_more else Bound.AT_MOST
        return Bound.AT_LEAST if may_be_more else None
