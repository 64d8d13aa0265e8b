"""`queued`: what is waiting, and in what order?"""

from kubectl_raykueue.commands.listing import WorkOptions, list_work
from kubectl_raykueue.printing.work import QUEUED
from kubectl_raykueue.progress import counting
from raykueue import resources
from raykueue.analysis.diagnosis import Diagnoser, Diagnosis
from raykueue.scheduler.ordering import queue_order
from raykueue.state.work import Work

Options = WorkOptions


def run(options: Options) -> int:
    return list_work(options, QUEUED, _rows_in_order, only_waiting=True)


def _rows_in_order(diagnoser: Diagnoser, every: list[Work], scope: str | None) -> list[Diagnosis]:
    if every:
        # An empty list would say that nothing waits.
        diagnoser.state.require(resources.WORKLOADS, scope)
    waiting = {work.waiting: work for work in every if work.waiting}
    in_order = sorted(waiting, key=lambda each: queue_order(diagnoser.state, each))
    rows = [
        # What waits may be a scale-up, and not the size that it runs at.
        diagnoser.diagnose(waiting[each])._replace(requests=diagnoser.requests(waiting[each], each))
        for each in counting(in_order, "Diagnosing")
    ]
    return sorted(
        rows,
        key=lambda row: (not row.cluster_queue, row.cluster_queue, not row.position, row.position),
    )
