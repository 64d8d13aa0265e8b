"""An obstacle is what keeps a Workload from starting."""

from typing import NamedTuple

from raykueue.causes import Cause
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import Workload


class Shortfall(NamedTuple):
    resource: str
    flavor: str
    # With what earlier pod sets take of the same flavor, as Kueue counts it.
    requested: int | None
    available: int | None
    maximum: int | None


class Obstacle(NamedTuple):
    cause: Cause
    pod_set: PodSet | None = None
    flavor: str = ""
    resource: str = ""
    shortfall: Shortfall | None = None
    # What is missing or at fault: flavors, the Cohorts of a cycle, or requests.
    details: tuple[str, ...] = ()
    blocker: Workload | None = None
    # How many of the pod set's pods the topology has room for, and whether with nothing on it.
    room: int = 0
    on_empty_nodes: bool = False
