"""Manifests laid over a cluster, and put through the webhook's rules."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from kubectl_raykueue.formats.documents import Document
from kubectl_raykueue.manifests.input_errors import Schemas, input_faults, resource_of
from kubectl_raykueue.manifests.outlines import outlines_of
from raykueue.doctor.lints import Lints
from raykueue.k8s import resources
from raykueue.k8s.applying import applied_over, as_manifest, last_applied
from raykueue.k8s.faults import Code
from raykueue.k8s.objects import (
    Obj,
    group_of,
    kind_of,
    map_at,
    name_of,
    namespace_of,
    namespaced_name,
)
from raykueue.k8s.patches import Edit, WrongShape, apply_edits
from raykueue.kueue.cohorts import is_cohort_member, parent_of, parent_path
from raykueue.kueue.labels import QUEUE_LABEL_PATH, queue_of
from raykueue.kueue.settings import removed_fields
from raykueue.ray.kinds import borrows_a_cluster, is_child, is_ray
from raykueue.rules import engine
from raykueue.rules.engine import Outcome
from raykueue.rules.facts import Facts
from raykueue.rules.registry import RULES
from raykueue.rules.review import Review, RuleSettings
from raykueue.rules.settings import read_settings, webhook_skips
from raykueue.state.arrivals import kueue_defaults_queue
from raykueue.state.cluster_state import ClusterState
from raykueue.state.updates import as_updated, namesake
from raykueue.views.capacity import new_shortages
from raykueue.views.dashboards import Exposures

_CLUSTER_SCOPED = (
    resources.COHORTS,
    resources.CLUSTER_QUEUES,
    resources.FLAVORS,
    resources.WORKLOAD_PRIORITY_CLASSES,
    resources.PRIORITY_CLASSES,
    resources.RUNTIME_CLASSES,
    resources.NAMESPACES,
    resources.TOPOLOGIES,
    resources.ADMISSION_CHECKS,
    resources.PROVISIONING_CONFIGS,
    resources.MULTIKUEUE_CONFIGS,
    resources.DEVICE_CLASSES,
    resources.NODES,
    resources.CLUSTER_TRAINING_RUNTIMES,
)
# The kinds in an input that change the answer for other objects.
_SURROUNDINGS = (
    *_CLUSTER_SCOPED,
    resources.LOCAL_QUEUES,
    resources.LIMIT_RANGES,
    resources.CLAIM_TEMPLATES,
    resources.CONFIG_MAPS,
    resources.RAY_CRON_JOBS,
    resources.TRAINING_RUNTIMES,
)
_SETTINGS_ASSUMED = (
    "the webhook's settings could not be read; assuming the defaults where no flag sets one"
)


def placed(obj: Obj, namespace: str) -> Obj:
    """Return the object in the namespace that kubectl would send it to."""
    is_global = any(resource.holds(obj) for resource in _CLUSTER_SCOPED)
    namespace = "" if is_global else namespace_of(obj) or namespace
    return obj | {"metadata": map_at(obj, "metadata") | {"namespace": namespace}}


class Proposal:
    """Manifests over a cluster. `others` are changes that come from no file."""

    def __init__(
        self,
        base: ClusterState,
        objects: Mapping[Document, Obj],
        settings: RuleSettings,
        schemas: Schemas,
        others: Sequence[Obj] = (),
    ) -> None:
        self._base = base
        self.objects = dict(objects)
        self._settings = settings
        self.exposures = Exposures(objects.values())
        self.faults = {document: input_faults(document.obj, base, schemas) for document in objects}
        sound = {
            document: obj
            for document, obj in objects.items()
            if name_of(obj) and not self.is_malformed(document)
        }
        # The fields that applying each document would take from its queue or cohort.
        self.removed_fields: dict[Document, list[str]] = {}
        for document, obj in sound.items():
            if is_cohort_member(obj) and (old := self.stored(obj)) and document.is_of_a_file:
                self.objects[document] = sound[document] = _as_applied(obj, old)
                before, after = as_manifest(old), sound[document]
                self.removed_fields[document] = list(removed_fields(before, after))
        self.malformed = [obj for document, obj in objects.items() if document not in sound]
        self._surroundings = [
            obj
            for obj in (*outlines_of(self.malformed, base), *sound.values(), *others)
            if any(resource.holds(obj) for resource in _SURROUNDINGS)
        ]
        self.state = replace(base, proposed=[*base.proposed, *self._surroundings])
        self.lints = Lints(self.state, self.malformed)
        self._facts = Facts(self.state)
        # The earlier document that each one replaces, where the two differ.
        self.replaced: dict[Document, Document] = {}
        latest: dict[tuple[str, ...], Document] = {}
        for document, obj in sound.items():
            key = group_of(obj), kind_of(obj), *namespaced_name(obj)
            if key in latest and sound[latest[key]] != obj and document.is_of_a_file:
                self.replaced[document] = latest[key]
            latest[key] = document
        self.notices: list[str] = []

    @cached_property
    def shortages(self) -> dict[str, str]:
        return new_shortages(self.state)

    def is_malformed(self, document: Document) -> bool:
        """Tell whether we might misread what it is or asks for. A bad label does not count."""
        errors = (fault for fault in self.faults[document] if fault.certain)
        return any(fault.path[0] != "metadata" and fault.code != Code.DUPLICATE for fault in errors)

    def stored(self, obj: Obj) -> Obj:
        """Return its namesake in the cluster, or an empty object."""
        resource = resource_of(obj)
        return self._base.get(resource, name_of(obj), namespace_of(obj)) if resource else {}

    def admit(self, obj: Obj) -> Outcome:
        # A Cohort, a ClusterQueue or any work is an update where it exists.
        old = None
        if is_cohort_member(obj):
            old = self.stored(obj) or None
        elif live := namesake(self._base, obj):
            old = live
            obj = as_updated(live, obj)
        namespace = namespace_of(obj)
        rules = [rule for rule in RULES if not rule.check_has_its_own]
        if (is_ray(obj) or queue_of(obj)) and webhook_skips(self.state, namespace):
            self.notices.append(
                f"the webhook skips namespace {namespace}, so it defaults nothing there, and "
                "applies no policy"
            )
            rules = [rule for rule in rules if rule.counts_where_skipped]
        review = Review(kind_of(obj), namespace, obj, old, self._facts, self._settings)
        outcome = engine.admit(review, rules)
        if (outcome.changes or outcome.errors) and not read_settings(self._base.webhook.flags):
            self.notices.append(_SETTINGS_ASSUMED)
        if is_ray(obj) and not (old or outcome.errors or borrows_a_cluster(outcome.obj)):
            outcome.obj = self.with_kueue_default(outcome.obj)
        return outcome

    def with_kueue_default(self, obj: Obj) -> Obj:
        """Apply Kueue's own defaulting, to what raykueue's left alone."""
        is_unqueued = not (queue_of(obj) or is_child(obj))
        if is_unqueued and kueue_defaults_queue(self.state, namespace_of(obj)):
            with suppress(WrongShape):
                return apply_edits(obj, [Edit(QUEUE_LABEL_PATH, "default")])[0]
        return obj

    def defaulted(self) -> ClusterState:
        """Return the cluster once the webhook has given the proposal its weights."""
        objects = [
            self.admit(obj).obj if is_cohort_member(obj) else obj for obj in self._surroundings
        ]
        return replace(self._base, proposed=[*self._base.proposed, *objects])


def _as_applied(obj: Obj, old: Obj) -> Obj:
    # `kubectl apply` removes only those fields that the last apply set.
    live = as_manifest(old)
    if live.get("apiVersion") != obj.get("apiVersion"):
        # The versions name a parent differently.
        (_, stored), (_, written) = parent_path(old), parent_path(obj)
        spec = {key: value for key, value in map_at(live, "spec").items() if key != stored}
        live["spec"] = spec | ({written: parent} if (parent := parent_of(old)) else {})
    return applied_over(live, obj, last_applied(old) or {})
