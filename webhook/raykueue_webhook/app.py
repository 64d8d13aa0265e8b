"""The HTTP routes."""

import time
import traceback
from collections.abc import Callable

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from raykueue.logs import log
from raykueue_webhook import admission
from raykueue_webhook.bodies import BodyReader, BodyRefused
from raykueue_webhook.metrics import Metrics
from raykueue_webhook.reviewer import PHASES, CannotDecide, Reviewer


def create_app(reviewer: Reviewer, metrics: Metrics, is_ready: Callable[[], bool]) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    bodies = BodyReader()
    reviews = {f"/{phase}": ReviewEndpoint(phase, reviewer, metrics, bodies) for phase in PHASES}
    for path, endpoint in reviews.items():
        app.router.routes.append(Route(path, endpoint, methods=["POST"]))

    @app.get("/healthz")
    async def healthz() -> Response:
        return PlainTextResponse("ok")

    @app.get("/readyz")
    async def readyz() -> Response:
        return PlainTextResponse("ok") if is_ready() else PlainTextResponse("not ready", 503)

    @app.get("/metrics")
    async def scrape() -> Response:
        return Response(metrics.render(), media_type=CONTENT_TYPE_LATEST)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        # Reviews answer for their own errors, and the middleware would add a tenth to their cost.
        handler: ASGIApp = reviews.get(scope["path"], app) if scope["method"] == "POST" else app
        await handler(scope, receive, send)

    return dispatch


class ReviewEndpoint:
    """Plain ASGI: FastAPI's own request handling costs more than the rules do."""

    def __init__(
        self, phase: str, reviewer: Reviewer, metrics: Metrics, bodies: BodyReader
    ) -> None:
        self._phase = phase
        self._reviewer = reviewer
        self._metrics = metrics
        self._latency = metrics.latency.labels(phase)
        self._bodies = bodies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await self._bodies.read(scope, receive)
            started = time.perf_counter()
            request = admission.read_request(body)
            reply = admission.reply(request, await self._reviewer.review(self._phase, request))
        except Exception as error:
            await self._failure(error)(scope, receive, send)
            return
        self._latency.observe(time.perf_counter() - started)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def _failure(self, error: Exception) -> Response:
        """Never `allowed: false`, which would override an operator's choice to fail open."""
        headers = {}
        if isinstance(error, BodyRefused):
            status, message = error.status, str(error)
            if status != 413:
                headers["connection"] = "close"
        elif isinstance(error, admission.NotAReview):
            status, message = 400, str(error)
        elif isinstance(error, CannotDecide):
            status, message = 500, f"raykueue cannot decide: {error}"
            log("cannot decide", "error", error=error)
        else:
            status, message = 500, f"raykueue failed: {type(error).__name__}"
            # Without the exception's text, which could quote the object.
            log(message, "error", stack=traceback.format_tb(error.__traceback__))
        self._metrics.failures.labels(status).inc()
        return PlainTextResponse(message, status, headers)
