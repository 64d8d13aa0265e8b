"""This module finds work that its queue could not hold even if it were idle."""

from raykueue.causes import Trait
from raykueue.diagnosis.queued.obstacles import explain
from raykueue.forecast.forecaster import Forecaster, Start
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.assigning.assignment import Against


def why_it_never_starts(forecaster: Forecaster, workload: Workload) -> str:
    """This is empty unless it asks for more than the queue can have, or for what it lacks."""
    start, obstacle, *_ = forecaster.alone(workload, Against.FREE_QUOTA)
    if start != Start.NEVER or not obstacle:
        return ""
    if not obstacle.cause.has(Trait.SIZE):
        return ""
    return explain(forecaster.snapshot, workload, obstacle).message
