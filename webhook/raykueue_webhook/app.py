"""The HTTP routes."""

import time
import traceback
from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from raykueue.logs import log
from raykueue_webhook import metrics
from raykueue_webhook.admission import AdmissionReply, AdmissionReview, reply
from raykueue_webhook.connections import LARGEST_BODY
from raykueue_webhook.reviewer import CannotDecide, Reviewer


def create_app(reviewer: Reviewer, is_ready: Callable[[], bool]) -> FastAPI:
    app = FastAPI(openapi_url=None, max_body_size=LARGEST_BODY, strict_content_type=False)

    @app.post("/mutate", response_model_exclude_none=True)
    async def mutate(review: AdmissionReview) -> AdmissionReply:
        return await answer("mutate", review)

    @app.post("/validate", response_model_exclude_none=True)
    async def validate(review: AdmissionReview) -> AdmissionReply:
        return await answer("validate", review)

    async def answer(phase: str, review: AdmissionReview) -> AdmissionReply:
        # A failure is never `allowed: false`, which would override a choice to fail open.
        started = time.perf_counter()
        try:
            outcome = await reviewer.review(phase, review.request)
        except CannotDecide as error:
            log("cannot decide", "error", error=error)
            raise HTTPException(500, f"raykueue cannot decide: {error}") from None
        except Exception as error:
            # Without the exception's text, which could quote the object.
            message = f"raykueue failed: {type(error).__name__}"
            log(message, "error", stack=traceback.format_tb(error.__traceback__))
            raise HTTPException(500, message) from None
        metrics.LATENCY.labels(phase).observe(time.perf_counter() - started)
        return reply(review.request, outcome)

    @app.get("/healthz")
    async def healthz() -> Response:
        return PlainTextResponse("ok")

    @app.get("/readyz")
    async def readyz() -> Response:
        return PlainTextResponse("ok") if is_ready() else PlainTextResponse("not ready", 503)

    @app.get("/metrics")
    async def scrape() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def failed(request: Request, error: HTTPException) -> Response:
        metrics.FAILURES.labels(error.status_code).inc()
        return PlainTextResponse(error.detail, error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        return await failed(request, HTTPException(400, f"not an AdmissionReview: {problem}"))

    return app
