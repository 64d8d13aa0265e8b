"""This module says what KubeRay refuses in the spec of a cluster, whichever kind holds it."""

import re
from collections.abc import Iterable, Iterator

from raykueue.k8s.faults import Fault, faults_where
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

_GATED_FIELDS = {
    "networkPolicy": "RayClusterNetworkPolicy",
    "tlsOptions": "RayClusterMTLS",
    "historyServerOptions": "RayClusterHistoryServer",
}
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
# What each storage backend of the history collector needs. `A or B` is either.
_BACKEND_VARIABLES = {
    "GCS": ["GCS_BUCKET"],
    "S3": ["S3_REGION"],
    "ALIYUNOSS": ["OSS_BUCKET", "OSS_ENDPOINT", "OSS_REGION"],
    "AZUREBLOB": ["AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT_URL"],
    "AZUREBLOB connection_string": ["AZURE_STORAGE_CONNECTION_STRING"],
    "AZUREBLOB workload_identity": ["AZURE_STORAGE_ACCOUNT_URL"],
    "AZUREBLOB default": ["AZURE_STORAGE_ACCOUNT_URL"],
}
_SET_BY_KUBERAY = "remove it; KubeRay sets that itself"


def validate_cluster_spec(obj: Obj) -> Iterator[Fault]:
    at = ray_kind(obj).cluster
    spec = cluster_spec(obj)
    yield from (*_group_faults(obj), *_worker_faults(obj), *_autoscaler_faults(obj, at))
    yield from _fault_tolerance_faults(obj, at)
    for field, faults in (
        ("authOptions", _login_faults),
        ("networkPolicy", _network_faults),
        ("tlsOptions", _tls_faults),
        ("historyServerOptions", _collector_faults),
    ):
        if spec.get(field) is not None:
            yield from faults(obj, (*at, field))
            if field in _GATED_FIELDS:
                yield _gated((*at, field), _GATED_FIELDS[field])


def _gated(path: FieldPath, gate: str) -> Fault:
    message = f"needs KubeRay's feature gate {gate}, which is off by default"
    return Fault(path, message, certain=False)


def _ray_container(group: FieldPath) -> FieldPath:
    return *group, "template", "spec", "containers", 0


def _named(obj: Obj, at: FieldPath, names: Iterable[str], key: str = "name") -> list[FieldPath]:
    return [path for path in paths_in(obj, at) if text_at(obj, *path, key) in names]


def _variables(obj: Obj, container: FieldPath, *names: str) -> list[FieldPath]:
    return _named(obj, (*container, "env"), names)


def _mounts(obj: Obj, container: FieldPath, name: str, folder: str) -> list[FieldPath]:
    at = *container, "volumeMounts"
    return _named(obj, at, [name]) + _named(obj, at, [folder], "mountPath")


def _faults_at(paths: Iterable[FieldPath], message: str) -> list[Fault]:
    return [Fault(path, message) for path in paths]


def _version_faults(obj: Obj, path: FieldPath, least: str) -> Iterator[Fault]:
    def numbers(text: str) -> list[int]:
        found = re.match(r"\s*v?([0-9]{1,9}(\.[0-9]{1,9}){1,3})", text)
        return [*map(int, found[1].split(".")), 0] if found else []

    if numbers(version := text_at(cluster_spec(obj), "rayVersion")) < numbers(least)[:3]:
        given = f"is {shown(version)}" if version else "is not set"
        yield Fault(path, f"it needs rayVersion {least} or later, and that {given}")


def _group_faults(obj: Obj) -> Iterator[Fault]:
    for group in group_paths(obj):
        containers = _ray_container(group)[:-1]
        flags = map_at(obj, *group, "rayStartParams")
        if not list_at(obj, *containers):
            yield Fault(containers, "add a container")
        if "labels" in flags:
            yield Fault((*group, "rayStartParams", "labels"), "move it to the group's own labels")
        if map_at(obj, *group, "resources") and any(
            map(flags.get, ("num-cpus", "num-gpus", "memory", "resources"))
        ):
            yield Fault((*group, "resources"), "set resources here or in rayStartParams, not both")
        yield from label_faults(obj, (*group, "labels"))


def _worker_faults(obj: Obj) -> Iterator[Fault]:
    names = set()
    for group in worker_paths(obj):
        name = text_at(obj, *group, "groupName")
        least = int_at(obj, *group, "minReplicas")
        most = int_at(obj, *group, "maxReplicas", default=2**31 - 1)
        for field in ("minReplicas", "maxReplicas", "replicas", "idleTimeoutSeconds"):
            if (value := int_at(obj, *group, field)) < 0:
                yield Fault((*group, field), f"raise it from {value} to 0 or more")
        yield from faults_where(
            group,
            (not name, "groupName", "give the group a name"),
            (name and name in names, "groupName", f'rename it; another group is called "{name}"'),
            (least > most >= 0, "minReplicas", f"lower it from {least} to maxReplicas, {most}"),
            (
                dig(obj, *group, "suspend") is True and autoscales(obj),
                "suspend",
                "remove it; an autoscaled group cannot be suspended",
            ),
        )
        names.add(name)


