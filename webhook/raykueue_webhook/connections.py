"""Limits on connections that uvicorn lacks: time for a request, size of its head, and number."""

import asyncio
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_SECONDS = 10
MOST_CONNECTIONS = 512
_LARGEST_HEAD = 64 * 2**10


class GuardedProtocol(HttpToolsProtocol):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Since when the client has owed us the rest of a request.
        self._owed_since: float | None = time.monotonic()
        self._last_request = time.monotonic()
        self._head_size = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) >= MOST_CONNECTIONS:
            # Refusing the newcomer would let idle clients lock the API server out.
            others = (each for each in self.connections if isinstance(each, GuardedProtocol))
            min(others, key=GuardedProtocol._worth)._drop()
        super().connection_made(transport)
        self._timer = self.loop.call_later(1, self._check_deadline)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Blank lines begin no message, yet they stop uvicorn's keep-alive timer.
        self._owed_since = self._owed_since or time.monotonic()
        # The parser hands over a header only once it is whole, so count what went in instead.
        self._head_size += len(data)
        super().data_received(data)
        if self._head_size > _LARGEST_HEAD:
            self._drop()

    def on_message_begin(self) -> None:
        self._owed_since = self._owed_since or time.monotonic()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._head_size = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._owed_since, self._last_request, self._head_size = None, time.monotonic(), 0
        super().on_message_complete()

    def _worth(self) -> tuple[bool, float]:
        stalled = self._owed_since is not None and time.monotonic() - self._owed_since > 1
        return not stalled, self._last_request

    def _check_deadline(self) -> None:
        if self._owed_since and time.monotonic() - self._owed_since > REQUEST_SECONDS:
            self._drop()
        else:
            self._timer = self.loop.call_later(1, self._check_deadline)

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()
