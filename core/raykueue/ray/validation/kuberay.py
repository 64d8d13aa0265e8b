"""What the KubeRay operator refuses (`controllers/ray/utils/validation.go`).

It does so after the object is stored, and so after Kueue has given it quota.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import yaml

from raykueue.k8s.durations import parse_duration
from raykueue.k8s.faults import (
    Fault,
    conflict,
    duplicate,
    forbidden,
    gated,
    needs,
    none_of,
    out_of_range,
    required,
)
from raykueue.k8s.objects import (
    FACTS,
    FieldPath,
    Obj,
    annotation,
    dig,
    dotted,
    int_at,
    kind_of,
    label,
    map_at,
    name_of,
    paths_in,
    text_at,
)
from raykueue.k8s.selectors import DNS_1035_LABEL
from raykueue.ray.footprint import autoscales, submission_mode
from raykueue.ray.kinds import head_path, ray_kind
from raykueue.ray.pods import ORIGIN_LABEL
from raykueue.ray.validation.cluster import validate_cluster_spec
from raykueue.ray.validation.schedules import schedule_faults
from raykueue.text import shown

GENERATED_SUFFIX_LENGTH = 5

_OPERATORS = ("ray.io/kuberay-operator", "kueue.x-k8s.io/multikueue")
_INCREMENTAL = "NewClusterWithIncrementalUpgrade"
_UPGRADES = ("None", "NewCluster", _INCREMENTAL)
_TIMEOUT = "ray.io/initializing-timeout"
# From the least to the most that is deleted.
_DELETIONS = ("DeleteWorkers", "DeleteCluster", "DeleteSelf")
_LONGEST_RUNTIME_ENV = 2**16


class Refusal(NamedTuple):
    field: str
    fix: str


def first_refusal(obj: Obj) -> Refusal | None:
    """For an object that was trimmed, return what was found while it was whole."""
    if "refusal" in map_at(obj, FACTS):
        field, fix = (text_at(obj, FACTS, "refusal", key) for key in Refusal._fields)
        return Refusal(field, fix) if field else None
    for fault in validate_for_kuberay(obj):
        if fault.certain:
            return Refusal(dotted(fault.path), fault.message)
    return None


def validate_for_kuberay(obj: Obj) -> Iterator[Fault]:
    kind = ray_kind(obj)
    yield from _name_faults(obj)
    if kind.job:
        yield from (*_job_faults(obj, kind.job), *_deletion_faults(obj, kind.job))
    if dig(obj, *kind.cluster) is not None or not kind.job:
        yield from validate_cluster_spec(obj)
    for at in dict.fromkeys([kind.job or ("spec",), kind.cluster]):
        if (manager := dig(obj, *at, "managedBy")) not in (None, *_OPERATORS):
            yield none_of((*at, "managedBy"), manager, _OPERATORS)
    kubernetes_login = *kind.cluster, "authOptions", "enableK8sTokenAuth"
    if kind_of(obj) != "RayCluster" and dig(obj, *kubernetes_login) is True:
        yield forbidden(kubernetes_login, "only a RayCluster can use it")
    if kind_of(obj) == "RayService":
        yield from _service_faults(obj)
    elif kind_of(obj) == "RayCronJob":
        yield from schedule_faults(obj)
        yield gated(("kind",), "RayCronJob")
    elif label(obj, ORIGIN_LABEL) in ("RayJob", "RayService") and dig(
        obj, "spec", "upgradeStrategy", "type"
    ):
        yield forbidden(("spec", "upgradeStrategy"), "remove it from a cluster that has a parent")


def _name_faults(obj: Obj) -> Iterator[Fault]:
    path = ("metadata", "name")
    name = name_of(obj)
    if not name and (prefix := text_at(obj, "metadata", "generateName")):
        path = ("metadata", "generateName")
        name = prefix + "x" * GENERATED_SUFFIX_LENGTH
    longest = ray_kind(obj).longest_name
    if len(name) > longest:
        yield out_of_range(
            path, f"shorten the name from {len(name)} characters to at most {longest}"
        )
    elif not DNS_1035_LABEL.fullmatch(name):
        yield Fault(path, "use a name of lower-case letters, digits and dashes, first a letter")


def _job_faults(obj: Obj, at: FieldPath) -> Iterator[Fault]:
    job = map_at(obj, *at)
    mode = submission_mode(obj)
    selector = map_at(job, "clusterSelector")
    shuts_down = job.get("shutdownAfterJobFinishes") is True
    suspended = job.get("suspend") is True
    retries = int_at(job, "backoffLimit") > 0
    is_sidecar = mode == "SidecarMode"
    if suspended and not shuts_down:
        yield needs((*at, "suspend"), "shutdownAfterJobFinishes: true")
    if suspended and selector:
        yield conflict((*at, "suspend"), "clusterSelector")
    if int_at(job, "ttlSecondsAfterFinished") > 0 and not shuts_down:
        yield needs((*at, "ttlSecondsAfterFinished"), "shutdownAfterJobFinishes: true")
    if not selector and job.get("rayClusterSpec") is None:
        yield required((*at, "rayClusterSpec"), "add it, or a clusterSelector")
    if selector and not text_at(selector, "ray.io/cluster"):
        yield required((*at, "clusterSelector"), "name the cluster under the key ray.io/cluster")
    if selector and is_sidecar:
        yield conflict((*at, "clusterSelector"), "submissionMode: SidecarMode")
    if selector and retries:
        yield conflict((*at, "backoffLimit"), "clusterSelector")
    if mode == "InteractiveMode" and retries:
        yield conflict((*at, "backoffLimit"), "submissionMode: InteractiveMode")
    if not _is_yaml_map(text_at(job, "runtimeEnvYAML")):
        yield Fault((*at, "runtimeEnvYAML"), "it is not a YAML map")
    for field in ("submitterPodTemplate", "submitterConfig"):
        if is_sidecar and job.get(field) is not None:
            yield conflict((*at, field), "submissionMode: SidecarMode")
    restarts = *head_path(obj), "template", "spec", "restartPolicy"
    if is_sidecar and text_at(obj, *restarts) not in ("", "Never"):
        yield Fault(restarts, "make it Never in SidecarMode")
    for field, least in (
        ("ttlSecondsAfterFinished", 0),
        ("backoffLimit", 0),
        ("activeDeadlineSeconds", 1),
        ("preRunningDeadlineSeconds", 1),
    ):
        if (value := int_at(job, field, default=least)) < least:
            yield out_of_range((*at, field), f"raise it from {value} to {least} or more")


def _is_yaml_map(text: str) -> bool:
    # It is only parsed, and nothing is built, as the webhook runs this on anyone's text.
    if len(text) > _LONGEST_RUNTIME_ENV:
        return True
    with suppress(yaml.YAMLError, ValueError):
        # The stream's start and the document's come before the first node.
        first = list(yaml.parse(text, yaml.CSafeLoader))[2:3]
        return all(
            isinstance(event, yaml.MappingStartEvent)
            or getattr(event, "value", None) in ("", "~", "null")
            for event in first
        )
    return False


def _deletion_faults(obj: Obj, job: FieldPath) -> Iterator[Fault]:
    at = *job, "deletionStrategy"
    if dig(obj, *at) is None:
        return
    rules = list(paths_in(obj, (*at, "deletionRules")))
    endings = [
        (*at, outcome)
        for outcome in ("onSuccess", "onFailure")
        if dig(obj, *at, outcome) is not None
    ]
    shuts_down = dig(obj, *job, "shutdownAfterJobFinishes") is True
    if rules and shuts_down:
        yield conflict(at, "shutdownAfterJobFinishes", "deletionRules")
    if len(endings) != (0 if rules else 2):
        yield Fault(at, "give it either deletionRules, or both onSuccess and onFailure")
    for path in (*endings, *rules):
        policy = text_at(obj, *path, "policy")
        if not policy:
            yield required((*path, "policy"), "add it")
        if policy in ("DeleteWorkers", "DeleteCluster") and map_at(obj, *job, "clusterSelector"):
            yield conflict((*path, "policy"), "clusterSelector", policy)
        if policy == "DeleteWorkers" and autoscales(obj):
            yield conflict((*path, "policy"), "autoscaling", policy)
        if policy == "DeleteNone" and shuts_down and path in endings:
            yield conflict((*path, "policy"), "shutdownAfterJobFinishes", policy)
    yield from _rule_faults(obj, rules)


def _rule_faults(obj: Obj, rules: list[FieldPath]) -> Iterator[Fault]:
    ttls: dict[tuple[str, str], dict[str, FieldPath]] = {}
    for path in rules:
        when = map_at(obj, *path, "condition")
        policy = text_at(obj, *path, "policy")
        key = text_at(when, "jobStatus"), text_at(when, "jobDeploymentStatus")
        if all(key) or not any(key):
            yield Fault((*path, "condition"), "give it either jobStatus or jobDeploymentStatus")
        elif policy in ttls.setdefault(key, {}):
            yield duplicate(path, "another rule has the same policy and condition")
        else:
            ttls[key][policy] = (*path, "condition", "ttlSeconds")
    for by_policy in ttls.values():
        for less, more in pairwise(deletion for deletion in _DELETIONS if deletion in by_policy):
            if int_at(obj, *by_policy[more]) < int_at(obj, *by_policy[less]):
                yield out_of_range(by_policy[more], f"{more} cannot come sooner than {less}")


def _service_faults(obj: Obj) -> Iterator[Fault]:
    name = *head_path(obj), "headService", "metadata", "name"
    if text_at(obj, *name):
        yield forbidden(name, "remove it; a RayService names its own head Service")
    if (timeout := annotation(obj, _TIMEOUT)) and not parse_duration(timeout):
        message = f"{shown(timeout)} is not a duration above 0, such as 10m or 600"
        yield Fault(("metadata", "annotations", _TIMEOUT), message)
    if int_at(obj, *(delay := ("spec", "rayClusterDeletionDelaySeconds"))) < 0:
        yield out_of_range(delay, "make it 0 or more")
    at: FieldPath = "spec", "upgradeStrategy"
    if (kind := dig(obj, *at, "type")) not in (None, *_UPGRADES):
        yield none_of((*at, "type"), kind, _UPGRADES)
    if kind != _INCREMENTAL:
        return
    if not autoscales(obj):
        yield needs((*at, "type"), "enableInTreeAutoscaling: true")
    at = *at, "clusterUpgradeOptions"
    options = map_at(obj, *at)
    surge = int_at(options, "maxSurgePercent", default=100)
    if not 0 <= surge <= 100:
        yield out_of_range((*at, "maxSurgePercent"), f"{surge} is not from 0 to 100")
    if not 0 <= int_at(options, "stepSizePercent", default=-1) <= surge:
        yield out_of_range((*at, "stepSizePercent"), "set it to between 0 and maxSurgePercent")
    if int_at(options, "intervalSeconds") <= 0:
        yield out_of_range((*at, "intervalSeconds"), "set it to 1 or more")
    if not text_at(options, "gatewayClassName"):
        yield required((*at, "gatewayClassName"), "add it")
