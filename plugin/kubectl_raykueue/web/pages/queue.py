"""A ClusterQueue's timeline: its past, its present and its plan, on one axis of time."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from kubectl_raykueue.printing.history import gaps_in_words
from kubectl_raykueue.web.axes import AmountAxis, Block, TimeAxis, outline, stacked
from kubectl_raykueue.web.pages.overview import ask_for_balance
from kubectl_raykueue.web.starts import ask_for_plan, ask_for_starts, with_starts
from kubectl_raykueue.web.visit import Visit
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.errors import NoHistory, RaykueueError
from raykueue.history.records import QueueHistory
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.state.cluster_state import ClusterState
from raykueue.text import did_you_mean
from raykueue.views.gpu_balance import Team
from raykueue.views.queue_plan import FURTHEST
from raykueue.views.queue_timeline import Stretch, Track, measure_for, quota_steps, tracks_of

_SPANS = {"1h": 1, "6h": 6, "1d": 24, "7d": 168}
# Left to itself, the axis takes one of these for each side, so that it seldom changes.
_HOURS_THAT_FIT = (0.25, 0.5, 1, 2, 3, 4, 6, 9, 12, 18, 24)
_HOURS_BACK = 6
_TRACKS_SHOWN = 30
_HISTORY_EVERY = 5
# In percent of the chart.
_WIDTH_OF_A_LETTER = 0.65
_HEIGHT_OF_A_NAME = 5


class Band(NamedTuple):
    track: Track
    stretch: Stretch
    path: str
    blocks: list[Block]
    # The part that has its job's name, if there is room for that.
    label: Block | None


def show(visit: Visit, name: str) -> Obj:
    state = visit.state()
    state.require(resources.WORKLOADS, visit.board.scope)
    names = _names(state, visit.board.scope)
    if name not in names:
        hint = did_you_mean(name, names)
        if state.sees(resources.CLUSTER_QUEUES):
            raise RaykueueError(f'there is no ClusterQueue "{name}"{hint}')
        raise RaykueueError(
            f'ClusterQueues cannot be read here, and no LocalQueue that can leads to "{name}"{hint}'
        )
    queue, now = state.cluster_queues.get(name), visit.now
    flavors = list(dict.fromkeys(key.flavor for key in queue.quotas)) if queue else []
    flavor, span = visit.choice("flavor", ["", *flavors]), visit.choice("span", ["", *_SPANS])
    back = timedelta(hours=_SPANS.get(span, _HOURS_BACK))
    past = visit.later(("runs", name, back), lambda: _history(visit, name, back), _HISTORY_EVERY)
    plan = ask_for_plan(visit, name)
    starts = ask_for_starts(visit)
    own = (row for row in visit.view.rows.values() if row.cluster_queue == name)
    rows = with_starts(own, starts)
    measure = measure_for(state, name, rows, flavor)
    every = tracks_of(state, name, rows, past.value, plan.value, measure, visit.board.scope)
    axis = TimeAxis(now - back, now + min(back, FURTHEST)) if span else _fitted(every, now, back)
    tracks = [track for track in every if _reaches(track, axis.start)]
    quota = quota_steps(state, name, measure, past.value)
    bands, amounts = _bands(tracks, axis, max((step.amount for step in quota), default=0))
    gaps = [
        gap
        for gap in (past.value.gaps if past.value else ())
        if axis.at(gap.end) > axis.at(gap.start)
    ]
    waiting = [row for row in rows if row.work.waiting]
    timed = {row.expected_start.at: row for row in reversed(waiting) if row.expected_start}
    page = visit.paged(tracks, _TRACKS_SHOWN)
    cuts = [(track, cut) for track in tracks for cut in track.cuts if axis.has(cut.at)]

    def asked(row: Diagnosis) -> float:
        return measure.of_amounts(state, row.requests or {})

    def size_of(track: Track) -> float:
        """A job with several Workloads has a stretch for each."""
        if held := _held_now(track, now):
            return held
        if track.row and track.row.work.waiting:
            return asked(track.row)
        return track.stretches[-1].amount if track.stretches else 0

    return {
        "name": name,
        "names": names,
        "queue": queue,
        "whole": _whole_queue(visit, name) if queue and visit.board.scope else None,
        "flavors": flavors,
        "spans": _SPANS,
        "unit": "GPU" if measure.is_of_gpus else "CPU",
        "axis": axis,
        "amounts": amounts,
        "bands": bands,
        "quota": quota,
        "gaps": gaps,
        "tracks": page,
        "places": {track.job: place for place, track in enumerate(page.items)},
        "cuts": sorted(cuts, key=lambda pair: pair[1].at),
        "drawn": {band.stretch.phase for band in bands},
        "past": past,
        "plan": plan,
        "starts": starts,
        "held": sum(_held_now(track, now) for track in tracks),
        "waiting": waiting,
        "waited_for": sum(map(asked, waiting)),
        "next_to_start": timed[min(timed)] if timed else None,
        "size_of": size_of,
        "notices": [*gaps_in_words(gaps), *(starts.value.notices if starts.value else ())],
    }


def _whole_queue(visit: Visit, name: str) -> Team | None:
    """Return the figures of all of its namespaces, as the overview has them."""
    balance = ask_for_balance(visit).value
    teams = balance.teams if balance else []
    return next((team for team in teams if team.cluster_queue == name), None)


def _names(state: ClusterState, scope: str | None) -> list[str]:
    named = {
        queue.cluster_queue for key, queue in state.local_queues.items() if scope in (None, key[0])
    }
    return sorted(state.cluster_queues if state.sees(resources.CLUSTER_QUEUES) else named)


def _history(visit: Visit, name: str, back: timedelta) -> QueueHistory | None:
    board, now = visit.board, visit.board.source.now()
    try:
        return board.source.history().runs(board.scope, name, now - back, now)
    except NoHistory:
        return None


def _reaches(track: Track, time: datetime) -> bool:
    is_waiting = bool(track.row and track.row.work.waiting)
    return is_waiting or any(not each.end or each.end >= time for each in track.stretches)


def _held_now(track: Track, now: datetime) -> float:
    if not (track.row and track.row.work.holds_quota):
        return 0
    return sum(
        each.amount for each in track.stretches if each.end == now and not each.phase.is_ahead
    )


def _fitted(tracks: Sequence[Track], now: datetime, back: timedelta) -> TimeAxis:
    """Return an axis that has every expected start, or if there is none, the near ends."""
    stretches = [stretch for track in tracks for stretch in track.stretches]
    rows = (track.row for track in tracks if track.row)
    starts = [stretch.start for stretch in stretches if stretch.start > now]
    starts += (row.expected_start.at for row in rows if row.expected_start)
    ends = [stretch.end for stretch in stretches if stretch.end]
    waits = [since for track in tracks for since, _ in track.waits]
    first = min([now, *waits, *(stretch.start for stretch in stretches)])
    # One far end must not squeeze all that has happened into a few pixels.
    last_end = min(max([now, *ends]) - now, 4 * (now - first))
    ahead = (max(starts) - now) * 1.5 if starts else last_end

    def fitting(length: timedelta, most: timedelta) -> timedelta:
        lengths = (timedelta(hours=hours) for hours in _HOURS_THAT_FIT)
        return min(most, next((each for each in lengths if each > length), most))

    before = fitting(now - first, back)
    after = fitting(max(ahead, before / 2), FURTHEST)
    # The past has between a fifth and a half of the width.
    return TimeAxis(now - min(after, max(before, after / 4)), now + after)


def _depth(track: Track, stretch: Stretch) -> tuple[int, float]:
    """Bands shift as those under them end, so what runs now lies lowest, and then what lasted."""
    admitted_at = track.row and track.row.work.holds_quota and track.row.work.admitted_at
    is_rerun = any(cut.is_planned and cut.at <= stretch.start for cut in track.cuts)
    if admitted_at and stretch.start >= admitted_at and not is_rerun:
        return 0, admitted_at.timestamp()
    if stretch.phase.is_ahead or not stretch.end:
        return 1, stretch.start.timestamp()
    return 2, (stretch.start - stretch.end).total_seconds()


def _room_for_name(track: Track, blocks: Sequence[Block], height: float) -> Block | None:
    widest = max(blocks, key=lambda block: block.right - block.left)
    is_wide = widest.right - widest.left >= _WIDTH_OF_A_LETTER * (len(track.job.name) + 2)
    return widest if is_wide and height >= _HEIGHT_OF_A_NAME else None


def _bands(tracks: Sequence[Track], axis: TimeAxis, least: float) -> tuple[list[Band], AmountAxis]:
    shown = [
        (track, stretch)
        for track in tracks
        for stretch in track.stretches
        if stretch.amount and axis.at(stretch.start) < axis.at(stretch.end)
    ]
    shown.sort(key=lambda pair: _depth(*pair))
    piles = stacked([(axis.at(it.start), axis.at(it.end), it.amount) for _, it in shown])
    both = list(zip(shown, piles, strict=True))
    tops = (block.base + stretch.amount for (_, stretch), blocks in both for block in blocks)
    amounts = AmountAxis.up_to(max([least, *tops]))
    bands = [
        Band(
            track,
            stretch,
            outline(blocks, stretch.amount, amounts),
            blocks,
            _room_for_name(track, blocks, amounts.length(stretch.amount)),
        )
        for (track, stretch), blocks in both
    ]
    return bands, amounts
