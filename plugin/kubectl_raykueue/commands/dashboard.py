"""`dashboard`: where a dashboard is, and whether it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import click

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.references import find_one, parse_reference
from kubectl_raykueue.printing.terminal import notify, say, say_wrapped
from kubectl_raykueue.sources.probing import probe, tls_context
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj, describe, text_at
from raykueue.kueue.workloads import State
from raykueue.ray import proxy
from raykueue.ray.kinds import borrows_a_cluster
from raykueue.reads.dashboards import dashboard_reads
from raykueue.state.cluster_state import ClusterState
from raykueue.state.sight import unseen_by
from raykueue.state.work import Work
from raykueue.views.dashboard_urls import dashboard_of, service_to_forward, url_of

_DEFAULT_SECONDS = 10
_NOT_STARTED = (State.QUEUED, State.RESERVED, State.SUSPENDED, State.DEACTIVATED)


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    reference: Sequence[str]
    no_verify_tls: bool
    ca_file: str | None


def run(options: Options) -> int:
    reference = parse_reference(options.reference)
    if options.no_verify_tls and options.ca_file:
        raise click.UsageError("--no-verify-tls and --ca-file cannot be used together")
    source = options.source()
    namespace = options.namespace(source)
    state = source.state(partial(dashboard_reads, namespace=namespace))
    diagnoser = Diagnoser(state)
    work = find_one(diagnoser, namespace, reference)
    answer: Obj = work.identity._asdict() | {"state": work.state}
    answer |= dict.fromkeys(("url", "via", "answers", "loginRequired", "message", "next"))
    answer |= _investigate(state, work, options)
    if options.output:
        options.print_data(answer)
    else:
        if answer["url"]:
            say(answer["url"])
        if answer["answers"] is not False:
            say_wrapped("", answer["message"])
        if answer["next"]:
            say("  ", answer["next"])
    notify([*unseen_by(state, rests_on_quota=not work.holds_quota), *diagnoser.notices])
    if answer["answers"] is False:
        raise RaykueueError(answer["message"])
    return 0


def _investigate(state: ClusterState, work: Work, options: Options) -> Obj:
    why = options.kubectl(["raykueue", "why", *work.target])
    if work.state in _NOT_STARTED:
        message = f"{describe(work.obj)} is {work.state}, so it has no dashboard yet. To see why:"
        return {"message": message, "next": why}
    if work.state in (State.FINISHED, State.FAILED) and not work.children:
        return {"message": f"{describe(work.obj)} has ended, and its cluster is gone."}
    if borrows_a_cluster(work.obj):
        host = f"raycluster/{text_at(work.obj, 'spec', 'clusterSelector', 'ray.io/cluster')}"
        step = options.kubectl(["raykueue", "dashboard", host, "-n", work.namespace])
        message = f"{describe(work.obj)} runs on {host}, and shares that cluster's dashboard:"
        return {"message": message, "next": step}
    for entrance in dashboard_of(state, work).entrances():
        if url := url_of(state, entrance):
            return {"url": url, "via": describe(entrance.via)} | _knock(url, work, options)
        notify([f"{describe(entrance.via)} leads to the dashboard, but has no usable host yet"])
    if not (forwarded := service_to_forward(state, work)):
        message = "Nothing exposes the dashboard, and its head has no Service for it. To see why:"
        return {"message": message, "next": why}
    service, port = forwarded
    target = f"service/{service}", f"8265:{port}"
    return {
        "message": "Nothing exposes the dashboard. Run this, and open http://localhost:8265",
        "next": options.kubectl(["port-forward", "-n", work.namespace, *target]),
    }


def _knock(url: str, work: Work, options: Options) -> Obj:
    tls = tls_context(verify=not options.no_verify_tls, ca_file=options.ca_file)
    if options.no_verify_tls:
        risk = "the certificate is not verified, so anyone could be answering"
        notify([f"--no-verify-tls: {risk}"], "warning: ")
    timeout = options.connection.request_timeout
    seconds = _DEFAULT_SECONDS if timeout is None else timeout
    try:
        status, asks_for_login = probe(url, tls, seconds or None)
    except RaykueueError as error:
        return {"answers": False, "message": str(error)}
    if not asks_for_login and status >= 300:
        return {"answers": False, "message": f"{url} gave HTTP {status}; the head may not be ready"}
    # With Ray's own token, the page loads and then asks.
    needs_login = asks_for_login or proxy.uses_token_auth(work.obj)
    message = "It answers with no login, so whoever reaches it can run code on the cluster."
    if needs_login:
        message = "It answers, and a login is required."
    return {"answers": True, "loginRequired": needs_login, "message": message}
