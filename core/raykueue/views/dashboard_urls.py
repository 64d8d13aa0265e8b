"""The URLs at which a Ray object's dashboard is published."""

import re
from urllib.parse import quote

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, int_at, list_at, map_at, namespace_of, text_at
from raykueue.ray import proxy
from raykueue.ray.kinds import head_path
from raykueue.ray.status import active_cluster_name
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.views.dashboards import EXPOSING, Dashboard, Entrance, route_host

_HOST = re.compile(r"([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?")


def dashboard_of(state: ClusterState, work: Work) -> Dashboard:
    objects = (obj for resource in EXPOSING for obj in state.objects(resource).values())
    return Dashboard(work.obj, work.cluster_names, objects)


def service_to_forward(state: ClusterState, work: Work) -> tuple[str, int] | None:
    """Return a Service and its port, or where Services are hidden, the one KubeRay makes."""
    if state.sees(resources.SERVICES, work.namespace):
        return dashboard_of(state, work).service_port()
    cluster = active_cluster_name(work.obj) or next(iter(work.cluster_names), "")
    named = text_at(work.obj, *head_path(work.obj), "headService", "metadata", "name")
    return (named or f"{cluster}-head-svc", proxy.dashboard_port(work.obj)) if cluster else None


def url_of(state: ClusterState, entrance: Entrance) -> str | None:
    if resources.HTTP_ROUTES.holds(entrance.via):
        entrance = _through_gateway(state, entrance)
    # A host with a slash or an @ in it would make the URL say one place and mean another.
    if not _HOST.fullmatch(entrance.host):
        return None
    path = quote(entrance.path.removeprefix("/"))
    return f"{'https' if entrance.https else 'http'}://{entrance.host}{'/' if path else ''}{path}"


def _through_gateway(state: ClusterState, entrance: Entrance) -> Entrance:
    parent = map_at(entrance.via, "spec", "parentRefs", 0)
    namespace, name = gateway_of(entrance.via)
    gateway = state.get(resources.GATEWAYS, name, namespace)
    listeners = [
        listener
        for listener in list_at(gateway, "spec", "listeners")
        if text_at(parent, "sectionName") in ("", text_at(listener, "name"))
    ]
    listener: Obj = min(
        listeners, key=lambda listener: text_at(listener, "protocol") != "HTTPS", default={}
    )
    host = entrance.host or text_at(listener, "hostname")
    if gateway and (not host or "*" in host):
        if route := state.get(resources.ROUTES, name, namespace):
            return entrance._replace(host=route_host(route))
        host = text_at(gateway, "status", "addresses", 0, "value")
    https = text_at(listener, "protocol") != "HTTP"
    port = int_at(listener, "port")
    suffix = "" if port in (0, 443 if https else 80) or not host else f":{port}"
    return entrance._replace(host=host + suffix, https=https)


def gateway_of(route: Obj) -> tuple[str, str]:
    parent = map_at(route, "spec", "parentRefs", 0)
    return text_at(parent, "namespace") or namespace_of(route), text_at(parent, "name")