def _autoscaler_faults(obj: Obj, cluster: FieldPath) -> Iterator[Fault]:
    options = *cluster, "autoscalerOptions"
    version = dig(obj, *options, "version")
    variables = _variables(obj, _ray_container(head_path(obj)), _AUTOSCALER_V2)
    turned_on = [path for path in variables if dig(obj, *path, "value") in ("1", "true")]
    if not autoscales(obj):
        yield from _faults_at(turned_on, "it needs enableInTreeAutoscaling: true")
    elif version:
        yield from _faults_at(variables, "remove it, as autoscalerOptions.version is set")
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
            yield Fault((*group, "priority"), "it needs autoscalerOptions.version: v2")
        if dig(obj, *group, "idleTimeoutSeconds") is not None:
            yield Fault((*group, "idleTimeoutSeconds"), "it needs autoscalerOptions.version: v2")
    if int_at(obj, *options, "idleTimeoutSeconds") < 0:
        yield Fault((*options, "idleTimeoutSeconds"), "make it 0 or more")
    yield from _faults_at(
        _variables(obj, options, "KUBERAY_GEN_AUTOSCALER_START_CMD"), _SET_BY_KUBERAY
    )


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
        return _faults_at(paths, f"move it to {_FAULT_TOLERANCE}.{field}")

    yield from superseded("redis-username", "REDIS_USERNAME", "redisUsername")
    if dig(obj, *at) is None:
        if annotation(notes, "ray.io/ft-enabled").lower() != "true":
            yield from superseded("", "RAY_REDIS_ADDRESS", "redisAddress")
        return
    yield from superseded("", "RAY_REDIS_ADDRESS", "redisAddress")
    yield from superseded("redis-password", "REDIS_PASSWORD", "redisPassword")
    for key in ("ray.io/ft-enabled", "ray.io/external-storage-namespace"):
        if annotation(notes, key):
            yield Fault(
                ("metadata", "annotations", key), f"remove it, as {_FAULT_TOLERANCE} is set"
            )
    if dig(obj, *at, "backend") == "rocksdb":
        yield from _rocksdb_faults(obj, at, head)
    elif dig(obj, *at, "storage") is not None:
        yield Fault((*at, "storage"), "it needs backend: rocksdb")


def _rocksdb_faults(obj: Obj, at: FieldPath, head: FieldPath) -> Iterator[Fault]:
    yield _gated((*at, "backend"), "GCSFaultToleranceEmbeddedStorage")
    for field in ("redisAddress", "redisUsername", "redisPassword", "externalStorageNamespace"):
        if dig(obj, *at, field) not in (None, ""):
            yield Fault((*at, field), "cannot be used with backend: rocksdb")
    storage = map_at(obj, *at, "storage")
    for field in ("size", "storageClassName", "accessModes"):
        if storage.get("claimName") and storage.get(field) not in (None, []):
            yield Fault((*at, "storage", field), "cannot be used with claimName")
    own = _variables(obj, head, "RAY_gcs_storage", "RAY_gcs_storage_path")
    own += _mounts(obj, head, "gcs-storage", "/data/gcs")
    yield from _faults_at(
        own + _named(obj, (*head[:-2], "volumes"), ["gcs-storage"]), _SET_BY_KUBERAY
    )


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
        yield Fault(kubernetes_login, "it needs mode: token")
    if text_at(obj, *at, "secretName"):
        yield Fault((*at, "secretName"), "cannot be used with enableK8sTokenAuth")


def _network_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    mode = text_at(obj, *at, "mode")
    own = list(paths_in(obj, (*at, "workerGroups")))
    open_side = {"DenyAllEgress": "ingressRules", "DenyAllIngress": "egressRules"}.get(mode)
    for path in [(*at, "head"), (*at, "worker"), *own]:
        if open_side and list_at(obj, *path, open_side):
            yield Fault((*path, open_side), f"remove them; {mode} leaves that direction open")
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
        yield from _faults_at(_variables(obj, container, *_TLS_VARIABLES), _SET_BY_KUBERAY)
        yield from _faults_at(_mounts(obj, container, "ray-tls", "/etc/ray/tls"), _SET_BY_KUBERAY)


def _collector_faults(obj: Obj, history: FieldPath) -> Iterator[Fault]:
    at = *history, "collectorOptions"
    if not text_at(obj, *at, "image"):
        yield Fault((*at, "image"), "add it")
    own = _variables(obj, at, *_COLLECTOR_VARIABLES)
    for group in group_paths(obj):
        own += _named(obj, _ray_container(group)[:-1], ["ray-history-collector"])
    yield from _faults_at(own, _SET_BY_KUBERAY)
    env = {text_at(variable, "name"): variable for variable in list_at(obj, *at, "env")}
    if not (backend := text_at(env, "STORAGE_BACKEND", "value").upper()):
        yield Fault((*at, "env"), "add STORAGE_BACKEND, with a literal value")
    login = text_at(env, "AZURE_STORAGE_AUTH_MODE", "value").strip().lower()
    for_any_login = _BACKEND_VARIABLES.get(backend, [])
    for needed in _BACKEND_VARIABLES.get(f"{backend} {login}", for_any_login):
        names = needed.split(" or ")
        if not any(dig(env, name, "value") or dig(env, name, "valueFrom") for name in names):
            yield Fault((*at, "env"), f"add {needed}, which the backend {backend} needs")
