"""This module sums up how long a set of jobs waited."""

import math
from collections.abc import Collection


def mean(waits: Collection[float]) -> float | None:
    return sum(waits) / len(waits) if waits else None


def p95(waits: Collection[float]) -> float | None:
    """This is the shortest wait that 95% of the jobs did not exceed."""
    return sorted(waits)[math.ceil(len(waits) * 95 / 100) - 1] if waits else None
