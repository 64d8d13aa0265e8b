"""These values for shell completion take a look at the cluster, or at the rest of the plugin."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from kubectl_raykueue.cli.flags import take_connection
from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.references import kind_named
from kubectl_raykueue.cli.sorting import SORT_KEYS
from raykueue.k8s import resources
from raykueue.k8s.objects import kind_of, list_at, name_of, text_at
from raykueue.kueue.workloads import State
from raykueue.ray.kinds import has_ray_parent
from raykueue.rules.settings import DEFAULT_MODES, MODES
from raykueue.state.listings import Read

_PATIENCE_SECONDS = 3
_FIXED = {
    "state": [str(state) for state in State],
    "sort_by": list(SORT_KEYS),
    "mode": [f"{rule}={mode}" for rule in DEFAULT_MODES for mode in MODES],
}
_LISTED = {
    "namespace": [resources.NAMESPACES],
    "queue": [resources.LOCAL_QUEUES, resources.CLUSTER_QUEUES],
    "name": [resources.COHORTS, resources.CLUSTER_QUEUES],
    "flavor": [resources.FLAVORS],
    "reference": list(resources.QUEUEABLE),
}


def suggestions(subject: str, values: dict[str, Any], partial: str) -> list[str]:
    """`subject` is the name of the flag or argument being completed."""
    flags = take_connection(values)
    if subject in ("context", "cluster", "user"):
        return _entry_names(flags.kubeconfig_files, subject)
    if subject not in _LISTED:
        return _FIXED.get(subject, [])
    flags = replace(flags, request_timeout=flags.request_timeout or _PATIENCE_SECONDS)
    source = ClusterOptions(connection=flags, snapshot=values["snapshot"]).source()
    namespace = flags.namespace or source.namespace
    state = source.state(lambda _: (Read(resource, namespace) for resource in _LISTED[subject]))
    every = (item for resource in _LISTED[subject] for item in state.objects(resource).items())
    found = [obj for (where, _), obj in every if where in ("", namespace)]
    if subject != "reference":
        return [name_of(obj) for obj in found]
    found = [obj for obj in found if not has_ray_parent(obj)]
    typed_kind, slash, _ = partial.partition("/")
    if slash:
        kind = kind_named(typed_kind)
        return [f"{typed_kind}/{name_of(obj)}" for obj in found if kind_of(obj) == kind]
    if values["reference"]:
        return [name_of(obj) for obj in found if kind_of(obj) == kind_named(values["reference"][0])]
    with_kinds = [f"{kind_of(obj).lower()}/{name_of(obj)}" for obj in found] if partial else []
    return [name_of(obj) for obj in found] + with_kinds


def _entry_names(files: Iterable[Path], section: str) -> list[str]:
    entries = []
    for file in files:
        with suppress(OSError, ValueError, yaml.YAMLError):
            entries += list_at(yaml.safe_load(file.read_bytes()), f"{section}s")
    return [text_at(entry, "name") for entry in entries]
