"""What the API server would refuse in a manifest, or what we would otherwise misread."""

from collections.abc import Iterator, Mapping

from kubectl_raykueue.formats.field_types import misspelt_kind
from kubectl_raykueue.manifests.schemas import known_schema, metadata_schema
from kubectl_raykueue.manifests.validation import schema_faults
from raykueue.k8s import resources
from raykueue.k8s.faults import Code, Fault, required
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    dig,
    group_of,
    kind_of,
    list_at,
    map_at,
    name_of,
    namespace_of,
    paths_in,
    text_at,
    version_of,
)
from raykueue.k8s.quantities import BadQuantity, nanos_at, resource_list_at
from raykueue.k8s.selectors import DNS_1123_LABEL, is_subdomain, key_faults, label_faults
from raykueue.kueue.cohorts import WEIGHT_PATH, is_cohort_member
from raykueue.kueue.features import MODELLED, Feature, Features
from raykueue.kueue.labels import QUEUE_LABEL_PATH, queue_of
from raykueue.kueue.pod_sets import read_bounds
from raykueue.kueue.queue_validation import flavor_paths
from raykueue.ray.app_wrappers import components
from raykueue.state.cluster_state import ClusterState
from raykueue.text import shown

# By API version and kind, for those of which the cluster publishes one.
Schemas = Mapping[tuple[str, str], Obj]

_OURS = (resources.RAY_GROUP, resources.KUEUE_GROUP)
_EMPTY_BY_DEFAULT = ("value", "preference", "seconds")
_ENVELOPE = ("apiVersion", "kind", "metadata", "status")


def input_faults(obj: Obj, state: ClusterState, schemas: Schemas) -> list[Fault]:
    if not (kind_of(obj) and text_at(obj, "apiVersion")):
        missing = "apiVersion" if kind_of(obj) else "kind"
        if "metadata" in obj or "spec" in obj:
            return [required((missing,), "add it; kubectl refuses an object without one")]
        message = "skipped: with no apiVersion or kind, kubectl would refuse it"
        return [Fault((), message, certain=False)]
    is_published = (text_at(obj, "apiVersion"), kind_of(obj)) in schemas
    if fault := (None if is_published else misspelt_kind(obj)) or _not_served(obj, state):
        return [fault]
    faults = [*_metadata_faults(obj), *_body_faults(obj, state, schemas)]
    if resources.APP_WRAPPERS.holds(obj):
        for path, inner in components(obj).items():
            for fault in input_faults(inner, state, schemas):
                faults.append(fault._replace(path=(*path, *fault.path)))
    return faults if any(fault.certain for fault in faults) else [*faults, *_out_of_range(obj)]


def resource_of(obj: Obj) -> resources.Resource | None:
    return next((resource for resource in resources.EVERY if resource.holds(obj)), None)


def _not_served(obj: Obj, state: ClusterState) -> Fault | None:
    if group_of(obj) not in _OURS or not (resource := resource_of(obj)):
        return None
    version = version_of(obj)
    features = state.kueue.features
    served = None if state.is_assumed_whole(resource) else state.versions(resource)
    if served == ():
        return Fault(("kind",), f"the cluster does not serve {resource.full_name}")
    if resource.group == resources.KUEUE_GROUP and (state.kueue_release or not served):
        served = _served_by_kueue(resource, features)
    elif not served:
        served = resource.versions[:1] if resource == resources.RAY_CRON_JOBS else resource.versions
    if version in served or (version == "v1alpha1" and resource == resources.TOPOLOGIES):
        return None
    message = f"{shown(version)} is not served; use {resource.api_version(served[0])}"
    return Fault(("apiVersion",), message, code=Code.NOT_SUPPORTED, subject=version)


def _served_by_kueue(resource: resources.Resource, kueue: Features) -> tuple[str, ...]:
    served: tuple[str, ...] = ("v1beta1",)
    if resource == resources.COHORTS and not kueue.has(Feature.V1BETA1_COHORTS):
        served = ("v1alpha1",)
    elif kueue.has(Feature.V1BETA2):
        served = ("v1beta2", "v1beta1")
    # With nothing known of Kueue, whatever any release serves will do.
    if not kueue.known and resource in (resources.COHORTS, resources.TOPOLOGIES):
        served += ("v1alpha1",)
    return served


