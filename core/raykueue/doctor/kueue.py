"""Checks of Kueue and KubeRay themselves."""

from collections.abc import Iterator

from raykueue.diagnosis.unqueued import kueue_is_down
from raykueue.doctor.results import Check, NotChecked, Symptom, require_config
from raykueue.k8s import resources
from raykueue.k8s.quantities import NANO
from raykueue.k8s.resources import Resource
from raykueue.state.cluster_state import ClusterState
from raykueue.text import listed


def _presence(state: ClusterState, product: str, resource: Resource) -> Iterator[Symptom]:
    versions = state.versions(resource)
    if versions is None:
        raise NotChecked(f"the snapshot has no {resource.kind}")
    if versions:
        yield Symptom("ok", f"{product} serves {resource.group} {', '.join(versions)}.")
    else:
        message = f"{product} is not installed: the cluster serves no {resource.full_name}."
        yield Symptom("error", message, f"Install {product}.")


def _kueue(state: ClusterState) -> Iterator[Symptom]:
    if down := kueue_is_down(state):
        yield Symptom("error", down.message, down.step)
    else:
        yield from _presence(state, "Kueue", resources.LOCAL_QUEUES)


def _integrations(state: ClusterState) -> Iterator[Symptom]:
    require_config(state)
    for resource in resources.QUEUEABLE:
        if not state.kueue.queues_kind(resource.kind):
            message = (
                f"Kueue does not manage {resource.kind}s, so they run outside quota: "
                f"{resource.group}/{resource.kind.lower()} is not in its integrations.frameworks."
            )
            is_service = resource == resources.RAY_SERVICES
            yield Symptom("warning" if is_service else "error", message, state.kueue.edit_config)


def _fair_sharing(state: ClusterState) -> Iterator[Symptom]:
    config = require_config(state)
    state.require(resources.CLUSTER_QUEUES)
    members = state.hierarchy.members
    # The webhook writes 1 everywhere, so only another weight shows that someone meant it.
    weighted = [member.name for member in members if member.weight_nanos != NANO]
    if weighted and not config.fair_sharing:
        message = f"Fair sharing is off, so the weights of {listed(weighted)} have no effect."
        yield Symptom("warning", message, state.kueue.edit_config)


def checks(state: ClusterState) -> list[Check]:
    integrated = "Kueue manages RayClusters, RayJobs and RayServices."
    return [
        Check("kueue", "", _kueue(state)),
        Check("kuberay", "", _presence(state, "KubeRay", resources.RAY_CLUSTERS)),
        Check("integrations", integrated, _integrations(state)),
        Check("fair-sharing", "Fair sharing is on, or no weight needs it.", _fair_sharing(state)),
    ]
