"""What stands between a namespace and quota, whatever the job."""

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.causes import THIS, Cause, merge_patch
from raykueue import resources
from raykueue.kueue.cycles import cycle_path
from raykueue.kueue.holders import Holder
from raykueue.kueue.labels import QUEUE_LABEL, is_marked_default
from raykueue.kueue.local_queues import LocalQueue, NamespaceQueues
from raykueue.objects import condition, is_deleting, text_at
from raykueue.text import did_you_mean, listed, nearest

_RESUME = '{"spec":{"stopPolicy":"None"}}'


def queues_in(cluster: Cluster, namespace: str) -> NamespaceQueues:
    named = cluster.named(resources.LOCAL_QUEUES, namespace)
    return NamespaceQueues.of({name: is_marked_default(obj) for name, obj in named.items()})


def queue_problem(cluster: Cluster, namespace: str, name: str) -> Cause | None:
    """None if there is none, or none that this user can see."""
    queue = cluster.local_queue(namespace, name)
    if not queue:
        return (
            missing_local_queue(cluster, namespace, name)
            if cluster.sees(resources.LOCAL_QUEUES, namespace)
            else None
        )
    if queue.stopped:
        step = merge_patch(f"localqueue/{name}", "-n", namespace, change=_RESUME)
        return Cause("LocalQueueStopped", f"LocalQueue {name} is stopped.", step)
    holder = cluster.cluster_queue(namespace, name)
    if not holder:
        return _unseen_cluster_queue(cluster, queue)
    if problem := cluster_queue_problem(cluster, holder):
        return problem
    if admits_namespace(cluster, holder, namespace) is False:
        lacks = "has no namespaceSelector, so it admits nobody"
        fault = (
            lacks if holder.namespace_selector is None else f"does not select namespace {namespace}"
        )
        return Cause("NamespaceNotSelected", f"ClusterQueue {holder.name} {fault}.", _edit(holder))
    return None


def admits_namespace(cluster: Cluster, holder: Holder, namespace: str) -> bool | None:
    selector = holder.namespace_selector
    return False if selector is None else cluster.namespace_matches(namespace, selector)


def cluster_queue_problem(cluster: Cluster, holder: Holder) -> Cause | None:
    name = holder.name
    if holder.stopped:
        step = merge_patch(f"clusterqueue/{name}", change=_RESUME)
        return Cause("ClusterQueueStopped", f"ClusterQueue {name} is stopped.", step)
    if missing := [each for each in holder.flavors if cluster.lacks(resources.FLAVORS, each)]:
        message = f"ClusterQueue {name} is inactive: there is no ResourceFlavor {listed(missing)}."
        return Cause("FlavorMissing", message, _edit(holder))
    inactive = condition(holder.obj, "Active", "False")
    reason, said = text_at(inactive, "reason"), text_at(inactive, "message")
    if reason == "FlavorNotFound" and not cluster.sees(resources.FLAVORS):
        return Cause("FlavorMissing", f"ClusterQueue {name} is inactive: {said}", _edit(holder))
    # Those two reasons were just ruled out, so a condition that gives one is stale.
    if is_deleting(holder.obj) or (inactive and reason not in ("Stopped", "FlavorNotFound")):
        message = f"ClusterQueue {name} is inactive: {said or 'it is being deleted.'}"
        return Cause("ClusterQueueInactive", message, ("describe", f"clusterqueue/{name}"))
    if cycle := cluster.forest.queues[name].cycle:
        message = (
            f"ClusterQueue {name} is under the Cohort cycle {cycle_path(cycle)}, where Kueue "
            "schedules nothing."
        )
        return Cause(
            "CohortCycle", message, ("edit", f"cohorts.{resources.KUEUE_GROUP}/{cycle[0]}")
        )
    return None


def missing_local_queue(cluster: Cluster, namespace: str, name: str) -> Cause:
    queues = queues_in(cluster, namespace)
    hint = did_you_mean(name, queues.names) or (
        f"; it has {listed(sorted(queues.names))}." if queues.names else ", nor any other."
    )
    step: tuple[str, ...] = ("raykueue", "queues", "-n", namespace)
    if better := nearest(name, queues.names) or queues.default:
        step = ("label", THIS, f"{QUEUE_LABEL}={better}", "--overwrite")
    return Cause(
        "LocalQueueMissing", f'Namespace {namespace} has no LocalQueue "{name}"{hint}', step
    )


def _unseen_cluster_queue(cluster: Cluster, queue: LocalQueue) -> Cause | None:
    name = queue.cluster_queue
    if (
        cluster.sees(resources.CLUSTER_QUEUES)
        or queue.inactive_reason == "ClusterQueueDoesNotExist"
    ):
        hint = did_you_mean(name, cluster.forest.queues) or "."
        message = (
            f'LocalQueue {queue.name} points to ClusterQueue "{name}", which does not exist{hint}'
        )
        return Cause("ClusterQueueMissing", message, ("get", "clusterqueues"))
    if queue.inactive_reason == "ClusterQueueIsInactive":
        message = f"ClusterQueue {name} is inactive. An admin can see why."
        return Cause("ClusterQueueInactive", message, ("describe", f"clusterqueue/{name}"))
    return None


def _edit(holder: Holder) -> tuple[str, ...]:
    return "edit", f"clusterqueue/{holder.name}"
