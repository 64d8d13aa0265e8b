"""This module keeps the cohort trees, for their policies and for what they could ever hold."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

import orjson

from raykueue.client.informer import Informer
from raykueue.diagnosis.queued.never import why_it_never_starts
from raykueue.forecast.forecaster import Forecaster
from raykueue.k8s import resources
from raykueue.k8s.installation import KUEUE_CONFIG_MAP, KUEUE_NAMESPACE
from raykueue.k8s.objects import Obj, kind_of, map_at, namespace_of
from raykueue.k8s.quantities import BadQuantity
from raykueue.k8s.resources import Resource
from raykueue.kueue.cohorts import CohortMember
from raykueue.kueue.features import Release
from raykueue.kueue.labels import QUEUE_LABEL, queue_of
from raykueue.kueue.policies import QueuePolicy
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.arrivals import workload_for
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Listing, Read

_KINDS = (resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS)
_CHARGED_FOR = ("ray.io/ft-enabled",)
_ANSWERS_KEPT = 256
_LARGEST_KEPT = 32 * 1024


def without_status(obj: Obj) -> Obj:
    """Usage changes all the time, and decides nothing here."""
    kept = trim_for_watch(obj)
    metadata = {key: value for key, value in kept["metadata"].items() if key != "resourceVersion"}
    return {key: value for key, value in kept.items() if key != "status"} | {"metadata": metadata}


def in_its_usual_place(config_map: Obj) -> Obj:
    """With no Deployment to name it, a state looks for Kueue's configuration only there."""
    metadata = {"namespace": KUEUE_NAMESPACE, "name": KUEUE_CONFIG_MAP}
    return trim_for_watch(config_map) | {"metadata": metadata}


class _Trees:
    """This is all that has been worked out since a spec last changed."""

    def __init__(self, listings: Mapping[Read, Listing]) -> None:
        self.state = ClusterState(listings=listings)
        self.policy_of = lru_cache(None)(self.state.hierarchy.policy_of)
        self.answer = lru_cache(_ANSWERS_KEPT)(self._answer)

    @cached_property
    def _members(self) -> dict[str, dict[Resource, set[str]]]:
        """The keys are the trees."""
        state = self.state
        trees: dict[str, dict[Resource, set[str]]] = {}
        for resource, names, tree_of in (
            (resources.CLUSTER_QUEUES, state.cluster_queues, state.hierarchy.tree_of),
            (resources.COHORTS, state.cohorts, state.hierarchy.root_above),
        ):
            for name in names:
                empty = {resources.CLUSTER_QUEUES: set[str](), resources.COHORTS: set[str]()}
                trees.setdefault(tree_of(name), empty)[resource].add(name)
        return trees

    def _answer(self, text: bytes, cluster_queue: str, release: Release) -> str:
        obj = orjson.loads(text)
        local_queue = {
            "apiVersion": resources.LOCAL_QUEUES.api_version(),
            "kind": resources.LOCAL_QUEUES.kind,
            "metadata": {"name": queue_of(obj), "namespace": namespace_of(obj)},
            "spec": {"clusterQueue": cluster_queue},
        }
        state = ClusterState(
            listings=self.state.listings,
            proposed=[local_queue],
            only=self._members[self.state.hierarchy.tree_of(cluster_queue)],
            kueue_release=release,
        )
        try:
            return why_it_never_starts(Forecaster(state), workload_for(state, obj))
        except BadQuantity:
            return ""


class Quotas:
    """It answers from its watches alone, even while they are down."""

    def __init__(self, informer: Callable[..., Informer[Any]], config: Informer[Obj]) -> None:
        self.informers = [
            informer(resource, without_status, on_change=partial(self.note_change, resource))
            for resource in _KINDS
        ]
        self._sources = {source.resource: source for source in (*self.informers, config)}
        self._seen: dict[tuple[Resource, str], Obj | None] = {}
        # A change puts a new list here, and so discards trees that are still being made.
        self._slot: list[_Trees] = []

    def note_change(self, resource: Resource, namespace: str, name: str) -> None:
        obj = self._sources[resource].get(namespace, name)
        if obj != self._seen.pop((resource, name), None):
            self._slot = []
        if obj:
            self._seen[resource, name] = obj

    def has_policies(self) -> bool:
        return self._trees().state.hierarchy.has_policies

    def policy_of(self, cluster_queue: str) -> QueuePolicy | None:
        trees = self._trees()
        return (
            trees.policy_of(cluster_queue) if cluster_queue in trees.state.cluster_queues else None
        )

    def cohorts(self) -> Mapping[str, CohortMember]:
        return self._trees().state.cohorts

    def why_it_never_starts(self, obj: Obj, cluster_queue: str, release: Release) -> str:
        """The jobs of a sweep differ only in what is left out here, and so share one answer."""
        trees = self._trees()
        if cluster_queue not in trees.state.cluster_queues:
            return ""
        metadata = map_at(obj, "metadata")
        annotations = map_at(metadata, "annotations")
        kept = {
            "namespace": metadata.get("namespace"),
            "labels": {QUEUE_LABEL: queue_of(obj)},
            "annotations": {key: annotations[key] for key in _CHARGED_FOR if key in annotations},
        }
        spec = {key: value for key, value in map_at(obj, "spec").items() if key != "entrypoint"}
        head = {"apiVersion": obj.get("apiVersion"), "kind": kind_of(obj)}
        try:
            text = orjson.dumps(head | {"metadata": kept, "spec": spec})
        except orjson.JSONEncodeError:
            return ""
        answer = trees.answer if len(text) <= _LARGEST_KEPT else trees.answer.__wrapped__
        return answer(text, cluster_queue, release)

    def _trees(self) -> _Trees:
        slot = self._slot
        synced = [source for source in self._sources.values() if source.synced]
        if not slot or len(slot[0].state.listings) != len(synced):
            slot[:] = [_Trees({Read(it.resource): Listing(it.values()) for it in synced})]
        return slot[0]
