"""The heads that are sure to fail, and how many cycles Kueue takes to give up on each."""

from collections.abc import Callable, Hashable, Sequence

from raykueue.forecast.simulator.fit_bounds import FitBounds, RuledOut
from raykueue.kueue.cluster_queues import Policy
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.assigning.flavor_assigner import FlavorAssigner
from raykueue.scheduler.assigning.quota_claims import Claim
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import Resume, WorkloadInfo
from raykueue.scheduler.shortcuts import Shortcut

# Where a head's search stands after each cycle that it fails in. The last is empty, and the head
# is then set aside.
Failure = Sequence[Resume]
AT_ONCE: Failure = ({},)
# It fails on one flavor after another, for a number of cycles that is not known.
IN_THE_END: Failure = ()


class Failures:
    """Verdicts that hold for as long as no work starts or stops."""

    def __init__(
        self,
        snapshot: Snapshot,
        bounds: FitBounds,
        claim: Callable[[WorkloadInfo, FlavorResource, int], Claim],
        stops: dict[Hashable, list[int]],
    ) -> None:
        self._snapshot = snapshot
        self._bounds = bounds
        self._claim = claim
        # These outlast a generation, as quota has no say in them.
        self._stops = stops
        self._tries_claims = Shortcut.FAILED_CLAIMS in snapshot.shortcuts
        self._short_of_accelerators: dict[str, RuledOut] = {}
        self._by_claims: dict[WorkloadInfo, RuledOut | None] = {}

    def of(self, head: WorkloadInfo) -> Failure | None:
        """Return None if it may start, or go round its flavors for ever."""
        ruled_out = self._short_of_accelerators.get(head.accelerators)
        if not (ruled_out := ruled_out or self._ruled_out_at(head)):
            return None
        if not head.searches:
            return AT_ONCE
        # Where it is ruled out, one attempt tries every flavor. Elsewhere it may stop at the first.
        searches = [search for search in head.searches if search != ruled_out[:2]]
        if len(searches) != 1:
            # Two searches can go round at different rates, and never end in the same cycle.
            return None if searches else AT_ONCE
        return self._round_the_flavors(head, searches[0], ruled_out)

    def _ruled_out_at(self, head: WorkloadInfo) -> RuledOut | None:
        if head in self._by_claims:
            return self._by_claims[head]
        if head.has_group:
            return None
        if ruled_out := self._bounds.ruled_out_at(head):
            if ruled_out.by_accelerators:
                self._short_of_accelerators[head.accelerators] = ruled_out
            return ruled_out
        self._by_claims[head] = self._by_its_claims(head) if self._tries_claims else None
        return self._by_claims[head]

    def _by_its_claims(self, head: WorkloadInfo) -> RuledOut | None:
        """Where just one resource is scarce, the search for that alone speaks for the whole job."""
        queue, pod_sets = head.queue, head.pod_sets
        if queue.has_topology or head.workload.replaces or head.may_shrink:
            return None
        plenty = self._bounds.plenty_in(queue)
        scarce = [name for name, most in plenty.items() if head.total.get(name, most) > most]
        if len(scarce) != 1 or (resource := scarce[0]) == "pods":
            return None
        groups = enumerate(queue.spec.groups)
        group_index, group = next((n, each) for n, each in groups if resource in each.resources)
        asking = [index for index, each in enumerate(pod_sets) if each.usage.get(resource)]
        if not asking or (len(asking) > 1 and len(group.flavors) > 1):
            return None
        for flavor in group.flavors:
            claim = self._claim(head, FlavorResource(flavor, resource), head.total[resource])
            if claim.mode > Mode.NO_CANDIDATES:
                return None
        return RuledOut(asking[-1], group_index, by_accelerators=False)

    def _round_the_flavors(
        self, head: WorkloadInfo, search: tuple[int, int], ruled_out: RuledOut
    ) -> Failure:
        """Follow a first pod set that fits anywhere, as a head pod does, from flavor to flavor."""
        queue, first = head.queue, head.pod_sets[0]
        if search[0] != 0 or ruled_out.pod_set == 0 or head.may_shrink:
            return IN_THE_END
        if not can_assign(self._snapshot, head):
            return AT_ONCE
        asked = {**first.usage, "pods": first.count}
        plenty = self._bounds.plenty_in(queue)
        if any(asked.get(name, most) > most for name, most in plenty.items()):
            return IN_THE_END
        if (key := (queue, first.outline)) not in self._stops:
            resumes = FlavorAssigner(self._snapshot, head, Against.IDLE_CLUSTER).resumes_of(first)
            self._stops[key] = [resume[search] for resume in resumes]
        start = head.resume.get(search, 0)
        return [*({search: stop} for stop in self._stops[key] if stop > start), {}]


def can_assign(snapshot: Snapshot, info: WorkloadInfo) -> bool:
    is_sound = info.pod_sets and not any(pod_set.is_refused for pod_set in info.pod_sets)
    return bool(is_sound) and snapshot.sees_quota_of(info.queue)


def fails_unnoticed(snapshot: Snapshot, queue: QueueNode) -> bool:
    """Return whether a head of this queue that fails has no bearing on the others of its cycle."""
    # It keeps no quota back, has no second try for nodes, and stands for no Cohort in the order.
    keeps_nothing = queue.spec.preemption.reclaim_within_cohort == Policy.ANY
    is_ranked_alone = queue.parent is queue.root or not snapshot.state.fair_sharing
    return keeps_nothing and not queue.has_topology and is_ranked_alone
