"""What an edit of existing work stores, and whether Kueue minds the edit."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from raykueue.k8s.applying import applied_over, last_applied
from raykueue.k8s.objects import (
    Obj,
    dig,
    is_deleting,
    kind_of,
    list_at,
    map_at,
    name_of,
    namespace_of,
    text_at,
)
from raykueue.k8s.patches import Edit, WrongShape, apply_edits
from raykueue.kinds.registry import OTHER_ADAPTERS, adapter_for
from raykueue.kueue.pod_set_edits import Difference, container_settings, difference
from raykueue.kueue.pod_sets import Template
from raykueue.kueue.workloads import Identity, State, Workload
from raykueue.ray.kinds import is_ray, ray_kind
from raykueue.state.arrivals import templates_for
from raykueue.state.cluster_state import ClusterState


def namesake(state: ClusterState, obj: Obj) -> Obj:
    """Return the work that applying this object would update, or an empty object."""
    if is_ray(obj):
        found = state.get(ray_kind(obj).resource, name_of(obj), namespace_of(obj))
    elif adapter_for(obj) in OTHER_ADAPTERS:
        found = state.job(Identity(kind_of(obj), namespace_of(obj), name_of(obj)))
    else:
        return {}
    return {} if is_deleting(found) else found


def as_updated(live: Obj, written: Obj) -> Obj:
    """Return the object as `kubectl apply` would leave it."""
    written = {key: value for key, value in written.items() if key != "status"}
    if (previous := last_applied(live)) is not None:
        return applied_over(live, written, previous)
    if not is_ray(live):
        return applied_over(live, written, {})
    # With no record, the whole spec is taken for its author's, but for the switch that Kueue works.
    merged = applied_over(live, written, {"spec": map_at(live, "spec")})
    suspend = ray_kind(live).suspend
    if dig(live, *suspend) is True and dig(written, *suspend) is None:
        with suppress(WrongShape):
            return apply_edits(merged, [Edit(suspend, True)])[0]
    return merged


def difference_made(state: ClusterState, obj: Obj, workload: Workload) -> Difference:
    """Compare an applied object with the Workload of its namesake, as Kueue would.

    The Workload follows its job, so the job stands in for it where it was read. That leaves out
    what Kueue adds, which differs by release, and the counts that an autoscaler has changed.
    """
    if adapter_for(obj) in OTHER_ADAPTERS:
        return _difference_in_charge(state, obj, workload)
    live = namesake(state, obj)
    old = templates_for(state, live) if live else workload.templates(as_asked=True)
    is_whole = state.is_whole(live)
    is_admitted = workload.state != State.QUEUED
    return difference(old, templates_for(state, obj), is_whole=is_whole, is_admitted=is_admitted)


def _difference_in_charge(state: ClusterState, obj: Obj, workload: Workload) -> Difference:
    """Compare work of another kind, whose stored pods have defaults that no manifest has."""
    adapter = adapter_for(obj)
    old, new = workload.templates(as_asked=True), templates_for(state, obj)
    if workload.on_hold and not workload.holds_quota:
        return Difference.PODS
    if adapter.rolls_out or not adapter.has_gated_pods:
        has_changed = _differs_from_record(state, obj)
        if has_changed or (has_changed is None and not _images(new) <= _images(old)):
            return Difference.PODS
    # A webhook may have added a container to each pod, which is no change of its owner's.
    names = {container.name for template in new for container in template.containers}
    old = [
        replace(template, containers=[each for each in template.containers if each.name in names])
        for template in old
    ]
    held, wanted = (_pods_by_size(state, workload.namespace, each) for each in (old, new))
    if held.keys() != wanted.keys():
        return Difference.PODS
    return Difference.NONE if held == wanted else Difference.POD_COUNTS


def _differs_from_record(state: ClusterState, obj: Obj) -> bool | None:
    """Tell whether its containers differ from those last applied, if kubectl recorded them."""
    live = namesake(state, obj)
    if not (written := last_applied(live)):
        return None
    new = templates_for(state, obj)
    # An export is as the stored object is, and not as its record.
    return all(
        difference(templates_for(state, old), new, is_whole=True, is_admitted=True)
        == Difference.PODS
        for old in (written, live)
    )


def _images(templates: Sequence[Template]) -> set[tuple[str, str]]:
    return {
        (text_at(container, "name"), text_at(container, "image"))
        for template in templates
        for container in list_at(template.spec, "containers")
    }


def _pods_by_size(
    state: ClusterState, namespace: str, templates: Sequence[Template]
) -> Counter[Hashable]:
    counts: Counter[Hashable] = Counter()
    for pod_set in state.prices.charge(namespace, templates):
        counts[frozenset(pod_set.per_pod.items())] += pod_set.count
    return counts


def has_outgrown(state: ClusterState, obj: Obj, workload: Workload) -> bool:
    """Tell whether a Ray object has been edited, and its Workload is still the old one."""
    old = workload.templates(as_asked=True)
    is_admitted = workload.state != State.QUEUED
    made = difference(old, templates_for(state, obj), is_whole=False, is_admitted=is_admitted)
    return made != Difference.NONE


def has_uncompared_fields(state: ClusterState, obj: Obj) -> bool:
    """Tell whether its containers set something that Kueue compares and the state lacks."""
    if state.is_whole(namesake(state, obj)):
        return False
    return any(
        container_settings(template, is_whole=True) != container_settings(template, is_whole=False)
        for template in templates_for(state, obj)
    )
