"""What each Workload would get of a snapshot, remembered until that snapshot changes."""

from collections.abc import Hashable

from raykueue.forecast.simulator.equivalence import Equivalence
from raykueue.forecast.simulator.fit_bounds import FitBounds
from raykueue.scheduler.assigning.assignment import Against, Assignment, Mode
from raykueue.scheduler.assigning.flavor_assigner import FlavorAssigner, KnownClaims
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.shortcuts import Shortcut


class _Known:
    """All that has been worked out for one generation of a snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.generation = snapshot.generation
        self.assignments: dict[Hashable, Assignment] = {}
        self.claims: dict[Hashable, KnownClaims] = {}
        self.short_of_accelerators: set[Hashable] = set()
        self.bounds = FitBounds(snapshot)
        self.equivalence = Equivalence()


class Assignments:
    def __init__(self, snapshot: Snapshot, shortcuts: Shortcut) -> None:
        self._snapshot = snapshot
        self._remembers = Shortcut.KNOWN_ASSIGNMENTS in shortcuts
        self._uses_bounds = Shortcut.FIT_BOUNDS in shortcuts
        self._uses_equivalence = Shortcut.EQUIVALENCE in shortcuts
        self._known = _Known(snapshot)

    @property
    def bounds(self) -> FitBounds:
        return self._current().bounds

    def can_assign(self, info: WorkloadInfo) -> bool:
        is_sound = info.pod_sets and not any(pod_set.is_refused for pod_set in info.pod_sets)
        return bool(is_sound) and self._snapshot.sees_quota_of(info.queue)

    def may_fit(self, info: WorkloadInfo) -> bool:
        """Return False only for work that is sure to fail, even by preempting."""
        return not self._uses_bounds or self.bounds.ruled_out_at(info) is None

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

    def lacks_quota_everywhere(self, info: WorkloadInfo) -> bool:
        """Return whether it finds neither quota nor victims on any flavor.

        It is rough: work that lacks accelerators speaks for all that asks for as many.
        """
        short = self._current().short_of_accelerators
        if (key := (info.queue, info.rank, info.accelerators)) in short:
            return True
        if info.queue.has_topology or not self.can_assign(info):
            return False
        if resources := self.bounds.lacking(info):
            lacks = True
        else:
            attempt = self.nominate(info)
            lacks = attempt.mode <= Mode.NO_CANDIDATES and not (attempt.is_workable or info.resume)
            resources = [obstacle.resource for obstacle in attempt.obstacles if obstacle.shortfall]
        if lacks and all("/" in resource for resource in resources):
            short.add(key)
        return lacks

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
            if self.can_assign(head):
                known[key] = self._assigner(head, Against.CLUSTER).assign(head.resume)
            else:
                known[key] = Assignment(head.pod_sets, Mode.NO_FIT)
        return known[key]

    def _assigner(self, info: WorkloadInfo, against: Against) -> FlavorAssigner:
        if not self._remembers:
            return FlavorAssigner(self._snapshot, info, against)
        # Only preemption tells one Workload's claim on an amount from another's.
        rank = info.rank if against == Against.CLUSTER else None
        claims = self._current().claims.setdefault((info.queue, against, rank), {})
        return FlavorAssigner(self._snapshot, info, against, claims)

    def _current(self) -> _Known:
        if self._known.generation != self._snapshot.generation:
            self._known = _Known(self._snapshot)
        return self._known
