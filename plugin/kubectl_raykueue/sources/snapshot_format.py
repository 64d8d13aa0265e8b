"""The header of a snapshot, and writing one that can be attached to a ticket."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from kubectl_raykueue.sources.documents import BrokenFile
from raykueue import installation, resources
from raykueue.kueue.cohorts import is_cohort_member
from raykueue.objects import (
    Obj,
    dig,
    list_at,
    map_at,
    name_of,
    namespaced_name,
    text_at,
    time_at,
    uid_of,
)
from raykueue.ray.pods import takes_room
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import joined_work
from raykueue.text import timestamp

FORMAT = 1
_HEADER = "raykueue"
# What says how a container runs, and so may hold a secret. No answer rests on these.
_PRIVATE = frozenset(
    [
        "env",
        "envFrom",
        "args",
        "command",
        "entrypoint",
        "runtimeEnvYAML",
        "serveConfigV2",
        "redisPassword",
        "redisUsername",
        "httpHeaders",
        "managedFields",
    ]
)
# Their keys are people's own words, such as `env`.
_LABEL_MAPS = frozenset(("labels", "matchLabels", "nodeSelector", "nodeLabels", "selector", "data"))
# Other annotations can hold a copy of the whole object.
_ANNOTATIONS = ("kueue.x-k8s.io/", "ray.io/", "raykueue.io/", "route.openshift.io/")


@dataclass
class Header:
    captured_at: datetime | None = None
    # Those that were read everywhere.
    kinds: set[str] = field(default_factory=set)
    # Those that were not, with the namespaces in which they were.
    partial: dict[str, set[str]] = field(default_factory=dict)
    versions: dict[str, tuple[str, ...]] = field(default_factory=dict)


def read_header(file: str, lists: Iterable[Obj]) -> Header:
    """Lists that follow one another add up."""
    header = Header()
    for raw in (each[_HEADER] for each in lists if _HEADER in each):
        if (number := dig(raw, "format")) not in (FORMAT, str(FORMAT)):
            raise BrokenFile(
                file, None, f"its format is {number!r:.40}, and this raykueue reads {FORMAT}"
            )
        captured_at = time_at(raw, "capturedAt")
        if raw.get("capturedAt") and not captured_at:
            raise BrokenFile(
                file, None, f"raykueue.capturedAt: {raw['capturedAt']!r:.40} is not a time"
            )
        if not isinstance(raw.get("kinds"), list | None):
            raise BrokenFile(file, None, "raykueue.kinds: it must be a list")
        header.captured_at = max(filter(None, [captured_at, header.captured_at]), default=None)
        header.kinds.update(map(str, list_at(raw, "kinds")))
        for kind in map_at(raw, "partial"):
            header.partial.setdefault(kind, set()).update(map(str, list_at(raw, "partial", kind)))
        for kind in map_at(raw, "versions"):
            header.versions[kind] = tuple(map(str, list_at(raw, "versions", kind)))
    return header


def snapshot_of(state: ClusterState) -> Obj:
    header: Obj = {"format": FORMAT, "capturedAt": timestamp(state.taken_at)}
    header |= {"kinds": [], "partial": {}, "versions": {}}
    items: list[Obj] = []
    chains = map(Chains(state).of, joined_work(state, None))
    ray_parts = {uid_of(obj) for each in chains for obj in (*each.links, *each.pods)}
    for resource in sorted({read.resource for read in state.listings}):
        reads = {
            read: each
            for read, each in state.listings.items()
            if read.resource == resource and not read.discovery
        }
        seen = {read.namespace for read, each in reads.items() if not (each.hidden or read.name)}
        if None in seen or not (seen or state.hidden(resource)):
            header["kinds"].append(resource.kind)
        else:
            header["partial"][resource.kind] = sorted(filter(None, seen))
        if (versions := state.versions(resource)) is not None and not resource.built_in:
            header["versions"][resource.kind] = versions
        objects = state.objects(resource)
        items += filter(
            None, (_shareable(state, ray_parts, objects[key]) for key in sorted(objects))
        )
    return {"apiVersion": "v1", "kind": "List", _HEADER: header, "items": items}


def _shareable(state: ClusterState, ray_parts: set[str], obj: Obj) -> Obj | None:
    kueue, about = state.kueue, map_at(obj, "involvedObject")
    if resources.PODS.holds(obj) and uid_of(obj) not in ray_parts:
        return _room_taken(obj) if state.sees(resources.NODES) else None
    if about and about.get("kind") != "Workload" and about.get("uid") not in ray_parts:
        return None
    if resources.NODES.holds(obj):
        status = map_at(obj, "status")
        obj = obj | {"status": {key: status.get(key) for key in ("allocatable", "conditions")}}
    if (
        resources.CONFIG_MAPS.holds(obj)
        and name_of(obj) != installation.SETTINGS_CONFIG_MAP
        and namespaced_name(obj) != kueue.config_map
    ):
        return None
    trimmed: Obj = _trimmed(obj)
    if resources.DEPLOYMENTS.holds(obj):
        if obj is not kueue.deployment:
            return None
        # Of Kueue's own arguments, the gates change answers.
        gates = ",".join(f"{gate}={str(on).lower()}" for gate, on in kueue.features.gates.items())
        for container in (
            list_at(trimmed, "spec", "template", "spec", "containers") if gates else ()
        ):
            container["args"] = [f"--feature-gates={gates}"]
    elif resources.ROUTES.holds(obj) and map_at(obj, "spec", "tls"):
        trimmed["spec"]["tls"] = {"termination": text_at(obj, "spec", "tls", "termination")}
    # What was last applied to these decides what the next apply does to a weight.
    return trimmed | {"metadata": _trimmed(obj["metadata"], all_annotations=is_cohort_member(obj))}


def _room_taken(pod: Obj) -> Obj | None:
    """Of another's pod, only whose it is and how much of its node it takes."""
    if not takes_room(pod):
        return None
    metadata = map_at(pod, "metadata")
    kept: Obj = {
        key: metadata[key]
        for key in ("namespace", "name", "uid", "ownerReferences")
        if key in metadata
    }
    for part in ("labels", "annotations"):
        kept[part] = {k: v for k, v in map_at(metadata, part).items() if k.startswith(_ANNOTATIONS)}
    spec: Obj = {key: pod["spec"][key] for key in ("overhead", "resources") if key in pod["spec"]}
    for part in ("containers", "initContainers"):
        spec[part] = [
            {key: each[key] for key in ("resources", "restartPolicy") if key in each}
            for each in list_at(pod, "spec", part)
        ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": kept,
        "spec": spec | {"nodeName": text_at(pod, "spec", "nodeName")},
        "status": {"phase": text_at(pod, "status", "phase")},
    }


def _trimmed(value: Any, all_annotations: bool = False) -> Any:
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        key: item if key in _LABEL_MAPS else _trimmed(item)
        for key, item in value.items()
        if key not in _PRIVATE
    }
    if not all_annotations and (notes := map_at(value, "annotations")):
        kept["annotations"] = {key: notes[key] for key in notes if key.startswith(_ANNOTATIONS)}
    # They are the arguments of `ray start`. Two of them change answers.
    if flags := map_at(value, "rayStartParams"):
        kept["rayStartParams"] = {
            key: flags[key] for key in flags if key in ("dashboard-port", "labels")
        }
    return kept
