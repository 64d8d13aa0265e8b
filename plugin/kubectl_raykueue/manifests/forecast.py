"""Whether a Ray object that is not yet submitted would start."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.queues import admits_namespace, queue_problem
from kubectl_raykueue.diagnosis.quota import can_fit, caveats, explain, fit_in, invalid_resources
from kubectl_raykueue.diagnosis.unqueued import out_of_reach, priority_problem
from raykueue.kueue.fit import When
from raykueue.kueue.labels import queue_of
from raykueue.kueue.pod_sets import PodSet
from raykueue.objects import Obj, namespace_of

# An admin stops a queue for a while. The other faults last until someone mends them.
_PASSING = ("LocalQueueStopped", "ClusterQueueStopped", "ClusterQueueInactive")


class Forecast(NamedTuple):
    when: When | None
    message: str
    cause: str | None = None
    flavors: Mapping[str, Mapping[str, str]] | None = None
    caveats: Sequence[str] = ()


def forecast(
    cluster: Cluster, obj: Obj, pod_sets: Sequence[PodSet], offline: bool
) -> Forecast | None:
    """None for a sound object that has no queue."""
    namespace, queue = namespace_of(obj), queue_of(obj)
    if fault := invalid_resources(pod_sets):
        return Forecast("never", fault.message, fault.name)
    if not queue:
        return None
    if unmanaged := out_of_reach(cluster, obj):
        if unmanaged.name == "NamespaceNotManaged":
            return Forecast("never", unmanaged.message, unmanaged.name)
        return Forecast(None, "It runs outside quota.", unmanaged.name, caveats=[unmanaged.message])
    problem, priority = queue_problem(cluster, namespace, queue), priority_problem(cluster, obj)
    for fault in (problem, priority):
        if fault and fault.name and fault.name not in _PASSING:
            return Forecast("never", fault.message, fault.name)
    result = _quota_forecast(cluster, obj, pod_sets, offline)
    if problem and result.when != "never":
        return Forecast("wait", problem.message, problem.name, caveats=[problem.message])
    if priority and not offline:
        return result._replace(caveats=[*result.caveats, priority.message])
    return result


def _quota_forecast(
    cluster: Cluster, obj: Obj, pod_sets: Sequence[PodSet], offline: bool
) -> Forecast:
    namespace = namespace_of(obj)
    holder = cluster.cluster_queue(namespace, queue_of(obj))
    if not holder or not (offline or can_fit(cluster, holder)):
        return Forecast(
            None,
            "Its ClusterQueue, Cohorts or flavors "
            f"{'are not in the input' if offline else 'could not be read'}.",
        )
    result = fit_in(cluster, holder, pod_sets)
    notes = list(caveats(cluster, holder, result, in_line=False))
    if not offline and admits_namespace(cluster, holder, namespace) is None:
        notes.append(
            f"Namespace {namespace} could not be read, and ClusterQueue {holder.name} may "
            "not select it."
        )
    if not result.obstacle:
        room = "on an idle cluster" if offline else "now"
        return Forecast(
            "now", f"It fits ClusterQueue {holder.name} {room}.", None, result.flavors, notes
        )
    cause = explain(cluster, holder, result.obstacle)
    root = cluster.forest.queues[holder.name].root
    if offline and root.implicit and cause.name == "ExceedsMaxQuota":
        doubt = f"{cause.message} But Cohort {root.name} is not in the input, and may hold more."
        return Forecast(None, "It depends on quota that is not in the input.", caveats=[doubt])
    if cause.name == "ResourceNotCovered" and not cluster.kueue_config:
        notes.append("Kueue's configuration could not be read, and may exclude that resource.")
    return Forecast(result.when, cause.message, cause.name, None, notes)
