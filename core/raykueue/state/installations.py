"""How Kueue and raykueue's webhook are installed, as far as the user may see."""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from raykueue.k8s import installation
from raykueue.k8s.installation import KUEUE_CONFIG_MAP, KUEUE_NAMESPACE
from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    annotation,
    created_at,
    int_at,
    label,
    list_at,
    map_at,
    name_of,
    namespace_of,
    namespaced_name,
    text_at,
)
from raykueue.k8s.resources import CONFIG_MAPS, DEPLOYMENTS, LOCAL_QUEUES, MUTATING_WEBHOOKS, PODS
from raykueue.kinds.registry import ADAPTERS, adapter_named
from raykueue.kueue.config import PODS_READY_SECONDS, KueueConfig, PodsReady, read_config
from raykueue.kueue.features import Feature, Features, gates_in, release_in
from raykueue.ray import proxy
from raykueue.state.listings import Key, Listings
from raykueue.state.releases import VERSION_LABEL, assumed_release

_IMAGE = re.compile(r"(.*/)?kueue(-rhel\d+)?([:@].*)?")


class RuleFlags(NamedTuple):
    mode: str
    default_weight: str
    proxy_image: str


class WebhookInstallation(Struct, frozen=True):
    # Empty if it is absent or hidden.
    mutating_configuration: Obj
    namespace: str
    flags: RuleFlags | None
    kueue_config_map: Key
    # Empty unless the chart was told.
    kuberay_namespace: str


class KueueInstallation(Struct, frozen=True):
    deployment: Obj
    config_map: Key
    # None if it could not be read.
    config: KueueConfig | None
    features: Features

    @property
    def is_down(self) -> bool:
        return bool(self.deployment) and not int_at(self.deployment, "status", "availableReplicas")

    @property
    def edit_config(self) -> tuple[str, ...]:
        """The arguments with which kubectl edits Kueue's configuration."""
        namespace, name = self.config_map
        return "edit", f"configmap/{name}", "-n", namespace

    @property
    def pods_ready(self) -> PodsReady | None:
        """The `waitForPodsReady` settings, or None where that is not known to be on."""
        features, config = self.features, self.config
        if not config or features.has(Feature.DISABLES_WAIT_FOR_PODS_READY):
            return None
        if not features.has(Feature.WAITS_FOR_PODS_READY):
            return config.pods_ready
        given = config.pods_ready or (PodsReady(PODS_READY_SECONDS) if features.known else None)
        if given and given.recovery_timeout is None:
            return replace(given, recovery_timeout=given.timeout)
        return given

    def queues_kind(self, kind: str) -> bool:
        """Return True too for a kind with no adapter, which Kueue may have been taught."""
        # Before Kueue knew RayServices, it queued their clusters, which inherit their labels.
        by_child = kind == "RayService" and not self.features.has(Feature.RAY_SERVICE)
        adapter = adapter_named("RayCluster" if by_child else kind)
        frameworks = (self.config or KueueConfig()).frameworks
        if adapter and adapter.resource == PODS:
            # Each integration that gates pods turns the one for plain pods on.
            return any(each.framework in frameworks for each in ADAPTERS if each.has_gated_pods)
        return not adapter or adapter.framework in frameworks


def find_webhook(read: Listings) -> WebhookInstallation:
    configuration = read.get(MUTATING_WEBHOOKS, installation.MUTATING_CONFIGURATION)
    namespace = (
        annotation(configuration, installation.NAMESPACE_ANNOTATION) or installation.NAMESPACE
    )
    data = map_at(read.get(CONFIG_MAPS, installation.SETTINGS_CONFIG_MAP, namespace), "data")

    def setting(name: str, default: str) -> str:
        return str(data.get(f"RAYKUEUE_{name}", default))

    flags = RuleFlags(
        setting("MODE", ""),
        setting("DEFAULT_WEIGHT", "1"),
        setting("PROXY_IMAGE", proxy.DEFAULT_IMAGE),
    )
    kueue = (
        setting("KUEUE_NAMESPACE", KUEUE_NAMESPACE),
        setting("KUEUE_CONFIG_MAP", KUEUE_CONFIG_MAP),
    )
    return WebhookInstallation(
        configuration, namespace, flags if data else None, kueue, setting("KUBERAY_NAMESPACE", "")
    )


def find_kueue(read: Listings) -> KueueInstallation:
    named = find_webhook(read).kueue_config_map
    deployment = _kueues_deployment(read, named[0])
    mounted = [
        (namespace_of(deployment), name)
        for volume in list_at(deployment, "spec", "template", "spec", "volumes")
        if (name := text_at(volume, "configMap", "name")).endswith("config")
    ]
    configs = {
        key: kueue_config
        for key, kueue_config in read.values(CONFIG_MAPS, read_config).items()
        if kueue_config
    }
    # A snapshot may hold it under a name that nothing else there gives.
    places = mounted[:1] or [named, *configs]
    place = next((place for place in places if place in configs), places[0])
    config = configs.get(place)
    container = _manager(deployment)
    words = " ".join(map(str, list_at(container, "command") + list_at(container, "args")))
    tag = text_at(container, "image").partition("@")[0].rpartition("/")[2].partition(":")[2]
    release = release_in(tag) or release_in(label(deployment, VERSION_LABEL))
    # Kueue refuses to start with gates in both places.
    gates = gates_in(words) or (config.feature_gates if config else {})
    assumed, evidence = (release, "") if release else assumed_release(read)
    return KueueInstallation(
        deployment, place, config, Features(assumed, gates, bool(release), evidence)
    )


def _kueues_deployment(read: Listings, named_namespace: str) -> Obj:
    # A tenant can make a Deployment that looks like Kueue's, but cannot make it the oldest.
    candidates = list(filter(_is_kueue, read.objects(DEPLOYMENTS).values()))
    trusted = [
        deployment for deployment in candidates if namespace_of(deployment) == named_namespace
    ]
    if candidates and not trusted:
        tenants = {namespace for namespace, _ in read.objects(LOCAL_QUEUES)}
        trusted = [
            deployment for deployment in candidates if namespace_of(deployment) not in tenants
        ]
    return min(
        trusted,
        key=lambda deployment: (created_at(deployment) or NO_TIME, namespaced_name(deployment)),
        default={},
    )


def _containers(deployment: Obj) -> list[Obj]:
    return list_at(deployment, "spec", "template", "spec", "containers")


def _is_kueue(deployment: Obj) -> bool:
    images = (text_at(container, "image") for container in _containers(deployment))
    return name_of(deployment).endswith("kueue-controller-manager") or any(
        map(_IMAGE.fullmatch, images)
    )


def _manager(deployment: Obj) -> Obj:
    # Older releases run a proxy beside the manager.
    return min(
        _containers(deployment),
        key=lambda container: text_at(container, "name") != "manager",
        default={},
    )
