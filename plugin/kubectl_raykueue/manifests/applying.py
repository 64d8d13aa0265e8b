"""Manifests applied to a cluster in thought, for `check`, `cohorts -f` and `simulate`."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubectl_raykueue.manifests.check_results import CheckResult, report_on
from kubectl_raykueue.manifests.proposal import Proposal
from raykueue.forecast.expected_starts import WAITS_FOR_ROOM, ExpectedStart, expected_starts
from raykueue.forecast.trial import Trial
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    controller_of,
    describe,
    kind_of,
    name_of,
    namespace_of,
    namespaced_name,
    text_at,
)
from raykueue.kueue.cohorts import is_cohort_member
from raykueue.kueue.workloads import Identity, State
from raykueue.state.listings import Key
from raykueue.text import sentence
from raykueue.views.submissions import Prediction, Submission, Submissions


class Applied(NamedTuple):
    trial: Trial
    reports: list[CheckResult]
    # What would be created, and get no Workload.
    unqueued: dict[Identity, State]


def apply(
    proposal: Proposal,
    deleted_jobs: Sequence[Identity] = (),
    deleted_queues: Sequence[Obj] = (),
    with_starts: bool = False,
) -> Applied:
    """Queues change first, then work is deleted, and then work is applied in its order."""
    reports = list(filter(None, (report_on(each, proposal) for each in proposal.objects)))
    state = replace(proposal.defaulted(), removed=deleted_queues)
    given = set(map(_identity, proposal.objects.values()))

    def play() -> tuple[Trial, Submissions, list[tuple[CheckResult, Submission | Prediction]]]:
        trial = Trial(state)
        for job in deleted_jobs:
            trial.delete(job)
        trial.simulation.react()
        submissions = Submissions(trial)
        turns = [
            (it, submissions.apply(it.stored, _is_only_tried(it)) or it.without_queue)
            for it in reports
            if it.stored and (_owner(it.stored) not in given or _is_cron_job(it))
        ]
        trial.simulation.settle()
        return trial, submissions, turns

    trial, submissions, turns = play()
    doubts, unqueued, waiting = _doubts(proposal, trial), {}, {}
    for report, turn in turns:
        if isinstance(turn, Prediction) and not _is_only_tried(report):
            unqueued[_identity(report.stored or {})] = (
                State.SUSPENDED if turn.start else State.UNMANAGED
            )
        local = trial.state.local_queues.get((report.namespace, report.local_queue))
        keys = (report.namespace, report.local_queue), ("", local.cluster_queue if local else "")
        if doubt := next(filter(None, map(doubts.get, keys)), None):
            turn = Prediction(None, doubt)
        prediction = submissions.prediction(turn) if isinstance(turn, Submission) else turn
        report.add_prediction(prediction)
        if (
            isinstance(turn, Submission)
            and prediction.cause in WAITS_FOR_ROOM
            and not turn.forecast
        ):
            waiting[turn.workload] = report, prediction
    starts = (
        expected_starts(trial.simulation, lambda: play()[0].simulation, list(waiting))
        if with_starts
        else {}
    )
    for workload, start in starts.items():
        report, prediction = waiting[workload]
        if isinstance(start, ExpectedStart):
            report.prediction = prediction._replace(expected_start=start)
    return Applied(trial, reports, unqueued)


def _is_cron_job(report: CheckResult) -> bool:
    return resources.RAY_CRON_JOBS.holds(report.document.obj)


def _is_only_tried(report: CheckResult) -> bool:
    """A RayCronJob starts nothing when it is applied."""
    return report.is_refused or _is_cron_job(report)


def _doubts(proposal: Proposal, trial: Trial) -> dict[Key, str]:
    """The LocalQueues and ClusterQueues for whose work a fit would be a guess, with the reason."""
    doubts, trees = dict[Key, str](), trial.snapshot
    for document, obj in proposal.objects.items():
        reason, is_member = "", is_cohort_member(obj)
        if document in proposal.replaced:
            reason = f"Two inputs define {describe(obj)}, and its fit depends on which is applied."
        elif proposal.is_malformed(document):
            reason = f"Its fit depends on {describe(obj)}, which has errors."
        elif trial.state.is_offline and resources.CLUSTER_QUEUES.holds(obj):
            lacks = (f"{describe(obj)}: {each.message}" for each in proposal.lints.dangling(obj))
            doubts["", name_of(obj)] = doubts.get(("", name_of(obj))) or next(
                map(sentence, lacks), ""
            )
        if reason and (is_member or resources.LOCAL_QUEUES.holds(obj)):
            is_cohort = resources.COHORTS.holds(obj)
            node = is_member and (trees.cohorts if is_cohort else trees.queues).get(name_of(obj))
            doubts |= {("", each.name): reason for each in (node.root.queues if node else ())}
            doubts |= {} if is_cohort else {namespaced_name(obj): reason}
    return doubts


def _identity(obj: Obj) -> Identity:
    return Identity(kind_of(obj), namespace_of(obj), name_of(obj))


def _owner(obj: Obj) -> Identity:
    """An export holds both a job and its Workload, and the two are one piece of work."""
    owner = controller_of(obj)
    return Identity(text_at(owner, "kind"), namespace_of(obj), text_at(owner, "name"))
