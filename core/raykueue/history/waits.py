"""How long a set of jobs waited. With no job, each figure is 0."""

import math
from collections.abc import Collection


def mean(waits: Collection[float]) -> float:
    return sum(waits) / len(waits) if waits else 0


def p95(waits: Collection[float]) -> float:
    """Return the shortest wait that 95% of the jobs did not exceed."""
    return sorted(waits)[math.ceil(len(waits) * 95 / 100) - 1] if waits else 0
