"""`wait` blocks until work is admitted, running or finished, or cannot be."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import click

from kubectl_raykueue.cli.options import ListOptions
from kubectl_raykueue.cli.references import (
    find_work,
    matching,
    nameable_work,
    parse_references,
    reads_for,
)
from kubectl_raykueue.printing.terminal import flush, notify, say
from raykueue.causes import Cause
from raykueue.diagnosis.admitted.output import read_output
from raykueue.diagnosis.admitted.ray_use import unanswered_in_words
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import NO_TIME, Obj, labels_of, text_at, uid_of
from raykueue.k8s.selectors import selects
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.workloads import ENDED
from raykueue.reads import diagnosis_needs
from raykueue.reads.diagnosis_needs import only_ray
from raykueue.reads.needs import Need
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.chains import Chain
from raykueue.state.cluster_state import ClusterState
from raykueue.state.sight import unseen_by
from raykueue.state.work import Work
from raykueue.text import age, clock, listed, timestamp
from raykueue.watch.goals import Goal, awaits_kueue, is_reached, why_unreachable

# Kueue replaces the Workload of edited work within a second or so, unless it is down.
_EDIT_SEEN_WITHIN = timedelta(seconds=30)
_HANGS_AFTER = timedelta(minutes=1)


@dataclass(frozen=True, kw_only=True)
class Options(ListOptions):
    reference: Sequence[str]
    goal: str
    timeout: float | None
    stuck_after: timedelta
    fail_fast: bool


def run(options: Options) -> int:
    if not (options.reference or options.selector):
        raise click.UsageError("name what to wait for, as KIND/NAME or with -l")
    waiter = _Waiter(options)
    with suppress(_TimeIsUp), _alarm(options.timeout):
        waiter.follow()
    if waiter.total > 1:
        say(waiter.tally())
    if failure := waiter.failure():
        raise RaykueueError(failure)
    return 0


class _WillNotBe(Exception):
    """One piece of work cannot reach the goal. The message says which, and why."""


class _Waiter:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._goal = Goal(options.goal)
        self._references = parse_references(options.reference)
        self._selector = options.label_selector()
        # By UID, as a namesake that comes later is other work. None until the first state.
        self._awaited: dict[str, Work] | None = None
        self.total = 0
        self._rows: dict[str, Diagnosis] = {}
        self._failures: dict[Work, str] = {}
        self._began_at = NO_TIME
        # When each was first seen to have a Workload that is older than its last edit.
        self._edited_at: dict[str, datetime] = {}
        # When Ray was first seen to keep each waiting for what it can never have.
        self._hung_at: dict[str, datetime] = {}
        self._told: set[str] = set()
        # A job can be deleted the moment that it ends.
        self._ended: dict[str, Obj] = {}
        self._looks_once = bool(options.snapshot) or options.timeout == 0
        self._source = options.source() if self._looks_once else options.watched_source(self._note)
        self._scope = options.scope(self._source)
        self._source.trim = trim_for_watch

    def follow(self) -> None:
        """Return once nothing is left to wait for, or the source has no more states."""
        for state in self._source.states(self._needs):
            diagnoser = Diagnoser(state, self._options.stuck_after)
            every = nameable_work(state, self._scope, self._references)
            if self._awaited is None:
                self._awaited = {uid_of(work.obj): work for work in self._find(diagnoser, every)}
                self.total = len(self._awaited)
                self._began_at = state.taken_at
                notify([*unseen_by(state), *diagnoser.notices])
            now = {uid_of(work.obj): work for work in every}
            for uid, work in list(self._awaited.items()):
                if self._is_settled(diagnoser, work, now.get(uid)):
                    del self._awaited[uid]
                    self._rows.pop(uid, None)
            flush()
            if not self._awaited or (self._failures and self._options.fail_fast):
                return

    def tally(self) -> str:
        left = len(self._awaited or ())
        counts = [f"{self.total - left - len(self._failures)} of {self.total} {self._goal}"]
        if self._failures:
            counts.append(f"{len(self._failures)} will not be")
        if left:
            counts.append(f"{left} not yet")
        return f"{', '.join(counts)}."

    def failure(self) -> str | None:
        """Return why the exit status is 1, if it is."""
        if self._awaited is None:
            return f"timed out waiting for it to be {self._goal}: the cluster has not been read"
        reasons: list[str] = []
        if len(self._failures) == 1:
            reasons += self._failures.values()
        elif self._failures:
            failed = listed(work.reference for work in self._failures)
            reasons.append(f"{failed} will not be {self._goal}.")
        if self._awaited and not (self._failures and self._options.fail_fast):
            left = listed(
                f"{row.work.reference} is {_standing(row)}" for row in self._rows.values()
            )
            reasons.insert(0, f"timed out waiting for it to be {self._goal}: {left}")
        return "; and ".join(reasons) or None

    def _is_settled(self, diagnoser: Diagnoser, awaited: Work, work: Work | None) -> bool:
        """`work` is how the awaited work is now, or None if it is gone."""
        now = diagnoser.state.taken_at
        try:
            if not (self._has_arrived(diagnoser, work) if work else self._ended_well(awaited)):
                return False
        except _WillNotBe as failure:
            self._failures[awaited] = f"{failure}{self._if_ended_before(awaited)}"
            if self.total > 1:
                say(f"{clock(now)}  {self._failures[awaited]}")
        else:
            earlier = self._if_ended_before(awaited)
            end = f".{earlier}" if earlier else ""
            say(f"{clock(now)}  {awaited.reference} is {self._goal}{end}")
        return True

    def _if_ended_before(self, awaited: Work) -> str:
        """Whoever has applied it again would take the old ending for that of a new run."""
        if not (awaited.state in ENDED or awaited.status.has_ended):
            return ""
        at = awaited.status.ended_at or awaited.finished_at
        when = f" at {timestamp(at)}, {age(at, self._began_at)}" if at else ""
        return f" It ended{when} before this wait began, and applying it does not run it again."

    def _needs(self, state: ClusterState) -> Iterator[Need]:
        def choose(every: list[Work]) -> list[Work]:
            if self._awaited is None:
                return self._selected(
                    matching(
                        state, self._references, every if self._references else only_ray(every)
                    )
                )
            return [work for work in every if uid_of(work.obj) in self._awaited]

        yield from reads_for(state, self._scope, self._references)
        yield from diagnosis_needs.diagnosis(state, self._scope, choose)
        if self._goal != Goal.ADMITTED:
            yield from diagnosis_needs.inside_ray(state, self._scope, choose)

    def _selected(self, among: Sequence[Work]) -> list[Work]:
        return [work for work in among if selects(self._selector, labels_of(work.obj))]

    def _find(self, diagnoser: Diagnoser, every: list[Work]) -> list[Work]:
        if self._goal == Goal.ADMITTED:
            diagnoser.state.require(resources.WORKLOADS, self._scope)
        named = [
            find_work(diagnoser, self._scope, every, reference) for reference in self._references
        ]
        if not (
            found := self._selected([work for selection in named or [every] for work in selection])
        ):
            raise RaykueueError("no work matches, so there is nothing to wait for")
        return found

    def _has_arrived(self, diagnoser: Diagnoser, work: Work) -> bool:
        chain = diagnoser.chains.of(work)
        row = diagnoser.diagnose(work)
        before = self._rows.get(uid_of(work.obj))
        self._rows[uid_of(work.obj)] = row
        if self._was_just_edited(diagnoser.state, work):
            return False
        if is_reached(self._goal, chain):
            return True
        self._tell_if_unanswered(row)
        reason = why_unreachable(self._goal, chain, row)
        if not self._may_stop_hanging(row, chain) and reason:
            raise _WillNotBe(f"{work.reference} will not be {self._goal}. {reason}")
        if not before or _standing(before) != _standing(row):
            found = row.explanation
            said = " ".join([f". {found.message}", *map(str, found.assumptions)]) if found else ""
            say(f"{clock(diagnoser.state.taken_at)}  {work.reference} is {_standing(row)}{said}")
        return False

    def _tell_if_unanswered(self, row: Diagnosis) -> None:
        if row.in_ray and (failure := row.in_ray.failure) and failure not in self._told:
            self._told.add(failure)
            notify(unanswered_in_words([(row.work, failure)]))

    def _may_stop_hanging(self, row: Diagnosis, chain: Chain) -> bool:
        """A program may try for what it cannot have, give up after a while, and go on."""
        uid = uid_of(row.work.obj)
        if self._looks_once or not (row.cause == Cause.RAY_DEMAND_UNMET and chain.is_running):
            self._hung_at.pop(uid, None)
            return False
        asked_at = row.in_ray.asked_at if row.in_ray else datetime.now(UTC)
        return asked_at - self._hung_at.setdefault(uid, asked_at) < _HANGS_AFTER

    def _was_just_edited(self, state: ClusterState, work: Work) -> bool:
        """What the old Workload says of the work, good or bad, no longer holds."""
        uid = uid_of(work.obj)
        if self._looks_once or not awaits_kueue(state, work):
            self._edited_at.pop(uid, None)
            return False
        if uid not in self._edited_at:
            self._edited_at[uid] = state.taken_at
            say(f"{clock(state.taken_at)}  {work.reference} was edited, and Kueue has yet to act")
        return state.taken_at - self._edited_at[uid] < _EDIT_SEEN_WITHIN

    def _note(self, obj: Obj) -> None:
        if uid_of(obj) in (self._awaited or ()) and adapter_for(obj).status(obj).has_ended:
            self._ended[uid_of(obj)] = obj

    def _ended_well(self, work: Work) -> bool:
        last = self._ended.get(uid_of(work.obj), {})
        status = work.adapter.status(last)
        if status.has_succeeded:
            return True
        if not last and self._source.has_missed_changes():
            raise _WillNotBe(
                f"{work.reference} was deleted, and whether it was {self._goal} first is not "
                "known: the API server no longer has the changes from when it was out of reach."
            )
        message = f"{work.reference} was deleted before it was {self._goal}."
        if last:
            said = status.failure.message if status.failure else text_at(last, "status", "message")
            message += f" It had failed. {read_output(said).summary}"
        raise _WillNotBe(message.strip())


def _standing(row: Diagnosis) -> str:
    found = row.explanation
    ray = row.work.status.word
    if found and found.cause:
        return f"{row.work.state}: {found.cause} ({found.verdict})"
    return f"{row.work.state} (KubeRay: {ray})" if ray else row.work.state


class _TimeIsUp(BaseException):
    """No handler of ordinary errors may swallow it."""


@contextmanager
def _alarm(seconds: float | None) -> Iterator[None]:
    """A signal also ends a request that hangs."""

    def ring(*_: object) -> None:
        raise _TimeIsUp

    if seconds:
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        if seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
