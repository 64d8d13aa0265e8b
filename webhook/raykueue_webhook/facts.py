"""Answers for the rules: from the caches where that is safe, and live where it is not."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from raykueue.client.api import Api, NotServed
from raykueue.client.http import Query
from raykueue.errors import ApiError, RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, labels_of, name_of, namespace_of
from raykueue.k8s.resources import Resource
from raykueue.k8s.selectors import DNS_1123_LABEL, DNS_SUBDOMAIN, NAMESPACE_NAME_LABEL, selects
from raykueue.kueue.cohorts import parent_of
from raykueue.kueue.config import read_config
from raykueue.kueue.features import Features
from raykueue.kueue.labels import JOB_UID_LABEL, prebuilt_workload_of, queue_of
from raykueue.kueue.local_queues import NamespaceQueues, mark_of
from raykueue.kueue.workloads import Workload, read_workload
from raykueue.rules.facts import Facts, FactsUnavailable
from raykueue_webhook.caches import Caches, is_forbidden


class NeedsLiveRead(Exception):
    """The review has to be run again with live reads, off the event loop."""


class NeedsLiveQueues(NeedsLiveRead):
    """The review lacks the LocalQueues of its namespace."""


class WebhookFacts(Facts):
    """The facts of one review, and so of one namespace.

    Without `api` they come at once from memory, or not at all. With it, calls may block.
    """

    def __init__(
        self,
        caches: Caches,
        api: Api | None = None,
        queues: Callable[[], NamespaceQueues] | None = None,
    ) -> None:
        self._trees = caches.trees()
        super().__init__(self._trees.state)
        self._caches = caches
        self._api = api
        self._live_queues = queues
        self._stored: dict[tuple[Resource, str], Obj | None] = {}

    @property
    def _live(self) -> Api:
        if not self._api:
            raise NeedsLiveRead
        return self._api

    def local_queues(self, namespace: str, *, confirmed: bool = False) -> NamespaceQueues:
        if self._live_queues:
            return self._live_queues()
        if confirmed or not self._caches.queues.current:
            raise NeedsLiveQueues
        return self._caches.local_queues(namespace)

    def kueue_manages(self, namespace: str) -> bool:
        if (is_managed := self._caches.kueue_manages(namespace)) is not None:
            return is_managed
        with _unavailable_on_failure():
            try:
                config_map = self._live.get(resources.CONFIG_MAPS, *self._caches.config_location)
            except ApiError as error:
                if is_forbidden(error):
                    return True
                raise
            if not (config := read_config(config_map or {})):
                return True
            labels = labels_of(self._live.get(resources.NAMESPACES, None, namespace) or {})
        return selects(config.managed_namespaces, {NAMESPACE_NAME_LABEL: namespace} | labels)

    def kueue_features(self) -> Features:
        return self._caches.features

    def stored(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        # Anything else cannot be a name, and the schema has yet to refuse it.
        if not DNS_SUBDOMAIN.fullmatch(name):
            return None
        if (resource, name) not in self._stored:
            with _unavailable_on_failure():
                self._stored[resource, name] = self._live.get(resource, namespace, name)
        return self._stored[resource, name]

    def workloads(self, namespace: str, job_uid: str = "") -> Sequence[Workload]:
        if job_uid and not DNS_1123_LABEL.fullmatch(job_uid):
            return []
        query = {"labelSelector": f"{JOB_UID_LABEL}={job_uid}"} if job_uid else {}
        return list(map(read_workload, _all(self._live, resources.WORKLOADS, namespace, query)))

    def cohort_parents(self) -> Mapping[str, str]:
        cohorts = _all(self._live, resources.COHORTS, None)
        return {name_of(cohort): parent_of(cohort) for cohort in cohorts}

    def serves_routes(self) -> bool:
        if self._api or not self._caches.routes_served:
            with _unavailable_on_failure():
                self._caches.routes_served = self._live.version(resources.ROUTES) is not None
        return self._caches.routes_served

    def why_it_never_starts(self, obj: Obj) -> str:
        mark = self._caches.queues.get(namespace_of(obj), queue_of(obj))
        # A prebuilt Workload may ask for anything, and is not worth a live read.
        if not mark or prebuilt_workload_of(obj, self.kueue_features()):
            return ""
        return self._trees.why_it_never_starts(obj, mark.cluster_queue, self._caches.release)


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
