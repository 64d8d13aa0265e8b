"""One ClusterQueue's past runs, its present ones and its plan, as a track for each job."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from math import inf
from typing import NamedTuple

from msgspec import Struct

from raykueue.causes import Verdict
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.forecast.expected_starts import ExpectedStart
from raykueue.history.records import Preemption, QueueHistory
from raykueue.history.runs import Holding, Run
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import Identity
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.runs import current_run, runs_of
from raykueue.views.queue_plan import Plan, Planned

# A start and a plan may come from states that are a few seconds apart.
_SAME_TIME = timedelta(minutes=1)


class Phase(StrEnum):
    RAN = "ran"
    # It ran, and was then preempted.
    LOST = "lost"
    RUNNING = "running"
    # It held quota while it did not run, or while Ray ran nothing.
    IDLE = "idle"
    # By time limits, so that it is no later than this.
    BOUND = "bound"
    ESTIMATE = "estimate"
    # It runs now, and nothing says until when.
    ENDLESS = "endless"

    @property
    def is_ahead(self) -> bool:
        return self in (Phase.BOUND, Phase.ESTIMATE, Phase.ENDLESS)


class Stretch(NamedTuple):
    start: datetime
    # None if nothing says when.
    end: datetime | None
    amount: float
    phase: Phase


class Cut(NamedTuple):
    """A preemption."""

    at: datetime
    # None for work that is gone or hidden.
    by: Identity | None
    is_planned: bool = False


class Track(Struct):
    job: Identity
    user: str = ""
    # None once it has been deleted.
    row: Diagnosis | None = None
    stretches: list[Stretch] = []
    waits: list[tuple[datetime, datetime | None]] = []
    cuts: list[Cut] = []
    # That of its latest record, where it has been deleted.
    uid: str = ""

    @property
    def key(self) -> str:
        return str(self.job)

    @property
    def is_over(self) -> bool:
        return not (self.row and (self.row.work.holds_quota or self.row.work.waiting))


class Measure(NamedTuple):
    """What is counted: GPUs or else CPUs, of one flavor or of all."""

    is_of_gpus: bool
    flavor: str = ""

    def of(self, holding: Holding) -> float:
        kept = (held for flavor, held in holding.items() if self.flavor in ("", flavor))
        return sum(held.gpus if self.is_of_gpus else held.millicores / 1000 for held in kept)

    def of_amounts(self, state: ClusterState, amounts: Mapping[str, int]) -> float:
        if self.is_of_gpus:
            return gpus(amounts, gpu_names(state).counted)
        return amounts.get("cpu", 0) / 1000


class QuotaStep(NamedTuple):
    # None for as far as the chart goes.
    start: datetime | None
    end: datetime | None
    amount: float


def measure_for(state: ClusterState, name: str, rows: Iterable[Diagnosis], flavor: str) -> Measure:
    names = gpu_names(state).counted
    if queue := state.cluster_queues.get(name):
        keys = (key for key in queue.quotas if flavor in ("", key.flavor))
        return Measure(any(gpus({key.resource: 1}, names) for key in keys), flavor)
    asked = [gpus(row.requests, names) for row in rows if row.requests]
    return Measure(any(asked) or not asked, flavor)


def quota_steps(
    state: ClusterState, name: str, measure: Measure, history: QueueHistory | None
) -> list[QuotaStep]:
    """Return its own quota over time. Today's stands in where the history has none."""
    if not (queue := state.cluster_queues.get(name)):
        return []
    today = sum(
        measure.of_amounts(state, {key.resource: quota.nominal})
        for key, quota in queue.quotas.items()
        if measure.flavor in ("", key.flavor)
    )
    ended = [
        QuotaStep(quota.start, quota.end, sum(size or 0 for size in sizes))
        for quota in (history.quotas if history and measure.is_of_gpus else ())
        for sizes in [[size for on, size in quota.gpus.items() if measure.flavor in ("", on)]]
        if quota.end
    ]
    ended.sort(key=lambda step: step.end or state.taken_at)
    return [*ended, QuotaStep(ended[-1].end if ended else None, None, today)]


def tracks_of(
    state: ClusterState,
    name: str,
    rows: Sequence[Diagnosis],
    history: QueueHistory | None,
    plan: Plan | None,
    measure: Measure,
) -> list[Track]:
    """Return the work that is here in the order of its starts, and then the rest, latest first.

    `rows` are the queue's, with their expected starts.
    """
    now = state.taken_at
    tracks = {row.work.identity: Track(row.work.identity, row.work.submitter, row) for row in rows}
    preemptions: dict[str, list[Preemption]] = {}
    for each in history.preemptions if history else ():
        preemptions.setdefault(each.job, []).append(each)
    for run, is_present in _runs(state, name, history):
        job = Identity(run.kind, run.namespace, run.name)
        track = tracks.setdefault(job, Track(job, run.user))
        track.uid = run.job
        if measure.flavor and measure.flavor not in run.held:
            continue
        phase = Phase.RUNNING if is_present else Phase.LOST if run.was_preempted else Phase.RAN
        stretch = Stretch(run.start, run.end, measure.of(run.held), phase)
        _extend(track, stretch._replace(phase=Phase.IDLE) if run.is_idle else stretch)
        if run.wait:
            track.waits.append((run.start - timedelta(seconds=run.wait), run.start))
        if run.was_preempted:
            # Each span of a run says that it was preempted, and only the last ends with that.
            if run.wait is None and track.cuts and track.cuts[-1].at == run.start:
                by = track.cuts.pop().by
            else:
                by = None
            named = (each.by for each in preemptions.get(run.job, ()) if _ends(run, each.at))
            track.cuts.append(Cut(run.end, next(named, by) or _last_preemptor(track, run)))
    for planned in plan.runs if plan else ():
        if (own := tracks.get(planned.job)) and own.row:
            _add_planned(own, own.row, planned, measure, now)
    for track in tracks.values():
        if track.row and (waiting := track.row.work.waiting):
            starts = (each.start for each in track.stretches if each.start >= now)
            ran_until = (each.end for each in track.stretches if each.end and each.end <= now)
            since = max([waiting.created, *ran_until])
            track.waits.append((since, min(starts, default=None)))
    shown = (track for track in tracks.values() if track.stretches or track.waits)
    return sorted(shown, key=lambda track: _order(track, now))


