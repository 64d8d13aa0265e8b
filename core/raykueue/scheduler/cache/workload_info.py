"""A Workload as the scheduler holds it: in a queue, with what it has been given."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from raykueue.kueue.pod_sets import PodSet, total_usage
from raykueue.kueue.topologies import Placement
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.cache.ordering import queue_order, queued_at
from raykueue.scheduler.cache.quota_tree import QueueNode, Usage
from raykueue.scheduler.topology.domains import NodeUsage
from raykueue.state.cluster_state import ClusterState

# Pod set to resource to flavor.
Flavors = Mapping[str, Mapping[str, str]]
# The flavor at which a search goes on, by the index of the pod set and of the resource group.
Resume = Mapping[tuple[int, int], int]


class Admission(NamedTuple):
    flavors: Flavors
    # What each pod set is charged.
    requests: Mapping[str, Mapping[str, int]]
    usage: Usage
    placements: Mapping[str, Placement]
    node_usage: NodeUsage
    at: datetime


class WorkloadInfo(Struct, eq=False, dict=True):
    state: ClusterState
    workload: Workload
    queue: QueueNode
    admission: Admission | None = None
    # It has been told to stop, and holds its quota until it has.
    evicted: bool = False
    resume: Resume = {}
    # The snapshot sets these on a holder: when it was added, and how soon it would be preempted.
    turn: int = 0
    exposure: tuple[object, ...] = ()

    @property
    def priority(self) -> int:
        return self.workload.priority

    @property
    def rank(self) -> Hashable:
        """All of the Workload that decides whom it may preempt. One policy also goes by age."""
        return self.priority, self.queued_at if self.queue.spec.preemption.goes_by_age else None

    @property
    def elapsed(self) -> float:
        """The seconds for which it had been admitted when the state was taken."""
        since = self.workload.admitted_at or self.state.taken_at
        return max(0, (self.state.taken_at - since).total_seconds())

    @cached_property
    def pod_sets(self) -> Sequence[PodSet]:
        return self.state.prices.pod_sets(self.workload)

    @cached_property
    def accelerators(self) -> str:
        """A key that is equal where queue, priority and accelerators are, whatever the CPU."""
        sizes = [
            (index, pod_set.min_count, name, size)
            for index, pod_set in enumerate(self.pod_sets)
            for name, size in pod_set.usage.items()
            if "/" in name
        ]
        return repr((self.queue.name, self.priority, self.workload.replaces, self.has_group, sizes))

    @cached_property
    def total(self) -> Mapping[str, int]:
        pods = sum(pod_set.count for pod_set in self.pod_sets)
        return total_usage(pod_set.usage for pod_set in self.pod_sets) | {"pods": pods}

    @cached_property
    def searches(self) -> list[tuple[int, int]]:
        """The keys that `resume` can have: each pod set and group with a choice of flavors."""
        return [
            (index, group_index)
            for group_index, group in enumerate(self.queue.spec.groups)
            if len(group.flavors) > 1
            for index, pod_set in enumerate(self.pod_sets)
            if "pods" in group.resources or not pod_set.usage.keys().isdisjoint(group.resources)
        ]

    @cached_property
    def may_shrink(self) -> bool:
        return any(pod_set.min_count is not None for pod_set in self.pod_sets)

    @cached_property
    def has_group(self) -> bool:
        return any(pod_set.topology and pod_set.topology.group for pod_set in self.pod_sets)

    @cached_property
    def queued_at(self) -> datetime:
        return queued_at(self.state, self.workload)

    @cached_property
    def place(self) -> tuple[object, ...]:
        """Its place in its queue. No two places are equal."""
        return *queue_order(self.state, self.workload), self.workload.namespace, self.workload.name

    def reprioritise(self, workload: Workload) -> None:
        """Take a version of its Workload that differs only in priority."""
        self.workload = workload
        for cached in ("place", "shape", "accelerators"):
            vars(self).pop(cached, None)

    @cached_property
    def shape(self) -> Hashable:
        """A key, quick to hash, for Workloads that flavor assignment cannot tell apart."""
        return (
            f"{self.priority} {self.workload.replaces} "
            f"{' '.join(pod_set.outline for pod_set in self.pod_sets)}"
        )
