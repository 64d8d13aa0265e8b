"""Manifests applied to a cluster in thought, for `check`, `cohorts -f` and `simulate`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubectl_raykueue.formats.documents import Document
from kubectl_raykueue.manifests.check_results import CheckResult
from kubectl_raykueue.manifests.checks import check_documents
from kubectl_raykueue.manifests.proposal import Proposal
from raykueue.causes import Cause, End
from raykueue.doctor.lints import references
from raykueue.forecast.expected_starts import ExpectedStart, expected_starts
from raykueue.forecast.forecaster import Start
from raykueue.forecast.trial import Trial
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    controller_of,
    describe,
    display_name,
    kind_of,
    label,
    name_of,
    namespace_of,
    namespaced_name,
    text_at,
)
from raykueue.kinds.adapter import Status
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.labels import PRIORITY_CLASS_LABEL
from raykueue.kueue.workloads import Identity, State, read_workload
from raykueue.state.listings import Key
from raykueue.text import listed, sentence
from raykueue.views.submissions import Prediction, Submission, Submissions
from raykueue.views.what_if import Unqueued


class Applied(NamedTuple):
    trial: Trial
    results: list[CheckResult]
    # What would get no Workload, with the state that it would be in.
    unqueued: dict[Identity, Unqueued]
    # Queued work of kinds whose pod sets are not known.
    left_out: list[Identity]


def apply(
    proposal: Proposal,
    deleted_jobs: Sequence[Identity] = (),
    deleted_queues: Sequence[Obj] = (),
    *,
    with_starts: bool = False,
) -> Applied:
    """Change the queues first, then delete work, and then apply work in its order."""
    results = check_documents(proposal)
    state = replace(proposal.defaulted(), removed=deleted_queues)
    given = set(map(_identity, proposal.objects.values()))
    given |= {_identity(result.stored) for result in results if result.stored and result.member}

    def play() -> tuple[Trial, Submissions, list[tuple[CheckResult, Submission | Prediction]]]:
        trial = Trial(state)
        for job in deleted_jobs:
            trial.delete(job)
        trial.simulation.react()
        submissions = Submissions(trial)
        turns = [
            (
                result,
                result.barred
                or submissions.apply(result.stored, only_try=_is_only_tried(result))
                or result.without_queue,
            )
            for result in results
            if result.stored and (_owner(result.stored) not in given or _is_cron_job(result))
        ]
        trial.simulation.settle()
        return trial, submissions, turns

    trial, submissions, turns = play()
    doubts = _doubts(proposal, trial)
    left_out = [result for result in results if result.is_left_out]
    places = {document: place for place, document in enumerate(proposal.objects)}
    unqueued = {}
    waiting = {}
    for result, turn in turns:
        if isinstance(turn, Prediction) and not _is_only_tried(result):
            after = _state_with_no_workload(result, turn)
            unqueued[_identity(result.stored or {})] = Unqueued(after, turn.cause)
        local = trial.state.local_queues.get((result.namespace, result.local_queue))
        keys = (result.namespace, result.local_queue), ("", local.cluster_queue if local else "")
        doubt = next(filter(None, map(doubts.get, keys)), None) or _class_doubt(result, proposal)
        if doubt and not _status(result).has_ended:
            turn = Prediction(None, doubt)
        prediction = submissions.prediction(turn) if isinstance(turn, Submission) else turn
        if prediction.start == Start.NOW and (
            earlier := _left_out_before(result, left_out, places, trial)
        ):
            prediction = prediction._replace(
                assumptions=[
                    *prediction.assumptions,
                    f"This leaves out {listed(map(str, earlier))}, which comes first and may take "
                    "the room.",
                ]
            )
        result.add_prediction(prediction)
        if (
            isinstance(turn, Submission)
            and (prediction.cause and prediction.cause.end == End.WITH_ROOM)
            and not turn.forecast
        ):
            waiting[submissions.awaited(turn)] = result, prediction
    starts = (
        expected_starts(trial.simulation, lambda: play()[0].simulation, list(waiting))
        if with_starts
        else {}
    )
    for workload, start in starts.items():
        result, prediction = waiting[workload]
        if isinstance(start, ExpectedStart):
            result.prediction = prediction._replace(expected_start=start)
    return Applied(trial, results, unqueued, [_named(result) for result in left_out])


def _state_with_no_workload(result: CheckResult, prediction: Prediction) -> State:
    if prediction.cause == Cause.ALREADY_ENDED:
        return State.FINISHED if _status(result).has_succeeded else State.FAILED
    is_held = prediction.cause in (Cause.SUSPENDED_BY_USER, Cause.POD_GROUP_INCOMPLETE)
    return State.SUSPENDED if prediction.start or is_held else State.UNMANAGED


def _status(result: CheckResult) -> Status:
    obj = result.stored or {}
    return adapter_for(obj).status(obj)


def _left_out_before(
    result: CheckResult,
    left_out: Sequence[CheckResult],
    places: Mapping[Document, int],
    trial: Trial,
) -> list[Identity]:
    def tree(of: CheckResult) -> str:
        local = trial.state.local_queues.get((of.namespace, of.local_queue))
        return trial.state.hierarchy.tree_of(local.cluster_queue) if local else ""

    return [
        _named(other)
        for other in left_out
        if places[other.document] < places[result.document] and tree(other) == tree(result)
    ]


def _named(result: CheckResult) -> Identity:
    return Identity(
        kind_of(result.document.obj), result.namespace, display_name(result.document.obj)
    )


def _is_cron_job(result: CheckResult) -> bool:
    kinds = resources.RAY_CRON_JOBS, resources.CRON_JOBS
    return any(kind.holds(result.document.obj) for kind in kinds)


def _is_only_tried(result: CheckResult) -> bool:
    # A CronJob or a RayCronJob starts nothing when it is applied.
    return result.is_refused or _is_cron_job(result)


def _doubts(proposal: Proposal, trial: Trial) -> dict[Key, str]:
    """Return the LocalQueues and ClusterQueues whose work's fit would be a guess, and why."""
    doubts: dict[Key, str] = {}
    for document, obj in proposal.objects.items():
        if document in proposal.replaced:
            reason = f"Two inputs define {describe(obj)}, and its fit depends on which is applied."
        elif proposal.is_malformed(document):
            reason = _rests_on_errors(obj)
        else:
            if doubt := _missing_from_input(obj, proposal):
                doubts.setdefault(namespaced_name(obj), doubt)
            continue
        doubts |= dict.fromkeys(_queues_resting_on(obj, trial), reason)
    return doubts


