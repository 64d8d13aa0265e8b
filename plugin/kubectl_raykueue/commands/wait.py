"""`wait` blocks until work is admitted, running or finished, or cannot be."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import click

from kubectl_raykueue.cli.options import ListOptions
from kubectl_raykueue.cli.references import find_work, matching, parse_references, pod_reads
from kubectl_raykueue.printing.terminal import flush, notify, say
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, labels_of, text_at, uid_of
from raykueue.k8s.selectors import selects
from raykueue.ray.status import has_ended, ray_status
from raykueue.reads import diagnosis_needs
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.state.work import Work, work_in
from raykueue.text import clock, listed
from raykueue.watch.goals import Goal, is_reached, why_unreachable


@dataclass(frozen=True, kw_only=True)
class Options(ListOptions):
    reference: Sequence[str]
    goal: str
    timeout: float | None
    stuck_after: timedelta


def run(options: Options) -> int:
    if not (options.reference or options.selector):
        raise click.UsageError("name what to wait for, as KIND/NAME or with -l")
    waiter = _Waiter(options)
    with suppress(_TimeIsUp), _alarm(options.timeout):
        if waiter.follow():
            return 0
    left = listed(f"{row.work.reference} is {_standing(row)}" for row in waiter.rows.values())
    raise RaykueueError(
        f"timed out waiting for it to be {options.goal}: {left or 'the cluster has not been read'}"
    )


class _Waiter:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._goal = Goal(options.goal)
        self._references = parse_references(options.reference)
        self._selector = options.label_selector()
        # By UID, as a namesake that comes later is other work. None until the first state.
        self._awaited: dict[str, Work] | None = None
        self.rows: dict[str, Diagnosis] = {}
        # KubeRay can delete a job the moment that it ends.
        self._ended: dict[str, Obj] = {}
        looks_once = options.snapshot or options.timeout == 0
        self._source = options.source() if looks_once else options.watched_source(self._note)
        self._scope = options.scope(self._source)
        self._source.trim = trim_for_watch

    def follow(self) -> bool:
        """This gives False if the source has no more states."""
        for state in self._source.states(self._needs):
            diagnoser = Diagnoser(state, self._options.stuck_after)
            every = work_in(state, self._scope)
            if self._awaited is None:
                self._awaited = {uid_of(work.obj): work for work in self._find(diagnoser, every)}
                notify([*state.notices(), *diagnoser.notices])
            now = {uid_of(work.obj): work for work in every}
            for uid, work in list(self._awaited.items()):
                if self._has_arrived(diagnoser, now[uid]) if uid in now else self._ended_well(work):
                    say(f"{clock(state.taken_at)}  {work.reference} is {self._goal}")
                    del self._awaited[uid]
                    self.rows.pop(uid, None)
            flush()
            if not self._awaited:
                return True
        return False

    def _needs(self, state: ClusterState) -> Iterator[Read]:
        def choose(every: list[Work]) -> list[Work]:
            if self._awaited is None:
                return self._selected(matching(state, self._references, every))
            return [work for work in every if uid_of(work.obj) in self._awaited]

        if self._awaited is None:
            yield from pod_reads(state, self._scope, self._references)
        yield from diagnosis_needs.diagnosis(state, self._scope, choose)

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
            raise RaykueueError("no Ray object matches, so there is nothing to wait for")
        return found

    def _has_arrived(self, diagnoser: Diagnoser, work: Work) -> bool:
        chain = diagnoser.chains.of(work)
        row = diagnoser.diagnose(work)
        if is_reached(self._goal, chain):
            return True
        before = self.rows.get(uid_of(work.obj))
        self.rows[uid_of(work.obj)] = row
        if reason := why_unreachable(self._goal, chain, row):
            raise RaykueueError(f"{work.reference} will not be {self._goal}. {reason}")
        if not before or _standing(before) != _standing(row):
            said = f". {row.explanation.message}" if row.explanation else ""
            say(f"{clock(diagnoser.state.taken_at)}  {work.reference} is {_standing(row)}{said}")
        return False

    def _note(self, obj: Obj) -> None:
        if has_ended(obj) and uid_of(obj) in (self._awaited or ()):
            self._ended[uid_of(obj)] = obj

    def _ended_well(self, work: Work) -> bool:
        last = self._ended.get(uid_of(work.obj), {})
        if ray_status(last) == "Complete":
            return True
        said = f" It had failed: {text_at(last, 'status', 'message')}" if last else ""
        raise RaykueueError(f"{work.reference} was deleted before it was {self._goal}.{said}")


def _standing(row: Diagnosis) -> str:
    found = row.explanation
    ray = ray_status(row.work.obj)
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
