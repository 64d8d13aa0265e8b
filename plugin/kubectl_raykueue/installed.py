"""How Kueue and raykueue are installed, as far as the user may see."""

from functools import cached_property

from kubectl_raykueue.reading.source import Listing, Read, Source
from raykueue import installation, resources
from raykueue.errors import RaykueueError
from raykueue.kueue.config import KueueConfig, read_config
from raykueue.objects import Obj, annotation, int_at, map_at, name_of, namespace_of
from raykueue.ray import proxy
from raykueue.ray.kueue_refusals import LATEST_KUEUE, V1BETA1_KUEUE, KueueAbilities
from raykueue.rules.settings import DEFAULT_MODES, RuleSettings, parse_modes, parse_weight

_USUAL_CONFIG = Read(
    resources.CONFIG_MAPS, installation.KUEUE_NAMESPACE, installation.KUEUE_CONFIG_MAP
)
_USUAL_DEPLOYMENTS = Read(resources.DEPLOYMENTS, installation.KUEUE_NAMESPACE)


class Installed:
    def __init__(self, source: Source) -> None:
        self._source = source

    def prefetch(self) -> None:
        self._source.prefetch(_USUAL_CONFIG)
        self._source.prefetch(_USUAL_DEPLOYMENTS)

    @cached_property
    def kueue_config_maps(self) -> Listing:
        usual = self._source.read(_USUAL_CONFIG)
        if usual.objects:
            return usual
        if not self._source.api:
            # Helm names it after the release, and searching a snapshot costs nothing.
            found = self._source.read(Read(resources.CONFIG_MAPS))
            return Listing([each for each in found.objects if read_config(each)], found.hidden)
        namespace = self._settings.get("RAYKUEUE_KUEUE_NAMESPACE", installation.KUEUE_NAMESPACE)
        name = self._settings.get("RAYKUEUE_KUEUE_CONFIG_MAP", installation.KUEUE_CONFIG_MAP)
        return self._source.read(Read(resources.CONFIG_MAPS, namespace, name))

    @cached_property
    def kueue_config(self) -> KueueConfig | None:
        return read_config(self.kueue_config_maps.first or {})

    @cached_property
    def kueue_abilities(self) -> KueueAbilities:
        versions = self._source.versions(resources.LOCAL_QUEUES)
        abilities = V1BETA1_KUEUE if versions and "v1beta2" not in versions else LATEST_KUEUE
        gates = self.kueue_config.feature_gates if self.kueue_config else {}
        elastic = gates.get("ElasticJobsViaWorkloadSlices", abilities.elastic_jobs)
        return abilities._replace(elastic_jobs=elastic is True)

    @property
    def kueue_namespace(self) -> str:
        return self.kueue_config.namespace if self.kueue_config else installation.KUEUE_NAMESPACE

    @property
    def edit_kueue_config(self) -> tuple[str, ...]:
        """Arguments for kubectl."""
        config_map = self.kueue_config_maps.first or {}
        return "edit", f"configmap/{name_of(config_map)}", "-n", namespace_of(config_map)

    @cached_property
    def stopped_kueue(self) -> Obj | None:
        """Kueue's Deployment, if it can be seen to have no pod available."""
        for each in self._source.read(Read(resources.DEPLOYMENTS, self.kueue_namespace)).objects:
            if name_of(each).endswith("kueue-controller-manager"):
                return None if int_at(each, "status", "availableReplicas") else each
        return None

    @cached_property
    def rule_settings(self) -> RuleSettings | None:
        if not self._settings:
            return None
        try:
            return RuleSettings(
                DEFAULT_MODES | parse_modes([self._settings.get("RAYKUEUE_MODE", "")]),
                parse_weight(self._settings.get("RAYKUEUE_DEFAULT_WEIGHT", "1")),
                self._settings.get("RAYKUEUE_PROXY_IMAGE", proxy.DEFAULT_IMAGE),
            )
        except RaykueueError:
            return None

    @cached_property
    def mutating_configuration(self) -> Obj:
        """Empty if it is absent or hidden."""
        read = Read(resources.MUTATING_WEBHOOKS, None, installation.MUTATING_CONFIGURATION)
        return self._source.read(read).first or {}

    @property
    def namespace(self) -> str:
        stated = annotation(self.mutating_configuration, installation.NAMESPACE_ANNOTATION)
        return stated or installation.NAMESPACE

    @cached_property
    def _settings(self) -> dict[str, str]:
        read = Read(resources.CONFIG_MAPS, self.namespace, installation.SETTINGS_CONFIG_MAP)
        return {
            key: str(value) for key, value in map_at(self._source.read(read).first, "data").items()
        }
