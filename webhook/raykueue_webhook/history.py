"""The aggregated API. Discovery is answered here, and reads are passed on to the monitor.

An APIService that does not answer keeps every namespace from being deleted, so it cannot rest on
the monitor, which is one pod with a disk.
"""

import asyncio
import base64
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated
from weakref import WeakValueDictionary

import aiohttp
import msgspec
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from raykueue import __version__
from raykueue.k8s import history_api
from raykueue.k8s.history_api import READER_HEADER, ROOT, User
from raykueue.logs import log
from raykueue_certs.serving import ServingCertificate
from raykueue_webhook.connections import PEER
from raykueue_webhook.front_proxy import FrontProxy

# Reads share an event loop with reviews. They are held and not refused, as a refusal is tried again
# at once, and each keeps its turn a little longer than it needs.
_AT_ONCE = 8
_AT_ONCE_FOR_A_USER = 3
_REST_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 10
# A tenant's `status` waits this long for a monitor whose node is dead. The API server gives up on a
# request after a minute.
_TIMEOUT = aiohttp.ClientTimeout(total=58, sock_connect=2)


class Turns:
    """A bound on the reads under way, of which no one user can take all."""

    def __init__(self) -> None:
        self._all = asyncio.Semaphore(_AT_ONCE)
        self._of_users = WeakValueDictionary[str, asyncio.Semaphore]()

    @asynccontextmanager
    async def taken_by(self, user: str) -> AsyncIterator[None]:
        own = self._of_users.setdefault(user, asyncio.Semaphore(_AT_ONCE_FOR_A_USER))
        taken = []
        try:
            try:
                async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                    for turns in (own, self._all):
                        await turns.acquire()
                        taken.append(turns)
            except TimeoutError:
                message = "raykueue is busy with other reads of its history"
                raise HTTPException(429, message, {"Retry-After": "2"}) from None
            yield
        finally:
            for turns in taken:
                asyncio.get_running_loop().call_later(_REST_SECONDS, turns.release)


class MonitorClient:
    def __init__(self, url: str, token_file: Path, certificate: ServingCertificate) -> None:
        self._url = url
        self._token_file = token_file
        self._certificate = certificate

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(self._url, timeout=_TIMEOUT)

    async def get(self, request: Request, user: User) -> aiohttp.ClientResponse:
        try:
            headers = {
                # The kubelet replaces the token before it expires.
                "Authorization": f"Bearer {self._token_file.read_text().strip()}",
                READER_HEADER: base64.b64encode(msgspec.json.encode(user)).decode(),
            }
            return await self._session.get(
                request.scope["raw_path"].decode("latin-1"),
                params=request.query_params.multi_items(),
                headers=headers,
                ssl=_trusting(self._certificate.authorities),
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            is_late = isinstance(error, TimeoutError)
            reason = "it timed out" if is_late else "the connection failed"
            log("cannot reach the monitor", "warning", error=error)
            raise HTTPException(503, f"raykueue-monitor does not answer: {reason}") from None


@lru_cache(maxsize=1)
def _trusting(authorities: bytes) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=authorities.decode())


def history_app(front_proxy: FrontProxy, monitor: MonitorClient) -> FastAPI:
    """Return the app for all paths that are not the webhook's own."""
    app = FastAPI(openapi_url=None)
    turns = Turns()

    async def monitors_reply(request: Request) -> AsyncIterator[aiohttp.ClientResponse]:
        if not (user := front_proxy.user_of(request.scope["state"][PEER], request.headers)):
            raise HTTPException(401, "the history is read through the API server")
        async with turns.taken_by(user.user), await monitor.get(request, user) as reply:
            yield reply

    # It tells nothing of the cluster, and so does not rest on a check that could fail.
    @app.get(ROOT)
    async def discover() -> Response:
        return JSONResponse(history_api.discovery())

    # The API server logs an error for as long as it cannot have these.
    @app.get("/openapi/v2")
    async def describe() -> Response:
        about = {"title": "raykueue", "version": __version__}
        return JSONResponse({"swagger": "2.0", "info": about, "paths": {}})

    @app.get("/openapi/v3")
    async def list_descriptions() -> Response:
        return JSONResponse({"paths": {}})

    @app.get(ROOT + "/{path:path}")
    async def read(reply: Annotated[aiohttp.ClientResponse, Depends(monitors_reply)]) -> Response:
        return StreamingResponse(reply.content.iter_any(), reply.status, None, reply.content_type)

    @app.exception_handler(HTTPException)
    async def failed(request: Request, error: HTTPException) -> Response:
        status = history_api.failure(error.status_code, error.detail)
        return JSONResponse(status, error.status_code, error.headers)

    return app
