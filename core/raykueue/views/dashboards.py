"""The HTTPRoutes, Routes, Ingresses and Services that lead to a Ray object's dashboard."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import (
    Obj,
    annotation,
    describe,
    dig,
    int_at,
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
EXPOSING = (*ENTRANCES, resources.SERVICES)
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
        self._name = name_of(obj)
        self._namespace = namespace_of(obj)
        self._port = proxy.dashboard_port(obj)
        self._objects = list(objects)
        self._clusters = {*cluster_names, *([name_of(obj)] if kind_of(obj) == "RayCluster" else [])}
        self._services = {name_of(service): service for service in self._nearby(resources.SERVICES)}
        services = self._services.items()
        self._head_services = {
            *(f"{name}-head-svc" for name in (name_of(obj), *cluster_names)),
            *(name for name, service in services if _selected_cluster(service) in self._clusters),
            text_at(obj, *head_path(obj), "headService", "metadata", "name"),
            proxy.proxy_names(kind_of(obj), name_of(obj)).service,
        } - {""}

    def entrances(self) -> list[Entrance]:
        every = [*self._http_routes(), *self._routes(), *self._ingresses()]
        return sorted(every, key=lambda entrance: not entrance.guarded)

    def service_port(self) -> tuple[str, int] | None:
        """Return a Service that leads to the dashboard, with its port."""
        # The one that is named after the object comes first, as it outlives a cluster.
        names = sorted(self._services, key=lambda name: name != f"{self._name}-head-svc")
        return next(((name, port) for name in names for port in self._dashboard_ports(name)), None)

    def open_services(self) -> Iterator[Obj]:
        for name, service in self._services.items():
            is_external = dig(service, "spec", "type") in ("NodePort", "LoadBalancer")
            if is_external and self._dashboard_ports(name):
                yield service

    def _dashboard_ports(self, service: str) -> list[int]:
        return [
            int_at(port, "port")
            for port in list_at(self._services[service], "spec", "ports")
            if self._leads_to(service, dig(port, "port")) == "dashboard"
        ]

    def _nearby(self, resource: resources.Resource) -> Iterator[Obj]:
        return (
            obj
            for obj in self._objects
            if resource.holds(obj) and namespace_of(obj) == self._namespace
        )

    def _leads_to(self, service: str, port: Any) -> str | None:
        """Return `dashboard`, `proxy`, or None for another Service or port, such as Serve's."""
        if service not in self._head_services:
            return None
        ports = list_at(self._services.get(service), "spec", "ports")
        aliases = [port]
        for service_port in ports:
            names = [dig(service_port, key) for key in ("port", "name", "targetPort")]
            if port in filter(None, names) or (port is None and len(ports) == 1):
                aliases += names
        if "dashboard" in aliases or self._port in aliases:
            return "dashboard"
        return "proxy" if proxy.CONTAINER in aliases or proxy.PORT in aliases else None

    def _http_routes(self) -> Iterator[Entrance]:
        for route in filter(resources.HTTP_ROUTES.holds, self._objects):
            host = next(filter(_is_one_host, list_at(route, "spec", "hostnames")), "")
            if self._is_labelled_for_us(route):
                # OpenShift AI's, which go through a proxy of its own.
                path = f"/ray/{self._namespace}/{label(route, CLUSTER_NAME_LABEL)}"
                yield Entrance(route, host, path, https=True, guarded=True)
                continue
            for rule in list_at(route, "spec", "rules"):
                targets = {
                    self._leads_to(text_at(backend, "name"), dig(backend, "port"))
                    for backend in list_at(rule, "backendRefs")
                    if self._is_here(route, backend)
                }
                if targets - {None}:
                    path = _plain_path(text_at(rule, "matches", 0, "path", "value"))
                    yield Entrance(
                        route, host, path, https=True, guarded="dashboard" not in targets
                    )

    def _is_labelled_for_us(self, route: Obj) -> bool:
        # Anyone can write those labels, so backends that are all elsewhere overrule them.
        rules = list_at(route, "spec", "rules")
        backends = [backend for rule in rules for backend in list_at(rule, "backendRefs")]
        return (
            label(route, CLUSTER_NAME_LABEL) in self._clusters
            and label(route, CLUSTER_NAMESPACE_LABEL) == self._namespace
            and (not backends or any(self._is_here(route, backend) for backend in backends))
        )

    def _is_here(self, route: Obj, backend: Any) -> bool:
        return (text_at(backend, "namespace") or namespace_of(route)) == self._namespace

    def _routes(self) -> Iterator[Entrance]:
        for route in self._nearby(resources.ROUTES):
            spec = map_at(route, "spec")
            port = dig(spec, "port", "targetPort")
            https = bool(spec.get("tls"))
            if target := self._leads_to(text_at(spec, "to", "name"), port):
                path = text_at(spec, "path")
                yield Entrance(route, route_host(route), path, https, target == "proxy")

    def _ingresses(self) -> Iterator[Entrance]:
        for ingress in self._nearby(resources.INGRESSES):
            backends = [
                (text_at(rule, "host"), text_at(path, "path"), map_at(path, "backend", "service"))
                for rule in list_at(ingress, "spec", "rules")
                for path in list_at(rule, "http", "paths")
            ]
            backends.append(("", "", map_at(ingress, "spec", "defaultBackend", "service")))
            balancer = map_at(ingress, "status", "loadBalancer", "ingress", 0)
            address = text_at(balancer, "hostname") or text_at(balancer, "ip")
            for host, path, service in backends:
                port = dig(service, "port", "number") or dig(service, "port", "name")
                if target := self._leads_to(text_at(service, "name"), port):
                    reached = host if _is_one_host(host) else address
                    https = _has_tls(ingress, host)
                    yield Entrance(ingress, reached, _plain_path(path), https, target == "proxy")


