"""Choosing flavors and nodes for a Workload, as in Kueue's `pkg/scheduler/flavorassigner`."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from msgspec import Struct, field

from raykueue.causes import Cause, Verdict
from raykueue.kueue.cluster_queues import ResourceGroup
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.features import Feature
from raykueue.kueue.flavors import ResourceFlavor, matches_affinity, untolerated_taint
from raykueue.kueue.pod_sets import PodSet, scaled
from raykueue.kueue.topologies import Placement
from raykueue.scheduler.obstacles import FLAVOR_CAUSES, Obstacle, Shortfall
from raykueue.scheduler.preemption import Preemptor, Target
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import Resume, WorkloadInfo

_MOST_ATTEMPTS = 256


class Mode(IntEnum):
    """From worst to best. In the three between, it needs quota that others hold."""

    NO_FIT = auto()
    NO_CANDIDATES = auto()
    PREEMPT = auto()
    RECLAIM = auto()
    FIT = auto()


class Against(IntEnum):
    """What an assignment is made against."""

    CLUSTER = auto()
    FREE_QUOTA = auto()
    IDLE_CLUSTER = auto()


class Assignment(Struct):
    pod_sets: Sequence[PodSet]
    mode: Mode = Mode.FIT
    # The height of the lowest Cohort that has all that it needs, and 0 if its own queue has.
    borrowing: int = 0
    flavors: dict[str, dict[str, str]] = {}
    requests: dict[str, dict[str, int]] = {}
    # For a scale-up, only what it adds.
    usage: Counter[FlavorResource] = field(default_factory=Counter)
    lacking: set[FlavorResource] = set()
    placements: dict[str, Placement] = {}
    node_usage: Counter[tuple[tuple[str, ...], str]] = field(default_factory=Counter)
    targets: Sequence[Target] = ()
    resume: dict[tuple[int, int], int] = {}
    # For the first pod set that does not fit, one for each flavor, the nearest to fitting first.
    obstacles: Sequence[Obstacle] = ()

    @property
    def is_workable(self) -> bool:
        return self.mode == Mode.FIT or bool(self.targets)


class _Option(NamedTuple):
    flavor: str
    mode: Mode = Mode.NO_FIT
    # Of its worst resource, which flavors are compared by, and the greatest of any.
    height: int = 0
    borrowing: int = 0
    lacking: Sequence[FlavorResource] = ()
    obstacle: Obstacle | None = None


class _Claim(NamedTuple):
    """How a queue would come by so much of one resource on one flavor."""

    key: FlavorResource
    mode: Mode
    height: int
    shortfall: Shortfall | None = None
    # It is more than the queue can ever have.
    is_beyond: bool = False


_FITS = _Claim(FlavorResource("", ""), Mode.FIT, 0)
Claims = dict[Hashable, dict[tuple[str, str, int], _Claim]]


class FlavorAssigner:
    """Those that work on one unchanged snapshot can share `claims`, as shapes share amounts."""

    def __init__(
        self,
        snapshot: Snapshot,
        info: WorkloadInfo,
        against: Against = Against.CLUSTER,
        claims: Claims | None = None,
    ) -> None:
        rank = info.rank if against == Against.CLUSTER else None
        self._claims = {} if claims is None else claims.setdefault((info.queue, against, rank), {})
        self._snapshot, self._state, self._info, self._queue = (
            snapshot,
            snapshot.state,
            info,
            info.queue,
        )
        self._against, self._is_idle = against, against == Against.IDLE_CLUSTER
        self._held = replaced.admission if (replaced := info.replaces) else None
        self._kept = self._held.flavors if self._held else {}

    def assign(self, resume: Resume) -> Assignment:
        """One attempt. Work that may start with fewer pods gets as many as it can."""
        pod_sets = self._info.pod_sets
        whole = self._assign(pod_sets, resume)
        spare = [0 if each.min_count is None else each.count - each.min_count for each in pod_sets]
        if (
            whole.is_workable
            or sum(spare) <= 0
            or not self._state.kueue.features.has(Feature.PARTIAL_ADMISSION)
        ):
            return whole

        def reduced(by: int) -> Assignment:
            cuts = (each * by // sum(spare) for each in spare)
            return self._assign(
                [scaled(each, each.count - cut) for each, cut in zip(pod_sets, cuts, strict=True)],
                resume,
            )

        least = bisect_left(range(sum(spare) + 1), True, key=lambda by: reduced(by).is_workable)
        return reduced(least) if least <= sum(spare) else whole

    def again(self, first: Assignment) -> Assignment:
        """With the same flavors, as things stand now."""
        self._kept = first.flavors
        return self.assign({})

    def attempts(self) -> Iterator[Assignment]:
        """After a failure Kueue tries again at once, each pod set going on from its last flavor."""
        seen: list[Resume] = [{}]
        while len(seen) <= _MOST_ATTEMPTS:
            yield (assignment := self.assign(seen[-1]))
            if assignment.resume in seen:
                return
            seen.append(assignment.resume)

    def best(self, is_hopeless: bool = False) -> Assignment:
        """The attempt that Kueue would act on, or else the one that says most about the wait."""
        failed = []
        for assignment in self.attempts():
            if assignment.is_workable or (
                is_hopeless and assignment.obstacles[0].cause.verdict == Verdict.WAIT
            ):
                return assignment
            failed.append(assignment)
        return min(failed, key=lambda each: each.obstacles[0].cause.verdict != Verdict.WAIT)

    def _assign(self, pod_sets: Sequence[PodSet], resume: Resume) -> Assignment:
        assignment = Assignment(pod_sets)
        for index, pod_set in enumerate(pod_sets):
            if not self._assign_pod_set(assignment, index, pod_set, resume):
                assignment.mode = Mode.NO_FIT
                return assignment
        if not self._is_idle and self._queue.has_topology:
            self._fit_nodes(assignment)
        if self._against == Against.CLUSTER and Mode.NO_FIT < assignment.mode < Mode.FIT:
            wanted = {key: size for key, size in assignment.usage.items() if size}
            assignment.targets = Preemptor(
                self._snapshot,
                self._info,
                wanted,
                assignment.lacking,
                lambda: not self._place(assignment),
            ).targets()
            if self._queue.has_topology:
                with self._snapshot.without(each.victim for each in assignment.targets):
                    self._place(assignment, as_if_empty=not assignment.targets)
        return assignment

    def _assign_pod_set(
        self, assignment: Assignment, index: int, pod_set: PodSet, resume: Resume
    ) -> bool:
        queue, state = self._queue.spec, self._state
        requests = {**pod_set.usage, "pods": pod_set.count}
        uncovered = [
            name for name, size in pod_set.usage.items() if size and name not in queue.covered
        ]
        if uncovered and not (
            state.config.ignores_undeclared_resources
            and state.kueue.features.has(Feature.QUOTA_CHECK_STRATEGY)
        ):
            assignment.obstacles = [
                Obstacle(Cause.RESOURCE_NOT_COVERED, pod_set, resource=min(uncovered))
            ]
            return False
        held = self._held.requests.get(pod_set.name, {}) if self._held and not self._is_idle else {}
        chosen = []
        for number, group in enumerate(queue.groups):
            wanted = {
                name: requests[name] - held.get(name, 0)
                for name in group.resources
                if name in requests
            }
            if not wanted:
                continue
            start = resume.get((index, number), 0)
            options = self._search(pod_set, wanted, group, start, assignment.usage)
            best = (
                options[-1]
                if options and self._ends_search(options[-1])
                else max(options, key=self._preference, default=_Option(""))
            )
            if best.mode == Mode.NO_FIT or (best.obstacle and not assignment.obstacles):
                none = Obstacle(Cause.RESOURCE_NOT_COVERED, pod_set, resource=min(wanted))
                assignment.obstacles = sorted(
                    filter(None, (each.obstacle for each in options)), key=_distance
                ) or [none]
            if best.mode == Mode.NO_FIT:
                return False
            chosen.append((number, wanted, best, (start + len(options)) % len(group.flavors)))
        flavors = assignment.flavors.setdefault(pod_set.name, {})
        for number, wanted, best, following in chosen:
            flavors |= dict.fromkeys(wanted, best.flavor)
            for name, size in wanted.items():
                assignment.usage[FlavorResource(best.flavor, name)] += size
            assignment.mode = min(assignment.mode, best.mode)
            assignment.borrowing = max(assignment.borrowing, best.borrowing)
            assignment.lacking.update(best.lacking)
            if following:
                assignment.resume[index, number] = following
        assignment.requests[pod_set.name] = {name: requests[name] for name in flavors}
        return True

    def _search(
        self,
        pod_set: PodSet,
        wanted: Mapping[str, int],
        group: ResourceGroup,
        start: int,
        taken: Counter[FlavorResource],
    ) -> list[_Option]:
        kept = self._kept.get(pod_set.name, {})
        options = []
        for name in group.flavors[start:]:
            if kept and any(kept.get(resource, name) != name for resource in wanted):
                options.append(_Option(name))
            elif cause := self._mismatch(pod_set, self._state.flavor(name)):
                options.append(_Option(name, obstacle=Obstacle(cause, pod_set, name)))
            else:
                options.append(self._option(pod_set, wanted, name, taken))
            if self._ends_search(options[-1]):
                break
        return options

    def _ends_search(self, option: _Option) -> bool:
        fungibility = self._queue.spec.fungibility
        enough = Mode.PREEMPT if fungibility.stops_at_preemption else Mode.FIT
        return option.mode >= enough and (fungibility.stops_at_borrowing or not option.height)

    def _preference(self, option: _Option | _Claim) -> tuple[int, ...]:
        """Higher is better."""
        tier = min(option.mode, Mode.PREEMPT)
        if self._queue.spec.fungibility.prefers_preemption:
            return tier, -option.height, option.mode
        return tier, option.mode, -option.height

    def _mismatch(self, pod_set: PodSet, flavor: ResourceFlavor) -> Cause | None:
        if pod_set.topology and self._snapshot.has_topologies:
            levels = self._snapshot.topologies.levels_of(flavor)
            if not flavor.topology or (levels and pod_set.topology.level not in ("", *levels)):
                return Cause.TOPOLOGY_MISMATCH if flavor.name in self._state.flavors else None
        elif flavor.topology and self._queue.has_topology and not self._queue.has_only_topology:
            return Cause.TOPOLOGY_MISMATCH
        if pod_set.flavor not in ("", flavor.name) and not any(
            pod_set.flavor in group.flavors and flavor.name not in group.flavors
            for group in self._queue.spec.groups
        ):
            return Cause.NODE_AFFINITY_MISMATCH
        if flavor.taints and untolerated_taint(pod_set.spec, flavor):
            return Cause.UNTOLERATED_TAINT
        is_free = "nodeSelector" not in pod_set.spec and "affinity" not in pod_set.spec
        return (
            None
            if is_free or matches_affinity(pod_set.spec, flavor)
            else Cause.NODE_AFFINITY_MISMATCH
        )

    def _option(
        self,
        pod_set: PodSet,
        wanted: Mapping[str, int],
        flavor: str,
        taken: Counter[FlavorResource],
    ) -> _Option:
        worst, borrowing, lacking = _FITS, 0, []
        short: _Claim | None = None
        self._snapshot.effort += 1
        for resource, amount in wanted.items():
            asked = flavor, resource, taken.get((flavor, resource), 0) + amount  # type: ignore[call-overload]
            if not (claim := self._claims.get(asked)):
                claim = self._claims[asked] = self._claim(
                    FlavorResource(flavor, resource), asked[2]
                )
            if claim.shortfall:
                lacking.append(claim.key)
                short = claim if not short or claim.is_beyond > short.is_beyond else short
            if claim.height or claim.mode != Mode.FIT:
                worst = claim if worst is _FITS else min(worst, claim, key=self._preference)
                borrowing = max(borrowing, claim.height)
        obstacle = short and Obstacle(
            Cause.EXCEEDS_MAX_QUOTA if short.is_beyond else Cause.WAITING_FOR_QUOTA,
            pod_set,
            flavor,
            short.key.resource,
            short.shortfall,
        )
        return _Option(flavor, worst.mode, worst.height, borrowing, lacking, obstacle)

    def _claim(self, key: FlavorResource, size: int) -> _Claim:
        queue, maximum = self._queue, self._queue.maximum.get(key, 0)
        height, is_below_root = queue.borrowing_height(key, size, self._is_idle)
        if size <= maximum and (self._is_idle or size <= queue.available(key)):
            return _Claim(key, Mode.FIT, height)
        may_preempt = size <= maximum and (
            size <= queue.quota(key).nominal
            or is_below_root
            or self._snapshot.preempts_while_borrowing(queue)
        )
        mode, height = self._with_preemption(key, size, height) if may_preempt else (Mode.NO_FIT, 0)
        shortfall = Shortfall(key.resource, key.flavor, size, queue.available(key), maximum)
        return _Claim(key, mode, height, shortfall, size > maximum)

    def _with_preemption(self, key: FlavorResource, size: int, height: int) -> tuple[Mode, int]:
        """What preempting for this resource alone would take, and how far it would then borrow."""
        if self._against != Against.CLUSTER:
            return Mode.NO_CANDIDATES, height
        search = Preemptor(self._snapshot, self._info, {key: size}, [key])
        if not (victims := [each.victim for each in search.targets()]):
            return Mode.NO_CANDIDATES, height
        with self._snapshot.without(victims):
            height, _ = self._queue.borrowing_height(key, size)
        return Mode.PREEMPT if any(
            each.queue is self._queue for each in victims
        ) else Mode.RECLAIM, height

    def _fit_nodes(self, assignment: Assignment) -> None:
        if assignment.mode == Mode.FIT and (crowded := self._place(assignment)):
            assignment.mode, assignment.obstacles = Mode.PREEMPT, [crowded]
        if assignment.mode == Mode.FIT:
            return
        if too_large := self._place(assignment, as_if_empty=True):
            assignment.mode, assignment.obstacles = Mode.NO_FIT, [too_large]
        # Any work on those nodes may be in the way, whichever resource it is that lacks quota.
        for pod_set, _ in self._topology_requests(assignment):
            chosen = assignment.flavors[pod_set.name].items()
            assignment.lacking.update(FlavorResource(flavor, name) for name, flavor in chosen)

    def _topology_requests(self, assignment: Assignment) -> list[tuple[PodSet, ResourceFlavor]]:
        requests = [
            (pod_set, flavor)
            for pod_set in assignment.pod_sets
            for flavor in map(self._state.flavor, set(assignment.flavors[pod_set.name].values()))
            if pod_set.count and self._snapshot.places_at_once(self._queue, flavor)
        ]
        return sorted(requests, key=lambda each: each[1].name)

    def _place(self, assignment: Assignment, as_if_empty: bool = False) -> Obstacle | None:
        topologies = self._snapshot.topologies
        assignment.placements, assignment.node_usage = {}, Counter()
        for pod_set, flavor in (
            self._topology_requests(assignment) if self._queue.has_topology else ()
        ):
            placed = topologies.place(flavor, pod_set, assignment.node_usage, as_if_empty)
            if isinstance(placed, int):
                assignment.placements, assignment.node_usage = {}, Counter()
                return Obstacle(
                    Cause.TOPOLOGY_UNAVAILABLE,
                    pod_set,
                    flavor.name,
                    room=placed,
                    on_empty_nodes=as_if_empty,
                )
            assignment.placements[pod_set.name] = placed
            assignment.node_usage.update(topologies.usage_of(flavor.name, placed, pod_set.per_pod))
        return None


def _distance(obstacle: Obstacle) -> tuple[int, float]:
    shortfall, covered = obstacle.shortfall, 0.0
    if shortfall and shortfall.requested:
        waits = obstacle.cause == Cause.WAITING_FOR_QUOTA
        covered = ((shortfall.available if waits else shortfall.maximum) or 0) / shortfall.requested
    return FLAVOR_CAUSES.index(obstacle.cause), -covered
