"""What each Workload would get of a snapshot, remembered until that snapshot changes."""

from collections.abc import Hashable

from msgspec import Struct, field

from raykueue.forecast.simulator.equivalence import Equivalence
from raykueue.forecast.simulator.failures import Failure, Failures, can_assign, fails_unnoticed
from raykueue.forecast.simulator.fit_bounds import FitBounds
from raykueue.kueue.cohorts import FlavorResource
from raykueue.scheduler.assigning.assignment import Against, Assignment, Mode
from raykueue.scheduler.assigning.flavor_assigner import FlavorAssigner, KnownClaims
from raykueue.scheduler.assigning.quota_claims import Claim, claim_quota
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.shortcuts import Shortcut


class _Known(Struct):
    """All that has been worked out for one generation of a snapshot."""

    generation: int
    usage_generation: int
    bounds: FitBounds
    failures: Failures
    equivalence: Equivalence = field(default_factory=Equivalence)
    assignments: dict[Hashable, Assignment] = {}
    claims: dict[Hashable, KnownClaims] = {}


class Assignments:
    def __init__(self, snapshot: Snapshot, shortcuts: Shortcut) -> None:
        self._snapshot = snapshot
        self._remembers = Shortcut.KNOWN_ASSIGNMENTS in shortcuts
        self._uses_bounds = Shortcut.FIT_BOUNDS in shortcuts
        self._uses_equivalence = Shortcut.EQUIVALENCE in shortcuts
        self._spares_heads = Shortcut.UNNOTICED_HEADS in shortcuts
        self._stops: dict[Hashable, list[int]] = {}
        self._known = self._anew(FitBounds(snapshot))

    @property
    def failures(self) -> Failures:
        return self._current().failures

    def can_assign(self, info: WorkloadInfo) -> bool:
        return can_assign(self._snapshot, info)

    def may_fit(self, info: WorkloadInfo) -> bool:
        """Return False only for work that is sure to fail, even by preempting."""
        return not self._uses_bounds or self._current().bounds.ruled_out_at(info) is None

    def representative(self, info: WorkloadInfo) -> WorkloadInfo:
        """Return a job that fares as this one does, as long as neither preempts."""
        return self._current().equivalence.representative(info) if self._uses_equivalence else info

    def alone(self, info: WorkloadInfo, against: Against = Against.CLUSTER) -> Assignment:
        """Return what it would get if no other work were waiting."""
        known = self._current().assignments
        key = (info.queue, info.shape, info.rank, against)
        if key not in known or not self._remembers:
            is_sure_to_fail = against != Against.IDLE_CLUSTER and not self.may_fit(info)
            known[key] = self._assigner(info, against).best(is_sure_to_fail=is_sure_to_fail)
        return known[key]

    def searches_for_ever(self, info: WorkloadInfo) -> bool:
        # Kueue can lose its place among the flavors of a pod set group, and so never give up.
        if not (info.has_group and self.can_assign(info)):
            return False
        return all(attempt.resume for attempt in self._assigner(info, Against.CLUSTER).attempts())

    def nominate(self, head: WorkloadInfo) -> Assignment:
        """Return the head's next attempt, which goes on from the flavors that it tried last."""
        known = self._current().assignments
        key = (head, frozenset(head.resume.items()))
        if key not in known or not self._remembers:
            if failure := self._unnoticed_failure(head):
                known[key] = Assignment(head.pod_sets, Mode.NO_FIT, resume=dict(failure[0]))
            elif self.can_assign(head):
                known[key] = self._assigner(head, Against.CLUSTER).assign(head.resume)
            else:
                known[key] = Assignment(head.pod_sets, Mode.NO_FIT)
        return known[key]

    def _unnoticed_failure(self, head: WorkloadInfo) -> Failure | None:
        if self._spares_heads and fails_unnoticed(self._snapshot, head.queue):
            return self.failures.of(head)
        return None

    def _claim(self, info: WorkloadInfo, key: FlavorResource, size: int) -> Claim:
        claims = self._claims_for(info, Against.CLUSTER)
        if not (claim := claims.get((*key, size))):
            claim = claim_quota(self._snapshot, info, Against.CLUSTER, key, size)
            claims[*key, size] = claim
        return claim

    def _assigner(self, info: WorkloadInfo, against: Against) -> FlavorAssigner:
        return FlavorAssigner(self._snapshot, info, against, self._claims_for(info, against))

    def _claims_for(self, info: WorkloadInfo, against: Against) -> KnownClaims:
        if not self._remembers:
            return {}
        # Only preemption tells one Workload's claim on an amount from another's.
        rank = info.rank if against == Against.CLUSTER else None
        return self._current().claims.setdefault((info.queue, against, rank), {})

    def _current(self) -> _Known:
        known, snapshot = self._known, self._snapshot
        if known.generation != snapshot.generation:
            # The bounds do not rest on which work is stopping.
            is_same_usage = self._remembers and known.usage_generation == snapshot.usage_generation
            self._known = self._anew(known.bounds if is_same_usage else FitBounds(snapshot))
        return self._known

    def _anew(self, bounds: FitBounds) -> _Known:
        snapshot = self._snapshot
        failures = Failures(snapshot, bounds, self._claim, self._stops)
        return _Known(snapshot.generation, snapshot.usage_generation, bounds, failures)