class Exposures:
    """The objects that could publish a dashboard, indexed for many look-ups."""

    def __init__(self, objects: Iterable[Obj]) -> None:
        self._nearby: dict[str, list[Obj]] = {}
        for obj in objects:
            selects_ray = resources.SERVICES.holds(obj) and _selected_cluster(obj)
            if selects_ray or any(resource.holds(obj) for resource in ENTRANCES):
                self._nearby.setdefault(namespace_of(obj), []).append(obj)

    def faults(self, obj: Obj, cluster_names: Sequence[str] = ()) -> Iterator[Fault]:
        """Yield a fault for each object that publishes this one's dashboard with no login."""
        nearby = self._nearby.get(namespace_of(obj))
        if not nearby or proxy.has_proxy(obj) or proxy.uses_token_auth(obj):
            return
        dashboard = Dashboard(obj, cluster_names, nearby)
        unguarded = [entrance.via for entrance in dashboard.entrances() if not entrance.guarded]
        for name in dict.fromkeys(map(describe, [*unguarded, *dashboard.open_services()])):
            yield Fault((), f"{name} {proxy.EXPOSED}")


def _selected_cluster(service: Obj) -> str:
    return text_at(service, "spec", "selector", "ray.io/cluster")


def route_host(route: Obj) -> str:
    return text_at(route, "spec", "host") or text_at(route, "status", "ingress", 0, "host")


def _has_tls(ingress: Obj, host: str) -> bool:
    covering = (host, f"*.{host.partition('.')[2]}")
    return bool(annotation(ingress, "route.openshift.io/termination")) or any(
        not list_at(tls, "hosts") or any(tls_host in covering for tls_host in list_at(tls, "hosts"))
        for tls in list_at(ingress, "spec", "tls")
    )


def _is_one_host(host: Any) -> bool:
    return isinstance(host, str) and bool(host) and "*" not in host


def _plain_path(path: str) -> str:
    """Cut a path where a pattern starts, as in KubeRay's own `/NAME/(.*)`."""
    return re.split(r"\.?[(*\[$]", path.removeprefix("^"))[0]
