"""The trees that Cohorts and ClusterQueues form (`pkg/cache/hierarchy`)."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from raykueue.kueue.cluster_queues import ClusterQueue
from raykueue.kueue.cohorts import Cohort, CohortMember
from raykueue.kueue.policies import QueuePolicy, policy_for


class Hierarchy(Struct, frozen=True, dict=True):
    cohorts: Mapping[str, Cohort]
    cluster_queues: Mapping[str, ClusterQueue]

    @property
    def members(self) -> list[CohortMember]:
        return [*self.cohorts.values(), *self.cluster_queues.values()]

    @cached_property
    def has_policies(self) -> bool:
        return any(member.policies for member in self.members)

    def policy_of(self, cluster_queue: str) -> QueuePolicy:
        return policy_for(self.cluster_queues.get(cluster_queue), self.cohorts)

    def tree_of(self, cluster_queue: str) -> str:
        """Return a name that the ClusterQueues of one cohort tree have in common."""
        queue = self.cluster_queues.get(cluster_queue)
        return self.root_above(queue.parent) if queue and queue.parent else f"/{cluster_queue}"

    def root_above(self, cohort: str) -> str:
        """Return its root or, where the Cohorts form a cycle, the first of those by name."""
        climbed: dict[str, None] = {}
        while cohort in self.cohorts and self.cohorts[cohort].parent:
            if cohort in climbed:
                path = list(climbed)
                return min(path[path.index(cohort) :])
            climbed[cohort] = None
            cohort = self.cohorts[cohort].parent
        return cohort
