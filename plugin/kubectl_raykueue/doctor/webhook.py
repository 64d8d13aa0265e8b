"""Checks of raykueue's own installation."""

import base64
from collections.abc import Iterator
from datetime import datetime, timedelta

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.queues import queues_in
from kubectl_raykueue.doctor.results import (
    Check,
    NotChecked,
    Symptom,
    namespaces_with_queues,
    require_config,
)
from raykueue import installation, resources
from raykueue.errors import ApiError
from raykueue.kueue.holders import WEIGHT_PATH
from raykueue.kueue.labels import QUEUE_LABEL_PATH
from raykueue.objects import FieldPath, Obj, dig, label, list_at, name_of, namespace_of, text_at
from raykueue.resources import Resource
from raykueue.rules.settings import RuleSettings
from raykueue.text import listed
from raykueue_certs.issuing import certificates_in
from raykueue_certs.trust import CONFIGURATIONS

OPT_OUT_LABEL = "raykueue.io/ignore"

_REINSTALL = "Install or upgrade the chart, or apply manifests/install.yaml."
_EXPIRY_NOTICE = timedelta(days=30)
_PROBE_NAME = "raykueue-doctor-"


def _ours(cluster: Cluster, resource: Resource) -> list[Obj]:
    """By their hooks too, so that one which was renamed is still found."""
    return [
        each
        for each in cluster.require(resource).objects
        if name_of(each) == CONFIGURATIONS[resource]
        or text_at(each, "webhooks", 0, "name").endswith(".raykueue.io")
    ]


def _mutator(cluster: Cluster) -> Obj:
    if not (found := _ours(cluster, resources.MUTATING_WEBHOOKS)):
        raise NotChecked("the webhook is not registered")
    return found[0]


def _logs(cluster: Cluster) -> tuple[str, ...]:
    return "logs", "-n", cluster.installed.namespace, f"deployment/{installation.SERVICE}"


def _registered(cluster: Cluster) -> Iterator[Symptom]:
    for resource in CONFIGURATIONS:
        if not _ours(cluster, resource):
            yield Symptom(
                "error", f"raykueue has no {resource.kind}, so it is not registered.", _REINSTALL
            )


def _order(cluster: Cluster) -> Iterator[Symptom]:
    ours = _mutator(cluster)
    for other in cluster.list(resources.MUTATING_WEBHOOKS).objects:
        hooks = (text_at(hook, "name") for hook in list_at(other, "webhooks"))
        is_kueues = "kueue-mutating" in name_of(other) or "mrayjob.kb.io" in hooks
        if is_kueues and name_of(other) < name_of(ours):
            message = (
                f"Kueue's {name_of(other)} sorts before {name_of(ours)}, so Kueue does not see the "
                "queue label in time, and pods can start outside quota."
            )
            yield Symptom("error", message, "Rename one of them, so that raykueue's sorts first.")


def _namespaces(cluster: Cluster) -> Iterator[Symptom]:
    ours = _mutator(cluster)
    require_config(cluster)
    cluster.require(resources.NAMESPACES)
    named = cluster.named(resources.NAMESPACES)
    wanted = [
        name
        for name in namespaces_with_queues(cluster)
        if label(named.get(name, {}), OPT_OUT_LABEL) != "true"
    ]
    if skipped := [
        name
        for name in wanted
        if cluster.kueue_manages(name) and not cluster.webhook_sees(name, ours)
    ]:
        message = (
            "Kueue manages namespaces that the webhook's selector leaves out, so unlabelled "
            f"work there runs outside quota: {listed(skipped)}."
        )
        yield Symptom("warning", message, "Widen the chart's namespaceSelector.")
    if unmanaged := [
        name
        for name in wanted
        if not cluster.kueue_manages(name) and cluster.webhook_sees(name, ours)
    ]:
        message = (
            "Kueue's managedJobsNamespaceSelector leaves out namespaces that have LocalQueues, "
            f"so nothing there is queued: {listed(unmanaged)}."
        )
        yield Symptom("warning", message, cluster.installed.edit_kueue_config)


