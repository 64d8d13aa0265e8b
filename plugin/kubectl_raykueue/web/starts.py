"""Expected starts, which join the rows once they have been worked out."""

from collections.abc import Iterable
from typing import NamedTuple

from kubectl_raykueue.web.board import listed_work
from kubectl_raykueue.web.later import Answer
from kubectl_raykueue.web.visit import Visit
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.forecast.expected_starts import ExpectedStart
from raykueue.kueue.workloads import Identity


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
        return Starts(starts, list(diagnoser.notices))

    return visit.forecast("starts", work_out)


def with_starts(rows: Iterable[Diagnosis], starts: Answer[Starts]) -> list[Diagnosis]:
    known = starts.value.by_job if starts.value else {}
    return [
        row._replace(expected_start=start)
        if (start := known.get(row.work.identity)) and row.waits_for_room
        else row
        for row in rows
    ]
