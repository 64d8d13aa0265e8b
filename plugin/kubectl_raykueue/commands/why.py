"""`why`: why is this not running, and what do I do?"""

from types import SimpleNamespace

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.company import holders_of_quota, preemptor_of, work_ahead
from kubectl_raykueue.diagnosis.messages import cause_in
from kubectl_raykueue.diagnosis.quota import caveats
from kubectl_raykueue.diagnosis.rows import Diagnoser, Row
from kubectl_raykueue.diagnosis.sizing import Sizer
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.printing.why import Explanation, explanation_item, print_explanation
from kubectl_raykueue.references import parse_reference
from kubectl_raykueue.session import open_cluster
from kubectl_raykueue.work import Work, find_one
from raykueue.kueue.workloads import ENDED, State
from raykueue.objects import condition, text_at
from raykueue.ray.kinds import borrows_a_cluster
from raykueue.ray.status import has_started

_UNTROUBLED = {
    State.ADMITTED: "Kueue has admitted it.",
    State.FINISHED: "It has finished.",
    State.FAILED: "It has failed.",
    State.SUSPENDED: "It is suspended by what owns it.",
    State.UNMANAGED: "Kueue does not hold it back: it has no Workload, and runs outside quota.",
    State.UNKNOWN: "Workloads could not be read, so Kueue's view of it is unknown.",
}


def run(options: SimpleNamespace) -> int:
    reference = parse_reference(options.reference)
    cluster = open_cluster(options)
    work = find_one(cluster, reference)
    diagnoser = Diagnoser(cluster, [work])
    row = diagnoser.row(work)
    explanation = Explanation(
        row=row,
        message=_message(row),
        next_step=diagnoser.next_step(row),
        holders=holders_of_quota(cluster, row),
        ahead=work_ahead(diagnoser.lines, row),
        preemptor=preemptor_of(cluster, row),
        notes=_notes(cluster, diagnoser.sizer, row),
    )
    if options.output:
        print_data(explanation_item(explanation), options.output)
    else:
        print_explanation(explanation)
    notify(cluster.notices)
    return 0


def _message(row: Row) -> str:
    work = row.work
    if not row.cause:
        return _untroubled(work)
    message = row.cause.message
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
        ending = condition(work.workload.obj, "Finished") if work.workload else {}
        return (
            f"{message} {text_at(work.obj, 'status', 'message') or text_at(ending, 'message')}"
        ).strip()
    if work.state == State.ADMITTED and not has_started(work.obj):
        return f"{message} KubeRay does not report it as running yet."
    return message


def _notes(cluster: Cluster, sizer: Sizer, row: Row) -> list[str]:
    work = row.work
    if not (work.waiting and row.cause and row.cause.verdict == "wait"):
        return []
    holder = cluster.cluster_queue(work.namespace, work.queue)
    result = sizer.fit(work, sizer.size(work.waiting))
    return list(caveats(cluster, holder, result, in_line=True)) if holder and result else []
