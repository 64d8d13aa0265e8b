"""Spans, and the one sum over them. Times are seconds, on whichever clock the caller has."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import pairwise
from math import inf
from typing import NamedTuple, TypeVar

from msgspec import Struct

HOUR = 3600
# A chart has this many points.
SLICES = 96

Key = TypeVar("Key", bound=Hashable)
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

    def seconds_in(self, period: Interval) -> Range:
        seconds = _overlap((self.start, self.end), period)
        if not self.window:
            return Range(seconds, seconds, seconds)
        first, last = self.window
        length, room = self.end - self.start, _overlap(self.window, period)
        return Range(max(0, length - (last - first - room)), seconds, min(length, room))


def spans_between(steps: Iterable[Step]) -> Iterator[Span]:
    for (since, amount), (until, _) in pairwise(steps):
        if amount:
            yield Span(since, until, amount)


def total(spans: Iterable[Span], period: Interval = (-inf, inf)) -> Range:
    """Return how much was used within the period, as amounts times seconds."""
    least = figure = most = 0.0
    for span in spans:
        seconds = span.seconds_in(period)
        least += span.smallest * seconds.least
        figure += span.amount * seconds.figure
        most += inf if span.is_partial else span.amount * seconds.most
    return Range(least, figure, most)


def curve(spans: Iterable[Span], period: Interval, slices: int = SLICES) -> list[float]:
    """Return the mean amount that was held in each equal slice of the period."""
    start, end = period
    means = [0.0] * slices
    if width := (end - start) / slices:
        for span in spans:
            first, last = max(0, span.start - start) / width, max(0, span.end - start) / width
            for index in range(int(first), min(slices, int(last) + 1)):
                means[index] += span.amount * (min(last, index + 1) - max(first, index))
    return means


def beyond_quota(spans: Mapping[Key, Span], quota: float, period: Interval) -> dict[Key, float]:
    """Share what the spans together held beyond the quota among them, by what each held."""
    start, end = period
    changes = [
        (min(end, max(start, at)), change, key)
        for key, span in spans.items()
        for at, change in ((span.start, span.amount), (span.end, -span.amount))
    ]
    shares = dict.fromkeys(spans, 0.0)
    # `borrowed` is how long a unit that was held all along would have been a borrowed one.
    held, last, borrowed = 0.0, start, 0.0
    for at, change, key in sorted(changes, key=lambda change: change[0]):
        if held > quota:
            borrowed += (at - last) * (held - quota) / held
        shares[key] -= change * borrowed
        held, last = held + change, at
    return shares


def _overlap(one: Interval, other: Interval) -> float:
    (start, end), (other_start, other_end) = one, other
    return max(0, min(end, other_end) - max(start, other_start))
