"""This module reads usage from a Prometheus that scrapes the monitor."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import orjson
import urllib3

from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj, list_at, text_at
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.views.usage import HOUR, SLICES, Labels, Period, Usage, add_own_quota, group_of

_UP = "max(raykueue_monitor_up_to_date)"
_BY = "cluster_queue, namespace, flavor, resource"
_SAMPLES = 2000
_SECONDS = 60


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
        self, state: ClusterState, period: Period, by: str, namespace: str | None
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
        # The monitor counts these two for each queue, and not for each namespace.
        is_by_queue = by != "namespace" and not namespace
        borrowed, unused = (totals(it) if is_by_queue else None for it in ("borrowed", "unused"))
        for name, row in rows.items():
            row.idle, row.lost = idle[name, "gpu"], lost[name, "gpu"]
            if borrowed is not None and unused is not None and period.seconds:
                row.borrowed = borrowed[name, "gpu"]
                own_hours = row.gpu_hours - row.borrowed + unused[name, "gpu"]
                add_own_quota(row, own_hours * HOUR / period.seconds, period)
        return list(rows.values())

    def add_curves(
        self, rows: list[Usage], state: ClusterState, period: Period, by: str, namespace: str | None
    ) -> None:
        named = {row.name: row for row in rows}
        for row in rows:
            row.gpu_curve, row.cpu_curve = [0.0] * SLICES, [0.0] * SLICES
        if not (step := period.seconds / SLICES):
            return
        # A rate needs two samples, and they may be a minute apart.
        query = f"sum by ({_BY}) (rate({_counter('used')}[{_window(max(step, 150))}]))"
        for series in self._over_time(query, Period(period.at(1), period.end), step):
            if (key := _key(state, by, namespace, series)) and key[0] in named:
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


def _counter(name: str) -> str:
    return f"raykueue_{name}_resource_seconds_total"


def _window(seconds: float) -> str:
    return f"{max(1, math.ceil(seconds))}s"


def _key(
    state: ClusterState, by: str, namespace: str | None, series: Obj
) -> tuple[str, str] | None:
    """This gives its group and its unit, or None for a series that does not count."""
    resource, queue, flavor = (
        text_at(series, "metric", label) for label in ("resource", "cluster_queue", "flavor")
    )
    own = text_at(series, "metric", "namespace")
    if namespace not in (None, own) or not (resource == "cpu" or gpus({resource: 1})):
        return None
    return group_of(state, by, Labels(own, queue, flavor)), "cpu" if resource == "cpu" else "gpu"
