"""The cohort trees, kept for their policies and for what they could ever hold."""

from collections.abc import Mapping
from functools import cached_property, lru_cache

import orjson

from raykueue.diagnosis.queued.never import NeverStarts
from raykueue.k8s import resources
from raykueue.k8s.installation import KUEUE_CONFIG_MAP, KUEUE_NAMESPACE
from raykueue.k8s.objects import Obj, kind_of, map_at, namespace_of
from raykueue.k8s.resources import Resource
from raykueue.kueue.features import Release
from raykueue.kueue.labels import QUEUE_LABEL, queue_of
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Listing, Read

_CHARGED_FOR = ("ray.io/ft-enabled",)
_ANSWERS_KEPT = 256
_LARGEST_KEPT = 32 * 1024


def without_status(obj: Obj) -> Obj:
    # Usage changes all the time, and decides nothing here.
    kept = trim_for_watch(obj)
    metadata = {key: value for key, value in kept["metadata"].items() if key != "resourceVersion"}
    return {key: value for key, value in kept.items() if key != "status"} | {"metadata": metadata}


def in_its_usual_place(config_map: Obj) -> Obj:
    # With no Deployment to name it, a state looks for Kueue's configuration only there.
    metadata = {"namespace": KUEUE_NAMESPACE, "name": KUEUE_CONFIG_MAP}
    return trim_for_watch(config_map) | {"metadata": metadata}


class Trees:
    """All that has been worked out since a spec last changed."""

    def __init__(self, listings: Mapping[Read, Listing]) -> None:
        self.state = ClusterState(listings=listings)
        self._kept_answer = lru_cache(_ANSWERS_KEPT)(self._answer)

    def why_it_never_starts(self, obj: Obj, cluster_queue: str, release: Release) -> str:
        # The jobs of a sweep differ only in what is left out here, and so share one answer.
        if cluster_queue not in self.state.cluster_queues:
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
        answer = self._kept_answer if len(text) <= _LARGEST_KEPT else self._answer
        return answer(text, cluster_queue, release)

    @cached_property
    def _members(self) -> dict[str, dict[Resource, set[str]]]:
        """The names in each tree, by their kind."""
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
        return NeverStarts(state).reason(obj)
