"""A job's steps, drawn as a line."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from kubectl_raykueue.web.axes import TimeAxis
from kubectl_raykueue.web.rendering import length_between, time_in
from raykueue.history.records import DELETED, Moment
from raykueue.k8s.objects import NO_TIME, Obj, text_at
from raykueue.kueue.workloads import ENDED

# How the line goes on from each step. Any other step leaves it as it is.
_FROM_THEN_ON = {
    "Submitted": "waiting",
    "Queued": "waiting",
    "Evicted": "waiting",
    "Admitted": "running",
    **dict.fromkeys((*ENDED, DELETED, "Ended", "Deactivated"), ""),
}


class Segment(NamedTuple):
    left: float
    width: float
    style: str
    length: str


class Life(NamedTuple):
    axis: TimeAxis
    segments: list[Segment]
    # The place of each step that has a time, by its number.
    marks: dict[int, float]
    now: float | None


def life_line(steps: Sequence[Moment], now: datetime | None, item: Obj) -> Life | None:
    """`now` is None for a life that is over. `item` is the JSON of `why`."""
    dated = [
        (n, step.at, step) for n, step in enumerate(steps, 1) if step.at and step.at != NO_TIME
    ]
    if not dated:
        return None
    times = [at for _, at, _ in dated]
    last = max([*times, now] if now else times)
    stretches: list[tuple[datetime, datetime, str]] = []
    style = ""
    for (_, at, step), until in zip(dated, [*times[1:], last], strict=True):
        style = _FROM_THEN_ON.get(step.type, style)
        if stretches and stretches[-1][2] == style:
            at = stretches.pop()[0]
        stretches.append((at, until, style))
    if now and (start := text_at(item, "expectedStart", "at")):
        stretches.append((last, time_in(start), item["expectedStart"]["kind"]))
    elif now and (limit := text_at(item, "timeLimit", "endsAt")):
        stretches.append((last, time_in(limit), "bound"))
    first = min(times)
    axis = TimeAxis(first, max(first + timedelta(seconds=1), *(end for _, end, _ in stretches)))
    segments = [
        Segment(axis.at(at), round(axis.at(end) - axis.at(at), 1), style, length_between(at, end))
        for at, end, style in stretches
        if style and end > at
    ]
    return Life(
        axis, segments, {n: axis.at(at) for n, at, _ in dated}, axis.at(last) if now else None
    )
