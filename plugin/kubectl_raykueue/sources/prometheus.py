"""This module reads usage from a Prometheus that scrapes the monitor."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

import orjson
import urllib3

from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj, list_at, text_at
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names, may_be_gpus
from raykueue.views.bounds import Bound
from raykueue.views.usage import (
    HOUR,
    NO_COHORT,
    SLICES,
    UNKNOWN,
    Labels,
    Period,
    Usage,
    add_own_quota,
    cohorts_gpus,
    group_of,
    own_gpus,
)

_UP = "max(raykueue_monitor_up_to_date)"
_BY = "cluster_queue, namespace, flavor, resource"
_SAMPLES = 2000
_SECONDS = 60
# A rate needs two samples, and they may be a minute apart.
_SHORTEST_WINDOW = 150
# A monitor that was up for this share of a period has missed nothing to speak of.
WHOLE_SHARE = 0.99
_OF_GPUS = ("gpu_hours", "borrowed", "idle", "lost")


class Prometheus:
    def __init__(self, url: str) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise RaykueueError("--prometheus takes an address such as http://localhost:9090")
        # A password in the address goes into no message.
        self.url = parts._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        self._headers = urllib3.make_headers(basic_auth=parts.auth and unquote(parts.auth))
        # The resources that were held, and that may be GPUs though they are not counted as such.
        self.uncounted: set[str] = set()

    def covered(self, asked: Period) -> tuple[Period, float]:
        """This gives the part that has samples, and the share of it that the monitor counted."""
        rough, step = self._up_within(asked)
        start = max(asked.start, datetime.fromtimestamp(rough[0][0] - step, UTC))
        end = min(asked.end, datetime.fromtimestamp(rough[-1][0] + step, UTC))
        samples, step = self._up_within(Period(start, end))
        first, last = samples[0][0], samples[-1][0]
        period = Period(datetime.fromtimestamp(first, UTC), datetime.fromtimestamp(last, UTC))
        return period, sum(value for _, value in samples) / (round((last - first) / step) + 1)

    def usage(
        self, state: ClusterState, period: Period, by: str, namespace: str | None, up_share: float
    ) -> list[Usage]:
        def totals(*metrics: str) -> Counter[tuple[str, str]]:
            found: dict[tuple[str, str], float] = {}
            for metric in metrics:
                query = f"sum by ({_BY}) (increase({_counter(metric)}[{_window(period.seconds)}]))"
                for series in self._ask("query", query=query, time=period.end.timestamp()):
                    if key := _key(state, by, namespace, series):
                        found[key] = found.get(key, 0) + float(series["value"][1]) / HOUR
            return Counter(found)

        used, idle, lost = totals("used"), totals("idle", "ray_idle"), totals("lost")
        rows = {name: Usage(name, None, used[name, "gpu"], used[name, "cpu"]) for name, _ in +used}
        for name, row in rows.items():
            row.idle, row.lost = idle[name, "gpu"], lost[name, "gpu"]
        # The monitor counts these two for each queue, and not for each namespace.
        if by != "namespace" and not namespace and period.seconds:
            borrowed, unused = totals("borrowed"), totals("unused")
            for name, row in rows.items():
                row.borrowed = borrowed[name, "gpu"]
                quota = (row.gpu_hours - row.borrowed + unused[name, "gpu"]) * HOUR / period.seconds
                quota += cohorts_gpus(state, by, name) * up_share
                if by == "cohort" and name not in (NO_COHORT, UNKNOWN) and row.borrowed:
                    self._leave_out_lending_within(row, state, period)
                # A flavor borrows from nobody, so its row says what the queues borrowed of it.
                own_hours = row.gpu_hours - (0 if by == "flavor" else row.borrowed)
                add_own_quota(row, quota, own_hours, period)
                row.mark(row.bounds.get("borrowed"), "own_quota_used")
        for name, unit in +used:
            if unit not in ("gpu", "cpu"):
                self.uncounted.add(unit)
                _mark_as_least(rows[name], *_OF_GPUS)
        for row in rows.values() if up_share < WHOLE_SHARE else ():
            _mark_as_least(row, "cpu_hours", *_OF_GPUS)
        return list(rows.values())

    def _leave_out_lending_within(self, row: Usage, state: ClusterState, period: Period) -> None:
        """Set what a cohort's queues together held beyond their quota and its own."""
        cohorts = state.cohorts.values()
        is_alone = not any(it.parent and row.name in (it.name, it.parent) for it in cohorts)
        if is_alone:
            row.borrowed = 0
            return
        step = period.seconds / min(_SAMPLES, math.ceil(period.seconds))
        steps = Period(period.start + timedelta(seconds=step), period.end)
        beyond = defaultdict[tuple[str, float], float](float)
        for metric, sign in (("borrowed", 1), ("unused", -1)):
            window = _window(max(step, min(period.seconds, _SHORTEST_WINDOW)))
            query = f"sum by ({_BY}) (rate({_counter(metric)}[{window}]))"
            for series in self._over_time(query, steps, step):
                if _key(state, "cohort", None, series) == (row.name, "gpu"):
                    for at, value in series["values"]:
                        beyond[text_at(series, "metric", "flavor"), at] += sign * float(value)
        own = own_gpus(state, cohorts)
        sizes = (max(0, size - own[row.name, flavor]) for (flavor, _), size in beyond.items())
        row.borrowed = min(row.borrowed or 0, sum(sizes) * step / HOUR)
        # Each rate is a mean, in which a short spell of borrowing and one of lending cancel out.
        row.mark(Bound.ESTIMATE, "borrowed")

    def add_curves(
        self, rows: list[Usage], state: ClusterState, period: Period, by: str, namespace: str | None
    ) -> None:
        named = {row.name: row for row in rows}
        for row in rows:
            row.gpu_curve, row.cpu_curve = [0.0] * SLICES, [0.0] * SLICES
        if not (step := period.seconds / SLICES):
            return
        query = f"sum by ({_BY}) (rate({_counter('used')}[{_window(max(step, _SHORTEST_WINDOW))}]))"
        for series in self._over_time(query, Period(period.at(1), period.end), step):
            if (
                (key := _key(state, by, namespace, series))
                and key[0] in named
                and key[1] in ("gpu", "cpu")
            ):
                curve = named[key[0]].gpu_curve if key[1] == "gpu" else named[key[0]].cpu_curve
                for at, value in series["values"]:
                    index = round((at - period.start.timestamp()) / step) - 1
                    curve[min(SLICES - 1, max(0, index))] += float(value)

    def _up_within(self, period: Period) -> tuple[list[tuple[float, float]], float]:
        step = max(1, math.ceil(period.seconds / _SAMPLES))
        # The steps are counted back from the end, so that the newest sample is among them.
        first = period.end.timestamp() - period.seconds // step * step
        every = self._over_time(_UP, Period(datetime.fromtimestamp(first, UTC), period.end), step)
        if not (samples := [(at, float(value)) for it in every for at, value in it["values"]]):
            raise RaykueueError(
                f"{self.url} has no sample of raykueue_monitor_up_to_date in that period; "
                "does it scrape raykueue's monitor?"
            )
        return samples, step

    def _over_time(self, query: str, period: Period, step: float) -> Iterator[Any]:
        start, end = period.start.timestamp(), period.end.timestamp()
        return self._ask("query_range", query=query, start=start, end=end, step=round(step, 3))

    def _ask(self, route: str, **fields: str | float) -> Iterator[Any]:
        try:
            reply = urllib3.request(
                "GET",
                f"{self.url}/api/v1/{route}",
                fields={name: str(value) for name, value in fields.items()},
                headers=self._headers,
                timeout=_SECONDS,
                retries=False,
            )
            body = orjson.loads(reply.data)
        except urllib3.exceptions.HTTPError as error:
            raise RaykueueError(f"cannot reach Prometheus at {self.url}: {error}") from None
        except orjson.JSONDecodeError:
            body = {}
        if text_at(body, "status") != "success":
            reason = text_at(body, "error") or f"HTTP {reply.status}, and no answer of Prometheus's"
            raise RaykueueError(f"{self.url}: {reason}")
        return iter(list_at(body, "data", "result"))


def _mark_as_least(row: Usage, *figures: str) -> None:
    row.mark(Bound.AT_LEAST, *(name for name in figures if name not in row.bounds))
    row.least_gpu_hours = row.gpu_hours


def _counter(name: str) -> str:
    return f"raykueue_{name}_resource_seconds_total"


def _window(seconds: float) -> str:
    return f"{max(1, math.ceil(seconds))}s"


def _key(
    state: ClusterState, by: str, namespace: str | None, series: Obj
) -> tuple[str, str] | None:
    """Return its group and its unit: "gpu", "cpu", or the name of what may be GPUs.

    A series that does not count has none.
    """
    resource, queue, flavor = (
        text_at(series, "metric", label) for label in ("resource", "cluster_queue", "flavor")
    )
    own = text_at(series, "metric", "namespace")
    is_gpu = gpus({resource: 1}, gpu_names(state).counted)
    if namespace not in (None, own):
        return None
    if not (is_gpu or resource == "cpu" or may_be_gpus(state, resource)):
        return None
    return group_of(state, by, Labels(own, queue, flavor)), "gpu" if is_gpu else resource
