"""The parts of Kueue's own configuration that change our answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import yaml

from raykueue.objects import Obj, dig, group_of, list_at, map_at, namespace_of, text_at, version_of
from raykueue.quantity import BadQuantity, resource_list_at
from raykueue.selectors import NAMESPACE_NAME_LABEL

CONFIG_KEY = "controller_manager_config.yaml"


@dataclass(frozen=True)
class Transformation:
    outputs: Mapping[str, int]
    replaces_input: bool
    multiply_by: str


@dataclass(frozen=True)
class KueueConfig:
    """With no arguments, what Kueue ships with."""

    namespace: str = ""
    frameworks: frozenset[str] = frozenset(
        ("ray.io/raycluster", "ray.io/rayjob", "ray.io/rayservice")
    )
    managed_namespaces: Obj = field(default_factory=dict)
    manages_unlabelled: bool = False
    fair_sharing: bool = False
    requeues_by_eviction_time: bool = True
    ignores_undeclared_resources: bool = False
    excluded_prefixes: tuple[str, ...] = ()
    transformations: Mapping[str, Transformation] = field(default_factory=dict)
    feature_gates: Mapping[str, bool] = field(default_factory=dict)

    def integrates(self, kind: str) -> bool:
        return f"ray.io/{kind.lower()}" in self.frameworks


def read_config(config_map: Obj) -> KueueConfig | None:
    """None unless the ConfigMap holds a configuration that Kueue could start with."""
    try:
        raw = yaml.load(text_at(config_map, "data", CONFIG_KEY), yaml.CSafeLoader)
        transformations = {
            text_at(each, "input"): Transformation(
                resource_list_at(each, "outputs"),
                replaces_input=dig(each, "strategy") == "Replace",
                multiply_by=text_at(each, "multiplyBy"),
            )
            for each in list_at(raw, "resources", "transformations")
        }
    except (yaml.YAMLError, BadQuantity, ValueError):
        return None
    if group_of(raw) != "config.kueue.x-k8s.io":
        return None
    namespace = text_at(raw, "namespace") or namespace_of(config_map)
    selector = raw.get("managedJobsNamespaceSelector")
    if version_of(raw) == "v1beta1":
        fair_sharing = dig(raw, "fairSharing", "enable") is True
    else:
        fair_sharing = raw.get("fairSharing") is not None
    return KueueConfig(
        namespace=namespace,
        frameworks=frozenset(map(str, list_at(raw, "integrations", "frameworks"))),
        managed_namespaces=selector if isinstance(selector, dict) else _default_selector(namespace),
        manages_unlabelled=raw.get("manageJobsWithoutQueueName") is True,
        fair_sharing=fair_sharing,
        requeues_by_eviction_time=(
            dig(raw, "waitForPodsReady", "requeuingStrategy", "timestamp") != "Creation"
        ),
        ignores_undeclared_resources=(
            dig(raw, "resources", "quotaCheckStrategy") == "IgnoreUndeclared"
        ),
        excluded_prefixes=tuple(map(str, list_at(raw, "resources", "excludeResourcePrefixes"))),
        transformations=transformations,
        feature_gates={gate: on is True for gate, on in map_at(raw, "featureGates").items()},
    )


def _default_selector(kueue_namespace: str) -> Obj:
    left_out = ["kube-system", kueue_namespace]
    return {
        "matchExpressions": [{"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": left_out}]
    }
