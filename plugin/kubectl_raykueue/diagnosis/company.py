"""The other work in a story: who holds the quota, who is ahead, and who preempted."""

from typing import NamedTuple

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.rows import Row
from kubectl_raykueue.lines import Lines
from kubectl_raykueue.reading.source import Read
from raykueue import resources
from raykueue.kueue.workloads import ENDED, Workload
from raykueue.objects import namespace_of, namespaced_name, owner_uids, uid_of


class Other(NamedTuple):
    kind: str
    namespace: str
    name: str
    cluster_queue: str = ""
    amount: int = 0


def holders_of_quota(cluster: Cluster, row: Row) -> list[Other]:
    """Across the cohort tree, since any of them giving quota back may help. Own queue first."""
    shortfall = row.cause.shortfall if row.cause and row.cause.verdict == "wait" else None
    if not (shortfall and row.cluster_queue):
        return []
    queues = {row.cluster_queue}
    if node := cluster.forest.queues.get(row.cluster_queue):
        queues |= {each.name for each in node.root.walk() if each.kind == "ClusterQueue"}
    holders = [
        _other(each)._replace(cluster_queue=each.admitting_queue, amount=amount)
        for each in _visible_workloads(cluster)
        if each.admitting_queue in queues and each.state not in ENDED
        if (amount := each.held_quota()[shortfall.flavor, shortfall.resource])
    ]
    return sorted(
        holders, key=lambda each: (each.cluster_queue != row.cluster_queue, -each.amount, each)
    )


def work_ahead(lines: Lines, row: Row) -> list[Other]:
    if not (row.work.waiting and row.cluster_queue):
        return []
    line = lines.line(row.cluster_queue).workloads
    identities = [namespaced_name(each.obj) for each in line]
    own = namespaced_name(row.work.waiting.obj)
    return [_other(each) for each in line[: identities.index(own)]] if own in identities else []


def preemptor_of(cluster: Cluster, row: Row) -> Other | None:
    """None also where the preemptor has since been deleted, or is hidden."""
    uids = row.work.workload.preemptor_uids if row.work.workload else None
    for each in _visible_workloads(cluster) if uids else ():
        if uids and (uid_of(each.obj) == uids[0] or uids[1] in owner_uids(each.obj)):
            return _other(each)
    return None


def _visible_workloads(cluster: Cluster) -> list[Workload]:
    listing = cluster.read(Read(resources.WORKLOADS))
    return [
        Workload(obj)
        for obj in (cluster.list(resources.WORKLOADS) if listing.hidden else listing).objects
    ]


def _other(workload: Workload) -> Other:
    return Other(workload.owner_kind, namespace_of(workload.obj), workload.owner_name)
