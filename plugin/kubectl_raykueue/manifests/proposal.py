"""Manifests laid over a cluster, and put through the webhook's rules."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import orjson

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.dashboards import Exposures
from kubectl_raykueue.facts import ClusterFacts
from kubectl_raykueue.manifests.slips import unreadable
from kubectl_raykueue.reading.documents import Document
from kubectl_raykueue.reading.overlay import Overlay
from raykueue import resources
from raykueue.kueue.holders import WEIGHT_PATH, is_holder
from raykueue.kueue.labels import QUEUE_LABEL_PATH, queue_of
from raykueue.objects import Obj, annotation, dig, kind_of, map_at, name_of, namespace_of
from raykueue.patches import Edit, WrongShape, apply_edits
from raykueue.ray.kinds import borrows_a_cluster, is_child, is_ray
from raykueue.rules import dashboard_auth, default_queue, engine
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Review
from raykueue.rules.settings import RuleSettings

HOLDERS = (resources.COHORTS, resources.CLUSTER_QUEUES)
_CLUSTER_SCOPED = (
    *HOLDERS,
    resources.FLAVORS,
    resources.WORKLOAD_PRIORITY_CLASSES,
    resources.PRIORITY_CLASSES,
    resources.RUNTIME_CLASSES,
    resources.NAMESPACES,
)
# The kinds in an input that change the answer for other objects.
_SURROUNDINGS = (
    *_CLUSTER_SCOPED,
    resources.LOCAL_QUEUES,
    resources.LIMIT_RANGES,
    resources.CONFIG_MAPS,
    resources.RAY_CRON_JOBS,
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Proposal:
    def __init__(
        self, base: Cluster, documents: Sequence[Document], settings: RuleSettings
    ) -> None:
        self._base = base
        self._settings = settings
        objects = [self.placed(document.obj) for document in documents]
        self.exposures = Exposures(objects)
        self._surroundings = [
            obj
            for obj in objects
            if name_of(obj)
            and any(each.holds(obj) for each in _SURROUNDINGS)
            and not unreadable(obj)
        ]
        self.cluster = base.over(Overlay(base.source, self._surroundings))
        self._facts = ClusterFacts(self.cluster)

    def placed(self, obj: Obj) -> Obj:
        """In the namespace that kubectl would send it to."""
        is_global = any(resource.holds(obj) for resource in _CLUSTER_SCOPED)
        namespace = "" if is_global else namespace_of(obj) or self._base.namespace
        return obj | {"metadata": map_at(obj, "metadata") | {"namespace": namespace}}

    def admit(self, obj: Obj) -> Outcome:
        """Cohorts and ClusterQueues are updates where they exist. Ray objects are always new."""
        stored = (self._base.named(each).get(name_of(obj)) for each in HOLDERS if each.holds(obj))
        if old := next(stored, None):
            obj = _as_applied(obj, old)
        namespace, settings = namespace_of(obj), self._settings
        webhook = self._base.installed.mutating_configuration
        if is_ray(obj) and not self.cluster.webhook_sees(namespace, webhook):
            self.cluster.notify(
                f"the webhook skips namespace {namespace}, so it defaults nothing there"
            )
            unseen = {default_queue.NAME: "off", dashboard_auth.NAME: "off"}
            settings = replace(settings, modes={**settings.modes, **unseen})
        outcome = engine.admit(Review(kind_of(obj), namespace, obj, old, self._facts, settings))
        if is_ray(obj) and not outcome.errors and self._kueue_picks_default(outcome.obj):
            with suppress(WrongShape):
                outcome.obj, _ = apply_edits(outcome.obj, [Edit(QUEUE_LABEL_PATH, "default")])
        return outcome

    def _kueue_picks_default(self, obj: Obj) -> bool:
        """Kueue's own defaulting, for what raykueue's left alone."""
        namespace = namespace_of(obj)
        return (
            not (queue_of(obj) or is_child(obj) or borrows_a_cluster(obj))
            and self.cluster.local_queue(namespace, "default") is not None
            and self._facts.kueue_manages(namespace)
        )

    def defaulted(self) -> Cluster:
        """The cluster once the webhook has given the proposal its weights."""
        objects = [self.admit(obj).obj if is_holder(obj) else obj for obj in self._surroundings]
        return self._base.over(Overlay(self._base.source, objects))


def _as_applied(obj: Obj, old: Obj) -> Obj:
    """`kubectl apply` leaves a weight alone if the previous apply did not set it either."""
    weight = dig(old, *WEIGHT_PATH)
    if weight is not None and dig(obj, *WEIGHT_PATH) is None:
        with suppress(orjson.JSONDecodeError, WrongShape):
            if dig(orjson.loads(annotation(old, _LAST_APPLIED)), *WEIGHT_PATH) is None:
                return apply_edits(obj, [Edit(WEIGHT_PATH, weight)])[0]
    return obj
