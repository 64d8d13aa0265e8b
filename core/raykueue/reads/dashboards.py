"""What has to be read to find the URL of a dashboard."""

from collections.abc import Iterator

from raykueue.k8s import resources
from raykueue.reads import needs
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.views.dashboard_urls import gateway_of
from raykueue.views.dashboards import CLUSTER_NAMESPACE_LABEL, EXPOSING


def dashboard_reads(state: ClusterState, namespace: str) -> Iterator[Read]:
    yield from (*needs.work(namespace), *(Read(resource, namespace) for resource in EXPOSING))
    # OpenShift AI keeps its HTTPRoutes in a namespace of its own.
    yield Read(resources.HTTP_ROUTES, labels=f"{CLUSTER_NAMESPACE_LABEL}={namespace}")
    for key in map(gateway_of, state.objects(resources.HTTP_ROUTES).values()):
        yield from (
            Read(resource, *key) for resource in (resources.GATEWAYS, resources.ROUTES) if key[1]
        )
