"""The parts of Kueue's own configuration that change our answers."""

from collections.abc import Mapping

import yaml
from msgspec import Struct

from raykueue.k8s.durations import parse_duration
from raykueue.k8s.objects import (
    Obj,
    dig,
    group_of,
    int_at,
    list_at,
    map_at,
    namespace_of,
    text_at,
    version_of,
)
from raykueue.k8s.quantities import BadQuantity, resource_list_at
from raykueue.k8s.selectors import NAMESPACE_NAME_LABEL

CONFIG_KEY = "controller_manager_config.yaml"
PODS_READY_SECONDS = 1800
_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


_SHIPPED_FRAMEWORKS = (
    *("batch/job", "pod", "deployment", "statefulset"),
    *("ray.io/rayjob", "ray.io/raycluster", "ray.io/rayservice"),
    *("jobset.x-k8s.io/jobset", "leaderworkerset.x-k8s.io/leaderworkerset"),
    *("kubeflow.org/mpijob", "trainer.kubeflow.org/trainjob", "workload.codeflare.dev/appwrapper"),
)


class Transformation(Struct, frozen=True):
    outputs: Mapping[str, int]
    replaces_input: bool
    multiply_by: str


class PastUsage(Struct, frozen=True):
    """How admission fair sharing weighs what a LocalQueue has used."""

    resource_weights: Mapping[str, float]
    # The part of a Workload's requests that counts as used the moment that it is admitted.
    entry_penalty: float


class DeviceMapping(Struct, frozen=True):
    # This is the resource that quota is given in.
    name: str
    # It is charged by what each device has, such as memory, and not by their number.
    is_by_capacity: bool


class PodsReady(Struct, frozen=True):
    """`waitForPodsReady`. Times are in seconds."""

    timeout: float
    # This is for work that was ready and is no longer. With 0, there is no limit.
    recovery_timeout: float | None = None
    most_retries: int | None = None


class KueueConfig(Struct, frozen=True):
    """With no arguments, this is the configuration that Kueue ships with."""

    namespace: str = ""
    frameworks: frozenset[str] = frozenset(_SHIPPED_FRAMEWORKS)
    managed_namespaces: Obj = {}
    manages_unlabelled: bool = False
    fair_sharing: bool = False
    preemption_strategies: tuple[str, ...] = _STRATEGIES
    # None where admission fair sharing is not set up.
    past_usage: PastUsage | None = None
    blocks_admission: bool = False
    # It is None where the configuration does not turn it on.
    pods_ready: PodsReady | None = None
    # These are the seconds for which Kueue keeps a Workload, and None for ever.
    keeps_finished: float | None = None
    keeps_deactivated: float | None = None
    requeues_by_eviction_time: bool = True
    ignores_undeclared_resources: bool = False
    excluded_prefixes: tuple[str, ...] = ()
    transformations: Mapping[str, Transformation] = {}
    # The keys are DeviceClasses.
    device_mappings: Mapping[str, DeviceMapping] = {}
    feature_gates: Mapping[str, bool] = {}


def read_config(config_map: Obj) -> KueueConfig | None:
    try:
        raw = yaml.load(text_at(config_map, "data", CONFIG_KEY), yaml.CSafeLoader)
        transformations = {
            text_at(entry, "input"): Transformation(
                resource_list_at(entry, "outputs"),
                replaces_input=dig(entry, "strategy") == "Replace",
                multiply_by=text_at(entry, "multiplyBy"),
            )
            for entry in list_at(raw, "resources", "transformations")
        }
    except (yaml.YAMLError, BadQuantity, ValueError):
        return None
    if group_of(raw) != "config.kueue.x-k8s.io":
        return None
    namespace = text_at(raw, "namespace") or namespace_of(config_map)
    selector = raw.get("managedJobsNamespaceSelector")
    waiting = map_at(raw, "waitForPodsReady")
    retention = map_at(raw, "objectRetentionPolicies", "workloads")
    if version_of(raw) == "v1beta1":
        fair_sharing = dig(raw, "fairSharing", "enable") is True
        blocks = waiting.get("enable") is True and waiting.get("blockAdmission") is not False
    else:
        fair_sharing = raw.get("fairSharing") is not None
        blocks = waiting.get("blockAdmission") is True
    return KueueConfig(
        namespace=namespace,
        frameworks=frozenset(map(str, list_at(raw, "integrations", "frameworks"))),
        managed_namespaces=selector if isinstance(selector, dict) else _default_selector(namespace),
        manages_unlabelled=raw.get("manageJobsWithoutQueueName") is True,
        fair_sharing=fair_sharing,
        preemption_strategies=tuple(map(str, list_at(raw, "fairSharing", "preemptionStrategies")))
        or _STRATEGIES,
        past_usage=_past_usage(raw.get("admissionFairSharing")),
        blocks_admission=blocks,
        pods_ready=_pods_ready(raw),
        keeps_finished=parse_duration(text_at(retention, "afterFinished")),
        keeps_deactivated=parse_duration(text_at(retention, "afterDeactivatedByKueue")),
        device_mappings={
            str(name): DeviceMapping(text_at(mapping, "name"), bool(list_at(mapping, "sources")))
            for mapping in list_at(raw, "resources", "deviceClassMappings")
            for name in list_at(mapping, "deviceClassNames")
        },
        requeues_by_eviction_time=dig(waiting, "requeuingStrategy", "timestamp") != "Creation",
        ignores_undeclared_resources=(
            dig(raw, "resources", "quotaCheckStrategy") == "IgnoreUndeclared"
        ),
        excluded_prefixes=tuple(map(str, list_at(raw, "resources", "excludeResourcePrefixes"))),
        transformations=transformations,
        feature_gates={gate: on is True for gate, on in map_at(raw, "featureGates").items()},
    )


def _pods_ready(raw: Obj) -> PodsReady | None:
    waiting = raw.get("waitForPodsReady")
    is_old = version_of(raw) == "v1beta1"
    if not isinstance(waiting, dict) or (is_old and waiting.get("enable") is not True):
        return None
    retries = int_at(waiting, "requeuingStrategy", "backoffLimitCount", default=-1)
    return PodsReady(
        parse_duration(text_at(waiting, "timeout")) or (300 if is_old else PODS_READY_SECONDS),
        parse_duration(text_at(waiting, "recoveryTimeout")),
        None if retries < 0 else retries,
    )


def _past_usage(settings: object) -> PastUsage | None:
    if not isinstance(settings, dict):
        return None
    interval = parse_duration(text_at(settings, "usageSamplingInterval")) or 300
    half_life = parse_duration(text_at(settings, "usageHalfLifeTime"))
    weights = map_at(settings, "resourceWeights").items()
    return PastUsage(
        {name: weight for name, weight in weights if isinstance(weight, int | float)},
        1 - 0.5 ** (interval / half_life) if half_life else 0.0,
    )


def _default_selector(kueue_namespace: str) -> Obj:
    left_out = ["kube-system", kueue_namespace]
    return {
        "matchExpressions": [{"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": left_out}]
    }
