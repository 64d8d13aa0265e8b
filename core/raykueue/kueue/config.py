"""This module has the parts of Kueue's own configuration that change our answers."""

from collections.abc import Mapping

import yaml
from msgspec import Struct

from raykueue.k8s.durations import parse_duration
from raykueue.k8s.objects import (
    Obj,
    dig,
    group_of,
    list_at,
    map_at,
    namespace_of,
    text_at,
    version_of,
)
from raykueue.k8s.quantities import BadQuantity, resource_list_at
from raykueue.k8s.selectors import NAMESPACE_NAME_LABEL

CONFIG_KEY = "controller_manager_config.yaml"
_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


def framework_of(kind: str) -> str:
    group = {"Job": "batch", "AppWrapper": "workload.codeflare.dev"}.get(kind, "ray.io")
    return f"{group}/{kind.lower()}"


_SHIPPED_KINDS = ("Job", "AppWrapper", "RayCluster", "RayJob", "RayService")


class Transformation(Struct, frozen=True):
    outputs: Mapping[str, int]
    replaces_input: bool
    multiply_by: str


class PastUsage(Struct, frozen=True):
    """This is how admission fair sharing weighs what a LocalQueue has used."""

    resource_weights: Mapping[str, float]
    # The part of a Workload's requests that counts as used the moment that it is admitted.
    entry_penalty: float


class KueueConfig(Struct, frozen=True):
    """With no arguments, this is the configuration that Kueue ships with."""

    namespace: str = ""
    frameworks: frozenset[str] = frozenset(map(framework_of, _SHIPPED_KINDS))
    managed_namespaces: Obj = {}
    manages_unlabelled: bool = False
    fair_sharing: bool = False
    preemption_strategies: tuple[str, ...] = _STRATEGIES
    # None where admission fair sharing is not set up.
    past_usage: PastUsage | None = None
    blocks_admission: bool = False
    # As it is written, or empty for the default.
    pods_ready_timeout: str = ""
    requeues_by_eviction_time: bool = True
    ignores_undeclared_resources: bool = False
    excluded_prefixes: tuple[str, ...] = ()
    transformations: Mapping[str, Transformation] = {}
    feature_gates: Mapping[str, bool] = {}

    def integrates(self, kind: str) -> bool:
        return framework_of(kind) in self.frameworks


def read_config(config_map: Obj) -> KueueConfig | None:
    """This gives None unless the ConfigMap holds a configuration that Kueue could start with."""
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
        pods_ready_timeout=text_at(waiting, "timeout"),
        requeues_by_eviction_time=dig(waiting, "requeuingStrategy", "timestamp") != "Creation",
        ignores_undeclared_resources=(
            dig(raw, "resources", "quotaCheckStrategy") == "IgnoreUndeclared"
        ),
        excluded_prefixes=tuple(map(str, list_at(raw, "resources", "excludeResourcePrefixes"))),
        transformations=transformations,
        feature_gates={gate: on is True for gate, on in map_at(raw, "featureGates").items()},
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
