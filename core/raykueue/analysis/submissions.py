"""Whether a Ray object that is not yet submitted would start."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from raykueue.analysis.obstacles import caveats, explain
from raykueue.analysis.unqueued import out_of_reach, priority_problem
from raykueue.causes import Cause
from raykueue.kueue.labels import queue_of
from raykueue.kueue.pod_sets import PodSet
from raykueue.kueue.workloads import Identity, Workload
from raykueue.objects import Obj, kind_of, name_of, namespace_of
from raykueue.scheduler.admissibility import PASSING
from raykueue.scheduler.forecast import Forecaster, Start


class Prospect(NamedTuple):
    start: Start | None
    message: str
    cause: Cause | None = None
    flavors: Mapping[str, Mapping[str, str]] | None = None
    caveats: Sequence[str] = ()


def prospect_of(forecaster: Forecaster, obj: Obj, pod_sets: Sequence[PodSet]) -> Prospect | None:
    """None for a sound object that has no queue."""
    state, namespace, local = forecaster.state, namespace_of(obj), queue_of(obj)
    if not (local or any(each.faults for each in pod_sets)):
        return None
    if local and (unmanaged := out_of_reach(state, obj)):
        if unmanaged.cause == Cause.NAMESPACE_NOT_MANAGED:
            return Prospect(Start.NEVER, unmanaged.message, unmanaged.cause)
        return Prospect(None, "It runs outside quota.", unmanaged.cause, None, [unmanaged.message])
    if (priority := priority_problem(state, obj)) and priority.cause:
        return Prospect(Start.NEVER, priority.message, priority.cause)
    owner = Identity(kind_of(obj), namespace, name_of(obj))
    workload = Workload(namespace, "", owner, local, datetime.max.replace(tzinfo=UTC))
    forecast = forecaster.forecast(workload, pod_sets)
    notes = list(caveats(state, workload, forecast))
    notes += [priority.message] if priority and not state.is_offline else []
    queue = forecaster.snapshot.queues.get(state.cluster_queue_name(workload))
    if (
        queue
        and not state.is_offline
        and state.namespace_matches(namespace, queue.spec.namespace_selector) is None
    ):
        notes.append(
            f"Namespace {namespace} could not be read, and {queue.name} may not select it."
        )
    if queue and forecast.start == Start.NOW:
        room = "on an idle cluster" if state.is_offline else "now"
        message = f"It fits ClusterQueue {queue.name} {room}."
        return Prospect(Start.NOW, message, None, forecast.flavors, notes)
    if not forecast.obstacle:
        lack = "are not in the input" if state.is_offline else "could not be read"
        return Prospect(None, f"Its ClusterQueue, Cohorts or flavors {lack}.")
    cause, message, *_ = explain(state, workload, forecast.obstacle)
    if queue and not forecast.start:
        doubt = f"{message} But Cohort {queue.root.name} is not in the input, and may hold more."
        return Prospect(None, "It depends on quota that is not in the input.", caveats=[doubt])
    if cause == Cause.RESOURCE_NOT_COVERED and not state.kueue.config:
        notes.append("Kueue's configuration could not be read, and may exclude that resource.")
    return Prospect(forecast.start, message, cause, None, [message] if cause in PASSING else notes)