def _ca(cluster: Cluster) -> Iterator[Symptom]:
    _mutator(cluster)
    for configuration in (each for kind in CONFIGURATIONS for each in _ours(cluster, kind)):
        name, hooks = name_of(configuration), list_at(configuration, "webhooks")
        for end in {_trusted_until(hook, cluster.now) for hook in hooks}:
            if not end or end < cluster.now:
                problem = "has expired" if end else "holds no valid CA"
                yield Symptom("error", f"The caBundle of {name} {problem}.", _logs(cluster))
            elif end < cluster.now + _EXPIRY_NOTICE:
                message = f"The CA of {name} expires on {end:%Y-%m-%d}."
                yield Symptom("warning", message, _logs(cluster))


def _trusted_until(hook: Obj, now: datetime) -> datetime | None:
    try:
        bundle = certificates_in(base64.b64decode(text_at(hook, "clientConfig", "caBundle")))
    except ValueError:
        return None
    started = (each for each in bundle if each.not_valid_before_utc <= now)
    return max((each.not_valid_after_utc for each in started), default=None)


def _dry_run(cluster: Cluster) -> Iterator[Symptom]:
    ours, api = _mutator(cluster), cluster.source.api
    if not api:
        raise NotChecked("a dry run needs a cluster")
    rule, resource, obj, path = _probe(cluster, ours)
    obj |= {"apiVersion": resource.api_version(api.version(resource) or ""), "kind": resource.kind}
    lead, url = f"A server dry run of a {resource.kind}", api.path(resource, namespace_of(obj))
    try:
        given = dig(api.client.send("POST", url, obj, {"dryRun": "All"}), *path)
    except ApiError as error:
        if "webhook" not in str(error):
            raise NotChecked(str(error)) from None
        yield Symptom("error", f"{lead} failed: {error}", _logs(cluster))
        return
    mode = (cluster.installed.rule_settings or RuleSettings()).modes[rule]
    if given not in (None, "default"):
        yield Symptom("ok", f"{lead} was defaulted to {given}.")
    elif mode != "enforce":
        message = f"{lead} was not defaulted, because {rule} is set to {mode}."
        yield Symptom("warning", message, f"When you are ready, set modes.{rule} to enforce.")
    else:
        yield Symptom("error", f"{lead} was not defaulted.", _logs(cluster))


def _probe(cluster: Cluster, configuration: Obj) -> tuple[str, Resource, Obj, FieldPath]:
    """Not for a queue named `default`, which Kueue would fill in without us."""
    for namespace in namespaces_with_queues(cluster):
        if (
            cluster.webhook_sees(namespace, configuration)
            and cluster.kueue_manages(namespace) is not False
            and queues_in(cluster, namespace).default not in (None, "default")
        ):
            pod = {"spec": {"containers": [{"name": "ray-head", "image": "rayproject/ray"}]}}
            spec = {"headGroupSpec": {"rayStartParams": {}, "template": pod}}
            obj = {"metadata": {"generateName": _PROBE_NAME, "namespace": namespace}, "spec": spec}
            return "default-queue", resources.RAY_CLUSTERS, obj, QUEUE_LABEL_PATH
    obj = {"metadata": {"generateName": _PROBE_NAME}, "spec": {"namespaceSelector": {}}}
    return "fair-sharing-weight", resources.CLUSTER_QUEUES, obj, WEIGHT_PATH


CHECKS = [
    Check("webhook-registered", "Both webhook configurations are registered.", _registered),
    Check("webhook-order", "No configuration of Kueue's sorts before raykueue's.", _order),
    Check(
        "webhook-namespaces",
        "The webhook and Kueue cover the same namespaces with queues.",
        _namespaces,
    ),
    Check("webhook-ca", "The webhook's CA is valid.", _ca),
    Check("webhook-dry-run", "", _dry_run),
]
