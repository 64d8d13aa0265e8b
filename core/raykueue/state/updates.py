"""What an edit of existing work stores, and whether Kueue minds the edit."""

from contextlib import suppress

from raykueue.k8s.applying import applied_over, last_applied
from raykueue.k8s.objects import Obj, dig, is_deleting, map_at, name_of, namespace_of
from raykueue.k8s.patches import Edit, WrongShape, apply_edits
from raykueue.kueue.pod_set_edits import Difference, container_settings, difference
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.kinds import is_ray, ray_kind
from raykueue.state.arrivals import templates_for
from raykueue.state.cluster_state import ClusterState


def namesake(state: ClusterState, obj: Obj) -> Obj:
    """Return the Ray object that applying this one would update, or an empty object."""
    if not is_ray(obj):
        return {}
    found = state.get(ray_kind(obj).resource, name_of(obj), namespace_of(obj))
    return {} if is_deleting(found) else found


def as_updated(live: Obj, written: Obj) -> Obj:
    """Return the Ray object as `kubectl apply` would leave it."""
    written = {key: value for key, value in written.items() if key != "status"}
    if (previous := last_applied(live)) is not None:
        return applied_over(live, written, previous)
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
    live = namesake(state, obj)
    old = templates_for(state, live) if live else workload.templates(as_asked=True)
    is_whole = bool(live) and state.has_whole_objects
    is_admitted = workload.state != State.QUEUED
    return difference(old, templates_for(state, obj), is_whole=is_whole, is_admitted=is_admitted)


def has_outgrown(state: ClusterState, obj: Obj, workload: Workload) -> bool:
    """Tell whether a Ray object has been edited, and its Workload is still the old one."""
    old = workload.templates(as_asked=True)
    is_admitted = workload.state != State.QUEUED
    made = difference(old, templates_for(state, obj), is_whole=False, is_admitted=is_admitted)
    return made != Difference.NONE


def has_uncompared_fields(state: ClusterState, obj: Obj) -> bool:
    """Tell whether its containers set something that Kueue compares and the state lacks."""
    if state.has_whole_objects and namesake(state, obj):
        return False
    return any(
        container_settings(template, is_whole=True) != container_settings(template, is_whole=False)
        for template in templates_for(state, obj)
    )
