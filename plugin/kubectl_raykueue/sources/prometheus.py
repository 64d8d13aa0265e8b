"""Usage, read from a Prometheus that scrapes the monitor."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from raykueue.client import prometheus
from raykueue.errors import RaykueueError
from raykueue.history.borrowing import Level
from raykueue.history.quota import Owned, QuotaBook
from raykueue.history.spans import HOUR, SLICES, Interval, Span, curve, total
from raykueue.k8s.objects import Obj, text_at
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names, may_be_gpus
from raykueue.state.quotas import quotas_of
from raykueue.text import listed
from raykueue.views.bounds import Bound, Figure, in_hours
from raykueue.views.usage_keys import Grouping, Names
from raykueue.views.usage_report import NO_COHORT, UNKNOWN, Key, Period, Usage, largest_first

_UP = "raykueue_monitor_up_to_date"
_LABELS = "namespace", "cluster_queue", "flavor", "resource"
# These are counted for each queue. A namespace on them is the monitor's own, put there by a scrape.
_OF_QUEUES = "borrowed", "unused"
_SAMPLES = 2000
# A rate needs two samples, and they may be a minute apart.
_SHORTEST_WINDOW = 150
# A monitor that was up for this share of a period has missed nothing to speak of.
WHOLE_SHARE = 0.99
# The labels of a series, and what it held on average over a span.
_Sample = tuple[Obj, Span]


class _Scrape(NamedTuple):
    """An unbroken time for which one scrape job, in one replica, scraped one monitor."""

    first: float
    last: float
    labels: dict[str, str]


class Prometheus:
    """The monitor's counters, each counted once.

    Series that overlap in time are copies, whichever labels tell them apart, and the largest is
    taken. Those that follow each other are of a monitor's successive pods, and are added.
    """

    def __init__(self, url: str) -> None:
        self._client = prometheus.Prometheus(url)
        self.url = self._client.url
        self.warnings: list[str] = []
        self.has_copies = False

    def covered(self, asked: Period) -> tuple[Period, float]:
        """Return the part that has samples, and the share of it that the monitor counted."""
        rough, step = self._up_within(asked)
        start = max(asked.start, datetime.fromtimestamp(rough[0][0] - step, UTC))
        end = min(asked.end, datetime.fromtimestamp(rough[-1][0] + step, UTC))
        samples, step = self._up_within(Period(start, end))
        first, last = samples[0][0], samples[-1][0]
        period = Period(datetime.fromtimestamp(first, UTC), datetime.fromtimestamp(last, UTC))
        return period, sum(value for _, value in samples) / (round((last - first) / step) + 1)

    def handovers(self, period: Period) -> list[float]:
        """Return the times that cut the period into parts, each of which one scrape spans."""
        every, step = self._sampled(f"timestamp({_UP})", period)
        scrapes = [scrape for series in every for scrape in _scrapes(series, step)]
        times: list[float] = []
        current = _next_scrape(scrapes, -math.inf)
        while current:
            self.has_copies |= any(
                other.labels != current.labels
                and min(other.last, current.last) > max(other.first, current.first)
                for other in scrapes
            )
            following = _next_scrape(scrapes, current.last)
            # A counter goes on through an outage of its scrape, so that is no place to cut.
            is_resumed = following and any(
                other.labels == current.labels
                and current.last < other.first <= following.first + step
                for other in scrapes
            )
            if following and not is_resumed:
                times.append(self._last_sample(current, step))
            current = following
        start, end = period.interval
        return [time for time in times if start < time < end]

    def means(
        self, period: Period, handovers: Sequence[float], *counters: str
    ) -> Iterator[_Sample]:
        start, end = period.interval
        for since, until in pairwise([start, *handovers, end]):
            seconds, at = max(1, math.ceil(until - since)), datetime.fromtimestamp(until, UTC)
            for counter in counters:
                reply = self._client.query(_query("increase", counter, seconds), at)
                for series in self._heeded(reply):
                    [(_, amount)] = series.samples
                    yield series.labels, Span(0, seconds, amount / seconds)

    def steps(self, period: Period, counter: str, count: int, window: float) -> Iterator[_Sample]:
        """Yield the means of `count` equal steps, each taken over `window` seconds or more."""
        if step := period.seconds / count:
            start, end = period.interval
            query = _query("rate", counter, math.ceil(max(step, window)))
            for series in self._heeded(self._client.query_range(query, start + step, end, step)):
                for at, value in series.samples:
                    yield series.labels, Span(at - step, at, value)

    def _last_sample(self, scrape: _Scrape, step: float) -> float:
        """Look closer, as a step of a month's samples is 20 minutes long."""
        end, fine_step = scrape.last + step + _SHORTEST_WINDOW, max(1, step / 100)
        reply = self._client.query_range(f"timestamp({_UP})", scrape.last, end, fine_step)
        own = (series for series in self._heeded(reply) if series.labels == scrape.labels)
        return max((time for series in own for _, time in series.samples), default=scrape.last)

    def _heeded(self, reply: prometheus.Reply) -> list[prometheus.Series]:
        self.warnings = list(dict.fromkeys([*self.warnings, *reply.warnings]))
        return [series for series in reply.series if series.samples]

    def _sampled(self, query: str, period: Period) -> tuple[list[prometheus.Series], float]:
        step = max(1, math.ceil(period.seconds / _SAMPLES))
        # The steps are counted back from the end, so that the newest sample is among them.
        end = period.end.timestamp()
        reply = self._client.query_range(query, end - period.seconds // step * step, end, step)
        return self._heeded(reply), step

    def _up_within(self, period: Period) -> tuple[list[tuple[float, float]], float]:
        every, step = self._sampled(f"max({_UP})", period)
        samples = [sample for series in every for sample in series.samples]
        if not samples:
            raise RaykueueError(
                f"{self.url} has no sample of {_UP} in that period; "
                + (
                    f"it warned: {listed(self.warnings)}"
                    if self.warnings
                    else "does it scrape raykueue's monitor?"
                )
            )
        return samples, step


def _scrapes(series: prometheus.Series, step: float) -> Iterator[_Scrape]:
    """Yield each unbroken time of a series whose values are the times of its samples."""
    (previous, first), *_ = series.samples
    last = first
    for at, sampled in series.samples:
        if at - previous > 1.5 * step:
            yield _Scrape(first, last, series.labels)
            first = sampled
        previous, last = at, sampled
    yield _Scrape(first, last, series.labels)


def _next_scrape(scrapes: Iterable[_Scrape], after: float) -> _Scrape | None:
    """Return the scrape that takes over soonest, and of those the one that lasts longest."""
    later = (scrape for scrape in scrapes if scrape.last > after)
    return min(later, key=lambda scrape: (max(scrape.first, after), -scrape.last), default=None)


def _query(function: str, counter: str, seconds: int) -> str:
    series = f"{function}(raykueue_{counter}_resource_seconds_total[{seconds}s])"
    if counter in _OF_QUEUES:
        return f"max by (cluster_queue, flavor, resource) ({series})"
    # A scrape job without honor_labels moves the team's namespace to another label.
    series = f'label_replace({series}, "namespace", "$1", "exported_namespace", "(.+)")'
    return f"max by ({', '.join(_LABELS)}) ({series})"


class Tally:
    """The rows of a period, from the monitor's counters."""

    def __init__(
        self,
        server: Prometheus,
        state: ClusterState,
        asked: Period,
        by: Sequence[Key],
        namespace: str | None,
    ) -> None:
        self._server = server
        self._state = state
        self._grouping = Grouping(by)
        self._namespace = namespace
        self.period, self.up_share = server.covered(asked)
        # Today's quota has no start and no end, so any period will do.
        self._book = QuotaBook(quotas_of(state), (0, 1))
        self._handovers = server.handovers(self.period)
        used = self._means("used")
        self._used = {key: spans for key, spans in used.items() if total(spans).figure > 0}
        # The resources that were held, and that may be GPUs though they are not counted as such.
        self.uncounted = {unit for _, unit in self._used} - {"gpu", "cpu"}

    def rows(self, *, with_curves: bool) -> list[Usage]:
        server, period = self._server, self.period
        idle = self._means("idle", "other_idle", "ray_idle")
        lost = self._means("lost")
        # The monitor counts these two for each queue, and not for each namespace.
        knows_quota = (
            Key.NAMESPACE not in self._grouping.by and not self._namespace and period.seconds
        )
        borrowed = self._means("borrowed") if knows_quota else {}
        unused = self._means("unused") if knows_quota else {}
        steps = server.steps(period, "used", SLICES, _SHORTEST_WINDOW) if with_curves else ()
        curves = self._by_row(steps)
        # With a warning, Prometheus has answered from a part of its data.
        lacks_time = self.up_share < WHOLE_SHARE or bool(server.warnings)
        rows = []
        for name in {name for name, _ in self._used}:
            lacks_gpus = lacks_time or any((name, unit) in self._used for unit in self.uncounted)
            row = Usage(
                name,
                gpu_hours=_hours(self._used.get((name, "gpu"), ()), is_least=lacks_gpus),
                cpu_hours=_hours(self._used.get((name, "cpu"), ()), is_least=lacks_time),
                idle=_hours(idle[name, "gpu"], is_least=lacks_gpus),
                lost=_hours(lost[name, "gpu"], is_least=lacks_gpus),
                gpu_curve=curve(curves[name, "gpu"], period.interval),
                cpu_curve=curve(curves[name, "cpu"], period.interval),
            )
            if knows_quota:
                self._add_quota(row, _hours(borrowed[name, "gpu"]), _hours(unused[name, "gpu"]))
            rows.append(row)
        return largest_first(rows)

    def _add_quota(self, row: Usage, borrowed: Figure, unused: Figure) -> None:
        used = row.gpu_hours.value
        owned = self._grouping.own_quota(self._book, row.names, ())
        of_cohorts = [quota for quota in owned if not quota.cluster_queue]
        size = (used - borrowed.value + unused.value) * HOUR / self.period.seconds
        size += sum(quota.gpus for quota in of_cohorts) * self.up_share
        cohort = dict(zip(self._grouping.by, row.names, strict=True)).get(Key.COHORT, UNKNOWN)
        is_pool = self._grouping.borrows_at == Level.COHORT and cohort not in (NO_COHORT, UNKNOWN)
        if is_pool and borrowed.value:
            borrowed = self._beyond_cohort(cohort, row.names, of_cohorts, borrowed.value)
        row.borrowed = Figure(borrowed.value, borrowed.bound or row.gpu_hours.bound)
        # A flavor borrows from nobody, so its row says what the queues borrowed of it.
        own_hours = used if self._grouping.owns_at == Level.FLAVOR else used - borrowed.value
        row.set_own_quota(
            size,
            Figure(own_hours, Bound.ESTIMATE if self._server.warnings else borrowed.bound),
            self.period,
        )

    def _beyond_cohort(self, name: str, row: Names, own: Sequence[Owned], most: float) -> Figure:
        """Return what a cohort's queues together held beyond their quota and its own."""
        cohorts, period = self._state.cohorts.values(), self.period
        if not any(cohort.parent and name in (cohort.name, cohort.parent) for cohort in cohorts):
            return Figure(0)
        count = min(_SAMPLES, math.ceil(period.seconds))
        window = min(period.seconds, _SHORTEST_WINDOW)
        held = defaultdict[tuple[str, Interval], float](float)
        for counter, sign in (("borrowed", 1), ("unused", -1)):
            for labels, span in self._server.steps(period, counter, count, window):
                if self._key(labels) == (row, "gpu"):
                    held[text_at(labels, "flavor"), span.extent] += sign * span.amount
        sizes = {quota.flavor: quota.gpus for quota in own}
        beyond = _hours(
            Span(*extent, max(0, amount - sizes.get(flavor, 0)))
            for (flavor, extent), amount in held.items()
        )
        # Each rate is a mean, in which a short spell of borrowing and one of lending cancel out.
        return Figure(min(most, beyond.value), Bound.ESTIMATE)

    def _means(self, *counters: str) -> dict[tuple[Names, str], list[Span]]:
        return self._by_row(self._server.means(self.period, self._handovers, *counters))

    def _by_row(self, samples: Iterable[_Sample]) -> dict[tuple[Names, str], list[Span]]:
        spans = defaultdict[tuple[Names, str], list[Span]](list)
        for labels, span in samples:
            if key := self._key(labels):
                spans[key].append(span)
        return spans

    def _key(self, labels: Obj) -> tuple[Names, str] | None:
        """Return a series' row and unit: "gpu", "cpu", or the name of what may be GPUs."""
        namespace, queue, flavor, resource = (text_at(labels, name) for name in _LABELS)
        is_gpu = gpus({resource: 1}, gpu_names(self._state).counted)
        counts = is_gpu or resource == "cpu" or may_be_gpus(self._state, resource)
        if not counts or self._namespace not in (None, namespace):
            return None
        [(cohort, _)] = self._book.stays_of(queue)
        names = self._grouping.names(namespace, queue, cohort, flavor, user="", job="")
        return names, "gpu" if is_gpu else resource


def _hours(spans: Iterable[Span], *, is_least: bool = False) -> Figure:
    seconds = total(spans)
    return in_hours(seconds._replace(most=math.inf) if is_least else seconds)
