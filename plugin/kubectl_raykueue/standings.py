"""Each node's figures in a cohort tree, and words where the figures would mislead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubectl_raykueue.cluster import Cluster
from raykueue import resources
from raykueue.errors import RaykueueError
from raykueue.kueue.cycles import cycle_path
from raykueue.kueue.local_queues import Pair
from raykueue.kueue.shares import INFINITE_SHARE, first_in_line, shares_of, weight_parts_of
from raykueue.kueue.tree import Node
from raykueue.quantity import NANO
from raykueue.text import did_you_mean, listed


@dataclass(frozen=True)
class PairFilter:
    resources: Sequence[str] = ()
    flavors: Sequence[str] = ()

    def keeps(self, pair: Pair) -> bool:
        flavor, resource = pair
        # `gpu` will do for `nvidia.com/gpu`.
        is_named = resource in self.resources or resource.rpartition("/")[2] in self.resources
        return (is_named or not self.resources) and (flavor in self.flavors or not self.flavors)


class Standings:
    def __init__(self, cluster: Cluster) -> None:
        self.forest = cluster.forest
        self.shares = shares_of(self.forest)
        self.weight_parts = weight_parts_of(self.forest)
        self.sees_cohorts = cluster.sees(resources.COHORTS)
        self.fair_sharing = _is_fair_sharing_on(cluster)

    def tops(self, name: str | None) -> list[Node]:
        """Where to start drawing: every root, or what has that name."""
        if not name:
            return self.forest.roots
        cohort, queue = self.forest.cohorts.get(name), self.forest.queues.get(name)
        if not (cohort or queue):
            hint = did_you_mean(name, [*self.forest.cohorts, *self.forest.queues])
            raise RaykueueError(f'there is no Cohort or ClusterQueue "{name}"{hint}')
        is_inside = cohort and queue and cohort in queue.lineage()
        return [node for node in (cohort, None if is_inside else queue) if node]

    def check(self, only: PairFilter) -> None:
        pairs = {pair for root in self.forest.roots for pair in root.pairs}
        singles = [("resource", name, PairFilter(resources=[name]), 1) for name in only.resources]
        singles += [("flavor", name, PairFilter(flavors=[name]), 0) for name in only.flavors]
        for what, name, single, side in singles:
            if not any(map(single.keeps, pairs)):
                known = sorted({pair[side] for pair in pairs})
                hint = did_you_mean(name, known) or f"; there is {listed(known) or 'none at all'}"
                raise RaykueueError(f'no queue has quota for {what} "{name}"{hint}')

    def remarks(self, node: Node) -> Iterator[str]:
        weight, share = node.holder.weight_nanos, self.shares.get(node)
        if node.cycle and not node.parent:
            yield f"is in the cycle {cycle_path(node.cycle)}; Kueue schedules nothing under it"
        if node.implicit and self.sees_cohorts:
            yield (
                "is implicit: no Cohort object has this name, so it is a root with no quota "
                "of its own"
            )
        elif node.implicit:
            yield (
                "is drawn as implicit, because no Cohort could be read; it may have quota "
                "or a parent"
            )
        if node.holder.stopped:
            yield "is stopped, and admits nothing"
        if node.cycle or self.fair_sharing is False:
            return
        if not node.parent and weight != NANO:
            alone = "a root" if node.kind == "Cohort" else "a queue with no cohort"
            yield f"has a weight with no effect: {alone} has no siblings"
        elif share and share.weighted == INFINITE_SHARE:
            yield (
                "has weight 0 and is borrowing, so its share is infinite: it borrows last, and "
                "is preempted first"
            )
        elif node.parent and weight == 0:
            yield "has weight 0: it keeps its own quota, but borrows last, and is preempted first"
        if first := first_in_line(node, self.shares):
            names = listed((each.name for each in first), 5)
            if len(first) == 1:
                yield (
                    f"serves {names} next: of its children with work waiting, that has the "
                    "lowest share"
                )
            else:
                yield f"serves one of {names} next: they tie on the lowest share"


def _is_fair_sharing_on(cluster: Cluster) -> bool | None:
    if cluster.kueue_config:
        return cluster.kueue_config.fair_sharing
    # Kueue writes a share to every ClusterQueue's status when it is on, and only then.
    reconciled = [
        node.holder for node in cluster.forest.queues.values() if node.holder.obj.get("status")
    ]
    return any(holder.reported_share is not None for holder in reconciled) if reconciled else None
