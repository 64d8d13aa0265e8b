"""What KubeRay refuses in the spec of a cluster, whichever kind holds it."""

import re
from collections.abc import Iterable, Iterator

from raykueue.k8s.faults import (
    Code,
    Fault,
    conflict,
    duplicate,
    forbidden,
    gated,
    needs,
    out_of_range,
    required,
)
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    annotation,
    dig,
    int_at,
    kind_of,
    list_at,
    map_at,
    paths_in,
    text_at,
)
from raykueue.k8s.selectors import DNS_1123_LABEL, label_faults
from raykueue.ray.footprint import autoscales
from raykueue.ray.kinds import cluster_spec, group_paths, head_path, ray_kind, worker_paths
from raykueue.ray.proxy import TOKEN_LOGIN_SINCE
from raykueue.text import shown

_AUTOSCALER_V2 = "RAY_enable_autoscaler_v2"
_FAULT_TOLERANCE = "gcsFaultToleranceOptions"
_TLS_VARIABLES = ("RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
_COLLECTOR_VARIABLES = (
    "POD_IP",
    "FQ_RAY_IP",
    "RAY_CLUSTER_NAME",
    "RAY_CLUSTER_NAMESPACE",
    "RAY_ROLE",
    "OWNER_KIND",
    "OWNER_NAME",
    "EVENTS_PORT",
)
# What each storage backend of the history collector needs. One of each inner list will do.
_BACKEND_VARIABLES = {
    "GCS": [["GCS_BUCKET"]],
    "S3": [["S3_REGION"]],
    "ALIYUNOSS": [["OSS_BUCKET"], ["OSS_ENDPOINT"], ["OSS_REGION"]],
    "AZUREBLOB": [["AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_URL"]],
    "AZUREBLOB connection_string": [["AZURE_STORAGE_CONNECTION_STRING"]],
    "AZUREBLOB workload_identity": [["AZURE_STORAGE_ACCOUNT_URL"]],
    "AZUREBLOB default": [["AZURE_STORAGE_ACCOUNT_URL"]],
}


def validate_cluster_spec(obj: Obj) -> Iterator[Fault]:
    at = ray_kind(obj).cluster
    spec = cluster_spec(obj)
    yield from (*_group_faults(obj), *_worker_faults(obj), *_autoscaler_faults(obj, at))
    yield from _fault_tolerance_faults(obj, at)
    for field, faults, gate in (
        ("authOptions", _login_faults, None),
        ("networkPolicy", _network_faults, "RayClusterNetworkPolicy"),
        ("tlsOptions", _tls_faults, "RayClusterMTLS"),
        ("historyServerOptions", _collector_faults, "RayClusterHistoryServer"),
    ):
        if spec.get(field) is not None:
            yield from faults(obj, (*at, field))
            if gate:
                yield gated((*at, field), gate)


def _set_by_kuberay(path: FieldPath) -> Fault:
    return forbidden(path, "remove it; KubeRay sets that itself")


def _ray_container(group: FieldPath) -> FieldPath:
    return *group, "template", "spec", "containers", 0


def _named(obj: Obj, at: FieldPath, names: Iterable[str], key: str = "name") -> list[FieldPath]:
    return [path for path in paths_in(obj, at) if text_at(obj, *path, key) in names]


def _variables(obj: Obj, container: FieldPath, *names: str) -> list[FieldPath]:
    return _named(obj, (*container, "env"), names)


def _mounts(obj: Obj, container: FieldPath, name: str, folder: str) -> list[FieldPath]:
    at = *container, "volumeMounts"
    return _named(obj, at, [name]) + _named(obj, at, [folder], "mountPath")


def _version_faults(obj: Obj, path: FieldPath, least: str) -> Iterator[Fault]:
    def numbers(text: str) -> list[int]:
        match = re.match(r"\s*v?([0-9]{1,9}(\.[0-9]{1,9}){1,3})", text)
        return [*map(int, match[1].split(".")), 0] if match else []

    if numbers(version := text_at(cluster_spec(obj), "rayVersion")) < numbers(least)[:3]:
        given = f"is {shown(version)}" if version else "is not set"
        message = f"it needs rayVersion {least} or later, and that {given}"
        yield Fault(path, message, code=Code.NEEDS, subject=f"rayVersion {least}")


def _group_faults(obj: Obj) -> Iterator[Fault]:
    for group in group_paths(obj):
        containers = _ray_container(group)[:-1]
        flags = map_at(obj, *group, "rayStartParams")
        if not list_at(obj, *containers):
            yield required(containers, "add a container")
        if "labels" in flags:
            yield forbidden(
                (*group, "rayStartParams", "labels"), "move it to the group's own labels"
            )
        if map_at(obj, *group, "resources") and any(
            map(flags.get, ("num-cpus", "num-gpus", "memory", "resources"))
        ):
            yield forbidden(
                (*group, "resources"), "set resources here or in rayStartParams, not both"
            )
        yield from label_faults(obj, (*group, "labels"))


def _worker_faults(obj: Obj) -> Iterator[Fault]:
    names = set()
    for group in worker_paths(obj):
        name = text_at(obj, *group, "groupName")
        least = int_at(obj, *group, "minReplicas")
        most = int_at(obj, *group, "maxReplicas", default=2**31 - 1)
        for field in ("minReplicas", "maxReplicas", "replicas", "idleTimeoutSeconds"):
            if (value := int_at(obj, *group, field)) < 0:
                yield out_of_range((*group, field), f"raise it from {value} to 0 or more")
        if not name:
            yield required((*group, "groupName"), "give the group a name")
        if name and name in names:
            yield duplicate((*group, "groupName"), f'rename it; another group is called "{name}"')
        if least > most >= 0:
            yield out_of_range(
                (*group, "minReplicas"), f"lower it from {least} to maxReplicas, {most}"
            )
        if dig(obj, *group, "suspend") is True and autoscales(obj):
            yield forbidden(
                (*group, "suspend"), "remove it; an autoscaled group cannot be suspended"
            )
        names.add(name)


def _autoscaler_faults(obj: Obj, cluster: FieldPath) -> Iterator[Fault]:
    options = *cluster, "autoscalerOptions"
    version = dig(obj, *options, "version")
    variables = _variables(obj, _ray_container(head_path(obj)), _AUTOSCALER_V2)
    turned_on = [path for path in variables if dig(obj, *path, "value") in ("1", "true")]
    if not autoscales(obj):
        yield from (needs(path, "enableInTreeAutoscaling: true") for path in turned_on)
    elif version:
        yield from (conflict(path, "autoscalerOptions.version") for path in variables)
    if version == "v2" and autoscales(obj):
        for group in group_paths(obj):
            restart_policy = *group, "template", "spec", "restartPolicy"
            if text_at(obj, *restart_policy) not in ("", "Never"):
                yield Fault(restart_policy, "make it Never with the autoscaler v2")
    for group in worker_paths(obj):
        has_priority = int_at(obj, *group, "priority")
        if has_priority:
            yield from _version_faults(obj, (*group, "priority"), "2.56.0")
        if version == "v2" or turned_on:
            continue
        if has_priority:
            yield needs((*group, "priority"), "autoscalerOptions.version: v2")
        if dig(obj, *group, "idleTimeoutSeconds") is not None:
            yield needs((*group, "idleTimeoutSeconds"), "autoscalerOptions.version: v2")
    if int_at(obj, *options, "idleTimeoutSeconds") < 0:
        yield out_of_range((*options, "idleTimeoutSeconds"), "make it 0 or more")
    yield from map(_set_by_kuberay, _variables(obj, options, "KUBERAY_GEN_AUTOSCALER_START_CMD"))


def _fault_tolerance_faults(obj: Obj, cluster: FieldPath) -> Iterator[Fault]:
    at = (*cluster, _FAULT_TOLERANCE)
    head = _ray_container(head_path(obj))
    flags = *head_path(obj), "rayStartParams"
    # A RayCronJob's runs get none of its annotations.
    notes = {} if kind_of(obj) == "RayCronJob" else obj

    def superseded(flag: str, variable: str, field: str) -> list[Fault]:
        paths = _variables(obj, head, variable)
        if dig(obj, *flags, flag):
            paths.append((*flags, flag))
        return [forbidden(path, f"move it to {_FAULT_TOLERANCE}.{field}") for path in paths]

    yield from superseded("redis-username", "REDIS_USERNAME", "redisUsername")
    has_options = dig(obj, *at) is not None
    if has_options or annotation(notes, "ray.io/ft-enabled").lower() != "true":
        yield from superseded("", "RAY_REDIS_ADDRESS", "redisAddress")
    if not has_options:
        return
    yield from superseded("redis-password", "REDIS_PASSWORD", "redisPassword")
    for key in ("ray.io/ft-enabled", "ray.io/external-storage-namespace"):
        if annotation(notes, key):
            yield conflict(("metadata", "annotations", key), _FAULT_TOLERANCE)
    if dig(obj, *at, "backend") == "rocksdb":
        yield from _rocksdb_faults(obj, at, head)
    elif dig(obj, *at, "storage") is not None:
        yield needs((*at, "storage"), "backend: rocksdb")


def _rocksdb_faults(obj: Obj, at: FieldPath, head: FieldPath) -> Iterator[Fault]:
    yield gated((*at, "backend"), "GCSFaultToleranceEmbeddedStorage")
    for field in ("redisAddress", "redisUsername", "redisPassword", "externalStorageNamespace"):
        if dig(obj, *at, field) not in (None, ""):
            yield conflict((*at, field), "backend: rocksdb")
    storage = map_at(obj, *at, "storage")
    for field in ("size", "storageClassName", "accessModes"):
        if storage.get("claimName") and storage.get(field) not in (None, []):
            yield conflict((*at, "storage", field), "claimName")
    own = _variables(obj, head, "RAY_gcs_storage", "RAY_gcs_storage_path")
    own += _mounts(obj, head, "gcs-storage", "/data/gcs")
    own += _named(obj, (*head_path(obj), "template", "spec", "volumes"), ["gcs-storage"])
    yield from map(_set_by_kuberay, own)


def _login_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    has_token = dig(obj, *at, "mode") == "token"
    if has_token:
        yield from _version_faults(obj, (*at, "mode"), TOKEN_LOGIN_SINCE)
    kubernetes_login = *at, "enableK8sTokenAuth"
    if dig(obj, *kubernetes_login) is not True:
        return
    if has_token:
        yield from _version_faults(obj, kubernetes_login, "2.55.0")
    else:
        yield needs(kubernetes_login, "mode: token")
    if text_at(obj, *at, "secretName"):
        yield conflict((*at, "secretName"), "enableK8sTokenAuth")


def _network_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    mode = text_at(obj, *at, "mode")
    own = list(paths_in(obj, (*at, "workerGroups")))
    open_side = {"DenyAllEgress": "ingressRules", "DenyAllIngress": "egressRules"}.get(mode)
    for path in [(*at, "head"), (*at, "worker"), *own]:
        if open_side and list_at(obj, *path, open_side):
            yield forbidden((*path, open_side), f"remove them; {mode} leaves that direction open")
    names = {text_at(obj, *path, "groupName"): path for path in worker_paths(obj)}
    for name, group in names.items():
        if not DNS_1123_LABEL.fullmatch(name):
            message = "with a networkPolicy, use only lower-case letters, digits and dashes"
            yield Fault((*group, "groupName"), message)
    for path in own:
        if (name := text_at(obj, *path, "groupName")) not in names:
            yield Fault((*path, "groupName"), f"there is no worker group {shown(name)}")


def _tls_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    if dig(obj, *at, "enabled") is not True:
        return
    autoscaler = *ray_kind(obj).cluster, "autoscalerOptions"
    for container in (*map(_ray_container, group_paths(obj)), autoscaler):
        yield from map(_set_by_kuberay, _variables(obj, container, *_TLS_VARIABLES))
        yield from map(_set_by_kuberay, _mounts(obj, container, "ray-tls", "/etc/ray/tls"))


def _collector_faults(obj: Obj, history: FieldPath) -> Iterator[Fault]:
    at = *history, "collectorOptions"
    if not text_at(obj, *at, "image"):
        yield required((*at, "image"), "add it")
    own = _variables(obj, at, *_COLLECTOR_VARIABLES)
    for group in group_paths(obj):
        own += _named(obj, _ray_container(group)[:-1], ["ray-history-collector"])
    yield from map(_set_by_kuberay, own)
    env = {text_at(variable, "name"): variable for variable in list_at(obj, *at, "env")}
    if not (backend := text_at(env, "STORAGE_BACKEND", "value").upper()):
        yield required((*at, "env"), "add STORAGE_BACKEND, with a literal value")
    login = text_at(env, "AZURE_STORAGE_AUTH_MODE", "value").strip().lower()
    for_any_login = _BACKEND_VARIABLES.get(backend, [])
    for names in _BACKEND_VARIABLES.get(f"{backend} {login}", for_any_login):
        if not any(dig(env, name, "value") or dig(env, name, "valueFrom") for name in names):
            yield required(
                (*at, "env"), f"add {' or '.join(names)}, which the backend {backend} needs"
            )
