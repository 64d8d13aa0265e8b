"""`dashboard`: where is the dashboard, and does it answer?"""

import re
from types import SimpleNamespace
from urllib.parse import quote

import click

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.dashboards import (
    CLUSTER_NAMESPACE_LABEL,
    ENTRANCES,
    Dashboard,
    Entrance,
    route_host,
)
from kubectl_raykueue.printing.terminal import notify, print_data, say, say_wrapped
from kubectl_raykueue.probing import probe, tls_context
from kubectl_raykueue.reading.source import Read
from kubectl_raykueue.references import parse_reference
from kubectl_raykueue.session import open_cluster
from kubectl_raykueue.work import Work, find_one
from raykueue import resources
from raykueue.errors import RaykueueError
from raykueue.kueue.workloads import State
from raykueue.objects import Obj, describe, int_at, list_at, map_at, name_of, namespace_of, text_at
from raykueue.ray import proxy
from raykueue.ray.kinds import borrows_a_cluster, head_path

_DEFAULT_SECONDS = 10
_NOT_STARTED = (State.QUEUED, State.RESERVED, State.SUSPENDED, State.DEACTIVATED)
_HOST = re.compile(r"([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?")


def run(options: SimpleNamespace) -> int:
    reference = parse_reference(options.reference)
    if options.no_verify_tls and options.ca_file:
        raise click.UsageError("--no-verify-tls and --ca-file cannot be used together")
    cluster = open_cluster(options)
    work = find_one(cluster, reference)
    answer: Obj = {
        "kind": work.kind,
        "namespace": work.namespace,
        "name": work.name,
        "state": work.state,
    }
    answer |= dict.fromkeys(("url", "via", "answers", "loginRequired", "message", "next"))
    answer |= _investigate(cluster, work, options)
    if options.output:
        print_data(answer, options.output)
    else:
        _print(answer)
    notify(cluster.notices)
    if answer["answers"] is False:
        raise RaykueueError(answer["message"])
    return 0


def _print(answer: Obj) -> None:
    if answer["url"]:
        say(answer["url"])
    if answer["answers"] is not False:
        say_wrapped("", answer["message"])
    if answer["next"]:
        say("  ", answer["next"])


def _investigate(cluster: Cluster, work: Work, options: SimpleNamespace) -> Obj:
    if work.state in _NOT_STARTED:
        message = f"{describe(work.obj)} is {work.state}, so it has no dashboard yet. To see why:"
        return {"message": message, "next": cluster.kubectl("raykueue", "why", *work.target)}
    if work.state in (State.FINISHED, State.FAILED) and not work.children:
        return {"message": f"{describe(work.obj)} has ended, and its cluster is gone."}
    if borrows_a_cluster(work.obj):
        host = f"raycluster/{text_at(work.obj, 'spec', 'clusterSelector', 'ray.io/cluster')}"
        step = cluster.kubectl("raykueue", "dashboard", host, "-n", work.namespace)
        return {"message": f"It runs on {host}, and shares that cluster's dashboard:", "next": step}
    for entrance in _entrances(cluster, work):
        if url := _url(cluster, entrance):
            return {"url": url, "via": describe(entrance.via)} | _knock(url, work, options)
        cluster.notify(
            f"{describe(entrance.via)} leads to the dashboard, but has no usable host yet"
        )
    service = text_at(work.obj, *head_path(work.obj), "headService", "metadata", "name")
    ports = f"8265:{proxy.dashboard_port(work.obj)}"
    return {
        "message": "Nothing exposes the dashboard. Run this, and open http://localhost:8265",
        "next": cluster.kubectl(
            "port-forward",
            "-n",
            work.namespace,
            f"service/{service or work.name + '-head-svc'}",
            ports,
        ),
    }


def _entrances(cluster: Cluster, work: Work) -> list[Entrance]:
    kinds = (*ENTRANCES, resources.SERVICES)
    cluster.prefetch(*kinds)
    # OpenShift AI keeps its HTTPRoutes in a namespace of its own.
    elsewhere = Read(resources.HTTP_ROUTES, labels=f"{CLUSTER_NAMESPACE_LABEL}={work.namespace}")
    objects = [obj for each in kinds for obj in cluster.list(each).objects]
    objects += cluster.read(elsewhere).objects
    return Dashboard(work.obj, work.cluster_names, objects).entrances()


def _url(cluster: Cluster, entrance: Entrance) -> str | None:
    if resources.HTTP_ROUTES.holds(entrance.via):
        entrance = _through_gateway(cluster, entrance)
    # A host with a slash or an @ in it would make the URL say one place and mean another.
    if not _HOST.fullmatch(entrance.host):
        return None
    path = quote(entrance.path.removeprefix("/"))
    return f"{'https' if entrance.https else 'http'}://{entrance.host}{'/' if path else ''}{path}"


def _through_gateway(cluster: Cluster, entrance: Entrance) -> Entrance:
    parent = map_at(entrance.via, "spec", "parentRefs", 0)
    namespace, name = (
        text_at(parent, "namespace") or namespace_of(entrance.via),
        text_at(parent, "name"),
    )
    gateway = cluster.read(Read(resources.GATEWAYS, namespace, name)).first if name else None
    listeners = [
        each
        for each in list_at(gateway, "spec", "listeners")
        if text_at(parent, "sectionName") in ("", text_at(each, "name"))
    ]
    listener: Obj = min(
        listeners, key=lambda each: text_at(each, "protocol") != "HTTPS", default={}
    )
    host = entrance.host or text_at(listener, "hostname")
    if gateway and (not host or "*" in host):
        if route := cluster.read(Read(resources.ROUTES, namespace, name_of(gateway))).first:
            return entrance._replace(host=route_host(route))
        host = text_at(gateway, "status", "addresses", 0, "value")
    https, port = text_at(listener, "protocol") != "HTTP", int_at(listener, "port")
    suffix = "" if port in (0, 443 if https else 80) or not host else f":{port}"
    return entrance._replace(host=host + suffix, https=https)


def _knock(url: str, work: Work, options: SimpleNamespace) -> Obj:
    tls = tls_context(not options.no_verify_tls, options.ca_file)
    if options.no_verify_tls:
        notify(
            ["--no-verify-tls: the certificate is not verified, so anyone could be answering"],
            "warning: ",
        )
    seconds = _DEFAULT_SECONDS if options.request_timeout is None else options.request_timeout
    try:
        status, asks_for_login = probe(url, tls, seconds or None)
    except RaykueueError as error:
        return {"answers": False, "message": str(error)}
    if not asks_for_login and status >= 300:
        return {"answers": False, "message": f"{url} gave HTTP {status}; the head may not be ready"}
    # With Ray's own token, the page loads and then asks.
    if asks_for_login or proxy.uses_token_auth(work.obj):
        return {
            "answers": True,
            "loginRequired": True,
            "message": "It answers, and a login is required.",
        }
    message = "It answers with no login, so whoever reaches it can run code on the cluster."
    return {"answers": True, "loginRequired": False, "message": message}
