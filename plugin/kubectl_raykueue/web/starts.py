"""Expected starts, which join the rows once they have been worked out."""

from collections.abc import Iterable
from typing import NamedTuple

from kubectl_raykueue.web.board import listed_work
from kubectl_raykueue.web.later import Answer
from kubectl_raykueue.web.visit import Visit
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.forecast.expected_starts import ExpectedStart
from raykueue.kueue.workloads import Identity
from raykueue.views.queue_plan import Plan, plan_for

RIVALS_ARE_HIDDEN = "other work that competes for the quota cannot be read here"


class Starts(NamedTuple):
    by_job: dict[Identity, ExpectedStart]
    notices: list[str]


def ask_for_starts(visit: Visit) -> Answer[Starts]:
    def work_out() -> Starts:
        state, rows = visit.state(), visit.view.rows
        diagnoser = Diagnoser(state, visit.board.stuck_after)
        # A row that has not changed has the Workloads of an earlier state.
        waiting = [
            row._replace(work=work)
            for work in listed_work(state, visit.board.scope)
            if (row := rows.get(work.identity)) and row.waits_for_room
        ]
        timed = diagnoser.with_starts(waiting, looks_far=False)
        starts = {row.work.identity: row.expected_start for row in timed if row.expected_start}
        notices = list(diagnoser.notices)
        if any(has_hidden_rivals(diagnoser, row) for row in waiting):
            notices.append(f"no start can be given where {RIVALS_ARE_HIDDEN}")
        return Starts(starts, notices)

    return visit.forecast("starts", work_out)


def ask_for_plan(visit: Visit, cluster_queue: str) -> Answer[Plan]:
    return visit.forecast(
        ("plan", cluster_queue), lambda: plan_for(visit.state(), cluster_queue), is_long=True
    )


def has_hidden_rivals(diagnoser: Diagnoser, row: Diagnosis) -> bool:
    snapshot = diagnoser.forecaster.snapshot
    queue = snapshot.queues.get(row.cluster_queue or "")
    return not (queue and snapshot.sees_work_under(queue.root))


def with_starts(rows: Iterable[Diagnosis], starts: Answer[Starts]) -> list[Diagnosis]:
    known = starts.value.by_job if starts.value else {}
    return [
        row._replace(expected_start=start)
        if (start := known.get(row.work.identity)) and row.waits_for_room
        else row
        for row in rows
    ]
