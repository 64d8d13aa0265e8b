"""The settings and the HTTP routes of `raykueue-monitor`."""

from datetime import timedelta
from typing import Any

import click
import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest

from raykueue import __version__
from raykueue.client.api import Api
from raykueue.client.flags import ConnectionFlags
from raykueue.client.http import Client
from raykueue.client.informer import WATCH_SECONDS
from raykueue.errors import RaykueueError
from raykueue.k8s.durations import STUCK_AFTER, parse_duration
from raykueue.logs import log
from raykueue.server_cli import bound, parsed_by, run_server, setting
from raykueue_monitor.monitor import Monitor, Settings
from raykueue_monitor.sampling_settings import sampling_settings


def _duration(text: str) -> timedelta:
    if (seconds := parse_duration(text)) is None:
        raise RaykueueError(f"{text!r} is not a duration, such as 30s or 5m")
    return timedelta(seconds=seconds)


@click.command()
@click.version_option(__version__)
@setting("--host", default="127.0.0.1", help="Address to listen on.")
@setting("--port", type=click.IntRange(0, 65535), default=8080, help="Port for HTTP.")
@setting("--kubeconfig", help="Without it, KUBECONFIG or the pod's service account is used.")
@setting(
    "--stuck-after",
    default=f"{STUCK_AFTER.seconds // 60}m",
    callback=parsed_by(_duration),
    help="How long work may hold quota while it starts or stops.",
)
@setting(
    "--watch-seconds",
    type=click.IntRange(1, 3600),
    default=WATCH_SECONDS,
    help="How often watches are renewed, and so how soon a lost right is noticed.",
)
@setting("--ask-ray", is_flag=True, help="Ask each head what hangs or idles in Ray.")
@setting("--ask-ray-every", default="1m", callback=parsed_by(_duration), help="From 1s to 5m.")
@setting(
    "--reclaim-idle",
    is_flag=True,
    help="Deactivate the Workload of a RayCluster that idles past its queue's idle timeout.",
)
@setting(
    "--hold-time-limits",
    is_flag=True,
    help="Stop work at a time limit that Kueue cannot hold, as that of an autoscaling cluster.",
)
@sampling_settings
def serve(host: str, port: int, kubeconfig: str | None, **given: Any) -> None:
    """Explain Ray work in Events, and count it in metrics.

    Without --hold-time-limits and --reclaim-idle, nothing but Events is written.
    """
    settings = Settings(**given)
    if settings.reclaim_idle and not settings.ask_ray:
        raise click.UsageError("--reclaim-idle needs --ask-ray")
    if not timedelta(seconds=1) <= settings.ask_ray_every <= timedelta(minutes=5):
        raise click.UsageError("--ask-ray-every must be from 1s to 5m")
    api = Api(Client(ConnectionFlags(kubeconfig)), rediscovers=True)
    listener = bound(host, port)
    monitor = Monitor(api, settings)
    REGISTRY.register(monitor.metrics)
    monitor.start()
    config = uvicorn.Config(
        create_app(monitor), ws="none", lifespan="off", log_config=None, access_log=False
    )
    log("listening", port=listener.getsockname()[1], version=__version__)
    uvicorn.Server(config).run([listener])


def create_app(monitor: Monitor) -> FastAPI:
    app = FastAPI(openapi_url=None)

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
    def scrape() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return app


def main() -> None:
    run_server(serve)