def _metadata_faults(obj: Obj) -> Iterator[Fault]:
    is_ours = group_of(obj) in _OURS
    if not (is_ours or "metadata" in obj):
        return
    yield from schema_faults(obj.get("metadata") or {}, metadata_schema(), ("metadata",))
    yield from label_faults(obj, ("metadata", "labels"))
    for key in map_at(obj, "metadata", "annotations"):
        yield from key_faults(("metadata", "annotations", key), key.lower())
    name = name_of(obj)
    rule = "lower-case letters, digits and dashes"
    if is_ours and not (dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")):
        yield required(("metadata", "name"), "add it; it is required")
    elif is_ours and name and not is_subdomain(name):
        yield Fault(("metadata", "name"), f"{shown(name)} is not a name of {rule}")
    if (namespace := namespace_of(obj)) and not DNS_1123_LABEL.fullmatch(namespace):
        yield Fault(("metadata", "namespace"), f"{shown(namespace)} is not a name of {rule}")
    if (queue := queue_of(obj)) and not is_subdomain(queue):
        yield Fault(QUEUE_LABEL_PATH, f"{shown(queue)} is not a queue's name, of {rule}")


def _body_faults(obj: Obj, state: ClusterState, schemas: Schemas) -> Iterator[Fault]:
    resource = resource_of(obj)
    published = schemas.get((text_at(obj, "apiVersion"), kind_of(obj)))
    if not (schema := published or known_schema(group_of(obj), version_of(obj), kind_of(obj))):
        return
    release = state.kueue.features.release
    may_be_newer = (
        not published and group_of(obj) == resources.KUEUE_GROUP and release.minor > MODELLED.minor
    )
    # The server holds its built-in kinds to their types, and to little else in their schemas.
    is_built_in = "." not in group_of(obj) or group_of(obj).endswith(".k8s.io")
    for fault in schema_faults({key: obj[key] for key in obj if key not in _ENVELOPE}, schema):
        is_fraction = fault.code == Code.UNQUOTED_FRACTION
        # raykueue's webhook puts a weight in quotes.
        is_weight = is_fraction and fault.path == WEIGHT_PATH and is_cohort_member(obj)
        if is_weight or (is_built_in and (is_fraction or fault.code == Code.DUPLICATE)):
            continue
        if is_built_in and _may_be_left_out(obj, fault.path):
            continue
        if is_fraction and _is_rewritten(resource, state):
            message = f"{fault.message}, or only Kueue's webhook lets it in"
            yield fault._replace(message=message, certain=False)
        elif may_be_newer and fault.code == Code.UNKNOWN_FIELD:
            message = f"Kueue {release} may have this, but in {MODELLED} {fault.message}"
            yield fault._replace(message=message, certain=False)
        else:
            yield fault


def _may_be_left_out(obj: Obj, path: FieldPath) -> bool:
    # A CRD requires these of a pod's template, and Kubernetes takes them for empty in its own.
    return bool(path) and path[-1] in _EMPTY_BY_DEFAULT and dig(obj, *path) is None


def _is_rewritten(resource: resources.Resource | None, state: ClusterState) -> bool:
    """Tell whether Kueue's webhook may write the object anew before it meets the schema."""
    if resource not in (*resources.QUEUEABLE, resources.CLUSTER_QUEUES, resources.WORKLOADS):
        return False
    hooks = (
        hook
        for configuration in state.objects(resources.MUTATING_WEBHOOKS).values()
        for hook in list_at(configuration, "webhooks")
    )
    name = f"m{resource.kind.lower()}.kb.io"
    return not state.sees(resources.MUTATING_WEBHOOKS) or any(
        hook.get("name") == name for hook in hooks
    )


def _out_of_range(obj: Obj) -> Iterator[Fault]:
    try:
        if is_cohort_member(obj):
            nanos_at(obj, *WEIGHT_PATH)
            for flavor in flavor_paths(obj):
                for quota in paths_in(obj, (*flavor, "resources")):
                    for field in ("nominalQuota", "borrowingLimit", "lendingLimit"):
                        nanos_at(obj, *quota, field)
        elif resources.LIMIT_RANGES.holds(obj):
            read_bounds([obj], "Container")
            read_bounds([obj], "Pod")
        elif resources.RUNTIME_CLASSES.holds(obj):
            resource_list_at(obj, "overhead", "podFixed")
    except BadQuantity as error:
        yield Fault(error.path, error.problem)
