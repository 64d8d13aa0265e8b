"""Values for shell completion that need the cluster, or the rest of the plugin."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.references import kind_named
from kubectl_raykueue.cli.sorting import SORT_KEYS
from raykueue.client.flags import ConnectionFlags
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
    "node": [resources.NODES],
    "flavor": [resources.FLAVORS],
    "reference": list(resources.QUEUEABLE),
}


def suggestions(subject: str, values: dict[str, Any], partial: str) -> list[str]:
    """Return values for `subject`, the flag or argument that is being completed."""
    flags = ConnectionFlags.taken_from(values)
    if subject in ("context", "cluster", "user"):
        return _entry_names(flags.kubeconfig_files, subject)
    if subject not in _LISTED:
        return _FIXED.get(subject, [])
    flags = replace(flags, request_timeout=flags.request_timeout or _PATIENCE_SECONDS)
    source = ClusterOptions(connection=flags, snapshot=values["snapshot"]).source()
    namespace = flags.namespace or source.namespace
    state = source.state(lambda _: (Read(resource, namespace) for resource in _LISTED[subject]))
    every = (item for resource in _LISTED[subject] for item in state.objects(resource).items())
    objects = [
        obj for (where, _), obj in every if where in ("", namespace) and not has_ray_parent(obj)
    ]
    typed_kind, slash, _ = partial.partition("/")
    if subject == "reference" and (slash or values["reference"]):
        kind = kind_named(typed_kind if slash else values["reference"][0])
        prefix = f"{typed_kind}/" if slash else ""
        return [prefix + name_of(obj) for obj in objects if kind_of(obj) == kind]
    names = list(map(name_of, objects))
    if subject == "reference" and partial:
        names += (f"{kind_of(obj).lower()}/{name_of(obj)}" for obj in objects)
    return names


def _entry_names(files: Iterable[Path], section: str) -> list[str]:
    entries = []
    for file in files:
        with suppress(OSError, ValueError, yaml.YAMLError):
            entries += list_at(yaml.safe_load(file.read_bytes()), f"{section}s")
    return [text_at(entry, "name") for entry in entries]
