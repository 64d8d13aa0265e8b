"""A trial is a cluster that is changed, object by object, to see what Kueue would do."""

import itertools
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from raykueue.forecast.forecaster import Forecast, Forecaster, Start
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, int_at, name_of
from raykueue.kueue.labels import is_elastic
from raykueue.kueue.pod_set_edits import Difference
from raykueue.kueue.workloads import ENDED, Identity, Workload
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.cycle import Entry, Outcome, process_entries
from raykueue.state.arrivals import as_built, priority_class, workload_for
from raykueue.state.cluster_state import ClusterState
from raykueue.state.updates import difference_made

# No more new replicas of one object are tried.
MOST_REPLICAS = 500


class Trial(Forecaster):
    """It begins with the state's proposed objects applied, and Kueue yet to notice them."""

    def __init__(self, state: ClusterState) -> None:
        super().__init__(state)
        self._turns = itertools.count()
        # The object that each new Workload was made from.
        self._applied: dict[Workload, Obj] = {}
        # The Workloads of each job that has not ended. An elastic job can have two.
        self.jobs: dict[Identity, list[Workload]] = {}
        # How many replicas each job has beyond those.
        self.untried: dict[Identity, int] = {}
        for workload in state.workloads:
            if workload.state not in ENDED:
                self.jobs.setdefault(workload.owner, []).append(workload)
        for root in self._changed_trees():
            self.simulation.wake(root, retry=True)
        for obj in filter(resources.WORKLOAD_PRIORITY_CLASSES.holds, state.proposed):
            for workload in state.workloads:
                if workload.state not in ENDED and workload.priority_class == name_of(obj):
                    self._reprioritise(workload, int_at(obj, "value"))

    def would_hold_quota(self, workload: Workload) -> bool:
        """Tell whether it holds quota at this point of the trial."""
        info = self.info(workload)
        return bool(info.admission) if info else workload.holds_quota

    def would_start(self, workload: Workload) -> bool:
        """Tell whether it would be admitted at once, evicting nobody. Nothing is changed."""
        simulation, assignments = self.simulation, self.assignments
        queue = self.snapshot.queues.get(self.state.cluster_queue_name(workload))
        if not (queue and simulation.workloads.is_in_line(workload)):
            return False
        info = WorkloadInfo(self.state, workload, queue)
        if simulation.scheduler.pods_ready.awaited or not assignments.can_assign(info):
            return False
        if not simulation.queue_of(info).would_be_head(info):
            return False
        entry = Entry(info, assignments.alone(info, Against.FREE_QUOTA))
        if entry.assignment.mode != Mode.FIT:
            return False
        other_heads = (
            head for head in simulation.queues.heads(queue.root) if head.queue is not queue
        )
        rivals = [Entry(head, assignments.nominate(head)) for head in other_heads]
        process_entries(self.snapshot, [entry, *rivals])
        return entry.outcome == Outcome.ADMITTED

    def delete(self, job: Identity) -> None:
        for workload in self.jobs.pop(job):
            self.simulation.delete(workload)

    def arrival(self, obj: Obj) -> Workload:
        """Return the object's Workload, which is not yet known to Kueue."""
        return workload_for(self.state, obj, next(self._turns))

    def make_way(self, obj: Obj) -> tuple[Workload, bool]:
        """Return the Workload for an applied object, and whether it is still to be submitted."""
        new = self.arrival(obj)
        existing = self.jobs.setdefault(new.owner, []) if name_of(obj) else []
        differences = {old: self._difference(obj, old, new) for old in existing}
        for old in sorted(existing, key=self.would_hold_quota):
            if differences[old] == Difference.NONE:
                return self._kept(obj, old, new), False
        for old in list(existing):
            if not self.would_hold_quota(old):
                # Kueue edits a waiting Workload in place, so it keeps its turn.
                new = replace(new, created=old.created, uid=old.uid, state=old.state)
                self.simulation.withdraw(old)
            elif is_elastic(obj) and differences[old] == Difference.POD_COUNTS:
                new = replace(new, replaces=old.name)
                continue
            else:
                self.simulation.delete(old, reason="OutOfSync")
            existing.remove(old)
        self.jobs.setdefault(new.owner, []).append(new)
        self._applied[new] = obj
        return new, True

    def make_way_for_replicas(self, obj: Obj, count: int) -> tuple[list[Workload], list[Workload]]:
        """Return the Workloads that an applied object keeps, and those still to be submitted."""
        model = self.arrival(obj)
        existing = self.jobs.setdefault(model.owner, [])
        earlier = list(existing) if name_of(obj) else []
        kept: list[Workload] = []
        # A scale-down takes the replicas that wait first.
        for old in sorted(earlier, key=self.would_hold_quota, reverse=True):
            is_same = self._difference(obj, old, model) == Difference.NONE
            if is_same and len(kept) < count:
                kept.append(self._kept(obj, old, model))
                continue
            is_replaced = not is_same and count and self.would_hold_quota(old)
            self.simulation.delete(old, reason="OutOfSync" if is_replaced else None)
            existing.remove(old)
        if len(kept) < len(earlier):
            # Work that waits already has the first claim on what they held.
            self.simulation.react()
        new = [self.arrival(obj) for _ in range(min(count - len(kept), MOST_REPLICAS))]
        existing += new
        self._applied |= dict.fromkeys(new, obj)
        self.untried[model.owner] = count - len(kept) - len(new)
        return kept, new

    def replaces_all(self, obj: Obj, old: Iterable[Workload], new: Workload) -> bool:
        return all(self._difference(obj, each, new) != Difference.NONE for each in old)

    def _kept(self, obj: Obj, old: Workload, new: Workload) -> Workload:
        resource, name = priority_class(as_built(self.state, obj))
        is_known = self.state.sees(resource) or self.state.get(resource, name)
        return self._reprioritise(old, new.priority if is_known else old.priority)

    def _difference(self, obj: Obj, old: Workload, new: Workload) -> Difference:
        if old.queue != new.queue:
            return Difference.PODS
        if old in self._applied:
            # The same input has it twice.
            return Difference.NONE if self._applied[old] == obj else Difference.PODS
        return difference_made(self.state, obj, old)

    def submit(self, workload: Workload) -> None:
        self.simulation.submit(workload)
        self.simulation.react()

    def run_everywhere(self) -> None:
        """Trees that no change has touched may have something under way too."""
        for root in self.snapshot.roots:
            self.simulation.wake(root)
        self.simulation.settle()

    def forecast(self, workload: Workload) -> Forecast:
        """Return the forecast, once everything has been submitted."""
        info = self.info(workload)
        if not (info and self.snapshot.sees_quota_of(info.queue)):
            return Forecast(Start.NOW) if self.would_hold_quota(workload) else self.alone(workload)
        self.simulation.wake(info.queue.root)
        self.simulation.settle()
        if started := self.started(workload):
            return started
        if info.admission:
            return Forecast(Start.NOW, None, info.admission.flavors)
        return self.left_waiting(workload)

    def _reprioritise(self, old: Workload, priority: int) -> Workload:
        if priority == old.priority:
            return old
        new = replace(old, priority=priority)
        siblings = self.jobs[old.owner]
        siblings[siblings.index(old)] = new
        self.simulation.reprioritise(old, new)
        return new

    def _changed_trees(self) -> Iterator[ResourceNode]:
        after = self.state
        if not (after.proposed or after.removed):
            return
        before = replace(after, proposed=(), removed=())
        local = {
            local_queue.cluster_queue
            for key in before.local_queues.keys() | after.local_queues.keys()
            if before.local_queues.get(key) != after.local_queues.get(key)
            for local_queue in (before.local_queues.get(key), after.local_queues.get(key))
            if local_queue
        }
        flavors = {name for name in after.flavors if before.flavor(name) != after.flavor(name)}
        flavors |= after.flavors.keys() - before.flavors.keys()
        for node in self.snapshot.walk():
            is_cohort = node.kind == "Cohort"
            old = (before.cohorts if is_cohort else before.cluster_queues).get(node.name)
            if (
                old != (None if node.implicit else node.spec)
                or (node.name in local and not is_cohort)
                or any(flavor in flavors for flavor, _ in node.spec.quotas)
                or before.config != after.config
            ):
                yield node.root
