"""The ledger follows Workloads of every kind: it counts evictions, and logs runs and ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from raykueue.forecast.replaying.traces import traced_job
from raykueue.forecast.run_times import ran_for, was_replaced
from raykueue.history.spans import Step, spans_between, total
from raykueue.k8s.objects import Obj
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.workloads import Identity, State, Workload, read_workload
from raykueue.logs import log
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key
from raykueue.state.runs import current_run, held_in
from raykueue.text import timestamp
from raykueue.watch import run_lines
from raykueue_monitor.metrics import Metrics


@dataclass(slots=True)
class _Account:
    obj: Obj
    uid: str
    # Of an elastic job, the next two are from its first Workload.
    created: datetime
    earlier_seconds: float = 0
    # Of the run that its last eviction ended.
    last_run: float | None = None
    is_closed: bool = False
    # The job may be gone by the time that its run is logged.
    user: str = ""
    # The Deployment or the like whose pod it stands for.
    parent: Identity | None = None
    # Of the last run that was logged, or that had ended before the monitor started.
    last_start: datetime | None = None
    last_end: datetime | None = None
    # When this run was seen to have shrunk, and to what. Kueue keeps no time for that.
    changes: list[tuple[datetime, Mapping[FlavorResource, int]]] = field(default_factory=list)
    # It had shrunk already when this run was first seen.
    shrank_unseen: bool = False


class Ledger:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._accounts = dict[Key, _Account]()
        self._started_at = datetime.now(UTC)

    def enter(self, state: ClusterState, key: Key, obj: Obj | None) -> None:
        """Take the next version of that Workload, or None once it is deleted."""
        account = self._accounts.get(key)
        workload = read_workload(obj) if obj else None
        if account and not (workload and workload.uid == account.uid):
            last = read_workload(account.obj)
            self._log_run(state, account, last, last.deleted_at)
            self._close(state, self._accounts.pop(key), last, "Deleted")
            self._metrics.forget_workload(account.uid)
            account = None
        if not (obj and workload) or workload.is_variant:
            return
        if account:
            before = read_workload(account.obj)
            self._note_eviction(account, before, workload)
            is_same_run = bool(before.admitting_queue and workload.admitting_queue)
            if not is_same_run or workload.reserved_at != before.reserved_at:
                self._log_run(state, account, before, workload.released_at)
                _begin_run(account, workload)
            elif workload.usage != before.usage:
                account.changes.append((datetime.now(UTC), workload.usage))
        else:
            account = self._accounts[key] = self._open(obj, workload)
            _begin_run(account, workload)
        account.obj = obj
        account.parent = account.parent or state.parent_of_pods(workload)
        account.user = account.user or state.submitter_of(account.parent or workload.owner)
        if workload.finished:
            self._log_run(state, account, workload, None)
        is_stopped = workload.state == State.DEACTIVATED and not workload.admitting_queue
        if workload.finished or is_stopped:
            # Kueue finishes the Workload of a job that has been deleted.
            is_gone = workload.finished and workload.finished.reason == "OwnerNotFound"
            self._close(state, account, workload, "Deleted" if is_gone else workload.state)
        elif workload.state != State.DEACTIVATED:
            account.is_closed = False

    def _open(self, obj: Obj, workload: Workload) -> _Account:
        account = _Account(obj, workload.uid, workload.created)
        # What ended before we started was logged then, or is lost.
        ending = workload.finished and workload.finished.since
        account.is_closed = workload.state == State.DEACTIVATED or bool(
            ending and ending < self._started_at
        )
        if account.is_closed:
            account.last_start = workload.reserved_at
        if replaced := self._accounts.get((workload.namespace, workload.replaces)):
            account.created, account.earlier_seconds = replaced.created, replaced.earlier_seconds
            if began := read_workload(replaced.obj).admitted_at:
                account.earlier_seconds += max(0, (workload.created - began).total_seconds())
        return account

    def _log_run(
        self, state: ClusterState, account: _Account, workload: Workload, end: datetime | None
    ) -> None:
        """Log a run, given the last version of the Workload that had its admission."""
        now = datetime.now(UTC)
        workload = replace(workload, owner=account.parent or workload.owner)
        is_dated = end and workload.reserved_at and workload.reserved_at <= end <= now
        run = current_run(state, workload, end if end and is_dated else now)
        if not run or run.start == account.last_start:
            return
        if account.last_end:
            run = run._replace(wait=max(0, (run.start - account.last_end).total_seconds()))
        account.last_start, account.last_end = run.start, run.end
        changes = [
            (max(run.start, min(at, run.end)), held_in(state, usage))
            for at, usage in account.changes
        ]
        least_held = changes[0][1] if account.shrank_unseen else None
        run = run._replace(user=account.user or run.user, changes=changes, least_held=least_held)
        line = run_lines.line_of(run)
        log(run_lines.RAN, "info", name=workload.owner.name, uid=workload.uid, **line)

    def _note_eviction(self, account: _Account, before: Workload, after: Workload) -> None:
        if not (after.eviction and before.admitting_queue) or before.eviction:
            return
        seconds = _seconds_run(before, after.eviction.since)
        if seconds is not None:
            account.last_run = seconds + account.earlier_seconds
            account.earlier_seconds = 0
        held = _resource_seconds(account, before, seconds or 0)
        self._metrics.count_eviction(before, after.eviction.reason, held)

    def _close(
        self, state: ClusterState, account: _Account, workload: Workload, outcome: str
    ) -> None:
        was_closed, account.is_closed = account.is_closed, True
        is_scale_up = (workload.namespace, workload.replaces) in self._accounts
        if was_closed or was_replaced(workload) or (is_scale_up and not workload.admitted_at):
            return
        workload = replace(workload, owner=account.parent or workload.owner)
        began = workload.admitted_at
        seconds = ran_for(workload, datetime.now(UTC))
        if seconds is None and not workload.eviction:
            seconds = _seconds_run(workload, workload.deleted_at)
        seconds = account.last_run if seconds is None else seconds + account.earlier_seconds
        row = traced_job(state, replace(workload, created=account.created), seconds or 0).cells
        log(
            run_lines.ENDED,
            "info",
            kind=workload.owner.kind,
            **row | ({"duration": None} if seconds is None else {}),
            outcome=outcome,
            clusterQueue=state.cluster_queue_name(workload),
            admittedAt=timestamp(began),
            evictions=workload.evictions,
            uid=workload.uid,
        )


def _begin_run(account: _Account, workload: Workload) -> None:
    account.shrank_unseen = workload.usage != workload.admitted_usage
    account.changes = [(datetime.now(UTC), workload.usage)] if account.shrank_unseen else []


def _resource_seconds(
    account: _Account, workload: Workload, seconds: float
) -> dict[FlavorResource, float]:
    """Return what the first `seconds` of this run took. Of what was not seen, it is the least."""
    if not (began := workload.admitted_at):
        return {}
    first = account.changes[0][1] if account.shrank_unseen else workload.admitted_usage
    later = [((at - began).total_seconds(), usage) for at, usage in account.changes]
    used = {}
    for key in first:
        steps = (Step(at, usage.get(key, 0)) for at, usage in [(0, first), *later, (seconds, {})])
        used[key] = total(spans_between(steps), (0, seconds)).figure
    return used


def _seconds_run(workload: Workload, until: datetime | None) -> float | None:
    """Return None for work that was not admitted. An end that is missing or to come is now."""
    if not workload.admitted_at:
        return None
    now = datetime.now(UTC)
    return max(0, (min(until or now, now) - workload.admitted_at).total_seconds())
