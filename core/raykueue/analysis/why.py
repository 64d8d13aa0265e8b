"""The whole answer for one piece of work: its diagnosis, and the other work that bears on it."""

from typing import NamedTuple

from raykueue.analysis.diagnosis import Diagnoser, Diagnosis
from raykueue.analysis.explanation import THIS, Step
from raykueue.analysis.messages import cause_in
from raykueue.analysis.obstacles import caveats
from raykueue.causes import Verdict
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.workloads import ENDED, Identity, State, Workload
from raykueue.objects import text_at
from raykueue.ray.kinds import borrows_a_cluster
from raykueue.ray.status import has_started
from raykueue.state.work import Work

_UNTROUBLED = {
    State.ADMITTED: "Kueue has admitted it.",
    State.FINISHED: "It has finished.",
    State.FAILED: "It has failed.",
    State.SUSPENDED: "It is suspended by what owns it.",
    State.UNMANAGED: "Kueue does not hold it back: it has no Workload, and runs outside quota.",
    State.UNKNOWN: "Workloads could not be read, so Kueue's view of it is unknown.",
}


class Why(NamedTuple):
    diagnosis: Diagnosis
    message: str
    step: Step
    # Who holds the quota that it lacks, and how much.
    holders: list[tuple[Workload, int]]
    ahead: list[Identity]
    # None also where the preemptor has since been deleted, or is hidden.
    preemptor: Identity | None
    notes: list[str]


def why(diagnoser: Diagnoser, work: Work) -> Why:
    state, diagnosis = diagnoser.state, diagnoser.diagnose(work)
    found, waiting = diagnosis.explanation, work.waiting
    words = (work.target if word == THIS else [word] for word in (found.step if found else ()))
    uids = work.workload and work.workload.preemptor_uids
    preemptors = (
        each.owner
        for each in state.workloads
        if uids and (each.uid == uids[0] or uids[1] in each.owner_uids)
    )
    waits = waiting if found and found.verdict == Verdict.WAIT else None
    return Why(
        diagnosis,
        _message(diagnosis),
        tuple(word for part in words for word in part),
        _holders(diagnoser, diagnosis) if waits else [],
        [each.owner for each in diagnoser.forecaster.order.ahead_of(waiting)] if waiting else [],
        next(preemptors, None),
        list(caveats(state, waits, diagnoser.forecast(work))) if waits else [],
    )


def _holders(diagnoser: Diagnoser, diagnosis: Diagnosis) -> list[tuple[Workload, int]]:
    """Across the cohort tree, since any of them giving quota back may help. Own queue first."""
    own = diagnosis.cluster_queue
    if not (own and diagnosis.explanation and (shortfall := diagnosis.explanation.shortfall)):
        return []
    node = diagnoser.forecaster.snapshot.queues.get(own)
    queues = (
        {each.name for each in node.root.walk() if each.kind == "ClusterQueue"} if node else {own}
    )
    holders = [
        (each, amount)
        for each in diagnoser.state.workloads
        if each.admitting_queue in queues and each.state not in ENDED
        if (amount := each.usage[FlavorResource(shortfall.flavor, shortfall.resource)])
    ]
    return sorted(holders, key=lambda it: (it[0].admitting_queue != own, -it[1], it[0].owner))


def _message(diagnosis: Diagnosis) -> str:
    work = diagnosis.work
    if not diagnosis.explanation:
        return _untroubled(work)
    message = diagnosis.explanation.message
    if work.waiting and work.waiting is not work.workload:
        message = f"It is admitted, and a scale-up waits. {message}"
    said = work.waiting.message if work.waiting else ""
    if said and said not in message and not cause_in(said, ()):
        message += f" Kueue says: {said}"
    return message


def _untroubled(work: Work) -> str:
    if work.state == State.UNMANAGED and borrows_a_cluster(work.obj):
        return "It runs on an existing cluster, and Kueue does not queue such jobs."
    message = _UNTROUBLED[work.state]
    if work.state in ENDED:
        ending = work.workload and work.workload.finished
        said = text_at(work.obj, "status", "message") or (ending.message if ending else "")
        return f"{message} {said}".strip()
    if work.state == State.ADMITTED and not has_started(work.obj):
        return f"{message} KubeRay does not report it as running yet."
    return message
