"""This module answers the rules from watch caches where that is safe, and live where it is not."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from raykueue.client.api import Api, NotServed
from raykueue.client.http import Query
from raykueue.client.informer import Informer
from raykueue.errors import ApiError, RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, labels_of, name_of, namespace_of
from raykueue.k8s.resources import Resource
from raykueue.k8s.selectors import (
    DNS_1123_LABEL,
    DNS_SUBDOMAIN,
    NAMESPACE_NAME_LABEL,
    namespace_labels_suffice,
    selects,
)
from raykueue.kueue.cohorts import CohortMember, parent_of
from raykueue.kueue.config import KueueConfig, read_config
from raykueue.kueue.features import LAST_PATCH, MODELLED, Features, Release
from raykueue.kueue.labels import JOB_UID_LABEL, queue_of
from raykueue.kueue.local_queues import NamespaceQueues, QueueMark, mark_of
from raykueue.kueue.policies import QueuePolicy
from raykueue.kueue.workloads import Workload, read_workload
from raykueue.logs import log
from raykueue.rules.review import FactsUnavailable
from raykueue.state.releases import release_by_crd
from raykueue_webhook.quotas import Quotas, in_its_usual_place


class NeedsLiveRead(Exception):
    """The review has to be run again with LiveFacts, off the event loop."""


class NeedsLiveQueues(NeedsLiveRead):
    """The review lacks the LocalQueues of its namespace."""


class CachedFacts:
    """These facts come at once from memory, or not at all."""

    def __init__(
        self, api: Api, kueue_namespace: str, kueue_config_map: str, watch_seconds: int
    ) -> None:
        informer: Callable[..., Informer[Any]] = partial(
            Informer, api, on_error=_log_failure, watch_seconds=watch_seconds
        )
        self.config_location = kueue_namespace, kueue_config_map
        self._queues: Informer[QueueMark] = informer(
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
        self._read_config: KueueConfig | None = None
        self._crd: Informer[Release | None] = informer(
            resources.CRDS,
            release_by_crd,
            query={"fieldSelector": f"metadata.name={resources.WORKLOADS.full_name}"},
        )
        self.quotas = Quotas(informer, self._config)
        self._optional: list[Informer[Any]] = [self._config, self._crd, *self.quotas.informers]
        self.informers: list[Informer[Any]] = [self._queues, self._namespaces, *self._optional]
        # A one-item list each, so that a change can discard a summary that is still being made.
        self._summaries: dict[str, list[NamespaceQueues]] = {}
        self.routes_served = False

    def start(self) -> None:
        for informer in self.informers:
            informer.start()

    @property
    def ready(self) -> bool:
        return self._queues.synced and all(
            it.synced or _is_forbidden(it.failure) for it in self._optional
        )

    def local_queues(self, namespace: str, *, confirmed: bool = False) -> NamespaceQueues:
        if confirmed or not self._queues.current:
            raise NeedsLiveQueues
        slot = self._summaries.setdefault(namespace, [])
        if not slot:
            slot.append(NamespaceQueues.of(self._queues.in_namespace(namespace)))
            if not slot[0].names:
                self._forget_summary(namespace, "")
        return slot[0]

    def kueue_config(self) -> KueueConfig | None:
        if self._config.current:
            return self._read_config
        if _is_forbidden(self._config.failure):
            return None
        raise NeedsLiveRead

    def kueue_manages(self, namespace: str) -> bool:
        config = self.kueue_config()
        if config is None:
            return True
        if namespace_labels_suffice(config.managed_namespaces):
            return selects(config.managed_namespaces, {NAMESPACE_NAME_LABEL: namespace})
        labels = self._namespaces.get("", namespace) if self._namespaces.current else None
        if labels is None or not selects(config.managed_namespaces, labels):
            raise NeedsLiveRead
        return True

    def kueue_features(self) -> Features:
        config = self._read_config
        return Features(self._release, config.feature_gates if config else {})

    def knows_kueue_config(self) -> bool:
        return self._read_config is not None

    def stored(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        raise NeedsLiveRead

    def workloads(self, namespace: str, job_uid: str = "") -> Sequence[Workload]:
        raise NeedsLiveRead

    def cohort_parents(self) -> Mapping[str, str]:
        raise NeedsLiveRead

    def has_policies(self) -> bool:
        return self.quotas.has_policies()

    def policy_of(self, cluster_queue: str) -> QueuePolicy | None:
        return self.quotas.policy_of(cluster_queue)

    def cohorts(self) -> Mapping[str, CohortMember]:
        return self.quotas.cohorts()

    def why_it_never_starts(self, obj: Obj) -> str:
        if not (mark := self._queues.get(namespace_of(obj), queue_of(obj))):
            return ""
        return self.quotas.why_it_never_starts(obj, mark.cluster_queue, self._release)

    def serves_routes(self) -> bool:
        if not self.routes_served:
            raise NeedsLiveRead
        return True

    @property
    def _release(self) -> Release:
        """The webhook may not read Kueue's Deployment, so Kueue's API stands in for it."""
        by_version = LAST_PATCH[14] if self._queues.version == "v1beta1" else MODELLED
        return self._crd.get("", resources.WORKLOADS.full_name) or by_version

    def _note_config(self, namespace: str, name: str) -> None:
        self._read_config = read_config(self._config.get(namespace, name) or {})
        self.quotas.note_change(resources.CONFIG_MAPS, namespace, name)

    def _forget_summary(self, namespace: str, name: str) -> None:
        self._summaries.pop(namespace, None)


class LiveFacts:
    """These facts serve one review, and so one namespace. Calls block."""

    def __init__(self, api: Api, cache: CachedFacts, queues: Callable[[], NamespaceQueues]) -> None:
        self._api = api
        self._cache = cache
        self._queues = queues
        self._stored: dict[tuple[Resource, str], Obj | None] = {}

    def local_queues(self, namespace: str, *, confirmed: bool = False) -> NamespaceQueues:
        return self._queues()

    def kueue_manages(self, namespace: str) -> bool:
        with suppress(NeedsLiveRead):
            return self._cache.kueue_manages(namespace)
        with _unavailable_on_failure():
            try:
                config_map = self._api.get(resources.CONFIG_MAPS, *self._cache.config_location)
            except ApiError as error:
                if _is_forbidden(error):
                    return True
                raise
            if not (config := read_config(config_map or {})):
                return True
            found = self._api.get(resources.NAMESPACES, None, namespace) or {}
        return selects(
            config.managed_namespaces, {NAMESPACE_NAME_LABEL: namespace} | labels_of(found)
        )

    def kueue_features(self) -> Features:
        return self._cache.kueue_features()

    def knows_kueue_config(self) -> bool:
        return self._cache.knows_kueue_config()

    def stored(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        # Anything else cannot be a name, and the schema has yet to refuse it.
        if not DNS_SUBDOMAIN.fullmatch(name):
            return None
        if (resource, name) not in self._stored:
            with _unavailable_on_failure():
                self._stored[resource, name] = self._api.get(resource, namespace, name)
        return self._stored[resource, name]

    def workloads(self, namespace: str, job_uid: str = "") -> Sequence[Workload]:
        if job_uid and not DNS_1123_LABEL.fullmatch(job_uid):
            return []
        query = {"labelSelector": f"{JOB_UID_LABEL}={job_uid}"} if job_uid else {}
        return list(map(read_workload, _all(self._api, resources.WORKLOADS, namespace, query)))

    def cohort_parents(self) -> Mapping[str, str]:
        return {
            name_of(cohort): parent_of(cohort)
            for cohort in _all(self._api, resources.COHORTS, None)
        }

    def has_policies(self) -> bool:
        return self._cache.has_policies()

    def policy_of(self, cluster_queue: str) -> QueuePolicy | None:
        return self._cache.policy_of(cluster_queue)

    def cohorts(self) -> Mapping[str, CohortMember]:
        return self._cache.cohorts()

    def why_it_never_starts(self, obj: Obj) -> str:
        return self._cache.why_it_never_starts(obj)

    def serves_routes(self) -> bool:
        with _unavailable_on_failure():
            self._cache.routes_served = self._api.version(resources.ROUTES) is not None
        return self._cache.routes_served


def live_queues(api: Api, namespace: str) -> NamespaceQueues:
    queues = _all(api, resources.LOCAL_QUEUES, namespace)
    return NamespaceQueues.of({name_of(queue): mark_of(queue) for queue in queues})


def _all(
    api: Api, resource: Resource, namespace: str | None, query: Query | None = None
) -> Iterator[Obj]:
    with _unavailable_on_failure(), suppress(NotServed):
        for page in api.pages(resource, namespace, query or {}, dict):
            yield from page.items


@contextmanager
def _unavailable_on_failure() -> Iterator[None]:
    try:
        yield
    except RaykueueError as error:
        raise FactsUnavailable(str(error)) from None


def _is_forbidden(error: Exception | None) -> bool:
    return isinstance(error, ApiError) and error.status == 403


def _log_failure(resource: Resource, error: Exception) -> None:
    log("watch failed", "warning", resource=resource.full_name, error=error)
