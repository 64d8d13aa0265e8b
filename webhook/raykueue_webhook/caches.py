"""What the webhook knows from its watches."""

from collections.abc import Callable
from functools import partial
from typing import Any

from raykueue.client.api import Api
from raykueue.client.informer import Informer
from raykueue.errors import ApiError
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, labels_of
from raykueue.k8s.selectors import NAMESPACE_NAME_LABEL, namespace_labels_suffice, selects
from raykueue.kueue.config import KueueConfig, read_config
from raykueue.kueue.features import LAST_PATCH, MODELLED, Features, Release
from raykueue.kueue.local_queues import NamespaceQueues, QueueMark, mark_of
from raykueue.state.listings import Listing, Read
from raykueue.state.releases import release_by_crd
from raykueue_webhook.quotas import Trees, in_its_usual_place, without_status


class Caches:
    def __init__(
        self, api: Api, kueue_namespace: str, kueue_config_map: str, watch_seconds: int
    ) -> None:
        informer: Callable[..., Informer[Any]] = partial(Informer, api, watch_seconds=watch_seconds)
        self.config_location = kueue_namespace, kueue_config_map
        self.queues: Informer[QueueMark] = informer(
            resources.LOCAL_QUEUES, mark_of, on_change=self._forget_summary
        )
        self._namespaces: Informer[Obj] = informer(resources.NAMESPACES, labels_of)
        self._config: Informer[Obj] = informer(
            resources.CONFIG_MAPS,
            in_its_usual_place,
            on_change=self._note_config,
            namespace=kueue_namespace,
            query={"fieldSelector": f"metadata.name={kueue_config_map}"},
        )
        self._crd: Informer[Release | None] = informer(
            resources.CRDS,
            release_by_crd,
            query={"fieldSelector": f"metadata.name={resources.WORKLOADS.full_name}"},
        )
        self._of_trees = [self._config] + [
            informer(resource, without_status, on_change=self._forget_trees)
            for resource in (resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS)
        ]
        self._optional: list[Informer[Any]] = [self._crd, *self._of_trees]
        self.informers: list[Informer[Any]] = [self.queues, self._namespaces, *self._optional]
        self.kueue_config: KueueConfig | None = None
        self._features = Features()
        self.routes_served = False
        # One-item lists, so that a change can discard a value that is still being made.
        self._summaries: dict[str, list[NamespaceQueues]] = {}
        self._trees: list[Trees] = []

    @property
    def ready(self) -> bool:
        return self.queues.synced and all(
            informer.synced or is_forbidden(informer.failure) for informer in self._optional
        )

    @property
    def release(self) -> Release:
        """Kueue's release, as its API shows it. The webhook may not read Kueue's Deployment."""
        by_version = LAST_PATCH[14] if self.queues.version == "v1beta1" else MODELLED
        return self._crd.get("", resources.WORKLOADS.full_name) or by_version

    @property
    def features(self) -> Features:
        """The same value for as long as it holds, as it works out each gate only once."""
        config = self.kueue_config
        features = Features(self.release, config.feature_gates if config else {})
        if features != self._features:
            self._features = features
        return self._features

    def trees(self) -> Trees:
        """Return the trees as the watches last saw them, even while those are down."""
        slot = self._trees
        synced = [source for source in self._of_trees if source.synced]
        if not slot or len(slot[0].state.listings) != len(synced):
            slot[:] = [
                Trees({Read(source.resource): Listing(source.values()) for source in synced})
            ]
        return slot[0]

    def local_queues(self, namespace: str) -> NamespaceQueues:
        slot = self._summaries.setdefault(namespace, [])
        if not slot:
            slot.append(NamespaceQueues.of(self.queues.in_namespace(namespace)))
            if not slot[0].names:
                self._forget_summary(namespace, "")
        return slot[0]

    def kueue_manages(self, namespace: str) -> bool | None:
        """Return None where only a live read can tell."""
        if not self._config.current:
            return True if is_forbidden(self._config.failure) else None
        if not (config := self.kueue_config):
            return True
        if namespace_labels_suffice(config.managed_namespaces):
            return selects(config.managed_namespaces, {NAMESPACE_NAME_LABEL: namespace})
        labels = self._namespaces.get("", namespace) if self._namespaces.current else None
        # The label that lets it in may have come a moment ago.
        return True if labels is not None and selects(config.managed_namespaces, labels) else None

    def _note_config(self, namespace: str, name: str) -> None:
        self.kueue_config = read_config(self._config.get(namespace, name) or {})
        self._forget_trees(namespace, name)

    def _forget_trees(self, namespace: str, name: str) -> None:
        self._trees = []

    def _forget_summary(self, namespace: str, name: str) -> None:
        self._summaries.pop(namespace, None)


def is_forbidden(error: Exception | None) -> bool:
    return isinstance(error, ApiError) and error.status == 403
