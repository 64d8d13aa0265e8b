"""The settings of `raykueue-monitor`, and the assembly of its parts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import uvicorn
from prometheus_client import REGISTRY

from raykueue import __version__
from raykueue.client.api import Api
from raykueue.client.flags import ConnectionFlags
from raykueue.client.http import Client
from raykueue.client.informer import WATCH_SECONDS
from raykueue.errors import RaykueueError
from raykueue.k8s.durations import STUCK_AFTER, parse_duration
from raykueue.k8s.installation import MONITOR, NAMESPACE
from raykueue.logs import log
from raykueue.server_cli import bound, parsed_by, run_server, setting
from raykueue_certs.issuing import new_ca, new_leaf
from raykueue_certs.serving import ServingCertificate, follow_directory
from raykueue_monitor.app import create_app
from raykueue_monitor.callers import Callers
from raykueue_monitor.monitor import Monitor, Settings
from raykueue_monitor.sampling_settings import sampling_settings
from raykueue_monitor.store.backups import finish_restore
from raykueue_monitor.store.database import Database

_REVIEW_SECONDS = 3
_LAST_WRITES_SECONDS = 10


def _duration(text: str) -> timedelta:
    if (seconds := parse_duration(text)) is None:
        raise RaykueueError(f"{text!r} is not a duration, such as 30s or 5m")
    return timedelta(seconds=seconds)


@click.command()
@click.version_option(__version__)
@setting("--host", default="127.0.0.1", help="Address to listen on.")
@setting("--port", type=click.IntRange(0, 65535), default=8080, help="Port for HTTPS.")
@setting(
    "--cert-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Folder with tls.crt and tls.key. Without it, a certificate is made that nobody trusts.",
)
@setting("--namespace", default=NAMESPACE, help="Where the webhook is, which may read the history.")
@setting(
    "--history",
    callback=parsed_by(Database),
    help="The path of a SQLite file, or a PostgreSQL URL. Without it, no history is kept.",
)
@setting("--keep-days", type=click.IntRange(1, 36500), default=400, help="How long records stay.")
@setting("--keep-output", is_flag=True, help="Keep the end of each job's output in the history.")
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
def serve(
    host: str,
    port: int,
    cert_dir: Path | None,
    namespace: str,
    kubeconfig: str | None,
    **given: Any,
) -> None:
    """Explain queued work in Events, count it in metrics, and keep its history.

    Without --hold-time-limits and --reclaim-idle, nothing but Events is written to the cluster.
    """
    settings = Settings(**given)
    if settings.reclaim_idle and not settings.ask_ray:
        raise click.UsageError("--reclaim-idle needs --ask-ray")
    if not timedelta(seconds=1) <= settings.ask_ray_every <= timedelta(minutes=5):
        raise click.UsageError("--ask-ray-every must be from 1s to 5m")
    if settings.keep_output and not settings.history:
        raise click.UsageError("--keep-output needs --history")
    api = Api(Client(ConnectionFlags(kubeconfig)), rediscovers=True)
    listener = bound(host, port)
    certificate = ServingCertificate()
    if cert_dir:
        follow_directory(cert_dir, certificate)
    else:
        now = datetime.now(UTC)
        leaf = new_leaf(new_ca(now), [MONITOR], now)
        certificate.serve(leaf.certificate_pem, leaf.key_pem)
    if settings.history and settings.history.file:
        finish_restore(settings.history.file)
    monitor = Monitor(api, settings)
    for collector in filter(None, [monitor.metrics, monitor.history]):
        REGISTRY.register(collector)
    monitor.start()
    # A scrape must be answered before Prometheus gives up on it.
    callers = Callers(Api(Client(ConnectionFlags(kubeconfig, request_timeout=_REVIEW_SECONDS))))
    config = uvicorn.Config(
        create_app(monitor, callers, namespace),
        ssl_context_factory=lambda *_: certificate.context,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    log("listening", port=listener.getsockname()[1], version=__version__)
    try:
        uvicorn.Server(config).run([listener])
    finally:
        if monitor.history:
            monitor.history.writer.has_caught_up(_LAST_WRITES_SECONDS)


def main() -> None:
    run_server(serve)
