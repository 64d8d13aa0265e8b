"""The choice of flavors for a Workload, as in Kueue's `pkg/scheduler/flavorassigner`."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from raykueue.causes import FLAVOR_CAUSES, Cause, Verdict
from raykueue.kueue.cluster_queues import ResourceGroup
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor, matches_affinity, untolerated_taint
from raykueue.kueue.pod_sets import PodSet, in_groups, scaled, total_usage
from raykueue.scheduler.assigning.assignment import Against, Assignment, Mode
from raykueue.scheduler.assigning.node_placement import (
    place_pods,
    require_nodes,
    without_one_topology,
)
from raykueue.scheduler.assigning.quota_claims import Claim, claim_quota
from raykueue.scheduler.cache.quota_tree import Usage
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import Resume, WorkloadInfo
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.preemption.search import Search, Target
from raykueue.scheduler.preemption.targets import find_targets
from raykueue.scheduler.shortcuts import Shortcut

_MOST_ATTEMPTS = 256
_FITS = Claim(FlavorResource("", ""), Mode.FIT, 0)

# The claims that have been worked out, by flavor, resource and amount.
KnownClaims = dict[tuple[str, str, int], Claim]


class _Option(NamedTuple):
    """How a pod set would fare on one flavor of a resource group."""

    flavor: str
    mode: Mode = Mode.NO_FIT
    # Flavors are compared by the height of their worst resource. `borrowing` is the greatest.
    height: int = 0
    borrowing: int = 0
    lacking: Sequence[FlavorResource] = ()
    obstacle: Obstacle | None = None


class FlavorAssigner:
    """An assigner. Those of one queue, rank and `against` may share a generation's `claims`."""

    def __init__(
        self,
        snapshot: Snapshot,
        info: WorkloadInfo,
        against: Against = Against.CLUSTER,
        claims: KnownClaims | None = None,
    ) -> None:
        self._snapshot = snapshot
        self._state = snapshot.state
        self._info = info
        self._queue = info.queue
        self._features = snapshot.state.kueue.features
        self._prefers_preemption = info.queue.spec.fungibility.prefers_preemption(self._features)
        self._against = against
        self._claims = {} if claims is None else claims
        # A scale-up keeps the flavors that its job has, and asks only for what it adds.
        replaced = snapshot.replaced_by(info)
        held = replaced.admission if replaced else None
        self._fixed_flavors = held.flavors if held else {}
        self._held_requests = held.requests if held and against != Against.IDLE_CLUSTER else {}

    def assign(self, resume: Resume) -> Assignment:
        """Make one attempt. Work that may start with fewer pods gets as many as it can."""
        whole = self._assign(self._info.pod_sets, resume)
        if whole.is_workable:
            return whole
        return self._with_fewer_pods(resume) or whole

    def again(self, first: Assignment) -> Assignment:
        """Make another attempt with the same flavors, as things stand now."""
        self._fixed_flavors = first.flavors
        return self.assign({})

    def attempts(self) -> Iterator[Assignment]:
        """Yield Kueue's attempts. After a failure, each pod set goes on from its last flavor."""
        tried: list[Resume] = [{}]
        while len(tried) <= _MOST_ATTEMPTS:
            assignment = self.assign(tried[-1])
            yield assignment
            if assignment.resume in tried:
                return
            tried.append(assignment.resume)

    def best(self, *, is_sure_to_fail: bool = False) -> Assignment:
        """Return the attempt that Kueue would act on, or the first that can be waited out."""
        failed = []
        for assignment in self.attempts():
            if assignment.is_workable or (is_sure_to_fail and _can_wait(assignment)):
                return assignment
            failed.append(assignment)
        return next(filter(_can_wait, failed), failed[0])

    def resumes_of(self, pod_set: PodSet) -> Iterator[Resume]:
        """Yield where a pod set that chooses flavors in one group goes on after each attempt."""
        resume: Resume = {}
        while resume := self._assign([pod_set], resume).resume:
            yield resume

    def _with_fewer_pods(self, resume: Resume) -> Assignment | None:
        """Try Kueue's partial admission, which cuts every pod set in proportion."""
        pod_sets = self._info.pod_sets
        spare = [
            0 if pod_set.min_count is None else pod_set.count - pod_set.min_count
            for pod_set in pod_sets
        ]
        all_spare = sum(spare)
        if all_spare <= 0 or not self._features.has(Feature.PARTIAL_ADMISSION):
            return None

        def reduced(by: int) -> Assignment:
            smaller = [
                scaled(pod_set, pod_set.count - its_spare * by // all_spare)
                for pod_set, its_spare in zip(pod_sets, spare, strict=True)
            ]
            return self._assign(smaller, resume)

        least = bisect_left(range(all_spare + 1), True, key=lambda by: reduced(by).is_workable)
        return reduced(least) if least <= all_spare else None

    def _assign(self, pod_sets: Sequence[PodSet], resume: Resume) -> Assignment:
        assignment = Assignment(pod_sets)
        for members in in_groups(pod_sets):
            if not self._assign_pod_sets(assignment, members, resume):
                assignment.mode = Mode.NO_FIT
                return assignment
        if self._queue.has_topology and (
            mismatch := without_one_topology(self._snapshot, self._queue, assignment)
        ):
            assignment.mode, assignment.obstacles = Mode.NO_FIT, [mismatch]
            return assignment
        if self._queue.has_topology and self._against != Against.IDLE_CLUSTER:
            require_nodes(self._snapshot, self._queue, assignment)
        if self._against == Against.CLUSTER and Mode.NO_FIT < assignment.mode < Mode.FIT:
            self._find_victims(assignment)
        return assignment

    def _find_victims(self, assignment: Assignment) -> None:
        snapshot, queue = self._snapshot, self._queue
        wanted = {key: size for key, size in assignment.usage.items() if size}
        search = Search(snapshot, self._info, wanted, assignment.lacking)
        if not queue.has_topology:
            known = self._known_targets(search)
            assignment.targets = find_targets(search) if known is None else known
            return
        search.has_nodes = lambda: not place_pods(snapshot, queue, assignment)
        assignment.targets = find_targets(search)
        with snapshot.without(victim for victim, _ in assignment.targets):
            place_pods(snapshot, queue, assignment, as_if_empty=not assignment.targets)

    def _known_targets(self, search: Search) -> Sequence[Target] | None:
        # A resource that fits, and that no node above would borrow, has no say in a search.
        if len(search.lacking) != 1 or Shortcut.KNOWN_VICTIMS not in self._snapshot.shortcuts:
            return None
        [scarce] = search.lacking
        for node in self._queue.lineage():
            for key, size in search.usage.items():
                if key != scarce and node.usage.get(key, 0) + size > node.subtree.get(key, 0):
                    return None
        claim = self._claims.get((*scarce, search.usage.get(scarce, 0)))
        return claim.targets if claim else None

    def _assign_pod_sets(
        self, assignment: Assignment, members: Mapping[int, PodSet], resume: Resume
    ) -> bool:
        """Add a group of pod sets, all on the same flavors, or note why not and return False."""
        index = min(members)
        pod_sets = list(members.values())
        for pod_set in pod_sets:
            if resource := self._uncovered_resource(pod_set):
                cause = Cause.RESOURCE_NOT_COVERED
                assignment.obstacles = [Obstacle(cause, pod_set, resource=resource)]
                return False
        own = [{**pod_set.usage, "pods": pod_set.count} for pod_set in pod_sets]
        requests = total_usage(own) if len(own) > 1 else own[0]
        held = (
            total_usage(self._held_requests.get(pod_set.name, {}) for pod_set in pod_sets)
            if self._held_requests
            else {}
        )
        chosen = []
        for group_index, group in enumerate(self._queue.spec.groups):
            wanted = {
                resource: requests[resource] - held.get(resource, 0)
                for resource in group.resources
                if resource in requests
            }
            if not wanted:
                continue
            start = resume.get((index, group_index), 0)
            if start and len(own) > 1 and self._forgets_its_place(own[0], wanted):
                start = 0
            options = self._try_flavors(pod_sets, wanted, group, start, assignment.usage)
            best = self._best_option(options)
            if best.mode == Mode.NO_FIT or (best.obstacle and not assignment.obstacles):
                assignment.obstacles = _obstacles_in(options, pod_sets[-1], wanted)
            if best.mode == Mode.NO_FIT:
                return False
            next_flavor = (start + len(options)) % len(group.flavors)
            chosen.append((group_index, wanted, best, next_flavor))
        flavors = {}
        for group_index, wanted, best, next_flavor in chosen:
            for resource, size in wanted.items():
                flavors[resource] = best.flavor
                key = FlavorResource(best.flavor, resource)
                assignment.usage[key] = assignment.usage.get(key, 0) + size
            assignment.mode = min(assignment.mode, best.mode)
            assignment.borrowing = max(assignment.borrowing, best.borrowing)
            assignment.lacking.update(best.lacking)
            if next_flavor:
                assignment.resume[index, group_index] = next_flavor
        for pod_set, asked in zip(pod_sets, own, strict=True):
            given = {resource: flavor for resource, flavor in flavors.items() if resource in asked}
            assignment.flavors[pod_set.name] = given
            assignment.requests[pod_set.name] = {resource: asked[resource] for resource in given}
        return True

    def _forgets_its_place(self, first: Mapping[str, int], wanted: Iterable[str]) -> bool:
        """Return whether the group tries the same flavor for ever.

        Kueue looks up where its search stopped by one resource, which its first pod set may lack.
        """
        is_always_the_same = self._features.has(Feature.ORDERS_REQUESTS_BY_HASH)
        return is_always_the_same and min(wanted, key=_kueues_hash) not in first

    def _uncovered_resource(self, pod_set: PodSet) -> str | None:
        covered, state = self._queue.spec.covered, self._state
        uncovered = [
            name
            for name, size in pod_set.usage.items()
            if name not in covered
            and (size or not self._features.has(Feature.IGNORES_ZERO_REQUESTS))
        ]
        if not uncovered:
            return None
        can_ignore = state.kueue.features.has(Feature.QUOTA_CHECK_STRATEGY)
        return None if can_ignore and state.config.ignores_undeclared_resources else min(uncovered)

    def _try_flavors(
        self,
        pod_sets: Sequence[PodSet],
        wanted: Mapping[str, int],
        group: ResourceGroup,
        start: int,
        taken: Usage,
    ) -> list[_Option]:
        """Try them in order, until one is good enough for the queue's `flavorFungibility`."""
        pod_set = pod_sets[-1]
        fixed = self._fixed_flavors.get(pod_set.name, {})
        options = []
        for flavor in group.flavors[start:]:
            if fixed and any(fixed.get(resource, flavor) != flavor for resource in wanted):
                option = _Option(flavor)
            elif mismatch := self._first_mismatch(pod_sets, flavor, group):
                option = _Option(flavor, obstacle=mismatch)
            else:
                option = self._try_quota(pod_set, wanted, flavor, taken)
            options.append(option)
            if self._is_good_enough(option):
                break
        return options

    def _best_option(self, options: Sequence[_Option]) -> _Option:
        if not options:
            return _Option("")
        if len(options) == 1 or self._is_good_enough(options[-1]):
            return options[-1]
        return max(options, key=self._preference)

    def _is_good_enough(self, option: _Option) -> bool:
        fungibility = self._queue.spec.fungibility
        enough = Mode.PREEMPT if fungibility.stops_at_preemption else Mode.FIT
        return option.mode >= enough and (fungibility.stops_at_borrowing or not option.height)

    def _preference(self, option: _Option | Claim) -> tuple[int, ...]:
        """Rank it, higher first. All that can start are alike, and then the queue chooses."""
        can_start = min(option.mode, Mode.PREEMPT)
        if self._prefers_preemption:
            return can_start, -option.height, option.mode
        return can_start, option.mode, -option.height

    def _first_mismatch(
        self, pod_sets: Sequence[PodSet], flavor: str, group: ResourceGroup
    ) -> Obstacle | None:
        for pod_set in pod_sets:
            if cause := self._mismatch(pod_set, self._state.flavor(flavor), group):
                return Obstacle(cause, pod_set, flavor)
        return None

    def _mismatch(
        self, pod_set: PodSet, flavor: ResourceFlavor, group: ResourceGroup
    ) -> Cause | None:
        """Return why the pod set may not use the flavor, however much quota there is."""
        queue = self._queue
        if pod_set.topology and self._snapshot.has_topologies:
            if flavor.topology:
                suits = self._snapshot.topologies.suits(flavor, pod_set.topology)
            else:
                # It may count only what is on no node, such as credits.
                is_off_nodes = pod_set.per_pod.keys().isdisjoint(group.resources)
                suits = is_off_nodes and self._features.has(Feature.MIXES_TOPOLOGY_FLAVORS)
            if not suits:
                return Cause.TOPOLOGY_MISMATCH if flavor.name in self._state.flavors else None
        elif flavor.topology and queue.has_topology and not queue.has_only_topology:
            return Cause.TOPOLOGY_MISMATCH
        if pod_set.flavor not in ("", flavor.name):
            # The flavor that a trace names binds the work only within that flavor's group.
            its_groups = (group for group in queue.spec.groups if pod_set.flavor in group.flavors)
            if all(flavor.name in group.flavors for group in its_groups):
                return Cause.NODE_AFFINITY_MISMATCH
        if flavor.taints and untolerated_taint(pod_set.spec, flavor):
            return Cause.UNTOLERATED_TAINT
        selects_nodes = "nodeSelector" in pod_set.spec or "affinity" in pod_set.spec
        if selects_nodes and not matches_affinity(pod_set.spec, flavor, self._compared_keys(group)):
            return Cause.NODE_AFFINITY_MISMATCH
        return None

    def _compared_keys(self, group: ResourceGroup) -> set[str]:
        # Older releases hold against a flavor the labels that any other of its group has.
        if self._features.has(Feature.SELECTS_BY_OWN_KEYS):
            return set()
        return {key for name in group.flavors for key in self._state.flavor(name).node_labels}

    def _try_quota(
        self,
        pod_set: PodSet,
        wanted: Mapping[str, int],
        flavor: str,
        taken: Usage,
    ) -> _Option:
        """Try the flavor, of which the Workload's earlier pod sets have been given `taken`."""
        self._snapshot.effort += 6
        worst = _FITS
        borrowing = 0
        lacking = []
        blamed: Claim | None = None
        for resource, amount in wanted.items():
            # A plain tuple finds a FlavorResource, and is quicker to make.
            size = taken.get((flavor, resource), 0) + amount  # type: ignore[call-overload]
            if not (claim := self._claims.get((flavor, resource, size))):
                key = FlavorResource(flavor, resource)
                claim = claim_quota(self._snapshot, self._info, self._against, key, size)
                self._claims[flavor, resource, size] = claim
            if claim.shortfall:
                lacking.append(claim.key)
                if not blamed or (claim.exceeds_maximum and not blamed.exceeds_maximum):
                    blamed = claim
            if claim.height or claim.mode != Mode.FIT:
                worst = claim if worst is _FITS else min(worst, claim, key=self._preference)
                borrowing = max(borrowing, claim.height)
        obstacle = None
        if blamed:
            cause = Cause.EXCEEDS_MAX_QUOTA if blamed.exceeds_maximum else Cause.WAITING_FOR_QUOTA
            obstacle = Obstacle(cause, pod_set, flavor, blamed.key.resource, blamed.shortfall)
        return _Option(flavor, worst.mode, worst.height, borrowing, lacking, obstacle)


def _can_wait(failed: Assignment) -> bool:
    return failed.obstacles[0].cause.verdict == Verdict.WAIT


def _obstacles_in(
    options: Sequence[_Option], pod_set: PodSet, wanted: Mapping[str, int]
) -> list[Obstacle]:
    """Return one for each flavor, the nearest to fitting first."""
    obstacles = [option.obstacle for option in options if option.obstacle]
    if len(obstacles) > 1:
        obstacles.sort(key=_distance)
    return obstacles or [Obstacle(Cause.RESOURCE_NOT_COVERED, pod_set, resource=min(wanted))]


def _distance(obstacle: Obstacle) -> tuple[int, float]:
    shortfall, covered = obstacle.shortfall, 0.0
    if shortfall and shortfall.requested:
        can_wait = obstacle.cause == Cause.WAITING_FOR_QUOTA
        within_reach = shortfall.available if can_wait else shortfall.maximum
        covered = (within_reach or 0) / shortfall.requested
    return FLAVOR_CAUSES.index(obstacle.cause), -covered


def _kueues_hash(resource: str) -> int:
    """Return the 64-bit FNV-1a hash, by which Kueue orders a pod set's requests."""
    value = 0xCBF29CE484222325
    for byte in resource.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value
