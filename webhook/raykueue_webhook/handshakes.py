"""TLS handshakes, bounded in time and number.

Left to the event loop, a client that never finishes one holds its buffers for a minute, unseen.
"""

import asyncio
import ssl
from typing import Any, cast

from uvloop.loop import SSLProtocol  # type: ignore[attr-defined]

from raykueue_webhook.connections import MOST_CONNECTIONS, REQUEST_SECONDS, GuardedProtocol


def tls_protocol(context: ssl.SSLContext) -> type[asyncio.Protocol]:
    """What uvicorn makes for each connection, in place of its HTTP protocol."""
    # Oldest first.
    under_way: dict[asyncio.Transport, None] = {}

    class Handshake(asyncio.Protocol):
        def __init__(self, **options: Any) -> None:
            self._http = GuardedProtocol(**options)

        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            if len(under_way) >= MOST_CONNECTIONS:
                oldest = next(iter(under_way))
                del under_way[oldest]
                oldest.abort()
            plain, loop = cast(asyncio.Transport, transport), self._http.loop
            under_way[plain] = None
            ended: asyncio.Future[None] = loop.create_future()
            # Reading the exception keeps a failed handshake out of the log.
            ended.add_done_callback(lambda _: (under_way.pop(plain, None), ended.exception()))
            # Not `start_tls`, before which uvloop would read the first bytes in the clear.
            tls = SSLProtocol(
                loop,
                self._http,
                context,
                ended,
                server_side=True,
                ssl_handshake_timeout=REQUEST_SECONDS,
            )
            plain.set_protocol(tls)
            tls.connection_made(plain)

    return Handshake