def _rests_on_errors(obj: Obj) -> str:
    return f"Its fit depends on {describe(obj)}, which has errors."


def _class_doubt(result: CheckResult, proposal: Proposal) -> str | None:
    name = label(result.stored or {}, PRIORITY_CLASS_LABEL)
    for obj in proposal.malformed:
        if name and resources.WORKLOAD_PRIORITY_CLASSES.holds(obj) and name_of(obj) == name:
            return _rests_on_errors(obj)
    return None


def _missing_from_input(obj: Obj, proposal: Proposal) -> str | None:
    # With no cluster, a ClusterQueue may name a flavor or a check that is in another file.
    if not (proposal.state.is_offline and resources.CLUSTER_QUEUES.holds(obj)):
        return None
    fault = next(proposal.lints.dangling(obj), None)
    return sentence(f"{describe(obj)}: {fault.message}") if fault else None


def _queues_resting_on(obj: Obj, trial: Trial) -> list[Key]:
    if resources.LOCAL_QUEUES.holds(obj):
        return [namespaced_name(obj)]
    if resources.COHORTS.holds(obj):
        node = trial.snapshot.cohorts.get(name_of(obj))
        names = []
    elif resources.CLUSTER_QUEUES.holds(obj):
        node = trial.snapshot.queues.get(name_of(obj))
        names = [name_of(obj)]
    else:
        # Queues name flavors and admission checks, and flavors name topologies.
        return [
            key
            for kind in (resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS)
            for user in trial.state.objects(kind).values()
            if any(
                named.holds(obj) and text_at(user, *path) == name_of(obj)
                for named, path in references(user)
            )
            for key in _queues_resting_on(user, trial)
        ]
    if node:
        names += (queue.name for queue in node.root.queues)
    return [("", name) for name in names]


def _identity(obj: Obj) -> Identity:
    return Identity(kind_of(obj), namespace_of(obj), name_of(obj))


def _owner(obj: Obj) -> Identity:
    # An export holds both a job and its Workload, and the two are one piece of work.
    if resources.WORKLOADS.holds(obj) and (job := read_workload(obj).owner) != _identity(obj):
        return job
    owner = controller_of(obj)
    return Identity(text_at(owner, "kind"), namespace_of(obj), text_at(owner, "name"))
