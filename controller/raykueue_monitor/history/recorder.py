"""The recorder turns each state and diagnosis into news for the store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from raykueue.client.informer import Bookmark
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.diagnosis.explanation import Explanation
from raykueue.diagnosis.history import record_uid
from raykueue.history.efficiency import Efficiency
from raykueue.history.quota import Quota
from raykueue.history.records import WorkRecord
from raykueue.k8s import resources
from raykueue.k8s.objects import NO_TIME, controller_of, namespace_of, text_at, time_at, uid_of
from raykueue.kinds.registry import RAY_ADAPTERS, adapter_for, adapter_named
from raykueue.kueue.labels import queue_of
from raykueue.kueue.workloads import POD_GROUP, read_workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.other_work import all_work
from raykueue.state.quotas import quotas_of
from raykueue.state.work import Work
from raykueue.watch.recording import answer_to_keep, dated_steps, record_from, standing_of
from raykueue_monitor.history.departures import Departure, uids_of
from raykueue_monitor.history.holdings import Holdings, Owner
from raykueue_monitor.history.writer import Writer
from raykueue_monitor.store.news import (
    Bookmarks,
    JobGone,
    JobSeen,
    Listed,
    QuotasSeen,
    Sampled,
    StepSeen,
)

# A job and its Workload come by two watches, so either may be seen a moment before the other.
_JOB_FOLLOWS_WITHIN = timedelta(seconds=10)
_BOOKMARK_EVERY = timedelta(seconds=5)
_SUMMARY_EVERY = timedelta(minutes=1)


@dataclass(slots=True)
class _Told:
    record: WorkRecord
    # That of its own object, by which it is sampled.
    object_uid: str
    standing: tuple[str, str] | None = None
    # Of the steps that the last diagnosis showed, each with whether it named a preemptor.
    steps: frozenset[tuple[str, bool]] = field(default_factory=frozenset)
    sampled_at: datetime | None = None
    last_error: Explanation | None = None
    # Only its Workload is left.
    is_left_over: bool = False


class Recorder:
    def __init__(self, writer: Writer, summary_of: Callable[[str], Efficiency | None]) -> None:
        self._summary_of = summary_of
        self._summed_at = NO_TIME
        self._writer = writer
        self.holdings = Holdings(writer.add)
        self._jobs: dict[str, _Told] = {}
        self._quotas: list[Quota] | None = None
        self._has_settled = False
        self._listed_at: datetime | None = None
        self._bookmarked_at = NO_TIME

    def note(
        self, diagnoser: Diagnoser, row: Diagnosis, *, is_idle: bool | None, is_gone: bool = False
    ) -> None:
        work, now = row.work, diagnoser.state.taken_at
        if not (uid := record_uid(work)) or self._is_only_a_shadow(work, now):
            return
        told = self._jobs.get(uid)
        answer = answer_to_keep(diagnoser, row, told.last_error if told else None)
        is_left_over = (
            work.is_stand_in and bool(adapter_named(work.kind)) and work.kind != POD_GROUP
        )
        error = answer if answer and answer.shows_an_error else None
        record = record_from(diagnoser.state, row, answer)
        if not told or _gist(told.record) != _gist(record):
            self._writer.add(JobSeen(record, bool(error), is_gone or is_left_over))
            told = self._jobs.setdefault(uid, _Told(record, uid_of(work.obj)))
            told.record = record
            self._tell_samples(uid, told)
        told.is_left_over = is_left_over
        owner = Owner(uid, work.identity, work.submitter)
        for workload in work.workloads:
            # That of a Ray object in an AppWrapper is the wrapper's.
            own = owner if workload.owner == work.identity else None
            self.holdings.is_of(workload, own, is_idle, now)
        steps = {(key, bool(step.by)): step for key, step in dated_steps(diagnoser, row)}
        for key in steps.keys() - told.steps:
            self._writer.add(StepSeen(uid, key[0], steps[key]))
        told.steps = frozenset(steps)
        standing = None if record.deleted_at else standing_of(diagnoser, row, record)
        gist = (standing.type, standing.cause) if standing else None
        if standing and gist != told.standing:
            self._writer.add(StepSeen(uid, "", standing))
        told.standing = gist
        has_recovered = standing and not standing.cause
        told.last_error = None if has_recovered else error or told.last_error

    def _is_only_a_shadow(self, work: Work, now: datetime) -> bool:
        """Tell whether it is a part of a job that has just gone, or is about to be seen."""
        if adapter_named(text_at(controller_of(work.obj), "kind")) in RAY_ADAPTERS:
            return not work.workloads
        if not (work.is_stand_in and adapter_named(work.kind)):
            return False
        return all(
            workload.uid in self.holdings.owners or now - workload.created < _JOB_FOLLOWS_WITHIN
            for workload in work.workloads
        )

    def _tell_samples(self, uid: str, told: _Told) -> None:
        summary = self._summary_of(told.object_uid)
        if summary and summary.last_at != told.sampled_at:
            told.sampled_at = summary.last_at
            self._writer.add(Sampled(uid, summary))

    def is_gone(
        self, uid: str, at: datetime, *, is_unseen: bool = False, stopped_at: datetime | None = None
    ) -> None:
        if told := self._jobs.pop(uid, None):
            self._tell_samples(uid, told)
            self._writer.add(JobGone(uid, at, is_unseen, stopped_at))

    def note_departures(self, state: ClusterState, gone: list[Departure]) -> None:
        """Record how deleted work ended, given a state that still has it."""
        if unrecorded := [each.obj for each in gone if self._has_more_to_tell(each)]:
            uids, namespaces = set(map(uid_of, unrecorded)), set(map(namespace_of, unrecorded))
            kinds = resources.WORKLOADS, *resources.QUEUEABLE
            diagnoser = Diagnoser(
                replace(state, only=dict.fromkeys(kinds, namespaces)), is_discreet=True
            )
            for work in all_work(diagnoser.state, None):
                if uids & uids_of(work):
                    row = diagnoser.diagnose(work)
                    # Why it waited rests on other namespaces, which this state leaves out.
                    self.note(
                        diagnoser,
                        row._replace(explanation=None) if work.waiting else row,
                        is_idle=None,
                        is_gone=True,
                    )
        for resource, obj, at, is_late, stopped_at in gone:
            uid = uid_of(obj)
            # A pod group, and a kind that has no adapter, are recorded by their Workload.
            if resource == resources.WORKLOADS and (owner := self.holdings.owners.get(uid)):
                is_all_there_is = owner.uid == uid or not adapter_named(owner.identity.kind)
                told = self._jobs.get(owner.uid)
                uid = owner.uid if is_all_there_is or (told and told.is_left_over) else ""
            if deleted_at := time_at(obj, "metadata", "deletionTimestamp"):
                self.is_gone(uid, deleted_at)
            else:
                self.is_gone(uid, at, is_unseen=is_late, stopped_at=stopped_at)

    def _has_more_to_tell(self, gone: Departure) -> bool:
        obj = gone.obj
        if gone.resource == resources.WORKLOADS:
            owner = self.holdings.owners.get(uid_of(obj))
            told = self._jobs.get(owner.uid) if owner else None
            return not owner or bool(
                told and read_workload(obj).finished and not told.record.has_ended
            )
        if told := self._jobs.get(uid_of(obj)):
            return adapter_for(obj).status(obj).has_ended and not told.record.has_ended
        maker = text_at(controller_of(obj), "kind")
        is_a_part = maker == "ReplicaSet" or adapter_named(maker)
        return not is_a_part and bool(gone.resource in resources.QUEUEABLE or queue_of(obj))

    def settle(
        self, state: ClusterState, listed_at: datetime | None, bookmarks: Mapping[str, Bookmark]
    ) -> None:
        """Finish with a state. `listed_at` is when Workloads were last listed, and not followed."""
        now = state.taken_at
        since = now if self._has_settled else listed_at or now
        if self._writer.has_dropped and not self._writer.pending:
            self._tell_again(now)
            self._settle(state, now, has_gap=True)
        elif not self._has_settled or listed_at != self._listed_at:
            self._settle(state, listed_at or now, has_gap=bool(listed_at))
        self._has_settled, self._listed_at = True, listed_at
        if (quotas := quotas_of(state)) != self._quotas:
            self._writer.add(QuotasSeen(since, quotas))
            self._quotas = quotas
        # Each of these replaces the one before it, so none has to wait in memory.
        if self._writer.fault:
            return
        if now - self._summed_at >= _SUMMARY_EVERY:
            self._summed_at = now
            for uid, told in self._jobs.items():
                self._tell_samples(uid, told)
        if bookmarks and now - self._bookmarked_at >= _BOOKMARK_EVERY:
            self._writer.add(Bookmarks(bookmarks))
            self._bookmarked_at = now

    def _settle(self, state: ClusterState, at: datetime, *, has_gap: bool) -> None:
        self._writer.add(Listed(at, has_gap, self.holdings.open_runs, set(self._jobs)))
        if has_gap:
            for news in self.holdings.earlier_runs(state):
                self._writer.add(news)

    def _tell_again(self, now: datetime) -> None:
        self._writer.has_dropped = False
        self._quotas = None
        for told in self._jobs.values():
            self._writer.add(JobSeen(told.record, bool(told.last_error), told.is_left_over))
        self.holdings.tell_again(now)


def _gist(record: WorkRecord) -> WorkRecord:
    """Return it without the words of a live job, whose numbers change all the time."""
    return record if record.has_ended else replace(record, message="", output=())
