"""What an attempt to admit a Workload comes to: its flavors, its nodes, and its victims."""

from collections.abc import Sequence
from enum import IntEnum, auto

from msgspec import Struct

from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.topologies import Placement
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.preemption.search import Target
from raykueue.scheduler.topology.domains import NodeUsage


class Mode(IntEnum):
    """How a Workload could start, from worst to best."""

    # It cannot start here, even by preempting.
    NO_FIT = auto()
    # It needs quota that others hold, and may preempt none of them.
    NO_CANDIDATES = auto()
    # It has to preempt work of its own ClusterQueue.
    PREEMPT = auto()
    # It has to preempt, and only work of other ClusterQueues.
    RECLAIM = auto()
    FIT = auto()


class Against(IntEnum):
    # The cluster as it is, with preemption.
    CLUSTER = auto()
    # The cluster as it is, evicting nobody.
    FREE_QUOTA = auto()
    # The cluster with nothing running.
    IDLE_CLUSTER = auto()


class Assignment(Struct):
    pod_sets: Sequence[PodSet]
    mode: Mode = Mode.FIT
    # The height of the lowest Cohort that has all that it needs, and 0 if its own queue has.
    borrowing: int = 0
    flavors: dict[str, dict[str, str]] = {}
    requests: dict[str, dict[str, int]] = {}
    # For a scale-up, only what it adds.
    usage: dict[FlavorResource, int] = {}
    lacking: set[FlavorResource] = set()
    placements: dict[str, Placement] = {}
    node_usage: NodeUsage = {}
    targets: Sequence[Target] = ()
    resume: dict[tuple[int, int], int] = {}
    # For the first pod set that does not fit, one for each flavor, the nearest to fitting first.
    obstacles: Sequence[Obstacle] = ()

    @property
    def is_workable(self) -> bool:
        return self.mode == Mode.FIT or bool(self.targets)
