"""What one ClusterQueue's work will hold and when, by the run that estimates starts."""

from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.forecast.crowding import unplaced_work_near
from raykueue.forecast.expected_starts import BUDGET, GLANCE
from raykueue.forecast.run_times import RunTimes
from raykueue.forecast.simulator.simulation import OutOfEffort, Simulation
from raykueue.forecast.simulator.timeline import Timeline
from raykueue.history.runs import Holding
from raykueue.kueue.workloads import Identity, Workload
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.workload_info import Admission
from raykueue.scheduler.events import STARTS, Event, EventType
from raykueue.state.cluster_state import ClusterState
from raykueue.state.runs import held_in

FURTHEST = timedelta(days=1)


class Planned(NamedTuple):
    job: Identity
    # It is the rest of a run that has begun.
    has_begun: bool
    start: datetime
    # None if nothing says when.
    end: datetime | None
    held: Holding
    # Its end is its time limit, and no guess.
    ends_at_limit: bool
    preempted_by: Identity | None = None


class Plan(NamedTuple):
    runs: list[Planned]
    # Whether all that competes for its quota can be seen. If not, no start is planned.
    sees_rivals: bool
    # Where the run was given up. Nothing is known of starts after that.
    stops_at: datetime | None = None
    has_loop: bool = False

    def preemption_of(self, job: Identity) -> Planned | None:
        """Return the job's present run, if a preemption is what ends it."""
        own = (run for run in self.runs if run.job == job and run.has_begun)
        return next((run for run in own if run.preempted_by), None)


def plan_for(state: ClusterState, cluster_queue: str) -> Plan:
    planner = _Planner(state, cluster_queue)
    snapshot = planner.simulation.snapshot
    queue = snapshot.queues.get(cluster_queue)
    if not (queue and snapshot.sees_work_under(queue.root)):
        return Plan(list(planner.open.values()), sees_rivals=False)
    return planner.run(queue)


class _Planner:
    def __init__(self, state: ClusterState, cluster_queue: str) -> None:
        self._state = state
        self._name = cluster_queue
        self._times = RunTimes(state)
        self.simulation = Simulation(state)
        self._closed: list[Planned] = []
        self._admissions: dict[Workload, Admission | None] = {}
        self.open: dict[Workload, Planned] = {}
        now = state.taken_at
        for workload in state.workloads:
            if workload.holds_quota and workload.admitting_queue == cluster_queue:
                elapsed = max(0, (now - (workload.admitted_at or now)).total_seconds())
                run = self._planned(workload, now, elapsed, held_in(state, workload.usage))
                self.open[workload] = run._replace(has_begun=True)

    def run(self, queue: QueueNode) -> Plan:
        simulation, snapshot = self.simulation, self.simulation.snapshot
        for workload in self.open:
            if info := simulation.workloads.info(workload):
                self._admissions[workload] = info.admission
        timeline = Timeline(simulation, self._times.likely)
        near = (each.admitting_queue for each in unplaced_work_near(snapshot, queue.root))
        others = filter(None, map(snapshot.queues.get, near))
        for root in dict.fromkeys(each.root for each in (queue, *others)):
            timeline.include(root)
        simulation.most_effort = snapshot.total_effort + round(BUDGET * GLANCE)
        reached, stops_at = self._state.taken_at, None
        try:
            for seconds, events in timeline.run():
                if seconds > FURTHEST.total_seconds():
                    break
                reached = self._state.taken_at + timedelta(seconds=seconds)
                if simulation.loop:
                    stops_at = reached
                    break
                self._note(reached, events)
        except OutOfEffort:
            stops_at = reached
        return Plan([*self._closed, *self.open.values()], True, stops_at, bool(simulation.loop))

    def _note(self, at: datetime, events: list[Event]) -> None:
        infos = self.simulation.workloads.infos
        for event in events:
            workload, admission = event.workload, infos[event.workload].admission
            is_same = admission and admission is self._admissions.get(workload)
            if event.type in STARTS:
                if admission and not is_same and infos[workload].queue.name == self._name:
                    self._admissions[workload] = admission
                    held = held_in(self._state, admission.usage)
                    self.open[workload] = self._planned(workload, at, 0, held)
            elif not is_same and (run := self.open.pop(workload, None)):
                if event.type != EventType.FINISHED:
                    by = event.by.owner if event.by else None
                    run = run._replace(end=at, ends_at_limit=False, preempted_by=by)
                self._closed.append(run)

    def _planned(self, workload: Workload, at: datetime, elapsed: float, held: Holding) -> Planned:
        left = self._times.likely(workload, elapsed)
        end = None if left is None else at + timedelta(seconds=max(0, left))
        at_limit = left is not None and left == self._times.at_most(workload, elapsed)
        return Planned(workload.owner, False, at, end, held, at_limit)
