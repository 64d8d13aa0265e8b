"""The GPUs of quota that are held, free and waited for, by flavor and by ClusterQueue."""

from collections import Counter
from typing import NamedTuple

from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import gpus
from raykueue.scheduler.cache.quota_tree import QueueNode, ResourceNode
from raykueue.state.gpu_names import gpu_names
from raykueue.views.backlog import Backlog
from raykueue.views.cohort_trees import CohortTrees


class Share(NamedTuple):
    flavor: str
    own: int
    held: int
    # What could start now, borrowing included. None under a cycle.
    free: int | None


class Team(NamedTuple):
    cluster_queue: str
    shares: list[Share]
    pending: int
    # None where some of its Workloads are hidden.
    backlog: Backlog | None


class Pool(NamedTuple):
    flavor: str
    quota: int
    held: int
    # By queues that have GPUs of no other flavor. None where some Workloads are hidden.
    waited_for: int | None

    @property
    def free(self) -> int:
        return max(0, self.quota - self.held)


class Balance(NamedTuple):
    pools: list[Pool]
    # Those with the most GPUs waiting come first, and then those that hold the most.
    teams: list[Team]
    # Work has no flavor until it is admitted, so these may go to any of several.
    waited_for_on_any: int

    @property
    def waited_for(self) -> int | None:
        backlogs = [team.backlog for team in self.teams if team.pending]
        return None if None in backlogs else sum(each.gpus for each in backlogs if each)


def gpu_balance(trees: CohortTrees) -> Balance:
    names = gpu_names(trees.snapshot.state).counted
    quota, held, waited = Counter[str](), Counter[str](), Counter[str]()
    unseen, teams, on_any = set[str](), [], 0
    for node in trees.snapshot.walk():
        keys = [key for key in node.flavor_resources if gpus({key.resource: 1}, names)]
        for key in keys:
            quota[key.flavor] += node.quota(key).nominal
        if not isinstance(node, QueueNode):
            continue
        shares = [
            Share(key.flavor, node.quota(key).nominal, node.usage.get(key, 0), free)
            for key in keys
            for free in [trees.available(node, key) if node.is_active or node.cycle else 0]
        ]
        team = Team(node.name, shares, trees.pending[node], trees.backlogs.get(node))
        teams.append(team)
        for share in shares:
            held[share.flavor] += share.held
        flavors = {share.flavor for share in shares}
        if not team.backlog:
            unseen |= flavors if team.pending else set()
        elif len(flavors) == 1:
            waited[min(flavors)] += team.backlog.gpus
        elif flavors:
            on_any += team.backlog.gpus

    def rank(team: Team) -> tuple[int, int, str]:
        waiting = team.backlog.gpus if team.backlog else 0
        return -waiting, -sum(share.held for share in team.shares), team.cluster_queue

    pools = [
        Pool(flavor, quota[flavor], held[flavor], None if flavor in unseen else waited[flavor])
        for flavor in sorted(quota)
    ]
    return Balance(pools, sorted(teams, key=rank), on_any)


def offered_by(node: ResourceNode, key: FlavorResource) -> int:
    """Return the idle quota that a queue or cohort lets its siblings borrow."""
    if not node.parent or node.cycle:
        return 0
    return max(0, node.subtree.get(key, 0) - node.usage.get(key, 0) - node.local_available(key))
