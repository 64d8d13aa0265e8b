"""Scales and ticks for the charts. Places are percentages, so that a chart fits any width."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count, pairwise
from math import ceil
from typing import NamedTuple

_MINUTES_BETWEEN_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880)
_MOST_TICKS = 9
_MOST_LEVELS = 5


class Tick(NamedTuple):
    at: float
    label: str


class TimeAxis(NamedTuple):
    start: datetime
    end: datetime

    def at(self, time: datetime | None) -> float:
        """Return its place, within the axis. No time at all is at the far end."""
        share = (time - self.start) / (self.end - self.start) if time else 1
        return round(100 * max(0, min(1, share)), 1)

    def has(self, time: datetime) -> bool:
        return self.start <= time <= self.end

    def ticks(self) -> Iterator[Tick]:
        """Yield round times of the reader's own day."""
        length = (self.end - self.start) / timedelta(minutes=1)
        fitting = (each for each in _MINUTES_BETWEEN_TICKS if length / each <= _MOST_TICKS)
        step = timedelta(minutes=next(fitting, _MINUTES_BETWEEN_TICKS[-1]))
        wall = self.start.astimezone().replace(
            tzinfo=None, hour=0, minute=0, second=0, microsecond=0
        )
        while (time := wall.astimezone()) < self.end:
            if time > self.start:
                is_midnight = not (wall.hour or wall.minute)
                yield Tick(self.at(time), f"{wall:%b %d}" if is_midnight else f"{wall:%H:%M}")
            wall += step


class AmountAxis(NamedTuple):
    step: int
    top: float

    @classmethod
    def up_to(cls, most: float) -> "AmountAxis":
        steps = (size * 10**power for power in count() for size in (1, 2, 4, 8))
        step = next(step for step in steps if most / step <= _MOST_LEVELS)
        # There is room above the highest figure for a label.
        return cls(step, max(1, most) * 1.16)

    def at(self, amount: float) -> float:
        """Return its place, from the top."""
        return round(100 - 100 * amount / self.top, 2)

    def length(self, amount: float) -> float:
        return round(100 * amount / self.top, 2)

    def ticks(self) -> list[Tick]:
        return [Tick(self.at(n), f"{n:,}") for n in range(0, ceil(self.top * 0.97), self.step)]


class Block(NamedTuple):
    """A part of a band in which nothing below it changes."""

    left: float
    right: float
    base: float


def stacked(bands: Sequence[tuple[float, float, float]]) -> list[list[Block]]:
    """Lay each band of (left, right, height) on those before it, so that their top is their sum."""
    edges = sorted({edge for left, right, _ in bands for edge in (left, right)})
    places = {edge: index for index, edge in enumerate(edges)}
    columns, heights = list(pairwise(edges)), [0.0] * len(edges)
    every = []
    for left, right, height in bands:
        blocks: list[Block] = []
        for index in range(places[left], places[right]):
            if blocks and blocks[-1].base == heights[index]:
                blocks[-1] = Block(blocks[-1].left, columns[index][1], heights[index])
            else:
                blocks.append(Block(*columns[index], heights[index]))
            heights[index] += height
        every.append(blocks)
    return every


def outline(blocks: Sequence[Block], height: float, axis: AmountAxis) -> str:
    """Return the SVG path around a band."""
    top = "".join(f"V{axis.at(block.base + height)}H{block.right}" for block in blocks)
    bottom = "".join(f"V{axis.at(block.base)}H{block.left}" for block in reversed(blocks))
    return f"M{blocks[0].left},{axis.at(blocks[0].base)}{top}{bottom}Z"
