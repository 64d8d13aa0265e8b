"""What each Workload holds, told to the store whenever that changes."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.history.runs import Run
from raykueue.k8s.objects import uid_of
from raykueue.kueue.workloads import POD_GROUP, Identity, Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.runs import held_in, runs_of
from raykueue.watch.recording import steps_of_workload
from raykueue_monitor.store.news import EarlierRuns, HoldingSeen, News, RunEnded, StepSeen

_JUST_ADMITTED = timedelta(seconds=5)


class Owner(NamedTuple):
    """The job that a Workload is of, as its diagnosis has it."""

    uid: str
    identity: Identity
    user: str


class Holdings:
    def __init__(self, tell: Callable[[News], None]) -> None:
        self.tell = tell
        # Each of these is by a Workload's UID.
        self.owners: dict[str, Owner] = {}
        self._told: dict[str, HoldingSeen] = {}

    @property
    def open_runs(self) -> set[tuple[str, datetime]]:
        return {(uid, news.run.start) for uid, news in self._told.items()}

    def tell_again(self, at: datetime) -> None:
        for news in self._told.values():
            self.tell(replace(news, at=at, is_late=True))

    def holds(
        self, state: ClusterState, workload: Workload, run: Run, at: datetime, *, is_late: bool
    ) -> None:
        """Take a version of a Workload that has the admission of that run."""
        told = self._told.get(workload.uid)
        if told and told.run.start == run.start:
            run = told.run
        else:
            # Nothing runs at the moment of admission.
            is_new = not is_late and at - run.start < _JUST_ADMITTED
            run = self._named(state, workload, run)._replace(is_idle=is_new or None)
            if workload.replaces and not workload.evictions:
                run = run._replace(wait=None, is_idle=None)
        held = held_in(state, workload.usage)
        self._offer(HoldingSeen(workload.uid, run, at, held, is_late, is_named=False))

    def has_ended(
        self, workload: Workload, run: Run, stopped_at: datetime | None, *, is_unseen: bool
    ) -> None:
        if self._told.pop(workload.uid, None):
            self.tell(RunEnded(workload.uid, run, is_unseen, stopped_at))

    def note_steps(self, state: ClusterState, workload: Workload) -> None:
        """Tell of an admission or an eviction, which may be over before a diagnosis shows it."""
        for key, step in steps_of_workload(state, workload):
            self.tell(StepSeen(self._job_of(state, workload), key, step))

    def is_of(
        self, workload: Workload, owner: Owner | None, is_idle: bool | None, at: datetime
    ) -> None:
        """Take what a diagnosis shows. Where it shows nothing, the last word stands."""
        if owner:
            self.owners[workload.uid] = owner
        told = self._told.get(workload.uid)
        if not (told and workload.holds_quota):
            return
        run = told.run if is_idle is None else told.run._replace(is_idle=is_idle)
        if owner:
            kind, _, name = owner.identity
            run = run._replace(job=owner.uid, kind=kind, name=name, user=owner.user or run.user)
        self._offer(
            replace(told, run=run, at=max(at, told.at), is_late=False, is_named=bool(owner))
        )

    def forget(self, uid: str) -> None:
        self.owners.pop(uid, None)
        self._told.pop(uid, None)

    def earlier_runs(self, state: ClusterState) -> Iterator[EarlierRuns]:
        for workload in state.workloads:
            runs = [self._named(state, workload, run) for run in runs_of(state, workload)]
            has_current = workload.admitting_queue and (
                workload.reserved_at or workload.admitted_at
            )
            current = runs.pop(0) if has_current else None
            # The eviction of a run that still has its admission is counted already.
            evictions = workload.evictions - bool(current and workload.eviction)
            preemptions = workload.preemptions - bool(current and current.was_preempted)
            if runs:
                start = current.start if current else None
                yield EarlierRuns(workload.uid, runs, start, evictions, preemptions)

    def _offer(self, news: HoldingSeen) -> None:
        told = self._told.get(news.workload)
        if not told or (told.run, told.held) != (news.run, news.held):
            self._told[news.workload] = news
            self.tell(news)

    def _named(self, state: ClusterState, workload: Workload, run: Run) -> Run:
        owner = self.owners.get(workload.uid)
        kind, _, name = owner.identity if owner else workload.owner
        user = run.user or (owner.user if owner else "")
        return run._replace(job=self._job_of(state, workload), kind=kind, name=name, user=user)

    def _job_of(self, state: ClusterState, workload: Workload) -> str:
        if owner := self.owners.get(workload.uid):
            return owner.uid
        if workload.owner.kind == POD_GROUP:
            return workload.uid
        # The Workload of a Deployment's pod is owned by the pod.
        reference = workload.owner_reference
        is_direct = reference.get("kind") == workload.owner.kind
        uid = str(reference.get("uid", "")) if is_direct else uid_of(state.job(workload.owner))
        return uid or workload.uid
