"""The monitor's HTTP routes. Only its probes answer a caller with no token."""

from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from raykueue.errors import ApiError, RaykueueError, Unreachable
from raykueue.k8s.history_api import failure
from raykueue.logs import log
from raykueue_monitor.callers import Callers, bearer_token
from raykueue_monitor.monitor import Monitor
from raykueue_monitor.routes import history_routes
from raykueue_monitor.store.database import Unavailable


def create_app(monitor: Monitor, callers: Callers, own_namespace: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(history_routes(monitor, callers, own_namespace))

    @app.get("/healthz")
    async def healthz() -> Response:
        if stopped := monitor.stopped_thread:
            return PlainTextResponse(stopped, 500)
        return PlainTextResponse("ok")

    @app.get("/readyz")
    async def readyz() -> Response:
        if fault := monitor.fault:
            return PlainTextResponse(f"not ready: {fault}", 503)
        return PlainTextResponse("; ".join(["ok", *monitor.absent]))

    @app.get("/metrics")
    def scrape(token: Annotated[str, Depends(bearer_token)]) -> Response:
        callers.require_scraper(token)
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def failed(request: Request, error: HTTPException) -> Response:
        status = failure(error.status_code, error.detail)
        return JSONResponse(status, error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return await failed(request, HTTPException(400, f"{first['loc'][-1]}: {first['msg']}"))

    @app.exception_handler(RaykueueError)
    async def refused(request: Request, error: RaykueueError) -> Response:
        if not isinstance(error, Unavailable | ApiError | Unreachable):
            return await failed(request, HTTPException(400, str(error)))
        # These name hosts and users, which are for the admin alone.
        log("cannot answer", "warning", error=error)
        what = "its history" if isinstance(error, Unavailable) else "who you are"
        message = f"raykueue-monitor cannot read {what} at the moment; its log says why"
        return await failed(request, HTTPException(503, message))

    return app
