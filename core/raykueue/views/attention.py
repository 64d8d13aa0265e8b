"""What needs someone now, the worst first."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from raykueue.causes import Cause, Seen, Verdict
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import ENDED, Identity, State
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.views.efficiency import JobUse
from raykueue.views.nodes import NodeReport

# Work that has stopped wastes nothing more, so it is news for only so long.
_STOPPED_LATELY = timedelta(hours=1)


class Trouble(StrEnum):
    """From the worst to the least."""

    DEAD_NODE = "dead-node"
    # It has started, and cannot go on.
    STUCK = "stuck"
    # The same, inside Ray.
    HUNG = "hung"
    IDLE = "idle"
    OUTSIDE_QUOTA = "outside-quota"
    # It has not started, and time will not help.
    BLOCKED = "blocked"
    WASTEFUL = "wasteful"
    STOPPED = "stopped"


class Concern(NamedTuple):
    trouble: Trouble
    # Those that it holds, asks for, or takes out of use.
    gpus: int
    # One of these two.
    job: Identity | None = None
    node: NodeReport | None = None
    # Pods that are no part of any listed work have no diagnosis.
    row: Diagnosis | None = None
    use: JobUse | None = None


def concerns(
    state: ClusterState,
    rows: Sequence[Diagnosis],
    nodes: Sequence[NodeReport],
    uses: Iterable[JobUse],
) -> list[Concern]:
    """Return one concern at most for each job or node."""
    names = gpu_names(state).counted
    wasteful = {use.work.identity: use for use in uses if use.advice and use.held_gpus}
    every = [
        Concern(Trouble.DEAD_NODE, gpus(report.host.allocatable), node=report)
        for report in nodes
        if not report.host.node.is_ready
    ]
    for row in rows:
        job = row.work.identity
        trouble = _trouble_of(row, state.taken_at)
        if trouble == Trouble.OUTSIDE_QUOTA and row.outside_quota:
            every.append(Concern(trouble, gpus(row.outside_quota.amounts, names), job, row=row))
        elif trouble:
            every.append(Concern(trouble, gpus(row.requests or {}, names), job, row=row))
        elif use := wasteful.get(job):
            every.append(Concern(Trouble.WASTEFUL, use.held_gpus, job, row=row, use=use))
    every += _strays(nodes, {row.work.identity for row in rows})
    order = list(Trouble)
    return sorted(every, key=lambda concern: (order.index(concern.trouble), -concern.gpus))


def _trouble_of(row: Diagnosis, now: datetime) -> Trouble | None:
    work = row.work
    needs_someone = row.explanation and row.explanation.verdict not in (None, Verdict.WAIT)
    if row.cause == Cause.RAY_IDLE:
        return Trouble.IDLE
    if needs_someone and work.holds_quota:
        return Trouble.HUNG if row.cause and row.cause.seen == Seen.RAY else Trouble.STUCK
    if row.outside_quota:
        return Trouble.OUTSIDE_QUOTA
    if not needs_someone or row.cause == Cause.SUSPENDED_BY_USER:
        return None
    if work.state in (*ENDED, State.DEACTIVATED):
        eviction = work.workload and work.workload.last_eviction
        stopped_at = work.finished_at or (eviction.since if eviction else None)
        return Trouble.STOPPED if stopped_at and now - stopped_at < _STOPPED_LATELY else None
    return Trouble.STUCK if work.state == State.UNMANAGED else Trouble.BLOCKED


def _strays(nodes: Sequence[NodeReport], listed: set[Identity]) -> Iterator[Concern]:
    taken: dict[Identity, int] = {}
    for report in nodes:
        for occupant, amounts in (report.work or {}).items():
            if not occupant.is_queued and occupant.owner not in listed and gpus(amounts):
                taken[occupant.owner] = taken.get(occupant.owner, 0) + gpus(amounts)
    return (Concern(Trouble.OUTSIDE_QUOTA, count, job) for job, count in taken.items())
