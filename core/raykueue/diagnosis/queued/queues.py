"""The words for why a LocalQueue takes no work."""

from raykueue.causes import Cause
from raykueue.diagnosis.explanation import THIS, Explanation, Step, merge_patch
from raykueue.k8s import resources
from raykueue.kueue.cohorts import cycle_path
from raykueue.kueue.labels import QUEUE_LABEL
from raykueue.scheduler.obstacles import Obstacle
from raykueue.state.cluster_state import ClusterState
from raykueue.text import did_you_mean, listed, nearest

_RESUME = '{"spec":{"stopPolicy":"None"}}'


def explain_queue(
    state: ClusterState, namespace: str, local: str, obstacle: Obstacle
) -> Explanation:
    if not (local_queue := state.local_queues.get((namespace, local))):
        return _missing_local_queue(state, namespace, local)
    name = local_queue.cluster_queue
    queue = state.cluster_queues.get(name)
    lead = f"ClusterQueue {name}"
    said = queue and (queue.inactive.message if queue.inactive else "it is being deleted.")
    step: Step = "edit", f"clusterqueue/{name}"
    match obstacle.cause:
        case Cause.LOCAL_QUEUE_STOPPED:
            message = f"LocalQueue {local} is stopped by its stopPolicy, and admits nothing."
            step = merge_patch(f"localqueue/{local}", "-n", namespace, change=_RESUME)
        case Cause.CLUSTER_QUEUE_STOPPED:
            message = f"{lead} is stopped by its stopPolicy, and admits nothing."
            step = merge_patch(step[1], change=_RESUME)
        case Cause.CLUSTER_QUEUE_MISSING:
            hint = did_you_mean(name, state.cluster_queues) or "."
            message = (
                f'LocalQueue {local} points to ClusterQueue "{name}", which does not exist{hint}'
            )
            step = "get", "clusterqueues"
        case Cause.FLAVOR_MISSING:
            lack = obstacle.details and f"there is no ResourceFlavor {listed(obstacle.details)}."
            message = f"{lead} is inactive: {lack or said}"
        case Cause.COHORT_CYCLE:
            cycle = obstacle.details
            path = cycle_path(obstacle.details)
            message = (
                f"The Cohorts above {lead} form a cycle ({path}), so Kueue starts nothing in it."
            )
            step = "edit", f"{resources.COHORTS.full_name}/{cycle[0]}"
        case Cause.NAMESPACE_NOT_SELECTED if queue and queue.namespace_selector is None:
            message = f"{lead} has no namespaceSelector, so it admits nobody."
        case Cause.NAMESPACE_NOT_SELECTED:
            message = f"{lead} does not select namespace {namespace}."
        case Cause.CLUSTER_QUEUE_INACTIVE if obstacle.details:
            message = f"{lead} is inactive: there is no AdmissionCheck {listed(obstacle.details)}."
        case _:
            message = f"{lead} is inactive{f': {said}' if said else '. An admin can see why.'}"
            step = "describe", step[1]
    return Explanation(obstacle.cause, message, step)


def _missing_local_queue(state: ClusterState, namespace: str, name: str) -> Explanation:
    queues = state.queues_in(namespace)
    others = f"; it has {listed(sorted(queues.names))}." if queues.names else ", nor any other."
    message = f'Namespace {namespace} has no LocalQueue "{name}"'
    step: Step = "raykueue", "queues", "-n", namespace
    if better := nearest(name, queues.names) or queues.default:
        step = "label", THIS, f"{QUEUE_LABEL}={better}", "--overwrite"
    return Explanation(
        Cause.LOCAL_QUEUE_MISSING, message + (did_you_mean(name, queues.names) or others), step
    )
