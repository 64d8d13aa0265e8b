"""What proposed Cohorts and ClusterQueues would change."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.queues import queue_problem
from kubectl_raykueue.diagnosis.sizing import Sizer
from kubectl_raykueue.work import Work, load_work
from raykueue.kueue.local_queues import Pair
from raykueue.kueue.tree import Node


class FitChange(NamedTuple):
    work: Work
    before: str
    after: str


class Excess(NamedTuple):
    node: Node
    pair: Pair
    limit: int


def fit_changes(before: Cluster, after: Cluster) -> Iterator[FitChange]:
    """Each queued object is fitted alone."""
    sizers = {cluster: Sizer(cluster) for cluster in (before, after)}
    for work in load_work(before):
        if work.waiting:
            was, will = (_when(cluster, sizer, work) for cluster, sizer in sizers.items())
            if was and will and was != will:
                yield FitChange(work, was, will)


def excesses(among: Sequence[Node]) -> Iterator[Excess]:
    """Nodes that use more than they may. Kueue evicts nothing for this, but admits no more."""
    for node in among:
        for pair, maximum in node.maximum.items():
            used = node.usage.get(pair, 0)
            if used > maximum:
                yield Excess(node, pair, maximum)
            elif node.kind == "ClusterQueue" and node.borrowed(pair) and node.headroom[pair] < 0:
                # It borrows from a cohort that no longer has that much to lend.
                yield Excess(node, pair, max(node.subtree.get(pair, 0), used + node.headroom[pair]))


def _when(cluster: Cluster, sizer: Sizer, work: Work) -> str | None:
    if queue_problem(cluster, work.namespace, work.queue):
        return "never"
    result = sizer.fit(work, sizer.size(work.waiting)) if work.waiting else None
    return result.when if result else None
