"""Send a query to Prometheus, and read its reply."""

from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import urllib3

from raykueue.errors import RaykueueError

_SECONDS = 60


class Series(NamedTuple):
    labels: dict[str, str]
    # Each is a time in seconds since the epoch, and a value, which may be NaN.
    samples: list[tuple[float, float]]


class Reply(NamedTuple):
    series: list[Series]
    # Prometheus, Thanos and Mimir say here that they answered from a part of the data.
    warnings: list[str]


class _Series(msgspec.Struct):
    metric: dict[str, str] = {}
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] = []

    def read(self) -> Series:
        samples = [self.value] if self.value else self.values
        return Series(self.metric, [(at, float(value)) for at, value in samples])


class _Data(msgspec.Struct):
    result: list[_Series]


class _Body(msgspec.Struct):
    status: str = ""
    error: str = ""
    warnings: list[str] | None = None
    data: Any = None


class Prometheus:
    def __init__(self, url: str, *, seconds: float = _SECONDS) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise RaykueueError("--prometheus takes an address such as http://localhost:9090")
        # A password in the address goes into no message.
        self.url = parts._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        self._headers = urllib3.make_headers(basic_auth=parts.auth and unquote(parts.auth))
        self._seconds = seconds

    def query(self, query: str, at: datetime) -> Reply:
        """Return each series with its one sample at that time."""
        return self._ask("query", query=query, time=at.timestamp())

    def query_range(self, query: str, start: float, end: float, step: float) -> Reply:
        """Return each series with a sample every `step` seconds."""
        return self._ask("query_range", query=query, start=start, end=end, step=round(step, 3))

    def _ask(self, route: str, **fields: str | float) -> Reply:
        try:
            reply = urllib3.request(
                "GET",
                f"{self.url}/api/v1/{route}",
                fields={name: str(value) for name, value in fields.items()},
                headers=self._headers,
                timeout=self._seconds,
                retries=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise RaykueueError(f"cannot reach Prometheus at {self.url}: {error}") from None
        foreign = f"HTTP {reply.status}, and not a Prometheus reply"
        try:
            body = msgspec.json.decode(reply.data, type=_Body)
            if body.status != "success":
                raise RaykueueError(f"{self.url}: {body.error or foreign}")
            series = [one.read() for one in msgspec.convert(body.data, _Data).result]
        except (msgspec.DecodeError, ValueError):
            raise RaykueueError(f"{self.url}: {foreign}") from None
        return Reply(series, body.warnings or [])
