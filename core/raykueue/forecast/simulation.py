"""Kueue's scheduler run forward: cycles until nothing moves, then the victims stop, and so on."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from raykueue.causes import Cause
from raykueue.forecast.equivalence import Twins
from raykueue.forecast.fit_bounds import Hopes
from raykueue.kueue.features import Feature
from raykueue.kueue.topologies import Placement
from raykueue.kueue.workloads import BYPASSED, State, Workload
from raykueue.scheduler.admissibility import standing_obstacle
from raykueue.scheduler.cycle import Entry, Outcome, run_cycle
from raykueue.scheduler.flavor_assigner import Against, Assignment, Claims, FlavorAssigner, Mode
from raykueue.scheduler.obstacles import Obstacle
from raykueue.scheduler.queues import PendingQueue
from raykueue.scheduler.quota_tree import QueueNode, ResourceNode
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import Admission, Flavors, WorkloadInfo
from raykueue.state.cluster_state import ClusterState

# Heads that go round their flavors at different rates can take long to repeat together.
_MOST_IDLE_CYCLES = 64
_MOST_ROUNDS = 200


class EventType(StrEnum):
    ADMITTED = "Admitted"
    # It holds quota, and has admission checks to pass.
    QUOTA_RESERVED = "QuotaReserved"
    PREEMPTED = "Preempted"
    # For any reason but preemption.
    EVICTED = "Evicted"
    FINISHED = "Finished"


STARTS = (EventType.ADMITTED, EventType.QUOTA_RESERVED)


class Event(NamedTuple):
    # 0 is Kueue's first reaction. Each later round begins as the victims of the last one stop.
    round: int
    type: EventType
    workload: Workload
    flavors: Flavors | None = None
    placements: Mapping[str, Placement] | None = None
    by: Workload | None = None
    reason: str | None = None


class OutOfEffort(Exception):
    """A simulation with a clock has used up its `most_effort`."""


class Simulation:
    """Only the cohort trees that are touched, or woken, are run."""

    def __init__(self, state: ClusterState) -> None:
        self.state, self.snapshot = state, Snapshot(state)
        self.events: list[Event] = []
        self._involving: dict[Workload, list[Event]] = {}
        # The Workloads that preempt each other in a circle, if that is how it ends.
        self.loop: list[Workload] = []
        self.infos = {
            each.workload: each
            for queue in self.snapshot.queues.values()
            for each in queue.workloads.values()
        }
        # Why each was passed over at its last turn, though it fitted.
        self._skipped: dict[WorkloadInfo, Obstacle | None] = {}
        self.pending: dict[str, list[Workload]] = {}
        for workload in state.workloads:
            if workload.state == State.QUEUED:
                self.pending.setdefault(state.cluster_queue_name(workload), []).append(workload)
        self._queues: dict[QueueNode, PendingQueue] = {}
        self.woken: dict[ResourceNode, None] = {}
        self._stirred: dict[ResourceNode, None] = {}
        self._freed: dict[ResourceNode, None] = {}
        self._stopping: dict[WorkloadInfo, None] = {}
        self._assignments: dict[Hashable, Assignment] = {}
        self._claims: Claims = {}
        self.hopes, self.twins = Hopes(self.snapshot), Twins()
        blocks = state.config.blocks_admission and not state.kueue.features.has(
            Feature.DISABLES_WAIT_FOR_PODS_READY
        )
        self._unready = (
            dict.fromkeys(each for each in self.infos.values() if not each.workload.pods_ready)
            if blocks
            else None
        )
        self._has_clock, self.most_effort = False, math.inf
        self._round, self._clock = 0, state.taken_at + timedelta(seconds=2)

    def info(self, workload: Workload) -> WorkloadInfo | None:
        """None for work whose ClusterQueue is missing or hidden."""
        if workload not in self.infos and (
            queue := self.snapshot.queues.get(self.state.cluster_queue_name(workload))
        ):
            self.infos[workload] = WorkloadInfo(self.state, workload, queue)
        return self.infos.get(workload)

    def waiting_under(self, root: ResourceNode) -> list[WorkloadInfo]:
        """Of the state that it began with, those that are in line."""
        workloads = (each for queue in root.queues for each in self.pending.get(queue.name, ()))
        return [info for each in workloads if self._is_in_line(each) and (info := self.info(each))]

    def in_line_under(self, root: ResourceNode) -> list[WorkloadInfo]:
        """As things stand, with what has been submitted since."""
        if root not in self.woken:
            return self.waiting_under(root)
        return [each for queue in root.queues for each in self._queues[queue].waiting]

    def alone(self, info: WorkloadInfo, against: Against = Against.CLUSTER) -> Assignment:
        """What it would get if no other work were waiting."""
        if (key := (info.queue, info.shape, info.rank, against)) not in self._assignments:
            is_hopeless = against != Against.IDLE_CLUSTER and not self.hopes.has_hope(info)
            self._assignments[key] = self._assigner(info, against).best(is_hopeless)
        return self._assignments[key]

    def queue_of(self, info: WorkloadInfo) -> PendingQueue:
        self.wake(info.queue.root)
        return self._queues[info.queue]

    def wake(self, root: ResourceNode, retry: bool = False) -> None:
        """Sets up its queues as Kueue would have them. `retry` is for a change to the tree."""
        if root not in self.woken:
            self.woken[root] = self._stirred[root] = None
            self._queues |= {queue: PendingQueue(self.snapshot, queue) for queue in root.queues}
            self._recall(self.waiting_under(root))
            for info in [each for queue in root.queues for each in queue.workloads.values()]:
                self._stop_if_told(info)
        if retry:
            self._freed[root] = None

    def submit(self, workload: Workload) -> None:
        if not ((info := self.info(workload)) and self._is_in_line(workload)):
            return
        queue, given = self.queue_of(info), info.replaces and self.alone(info, Against.FREE_QUOTA)
        if given and given.mode == Mode.FIT and max(given.usage.values(), default=0) <= 0:
            # An elastic job that shrinks gives quota back without queueing.
            self._admit(info, given)
        else:
            queue.push(info)
        self._stirred[info.queue.root] = None

    def withdraw(self, workload: Workload) -> None:
        if info := self.info(workload):
            self.queue_of(info).forget(info)
            self._release(info)

    def delete(self, workload: Workload, reason: str | None = None) -> None:
        """With a reason, its job stays, and so this is an eviction."""
        if info := self.info(workload):
            self.wake(info.queue.root, retry=True)
            self.withdraw(workload)
        if reason:
            self._record(Event(self._round, EventType.EVICTED, workload, reason=reason))

    def update(self, old: Workload, new: Workload) -> None:
        """For a change that leaves its pods alone, such as to its priority."""
        if not ((info := self.info(old)) and info.admission):
            self.withdraw(old)
            self.submit(new)
            return
        self.wake(info.queue.root, retry=new.priority != old.priority)
        info.workload, self.infos[new] = new, self.infos.pop(old)
        for stale in ("place", "shape"):
            vars(info).pop(stale, None)
        self._forget_answers()
        self._stop_if_told(info)

    def would_start(self, workload: Workload) -> bool:
        """Whether it would be admitted at once, evicting nobody. Nothing is changed."""
        queue = self.snapshot.queues.get(self.state.cluster_queue_name(workload))
        if self._unready or not (queue and self._is_in_line(workload)):
            return False
        info = WorkloadInfo(self.state, workload, queue)
        if not (self._can_assign(info) and self.queue_of(info).would_be_head(info)):
            return False
        if (assignment := self.alone(info, Against.FREE_QUOTA)).mode != Mode.FIT:
            return False
        others = [self._entry(each) for each in self._heads(queue.root) if each.queue is not queue]
        run_cycle(self.snapshot, [entry := Entry(info, assignment), *others])
        return entry.outcome == Outcome.ADMITTED

    def advance(self, now: datetime) -> None:
        """From the first call on, pods are ready as soon as they are admitted."""
        if self._unready is not None:
            self._unready, self._stirred = None, dict(self.woken)
        self._has_clock, self._round, self._clock = True, 0, max(self._clock, now)

    def abandon(self) -> None:
        """Drops what is under way, so that other trees can still be run."""
        self._stirred, self._freed, self._stopping = {}, {}, {}
        self.take_events()

    def take_events(self) -> list[Event]:
        events, self.events, self._involving = self.events, [], {}
        return events

    def events_of(self, workload: Workload) -> list[Event]:
        """Those that befell it, and those that it caused."""
        return self._involving.get(workload, [])

    def last_started_on(self, root: ResourceNode, flavor: str) -> Workload | None:
        for event in reversed(self.events):
            info = self.infos.get(event.workload) if event.type in STARTS else None
            held = (
                info.admission.usage if info and info.admission and info.queue.root is root else {}
            )
            if any(key.flavor == flavor for key in held):
                return event.workload
        return None

    def skipped(self, workload: Workload) -> Obstacle | None:
        """Why it lost its last turn, if it could have started or preempted but for another."""
        info = self.infos.get(workload)
        return self._skipped.get(info) if info else None

    def passed_over(self, info: WorkloadInfo) -> Obstacle:
        """Why it has not started, though there is room for it."""
        if self._unready:
            return Obstacle(
                Cause.WAITING_FOR_PODS_READY, blocker=next(iter(self._unready)).workload
            )
        queue = self.queue_of(info)
        if not queue.is_set_aside(info) and queue.head and queue.head is not info:
            return Obstacle(Cause.BLOCKED_BY_QUEUE_HEAD, blocker=queue.head.workload)
        return self._skipped.get(info) or Obstacle(Cause.WAITING_FOR_QUOTA)

    def react(self) -> None:
        """All that Kueue does while the victims still hold their quota."""
        while self._stirred or self._freed:
            # Kueue gathers changes for a second before it tries again what it has set aside.
            if not self._stirred:
                self._stirred, self._freed = self._freed, {}
                for queue in (each for root in self._stirred for each in root.queues):
                    self._queues[queue].retry()
            stirred, self._stirred = self._stirred, {}
            for root in sorted(stirred, key=lambda each: (each.name, each.kind)):
                self._run_cycles(root)
            self._clock += timedelta(microseconds=1)

    def settle(self) -> None:
        self.react()
        if not self._has_clock:
            self._undo_false_starts()
        seen: dict[Hashable, int] = {}
        while self._stopping:
            running = [
                each
                for root in dict.fromkeys(each.queue.root for each in self._stopping)
                for queue in root.queues
                for each in queue.workloads.values()
            ]
            key = tuple(
                (each, each.evicted, *(each.admission.usage if each.admission else ()))
                for each in running
            )
            if key in seen or len(seen) >= _MOST_ROUNDS:
                repeated = self.events[seen.get(key, len(self.events) // 2) :]
                self.loop += list(
                    {each.workload: None for each in repeated if each.type == EventType.PREEMPTED}
                )
                self._stopping = {}
                return
            seen[key] = len(self.events)
            self._round += 1
            self.stop(list(self._stopping))
            self.react()

    def stop(self, victims: Iterable[WorkloadInfo]) -> None:
        """Their pods are gone, so they give their quota back and queue again."""
        for info in victims:
            self._release(info)
            if self._is_in_line(info.workload):
                self._queues[info.queue].push(info)

    def _undo_false_starts(self) -> None:
        """Waiting work that is admitted and preempted in one breath never had a pod to stop."""
        if brief := [
            each
            for each in self._stopping
            if each.workload.state == State.QUEUED and each.workload.pod_sets is None
        ]:
            gone = {each.workload for each in brief}
            kept, self.events, self._involving = self.events, [], {}
            for event in kept:
                if event.workload not in gone:
                    self._record(event)
            self.stop(brief)
            self.react()

    def _assigner(self, info: WorkloadInfo, against: Against) -> FlavorAssigner:
        return FlavorAssigner(self.snapshot, info, against, self._claims)

    def _forget_answers(self) -> None:
        self._assignments.clear()
        self._claims.clear()
        self.hopes, self.twins = Hopes(self.snapshot), Twins()

    def _record(self, event: Event) -> None:
        self.events.append(event)
        for workload in filter(None, (event.workload, event.by)):
            self._involving.setdefault(workload, []).append(event)

    def _is_in_line(self, workload: Workload) -> bool:
        return not standing_obstacle(self.state, self.snapshot, workload)

    def _recall(self, waiting: Iterable[WorkloadInfo]) -> None:
        """Kueue's memory is not stored, but its message on each Workload gives that away."""
        failed = []
        for info in sorted(waiting, key=lambda each: (each.queued_at, each.workload.uid)):
            queue, said = self._queues[info.queue], info.workload.message
            queue.push(info)
            if "Pending the preemption" in said:
                queue.stick(info)
            elif (
                re.search(f"couldn't assign flavors|{BYPASSED}", said)
                and not info.queue.spec.strict_fifo
            ):
                failed.append(info)
        for info in failed:
            if not self.hopes.has_hope(info):
                self._queues[info.queue].set_aside(info)
                continue
            # Quota that comes free has Kueue try again, so a message that it disproves is stale.
            # One that names only other flavors is not: the search had moved on past this one.
            free = self.alone(info, Against.FREE_QUOTA)
            named = set(re.findall(r"in flavor ([\w.-]*\w)", info.workload.message))
            if free.mode != Mode.FIT or (
                named and named.isdisjoint(each.flavor for each in free.usage)
            ):
                self._queues[info.queue].set_aside(info)

    def reason_to_stop(self, info: WorkloadInfo) -> str | None:
        workload = info.workload
        local = self.state.local_queues.get((workload.namespace, workload.queue))
        reason = "Deactivated" if workload.state == State.DEACTIVATED else None
        for kind, queue in (("LocalQueue", local), ("ClusterQueue", info.queue.spec)):
            if queue and (queue.drains or (queue.stopped and workload.state == State.RESERVED)):
                reason = reason or f"{kind}Stopped"
        return reason

    def _stop_if_told(self, info: WorkloadInfo) -> None:
        if (reason := self.reason_to_stop(info)) and not info.evicted:
            self._record(Event(self._round, EventType.EVICTED, info.workload, reason=reason))
        if reason or info.evicted:
            self._evict(info)

    def _evict(self, info: WorkloadInfo) -> None:
        info.evicted, self._stopping[info] = True, None
        self._forget_answers()

    def _release(self, info: WorkloadInfo) -> None:
        self._stirred[info.queue.root] = None
        if info.admission:
            self.snapshot.remove(info)
            self._freed[info.queue.root] = None
            self._stopping.pop(info, None)
            self._forget_answers()
            if self._unready and self._unready.pop(info, True) is None:
                self._stirred |= self.woken

    def _heads(self, root: ResourceNode) -> list[WorkloadInfo]:
        return list(filter(None, (self._queues[queue].head for queue in root.queues)))

    def _next_heads(self, root: ResourceNode) -> list[WorkloadInfo]:
        """Over days of work, the cycles in which every head is sure to fail are left out."""
        if self._has_clock:
            if self.snapshot.effort > self.most_effort:
                raise OutOfEffort
            queues = [self._queues[each] for each in root.queues]
            depths = [each.hopeless_ahead(self.hopes.has_good_hope) for each in queues]
            rivals = [each for each in depths if each is not None]
            for queue, depth in zip(queues, depths, strict=True):
                queue.set_aside_first(min(rivals) if rivals[1:] else depth)
        return self._heads(root)

    def _can_assign(self, info: WorkloadInfo) -> bool:
        is_sound = info.pod_sets and not any(each.faults for each in info.pod_sets)
        return bool(is_sound) and self.snapshot.sees_quota_of(info.queue)

    def _entry(self, info: WorkloadInfo) -> Entry:
        if not self._can_assign(info):
            return Entry(info, Assignment(info.pod_sets, Mode.NO_FIT))
        if (key := (info, frozenset(info.resume.items()))) not in self._assignments:
            self._assignments[key] = self._assigner(info, Against.CLUSTER).assign(info.resume)
        return Entry(info, self._assignments[key])

    def _run_cycles(self, root: ResourceNode) -> None:
        seen: set[Hashable] = set()
        idle: dict[Hashable, int] = {}
        while heads := self._next_heads(root):
            key = tuple((each, frozenset(each.resume.items())) for each in heads)
            idle[tuple(heads)] = idle.get(tuple(heads), 0) + 1
            if key in seen or idle[tuple(heads)] > _MOST_IDLE_CYCLES:
                return
            seen.add(key)
            before = len(self.events)
            for entry in run_cycle(self.snapshot, list(map(self._entry, heads))):
                self._commit(entry)
            if len(self.events) > before:
                seen, idle = set(), {}

    def _commit(self, entry: Entry) -> None:
        info, queue = entry.info, self._queues[entry.info.queue]
        if entry.outcome != Outcome.INADMISSIBLE or not info.resume:
            self._skipped[info] = entry.obstacle
        if entry.outcome != Outcome.ADMITTED:
            queue.requeue(entry)
        elif not self._unready:
            queue.forget(info)
            self._admit(info, entry.assignment)
        for victim, reason in (
            entry.assignment.targets if entry.outcome == Outcome.PREEMPTING else ()
        ):
            if not victim.evicted:
                self._record(
                    Event(
                        self._round,
                        EventType.PREEMPTED,
                        victim.workload,
                        by=info.workload,
                        reason=reason,
                    )
                )
                self._evict(victim)

    def _admit(self, info: WorkloadInfo, given: Assignment) -> None:
        usage = given.usage.copy()
        if (replaced := info.replaces) and replaced.admission:
            usage.update(replaced.admission.usage)
            self._release(replaced)
        info.admission = Admission(
            given.flavors, given.requests, usage, given.placements, given.node_usage, self._clock
        )
        info.resume = {}
        self.snapshot.add(info)
        self.snapshot.penalise(info, given.usage)
        self._forget_answers()
        if self._unready is not None:
            self._unready[info] = None
        has_checks = info.queue.spec.checks_on({flavor for flavor, _ in usage})
        kind = EventType.QUOTA_RESERVED if has_checks else EventType.ADMITTED
        self._record(Event(self._round, kind, info.workload, given.flavors, given.placements))
