"""`queued`: what is waiting, and in what order?"""

from types import SimpleNamespace

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.rows import Diagnoser, Row
from kubectl_raykueue.listing import list_work
from kubectl_raykueue.printing.progress import counting
from kubectl_raykueue.printing.work import QUEUED
from kubectl_raykueue.work import Work
from raykueue import resources
from raykueue.kueue.workloads import in_queue_order


def run(options: SimpleNamespace) -> int:
    return list_work(options, QUEUED, _rows_in_order)


def _rows_in_order(cluster: Cluster, every: list[Work]) -> list[Row]:
    if every:
        # An empty list would say that nothing waits.
        cluster.require(resources.WORKLOADS)
    waiting = {work.waiting: work for work in every if work.waiting}
    if not waiting:
        return []
    diagnoser = Diagnoser(cluster, list(waiting.values()))
    rows = []
    in_order = in_queue_order(waiting, cluster.assumed_config.requeues_by_eviction_time)
    for workload in counting(in_order, "Diagnosing"):
        row = diagnoser.row(waiting[workload])
        if workload is not row.work.workload:
            # What waits is the scale-up, and not the size that it runs at.
            row = row._replace(requests=diagnoser.sizer.size(workload).total)
        rows.append(row)
    return sorted(
        rows,
        key=lambda row: (not row.cluster_queue, row.cluster_queue, not row.position, row.position),
    )
