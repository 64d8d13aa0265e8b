"""Spans, and the one sum over them. Times are seconds, on whichever clock the caller has."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import inf
from typing import NamedTuple

from msgspec import Struct

HOUR = 3600
# A chart has this many points.
SLICES = 96

Interval = tuple[float, float]


class Step(NamedTuple):
    at: float
    # What was held from then until the next step.
    amount: float


class Range(NamedTuple):
    """A figure, with the least and the most that the truth can be. The most may be infinite."""

    least: float
    figure: float
    most: float


class Total(Struct, gc=False):
    """A range that is being added up."""

    least: float = 0
    figure: float = 0
    most: float = 0

    def add(self, least: float, figure: float, most: float) -> None:
        self.least += least
        self.figure += figure
        self.most += most

    @property
    def range(self) -> Range:
        # Sums of rises and falls leave dust where they should cancel.
        return Range(
            round(self.least, 5) + 0.0, round(self.figure, 5) + 0.0, round(self.most, 5) + 0.0
        )


class Span(Struct, frozen=True, gc=False):
    """An amount of one thing that was held from one time to another."""

    start: float
    end: float
    amount: float
    # The least that it may have been, where nothing says when it shrank.
    least_amount: float | None = None
    # Where only its length is known, it lay somewhere in here.
    window: Interval | None = None
    # More may have been held, or for longer.
    is_partial: bool = False

    @property
    def smallest(self) -> float:
        return self.amount if self.least_amount is None else self.least_amount

    @property
    def extent(self) -> Interval:
        return self.window or (self.start, self.end)

    def seconds_in(self, period: Interval) -> tuple[float, float, float]:
        """Return the least that it can have lain in the period, the figure, and the most."""
        seconds = _overlap((self.start, self.end), period)
        if not self.window:
            return seconds, seconds, seconds
        first, last = self.window
        length, room = self.end - self.start, _overlap(self.window, period)
        return max(0, length - (last - first - room)), seconds, min(length, room)


def spans_between(steps: Iterable[Step]) -> Iterator[Span]:
    for (since, amount), (until, _) in pairwise(steps):
        if amount:
            yield Span(since, until, amount)


def total(spans: Iterable[Span], period: Interval = (-inf, inf)) -> Range:
    """Return how much was used within the period, as amounts times seconds."""
    least = figure = most = 0.0
    for span in spans:
        shortest, seconds, longest = span.seconds_in(period)
        least += span.smallest * shortest
        figure += span.amount * seconds
        most += inf if span.is_partial else span.amount * longest
    return Range(least, figure, most)


def curve(spans: Iterable[Span], period: Interval, slices: int = SLICES) -> list[float]:
    """Return the mean amount that was held in each equal slice of the period."""
    means = [0.0] * slices
    for span in spans:
        add_to_curve(means, span, period, period)
    return means


def add_to_curve(means: list[float], span: Span, period: Interval, within: Interval) -> None:
    """Add what the span held `within` a part of the period."""
    if held := common((span.start, span.end), within):
        start, end = period
        first, last = ((at - start) * len(means) / (end - start) for at in held)
        for index in range(int(first), min(len(means), int(last) + 1)):
            means[index] += span.amount * (min(last, index + 1) - max(first, index))


def common(one: Interval, other: Interval) -> Interval | None:
    """Return the time that is in both, unless that has no length."""
    (start, end), (other_start, other_end) = one, other
    # This runs several times for each run, and `max` and `min` take thrice as long.
    if other_start > start:
        start = other_start
    if other_end < end:
        end = other_end
    return (start, end) if start < end else None


def joined(intervals: Iterable[Interval]) -> list[Interval]:
    """Return them in order, with those that touch or overlap made one."""
    whole: list[Interval] = []
    for start, end in sorted(intervals):
        if whole and start <= whole[-1][1]:
            whole[-1] = whole[-1][0], max(whole[-1][1], end)
        else:
            whole.append((start, end))
    return whole


def _overlap(one: Interval, other: Interval) -> float:
    both = common(one, other)
    return both[1] - both[0] if both else 0
