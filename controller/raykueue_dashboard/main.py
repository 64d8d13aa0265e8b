"""The command line of `raykueue-dashboard-controller`."""

import click

from raykueue import __version__
from raykueue.client.api import Api
from raykueue.client.flags import ConnectionFlags
from raykueue.client.http import Client
from raykueue.logs import log
from raykueue.server_cli import run_server, setting
from raykueue_dashboard.controller import Controller
from raykueue_dashboard.desired import Peers


@click.command()
@click.version_option(__version__)
@setting("--kubeconfig", help="Without it, KUBECONFIG or the pod's service account is used.")
@setting(
    "--kuberay-namespace",
    default="",
    help="Where the KubeRay operator runs. Without it, the binding of the operator's role tells.",
)
@setting(
    "--monitoring-namespaces",
    default="openshift-monitoring,openshift-user-workload-monitoring",
    help="Namespaces that may scrape Ray's metrics, with commas between.",
)
def serve(kubeconfig: str | None, kuberay_namespace: str, monitoring_namespaces: str) -> None:
    """Keep the resources that each Ray dashboard's login proxy needs."""
    client = Client(ConnectionFlags(kubeconfig))
    peers = Peers(kuberay_namespace.split(), monitoring_namespaces.replace(",", " ").split())
    log("started", version=__version__)
    Controller(Api(client, rediscovers=True), peers).run()


def main() -> None:
    run_server(serve)
