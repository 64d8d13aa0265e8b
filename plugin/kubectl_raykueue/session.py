"""From the flags that every command takes to the cluster that they mean."""

import importlib
from dataclasses import fields, replace
from types import SimpleNamespace

import click

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.reading.live import LiveSource
from raykueue.errors import RaykueueError
from raykueue.kube.api import Api
from raykueue.kube.client import Client
from raykueue.kube.flags import ConnectionFlags
from raykueue.objects import Obj
from raykueue.quantity import BadQuantity
from raykueue.rules.settings import RuleSettings, parse_modes, parse_weight
from raykueue.selectors import parse_selector


def run_command(name: str, options: SimpleNamespace) -> int:
    try:
        return int(importlib.import_module(f"kubectl_raykueue.commands.{name}").run(options))
    except BadQuantity as error:
        raise RaykueueError(f"{options.snapshot or 'in the cluster'}: {error}") from None


def connection_flags(options: SimpleNamespace) -> ConnectionFlags:
    return ConnectionFlags(
        **{each.name: getattr(options, each.name) for each in fields(ConnectionFlags)}
    )


def open_cluster(options: SimpleNamespace, everywhere: bool = False) -> Cluster:
    everywhere = everywhere or getattr(options, "all_namespaces", False)
    if options.snapshot:
        from kubectl_raykueue.reading.snapshot import SnapshotSource

        snapshot = SnapshotSource(options.snapshot)
        return Cluster(
            snapshot, options.namespace or snapshot.only_namespace or "default", everywhere
        )
    if (options.as_groups or options.as_uid) and not options.as_user:
        raise click.UsageError("--as-group and --as-uid need --as")
    client = Client(connection_flags(options))
    source = LiveSource(Api(client))
    # A command that we suggest has to reach the same cluster.
    chosen = ("kubeconfig", "context", "cluster", "user", "server")
    flags = [f"--{name}={value}" for name in chosen if (value := getattr(options, name))]
    return Cluster(source, client.namespace, everywhere, flags)


def label_selector(options: SimpleNamespace) -> Obj:
    try:
        return parse_selector(options.selector or "")
    except RaykueueError as error:
        raise click.UsageError(f"--selector: {error}") from None


def rule_settings(cluster: Cluster, options: SimpleNamespace) -> RuleSettings:
    """The webhook's own settings, under those of the command line."""
    try:
        modes = parse_modes(options.mode)
        weight = None if options.default_weight is None else parse_weight(options.default_weight)
    except RaykueueError as error:
        raise click.UsageError(str(error)) from None
    settings = cluster.installed.rule_settings
    if settings is None:
        settings = RuleSettings()
        rest = " for what the flags do not set" if modes or weight is not None else ""
        cluster.notify(f"the webhook's settings could not be read; assuming the defaults{rest}")
    return replace(
        settings,
        modes={**settings.modes, **modes},
        default_weight_nanos=settings.default_weight_nanos if weight is None else weight,
    )
