"""An obstacle is what keeps a Workload from starting."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from raykueue.causes import Cause
from raykueue.k8s.pods import Pod
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import Workload


class Shortfall(NamedTuple):
    resource: str
    flavor: str
    # With what earlier pod sets take of the same flavor, as Kueue counts it.
    requested: int | None
    available: int | None
    maximum: int | None


class Crowd(NamedTuple):
    """Who has how much of the scarcest resource, on the nodes that could take a pod set."""

    resource: str
    # Work whose nodes Kueue chose, other work that holds quota, and pods that hold none.
    placed: Mapping[Workload, int]
    unplaced: Mapping[Workload, int]
    unqueued: Sequence[tuple[Pod, int]]


class Rival(NamedTuple):
    """An earlier pod set of the same Workload, which has been given the flavor."""

    name: str
    amount: int
    # The flavor that it has when the whole Workload fits, if that is another.
    other_flavor: str = ""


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
    # A forecast adds the rest. There is a crowd where pods that Kueue did not place have to go.
    crowd: Crowd | None = None
    rivals: tuple[Rival, ...] = ()