def _runs(
    state: ClusterState, name: str, history: QueueHistory | None
) -> Iterator[tuple[Run, bool]]:
    """Yield the runs in order of time, each with whether its job still holds that quota."""
    own = [each for each in state.workloads if state.cluster_queue_name(each) == name]
    holders = (each for each in own if each.holds_quota)
    present = list(filter(None, (current_run(state, each, state.taken_at) for each in holders)))
    if history:
        # It may have been read after the state was.
        now = state.taken_at
        past = [run._replace(end=min(run.end, now)) for run in history.runs if run.start <= now]
    else:
        # Kueue keeps only the total length of most evicted runs, and those cannot be placed.
        shown = (run for each in own for run in runs_of(state, each))
        past = [run for run in shown if not run.window and run not in present]
    began = {(run.kind, run.namespace, run.name): run.start for run in present}
    recorded: dict[tuple[str, str, str], Run] = {}
    for run in sorted(past, key=lambda run: run.start):
        key = run.kind, run.namespace, run.name
        is_present = key in began and run.end > began[key]
        if is_present:
            recorded[key] = run
        yield run, is_present
    for run in present:
        # The history lags by some seconds.
        if last := recorded.get((run.kind, run.namespace, run.name)):
            start = min(run.end, max(run.start, last.end))
            run = run._replace(start=start, wait=None, is_idle=last.is_idle)
        yield run._replace(held=run.least_held or run.held), True


def _extend(track: Track, stretch: Stretch) -> None:
    last = track.stretches[-1] if track.stretches else None
    if last and (last.end, last.amount, last.phase) == (stretch.start, *stretch[2:]):
        track.stretches[-1] = last._replace(end=stretch.end)
    else:
        track.stretches.append(stretch)


def _ends(run: Run, at: datetime) -> bool:
    """Work is told to stop before it gives its quota back."""
    return run.start <= at <= run.end + timedelta(seconds=2)


def _last_preemptor(track: Track, run: Run) -> Identity | None:
    row = track.row
    eviction = row and row.work.workload and row.work.workload.last_eviction
    is_of_it = eviction and eviction.since and _ends(run, eviction.since)
    return row.preemptor if row and is_of_it else None


def _add_planned(
    track: Track, row: Diagnosis, planned: Planned, measure: Measure, now: datetime
) -> None:
    if measure.flavor and measure.flavor not in planned.held:
        return
    if planned.has_begun:
        # The plan may be a moment older than the row.
        if not row.work.holds_quota:
            return
        phase = Phase.BOUND if planned.ends_at_limit else Phase.ESTIMATE
        phase = phase if planned.end else Phase.ENDLESS
    elif row.work.waiting:
        found, start = row.explanation, row.expected_start
        if found and (found.verdict not in (None, Verdict.WAIT) or found.model_differs):
            return
        if start and not _agrees(start, planned.start, now):
            return
        is_bound = start and start.is_bound and abs(start.at - planned.start) <= _SAME_TIME
        has_no_guess = planned.ends_at_limit or not planned.end
        phase = Phase.BOUND if is_bound and has_no_guess else Phase.ESTIMATE
    elif any(cut.is_planned for cut in track.cuts):
        phase = Phase.ESTIMATE
    else:
        return
    start_at, end = max(now, planned.start), planned.end and max(now, planned.end)
    track.stretches.append(Stretch(start_at, end, measure.of(planned.held), phase))
    if planned.preempted_by and end:
        track.cuts.append(Cut(end, planned.preempted_by, is_planned=True))


def _agrees(expected: ExpectedStart, planned: datetime, now: datetime) -> bool:
    """On a deep queue both runs cut corners, and a bar must not contradict what `queued` says."""
    if expected.is_bound:
        return planned <= expected.at + _SAME_TIME
    return abs(planned - expected.at) <= max(2 * _SAME_TIME, (expected.at - now) / 10)


def _order(track: Track, now: datetime) -> tuple[bool, float, int, Identity]:
    if track.is_over or not track.row:
        ends = (stretch.end.timestamp() for stretch in track.stretches if stretch.end)
        return True, -max(ends, default=0), 0, track.job
    since = track.row.work.admitted_at if track.row.work.holds_quota else now
    starts = (
        each.start.timestamp() for each in track.stretches if not since or each.start >= since
    )
    start = since.timestamp() if since and since < now else min(starts, default=inf)
    return False, start, track.row.position or 0, track.job
