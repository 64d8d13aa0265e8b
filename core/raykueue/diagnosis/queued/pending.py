"""Why a Workload has no quota.

The model gives the answer, unless Kueue has tried the Workload as things stand and said otherwise.
"""

from raykueue.assumptions import Assumption
from raykueue.causes import FLAVOR_CAUSES, Cause, Trait, Verdict
from raykueue.diagnosis.explanation import HOW_TO_REPORT, WATCH, Explanation
from raykueue.diagnosis.history import with_names
from raykueue.diagnosis.preemption import victims_in_words
from raykueue.diagnosis.queued.disagreement import Disagreements
from raykueue.diagnosis.queued.kueues_words import in_kueues_words
from raykueue.diagnosis.queued.obstacles import explain
from raykueue.diagnosis.readers import Reader
from raykueue.diagnosis.unqueued import kueue_is_down, kueue_is_late
from raykueue.forecast.assumptions import assumptions, has_hidden_rivals
from raykueue.forecast.forecaster import Forecast, Forecaster, Start
from raykueue.k8s import resources
from raykueue.kueue.labels import queue_of
from raykueue.kueue.messages import cause_in
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.assigning.assignment import Against
from raykueue.scheduler.cache.admissibility import standing_obstacle
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.state.cluster_state import ClusterState
from raykueue.state.sight import sees_tree_of
from raykueue.state.work import Work
from raykueue.text import sentence

_NO_EVIDENCE = (
    "It waits in its queue. Kueue has left no current message, and what would explain it is "
    "hidden from you. Kueue leaves none on work behind the head of a StrictFIFO queue, or on "
    "work shaped like some that has just failed to fit."
)


def explain_pending(
    forecaster: Forecaster,
    disagreements: Disagreements,
    work: Work,
    workload: Workload,
    reader: Reader,
) -> Explanation:
    if moved := _ignored_move(work, workload):
        return moved
    state = forecaster.state
    if fault := state.why_unreadable(workload):
        return _without_the_model(forecaster, workload, fault)
    forecast = reader.forecast(forecaster.forecast(workload))
    found = _by_the_model(forecaster.snapshot, workload, forecast, reader)
    if found and _needs_action(found) and found.cause not in FLAVOR_CAUSES:
        return found
    if forecast.doubt and found:
        return _in_doubt(state, workload, found, forecast.doubt)
    assumed = tuple(assumptions(forecaster.snapshot, forecaster.info(workload), forecast))
    found = _against_kueues_word(forecaster, disagreements, workload, forecast, found, reader)
    return found._replace(assumptions=assumed) if assumed else found


def _against_kueues_word(
    forecaster: Forecaster,
    disagreements: Disagreements,
    workload: Workload,
    forecast: Forecast,
    found: Explanation | None,
    reader: Reader,
) -> Explanation:
    """`found` is what the model says."""
    state = forecaster.state
    info = forecaster.info(workload)
    if forecast.start == Start.NOW and info and has_hidden_rivals(forecaster.snapshot, info.queue):
        forecast = Forecast()
    said = _current_cause(state, workload)
    if said and said.has(Trait.PRECHECK):
        return in_kueues_words(workload.message, state.prices.pod_sets(workload))
    if not said and _may_not_be_selected(state, workload):
        forecast = Forecast()
        found = None
    if said and (contrary := disagreements.contrary_message(workload, forecast)):
        return _overruled(state, workload, contrary, forecast)
    if said and _overrules(said, forecast):
        found = in_kueues_words(workload.message, state.prices.pod_sets(workload))
    elif found and (found.cause, said) == (Cause.WAITING_FOR_QUOTA, Cause.WAITING_FOR_PREEMPTION):
        found = found._replace(cause=said)
    if found and _needs_action(found):
        return found
    if found and found.cause == Cause.BLOCKED_BY_QUEUE_HEAD:
        found = _behind_one_with_no_nodes(forecaster, workload, found)
    return kueue_is_down(state) or found or _with_no_cause(state, workload, forecast, reader)


def _behind_one_with_no_nodes(
    forecaster: Forecaster, workload: Workload, found: Explanation
) -> Explanation:
    """Kueue's message on the head does not tell nodes that are full from nodes that are too few."""
    info = forecaster.info(workload)
    if not (info and info.queue.has_topology and found.verdict == Verdict.WAIT):
        return found
    obstacle = forecaster.forecast(workload).obstacle
    if not (head := obstacle.blocker if obstacle else None):
        return found
    lack = forecaster.alone(head, Against.FREE_QUOTA).obstacle
    if not (lack and lack.on_empty_nodes):
        return found
    message = (
        f"{found.message} No end of queued work makes room on the nodes for that one, so it has to "
        "change or go, unless nodes are added."
    )
    step = "describe", *head.target
    return found._replace(message=message, step=step, other_verdict=Verdict.ASK_ADMIN)


def _overruled(
    state: ClusterState, workload: Workload, said: str, forecast: Forecast
) -> Explanation:
    found = in_kueues_words(said, state.prices.pod_sets(workload))
    expected = f"expects {forecast.obstacle.cause}" if forecast.obstacle else "finds that it fits"
    message = f"{sentence(found.message)} raykueue's model differs, and {expected}. {HOW_TO_REPORT}"
    # Kueue may be about to act on a change that leaves no date.
    return found._replace(message=message, may_pass=True, model_differs=True)


