"""Which HTTPRoutes, Routes, Ingresses and Services lead to a Ray object's dashboard."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from raykueue import resources
from raykueue.faults import Fault
from raykueue.objects import (
    Obj,
    annotation,
    describe,
    dig,
    kind_of,
    label,
    list_at,
    map_at,
    name_of,
    namespace_of,
    text_at,
)
from raykueue.ray import proxy
from raykueue.ray.kinds import head_path

# In order of choice.
ENTRANCES = (resources.HTTP_ROUTES, resources.ROUTES, resources.INGRESSES)
CLUSTER_NAME_LABEL = "ray.io/cluster-name"
CLUSTER_NAMESPACE_LABEL = "ray.io/cluster-namespace"


class Entrance(NamedTuple):
    via: Obj
    # Empty until something gives it one. An HTTPRoute's may be its Gateway's.
    host: str
    path: str
    https: bool
    # Whether it leads to something other than the dashboard's own port, such as a login proxy.
    guarded: bool


class Dashboard:
    def __init__(self, obj: Obj, cluster_names: Sequence[str], objects: Iterable[Obj]) -> None:
        """`objects` are those to search, of any kind."""
        self._namespace, self._port = namespace_of(obj), proxy.dashboard_port(obj)
        self._objects = list(objects)
        self._clusters = {*cluster_names, *([name_of(obj)] if kind_of(obj) == "RayCluster" else [])}
        self._services = {name_of(each): each for each in self._nearby(resources.SERVICES)}
        self._head_services = {
            *(f"{name}-head-svc" for name in (name_of(obj), *cluster_names)),
            text_at(obj, *head_path(obj), "headService", "metadata", "name"),
            proxy.proxy_names(kind_of(obj), name_of(obj)).service,
            *(
                name
                for name, each in self._services.items()
                if dig(each, "spec", "selector", "ray.io/cluster") in list(self._clusters)
            ),
        } - {""}

    def entrances(self) -> list[Entrance]:
        found = [*self._http_routes(), *self._routes(), *self._ingresses()]
        return sorted(found, key=lambda each: not each.guarded)

    def open_services(self) -> Iterator[Obj]:
        for name, service in self._services.items():
            is_external = dig(service, "spec", "type") in ("NodePort", "LoadBalancer")
            ports = list_at(service, "spec", "ports")
            if is_external and any(
                self._leads_to(name, dig(port, "port")) == "dashboard" for port in ports
            ):
                yield service

    def _nearby(self, resource: resources.Resource) -> Iterator[Obj]:
        return (
            each
            for each in self._objects
            if resource.holds(each) and namespace_of(each) == self._namespace
        )

    def _leads_to(self, service: str, port: Any) -> str | None:
        """`dashboard`, `proxy`, or None for another Service or port, such as Serve's."""
        if service not in self._head_services:
            return None
        ports = list_at(self._services.get(service), "spec", "ports")
        aliases = [port]
        for each in ports:
            names = [dig(each, key) for key in ("port", "name", "targetPort")]
            if port in filter(None, names) or (port is None and len(ports) == 1):
                aliases += names
        if "dashboard" in aliases or self._port in aliases:
            return "dashboard"
        return "proxy" if proxy.CONTAINER in aliases or proxy.PORT in aliases else None

    def _http_routes(self) -> Iterator[Entrance]:
        for route in filter(resources.HTTP_ROUTES.holds, self._objects):
            cluster = label(route, CLUSTER_NAME_LABEL)
            is_labelled = (
                cluster in self._clusters
                and label(route, CLUSTER_NAMESPACE_LABEL) == self._namespace
            )
            host = next(filter(_is_one_host, list_at(route, "spec", "hostnames")), "")
            for rule in list_at(route, "spec", "rules"):
                targets = {
                    self._leads_to(text_at(each, "name"), dig(each, "port"))
                    for each in list_at(rule, "backendRefs")
                    if (text_at(each, "namespace") or namespace_of(route)) == self._namespace
                } - {None}
                if targets and not is_labelled:
                    path = _plain_path(text_at(rule, "matches", 0, "path", "value"))
                    yield Entrance(route, host, path, True, "dashboard" not in targets)
            if is_labelled:
                # OpenShift AI's, which go through its own proxy.
                yield Entrance(route, host, f"/ray/{self._namespace}/{cluster}", True, True)

    def _routes(self) -> Iterator[Entrance]:
        for route in self._nearby(resources.ROUTES):
            spec = map_at(route, "spec")
            if target := self._leads_to(
                text_at(spec, "to", "name"), dig(spec, "port", "targetPort")
            ):
                yield Entrance(
                    route,
                    route_host(route),
                    text_at(spec, "path"),
                    bool(spec.get("tls")),
                    target == "proxy",
                )

    def _ingresses(self) -> Iterator[Entrance]:
        for ingress in self._nearby(resources.INGRESSES):
            backends = [
                (text_at(rule, "host"), text_at(path, "path"), map_at(path, "backend", "service"))
                for rule in list_at(ingress, "spec", "rules")
                for path in list_at(rule, "http", "paths")
            ]
            backends.append(("", "", map_at(ingress, "spec", "defaultBackend", "service")))
            balancer = map_at(ingress, "status", "loadBalancer", "ingress", 0)
            for host, path, service in backends:
                port = dig(service, "port", "number") or dig(service, "port", "name")
                if target := self._leads_to(text_at(service, "name"), port):
                    address = (
                        host
                        if _is_one_host(host)
                        else text_at(balancer, "hostname") or text_at(balancer, "ip")
                    )
                    yield Entrance(
                        ingress,
                        address,
                        _plain_path(path),
                        _has_tls(ingress, host),
                        target == "proxy",
                    )


def published_faults(
    objects: Iterable[Obj], obj: Obj, cluster_names: Sequence[str]
) -> Iterator[Fault]:
    """Other objects that publish this one's dashboard with no login."""
    if proxy.has_proxy(obj) or proxy.uses_token_auth(obj):
        return
    dashboard = Dashboard(obj, cluster_names, objects)
    ways = [each.via for each in dashboard.entrances() if not each.guarded] + list(
        dashboard.open_services()
    )
    for name in dict.fromkeys(map(describe, ways)):
        yield Fault((), f"{name} {proxy.EXPOSED}")


def route_host(route: Obj) -> str:
    return text_at(route, "spec", "host") or text_at(route, "status", "ingress", 0, "host")


def _has_tls(ingress: Obj, host: str) -> bool:
    covering = (host, f"*.{host.partition('.')[2]}")
    return bool(annotation(ingress, "route.openshift.io/termination")) or any(
        not list_at(tls, "hosts") or any(each in covering for each in list_at(tls, "hosts"))
        for tls in list_at(ingress, "spec", "tls")
    )


def _is_one_host(host: Any) -> bool:
    return isinstance(host, str) and bool(host) and "*" not in host


def _plain_path(path: str) -> str:
    """Up to where a pattern starts, as in KubeRay's own `/NAME/(.*)`."""
    return re.split(r"\.?[(*\[$]", path.removeprefix("^"))[0]
