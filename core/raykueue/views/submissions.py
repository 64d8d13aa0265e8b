"""What becomes of objects that are applied together, in order."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.assumptions import QUOTA_ALONE
from raykueue.causes import Cause, Trait
from raykueue.diagnosis.node_room import pods_with_no_node
from raykueue.diagnosis.pitfalls import unable_to_grow, unprovisioned
from raykueue.diagnosis.preemption import victims_in_words
from raykueue.diagnosis.queued.obstacles import explain
from raykueue.diagnosis.unqueued import out_of_reach, priority_problem
from raykueue.forecast.assumptions import assumptions
from raykueue.forecast.expected_starts import ExpectedStart
from raykueue.forecast.forecaster import Forecast, Start, Victim
from raykueue.forecast.trial import Trial
from raykueue.k8s.objects import Obj, int_at, text_at
from raykueue.kueue.labels import is_elastic
from raykueue.kueue.pod_sets import PodSet, scaled
from raykueue.kueue.workloads import Workload
from raykueue.ray.kinds import is_ray, is_suspended, worker_paths
from raykueue.ray.status import has_ended, why_it_will_not_run_again
from raykueue.scheduler.cache.workload_info import Flavors
from raykueue.scheduler.events import EventType
from raykueue.state.cluster_state import ClusterState
from raykueue.state.nodes import nodes_in
from raykueue.state.updates import has_uncompared_fields, namesake
from raykueue.text import counted


class Alternative(NamedTuple):
    """A change with which the work would start at once, evicting nobody."""

    message: str
    local_queue: str | None = None
    pod_set: str | None = None
    pods: int | None = None


class Prediction(NamedTuple):
    start: Start | None
    message: str
    cause: Cause | None = None
    flavors: Flavors | None = None
    assumptions: Sequence[str] = ()
    victims: Sequence[Victim] = ()
    alternatives: Sequence[Alternative] = ()
    expected_start: ExpectedStart | None = None


class Submission(NamedTuple):
    """An object that has been applied.

    Its prediction can be told once all the others have.
    """

    workload: Workload
    notes: Sequence[str]
    alternatives: Sequence[Alternative]
    # Of one that was only tried.
    forecast: Forecast | None = None
    is_elastic: bool = False


class Submissions:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._state = trial.state
        self._nodes = nodes_in(trial.state)
        self._alternatives: dict[Hashable, list[Alternative]] = {}

    def apply(self, obj: Obj, *, only_try: bool) -> Submission | Prediction | None:
        """Return a prediction if Kueue would make no Workload, and None if it has no queue."""
        trial = self._trial
        state = self._state
        if has_ended(live := namesake(state, obj)):
            message = f"It {why_it_will_not_run_again(live)}."
            return Prediction(Start.NEVER, message, Cause.ALREADY_ENDED)
        workload = self._trial.arrival(obj)
        pod_sets = state.prices.pod_sets(workload)
        if not (workload.queue or any(pod_set.faults for pod_set in pod_sets)):
            return None
        if workload.queue and (unmanaged := out_of_reach(state, obj)):
            if unmanaged.cause == Cause.NAMESPACE_NOT_MANAGED:
                return Prediction(Start.NEVER, unmanaged.message, unmanaged.cause)
            return Prediction(
                None, "It runs outside quota.", unmanaged.cause, None, [unmanaged.message]
            )
        if (priority := priority_problem(state, obj)) and priority.cause:
            return Prediction(Start.NEVER, priority.message, priority.cause)
        notes = [priority.message] if priority and not state.is_offline else []
        if only_try:
            return Submission(workload, notes, [], trial.alone(workload), is_elastic(obj))
        running = [
            sibling
            for sibling in trial.jobs.get(workload.owner, ())
            if sibling.holds_quota and trial.would_hold_quota(sibling)
        ]
        workload, is_new = trial.make_way(obj)
        if not all(map(trial.would_hold_quota, running)):
            notes.append(
                "It is running, and for this change Kueue would stop it and queue it anew."
            )
        elif running and is_ray(obj):
            notes += _if_applied_while_running(state, obj)
        alternatives = [] if trial.would_hold_quota(workload) else self._instead(obj, workload)
        before = len(trial.simulation.log.events)
        if is_new:
            trial.submit(workload)
        if len(trial.simulation.log.events) > before:
            self._alternatives.clear()
        return Submission(workload, notes, alternatives, is_elastic=is_elastic(obj))

    def prediction(self, turn: Submission) -> Prediction:
        trial = self._trial
        state = self._state
        workload = turn.workload
        forecast = turn.forecast or trial.forecast(workload)
        info = trial.info(workload)
        notes = [
            *map(str, assumptions(trial.snapshot, info, forecast)),
            *turn.notes,
            *self._afterwards(workload),
        ]
        if info and forecast.flavors:
            notes += pods_with_no_node(self._nodes, trial.snapshot, info, forecast.flavors)
            notes += unprovisioned(info, forecast.flavors)
            notes += unable_to_grow(info, forecast.flavors) if turn.is_elastic else ()
        selector = info.queue.spec.namespace_selector if info and not state.is_offline else {}
        if info and state.namespace_matches(workload.namespace, selector) is None:
            notes.append(
                f"Namespace {workload.namespace} could not be read, and {info.queue.name} may "
                "not select it."
            )
        basis = (
            f" {QUOTA_ALONE}"
            if info and not trial.snapshot.sees_work_under(info.queue.root)
            else ""
        )
        if forecast.start == Start.NOW:
            message = self._starts(workload, forecast) + basis
            return Prediction(Start.NOW, message, None, forecast.flavors, notes, forecast.victims)
        if not forecast.obstacle:
            lack = "are not in the input" if state.is_offline else "could not be read"
            return Prediction(None, f"Its ClusterQueue, Cohorts or flavors {lack}.")
        cause, message, *_ = explain(trial.snapshot, workload, forecast.obstacle)
        if not forecast.start:
            doubt = f"{message} {forecast.doubt}"
            return Prediction(None, "Whether it can start is not known.", assumptions=[doubt])
        if forecast.obstacle.cause.has(Trait.PAUSE) or forecast.obstacle.on_empty_nodes:
            notes = [message, *notes]
        elif forecast.start == Start.WAIT:
            message += basis
        return Prediction(forecast.start, message, cause, None, notes, (), turn.alternatives)

    def _starts(self, workload: Workload, forecast: Forecast) -> str:
        queue = f"ClusterQueue {self._state.cluster_queue_name(workload)}"
        if workload.holds_quota:
            return f"It holds its quota in {queue} already, and keeps it."
        if forecast.victims:
            return f"It starts in {queue} by evicting {victims_in_words(forecast.victims)}."
        return f"It fits {queue} {'on an idle cluster' if self._state.is_offline else 'now'}."

    def _afterwards(self, workload: Workload) -> Iterator[str]:
        simulation = self._trial.simulation
        stops = (
            event
            for event in simulation.log.involving(workload)
            if event.workload is workload and event.type == EventType.PREEMPTED
        )
        if workload in simulation.loop:
            yield "Kueue would then preempt it again and again, in a loop that `simulate` shows."
        elif (stop := next(stops, None)) and stop.by:
            yield f"It would then be preempted by {stop.by.owner}."

    def _instead(self, obj: Obj, workload: Workload) -> list[Alternative]:
        info = self._trial.info(workload)
        if not info or workload.replaces or self._trial.would_start(workload):
            return []
        if (key := (workload.namespace, workload.queue, info.shape)) not in self._alternatives:
            self._alternatives[key] = [*self._smaller(obj, workload), *self._elsewhere(workload)]
        return self._alternatives[key]

    def _smaller(self, obj: Obj, workload: Workload) -> Iterator[Alternative]:
        groups = self._state.prices.pod_sets(workload)
        # The pods of one replica of a worker group come and go together.
        hosts: dict[str, int] = {}
        if is_ray(obj):
            for path in worker_paths(obj):
                name = text_at(obj, *path, "groupName").lower()
                hosts[name] = max(1, int_at(obj, *path, "numOfHosts"))
            groups = [pod_set for pod_set in groups if pod_set.name in hosts]
        for group in groups:
            per_replica = hosts.get(group.name, 1)
            if not (most := self._most_replicas(workload, group, per_replica)):
                continue
            noun = "worker" if per_replica == 1 else "replica"
            what = counted(most, noun if is_ray(obj) else "pod")
            where = f" in {group.name}" if len(groups) > 1 else ""
            message = f"with {what} instead of {group.count // per_replica}{where}"
            yield Alternative(message, pod_set=group.name, pods=most * per_replica)

    def _most_replicas(self, workload: Workload, group: PodSet, per_replica: int) -> int:
        """Return how many replicas of that group it could start with, if it had fewer."""

        def is_too_many(replicas: int) -> bool:
            fewer = [
                scaled(pod_set, replicas * per_replica) if pod_set.name == group.name else pod_set
                for pod_set in self._state.prices.pod_sets(workload)
            ]
            return not self._trial.would_start(replace(workload, pod_sets=fewer))

        return bisect_left(range(1, group.count // per_replica), True, key=is_too_many)

    def _elsewhere(self, workload: Workload) -> Iterator[Alternative]:
        for name in sorted(self._state.queues_in(workload.namespace).names - {workload.queue}):
            if self._trial.would_start(replace(workload, queue=name)):
                yield Alternative(f"in queue {name}", local_queue=name)


def _if_applied_while_running(state: ClusterState, obj: Obj) -> Iterator[str]:
    live = namesake(state, obj)
    if live and is_suspended(obj) and not is_suspended(live):
        yield (
            "It is running, and the manifest sets suspend, so KubeRay may stop its pods before "
            "Kueue resumes it. Leave that field out: Kueue sets it."
        )
    if has_uncompared_fields(state, obj):
        yield (
            "Only the images and resources of its running containers are known. If anything else "
            "in them has changed, such as env, Kueue stops it and queues it anew."
        )