def _in_doubt(
    state: ClusterState, workload: Workload, found: Explanation, doubt: Assumption
) -> Explanation:
    if _current_cause(state, workload):
        return in_kueues_words(workload.message, state.prices.pod_sets(workload))
    return Explanation(None, f"{found.message} {doubt}", ("describe", *workload.target))


def current_message(state: ClusterState, workload: Workload, found: Explanation | None) -> str:
    """Return Kueue's message, unless it complains of something that has since been put right.

    Kueue rewrites it only when it next tries the Workload, which can be hours later.
    """
    is_disproved = cause_in(workload.message) and not _current_cause(state, workload)
    has_moved_on = not found or not _needs_action(found) or found.cause in FLAVOR_CAUSES
    return "" if is_disproved and has_moved_on else workload.message


def _by_the_model(
    snapshot: Snapshot, workload: Workload, forecast: Forecast, reader: Reader
) -> Explanation | None:
    if forecast.victims:
        victims = victims_in_words(forecast.victims)
        message = f"It preempts {victims}, and starts once that has stopped."
        return Explanation(Cause.WAITING_FOR_PREEMPTION, message, WATCH)
    return explain(snapshot, workload, forecast.obstacle, reader) if forecast.obstacle else None


def _needs_action(found: Explanation) -> bool:
    return bool(found.cause and found.cause.verdict != Verdict.WAIT)


def _with_no_cause(
    state: ClusterState, workload: Workload, forecast: Forecast, reader: Reader
) -> Explanation:
    if workload.message and not cause_in(workload.message):
        said = with_names(state, workload.message, reader)
        return Explanation(None, f"Kueue says: {said}", ("describe", *workload.target))
    if forecast.start == Start.NOW:
        # A message shows that it did not always fit, and not for how long it has.
        since = None if workload.message else workload.created
        return kueue_is_late(state, "It fits now, and Kueue has not admitted it", since)
    return Explanation(None, _NO_EVIDENCE, ("raykueue", "queued", "-n", workload.namespace))


def _without_the_model(forecaster: Forecaster, workload: Workload, fault: str) -> Explanation:
    """What it is charged is not known, so only its queue and Kueue's own message can tell."""
    state, snapshot = forecaster.state, forecaster.snapshot
    if obstacle := standing_obstacle(state, snapshot, workload):
        return explain(snapshot, workload, obstacle)
    unknown = f"raykueue cannot work out whether it fits. {sentence(fault)}"
    if not cause_in(workload.message):
        return Explanation(None, unknown, ("describe", *workload.target))
    found = in_kueues_words(workload.message, ())
    return found._replace(message=f"{sentence(found.message)} {unknown}")


def _overrules(said: Cause, forecast: Forecast) -> bool:
    if forecast.flavors is None:
        return not forecast.obstacle or said.verdict != Verdict.WAIT
    return forecast.start == Start.NOW and not forecast.victims and said.has(Trait.BEYOND_QUOTA)


def _may_not_be_selected(state: ClusterState, workload: Workload) -> bool:
    """With no message, Kueue may not have got as far as checking a selector that we cannot."""
    queue = state.cluster_queues.get(state.cluster_queue_name(workload))
    return bool(queue and not state.namespace_matches(workload.namespace, queue.namespace_selector))


def _current_cause(state: ClusterState, workload: Workload) -> Cause | None:
    """Return the cause that Kueue last named, unless what can be seen has disproved it since."""
    if not (said := cause_in(workload.message)):
        return None
    local = state.local_queues.get((workload.namespace, workload.queue))
    queue = state.cluster_queues.get(local.cluster_queue) if local else None
    is_stale: object = False
    match said:
        case Cause.LOCAL_QUEUE_MISSING | Cause.LOCAL_QUEUE_STOPPED:
            is_stale = local
        case Cause.CLUSTER_QUEUE_MISSING | Cause.CLUSTER_QUEUE_STOPPED | Cause.FLAVOR_MISSING:
            is_stale = queue or (local and local.active)
        case Cause.CLUSTER_QUEUE_INACTIVE:
            is_stale = queue and sees_tree_of(state, queue)
        case Cause.NAMESPACE_NOT_SELECTED:
            is_stale = queue and state.namespace_matches(
                workload.namespace, queue.namespace_selector
            )
        case Cause.INVALID_RESOURCES:
            is_stale = state.sees(resources.LIMIT_RANGES, workload.namespace)
            is_stale = is_stale and not workload.claims_devices
    return None if is_stale else said


def _ignored_move(work: Work, workload: Workload) -> Explanation | None:
    """Kueue's reconciler returns early for an evicted Workload, before it compares queues."""
    wanted = queue_of(work.obj)
    if not (wanted and wanted != workload.queue and workload.eviction):
        return None
    message = (
        f"Its label names queue {wanted}, but its Workload stays in {workload.queue}: Kueue does "
        "not move one that has been evicted. Submit it again, or delete the Workload, and Kueue "
        "makes a new one."
    )
    return Explanation(Cause.QUEUE_CHANGE_IGNORED, message, ("delete", *workload.target))
