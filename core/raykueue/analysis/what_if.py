"""What proposed Cohorts and ClusterQueues would change."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raykueue.analysis.diagnosis import Diagnoser
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.forecast import Start
from raykueue.scheduler.snapshot import ResourceNode
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work, work_in


class FitChange(NamedTuple):
    work: Work
    before: Start
    after: Start


class Excess(NamedTuple):
    node: ResourceNode
    key: FlavorResource
    limit: int


def fit_changes(before: ClusterState, after: ClusterState) -> Iterator[FitChange]:
    """Each queued object is fitted alone."""
    diagnosers = Diagnoser(before), Diagnoser(after)
    for work in work_in(before, None):
        was, will = (each.forecast(work).start for each in diagnosers)
        if was and will and was != will:
            yield FitChange(work, was, will)


def excesses(among: Sequence[ResourceNode]) -> Iterator[Excess]:
    """Nodes that use more than they may. Kueue evicts nothing for this, but admits no more."""
    for node in among:
        for key, used in () if node.cycle else node.usage.items():
            if used > (maximum := node.maximum.get(key, 0)):
                yield Excess(node, key, maximum)
            elif node.kind == "ClusterQueue" and node.borrowed(key) and node.headroom(key) < 0:
                # It borrows from a cohort that no longer has that much to lend.
                yield Excess(node, key, max(node.subtree.get(key, 0), used + node.headroom(key)))
