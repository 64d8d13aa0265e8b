"""Connections that tell who their peer is, and that do not wait for ever for a request."""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Two objects at the API server's limit of 3 MiB, and an envelope.
LARGEST_BODY = 8 * 2**20
_REQUEST_SECONDS = 10
# Large requests share one budget. Ordinary ones never wait on it, so they cannot be starved.
_ORDINARY_REQUEST = 128 * 2**10
_SHARED_BUDGET = 48 * 2**20
# In a request's state, the common name of the certificate that its peer has shown, or None.
PEER = "peer"


class ImpatientProtocol(HttpToolsProtocol):
    _unanswered_in_all: ClassVar[int] = 0
    _unanswered = 0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._abort = transport.abort
        self._await_request(0)
        # Python gives a certificate here only if it has verified it.
        certificate = transport.get_extra_info("peercert") or {}
        subject = dict(name for names in certificate.get("subject", ()) for name in names)
        self._peer = subject.get("commonName", "") if certificate else None
        self.app_state = self.app_state | {PEER: self._peer}

    def data_received(self, data: bytes) -> None:
        self._await_request(len(data))
        is_crowded = self._unanswered_in_all > _SHARED_BUDGET
        if self._unanswered > (_ORDINARY_REQUEST if is_crowded else 2 * LARGEST_BODY):
            self._abort()
        else:
            super().data_received(data)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        # A year's sum may take longer, and the API server has a deadline of its own.
        if self._peer is not None:
            self._forget_request()

    def on_response_complete(self) -> None:
        self._forget_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget_request()
        super().connection_lost(exc)

    def _await_request(self, size: int) -> None:
        self._unanswered += size
        ImpatientProtocol._unanswered_in_all += size
        if not self._deadline:
            self._deadline = asyncio.get_running_loop().call_later(_REQUEST_SECONDS, self._abort)

    def _forget_request(self) -> None:
        ImpatientProtocol._unanswered_in_all -= self._unanswered
        if self._deadline:
            self._deadline.cancel()
        self._unanswered = 0
        self._deadline = None
