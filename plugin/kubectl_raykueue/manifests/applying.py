"""Manifests applied to a cluster in thought, for `check`, `cohorts -f` and `simulate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kubectl_raykueue.manifests.proposal import Proposal
from kubectl_raykueue.manifests.reports import Report, report_on
from kubectl_raykueue.sources.documents import Document
from raykueue import resources
from raykueue.analysis.submissions import Prospect, Submissions, Turn
from raykueue.kueue.workloads import Identity, State
from raykueue.objects import Obj, controller_of, kind_of, name_of, namespace_of, text_at
from raykueue.scheduler.trial import Trial


class Applied(NamedTuple):
    trial: Trial
    reports: list[Report]
    # What would be created, and get no Workload.
    unqueued: dict[Identity, State]


def apply(
    proposal: Proposal,
    objects: dict[Document, Obj],
    deleted_jobs: Sequence[Identity] = (),
    deleted_queues: Sequence[Obj] = (),
) -> Applied:
    """Queues change first, then work is deleted, and then work is applied in its order."""
    trial = Trial(replace(proposal.defaulted(), removed=deleted_queues))
    for job in deleted_jobs:
        trial.delete(job)
    trial.simulation.react()
    reports = list(filter(None, (report_on(each, obj, proposal) for each, obj in objects.items())))
    submissions, given = Submissions(trial), set(map(_identity, objects.values()))
    turns: list[tuple[Report, Turn | Prospect]] = []
    unqueued = {}
    for report in reports:
        if not report.stored or _owner(report.stored) in given:
            continue
        # A RayCronJob starts nothing when it is applied.
        only_try = report.is_refused or resources.RAY_CRON_JOBS.holds(report.document.obj)
        turn = submissions.apply(report.stored, only_try) or report.without_queue
        if isinstance(turn, Prospect) and not only_try:
            unqueued[_identity(report.stored)] = State.SUSPENDED if turn.start else State.UNMANAGED
        turns.append((report, turn))
    trial.simulation.settle()
    for report, turn in turns:
        report.add_prospect(submissions.prospect(turn) if isinstance(turn, Turn) else turn)
    return Applied(trial, reports, unqueued)


def _identity(obj: Obj) -> Identity:
    return Identity(kind_of(obj), namespace_of(obj), name_of(obj))


def _owner(obj: Obj) -> Identity:
    """An export holds both a job and its Workload, and the two are one piece of work."""
    owner = controller_of(obj)
    return Identity(text_at(owner, "kind"), namespace_of(obj), text_at(owner, "name"))
