"""Checks of the nodes: that they are alive, and that they stand behind the quota."""

from collections.abc import Iterator
from datetime import timedelta

from raykueue.diagnosis.admitted.losses import HOW_TO_FREE, back_in_service, out_of_service
from raykueue.diagnosis.node_room import Occupants
from raykueue.doctor.results import Symptom
from raykueue.k8s import resources
from raykueue.kueue.pod_sets import gpus
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.state.cluster_state import ClusterState
from raykueue.text import age, listed
from raykueue.views.capacity import promised_twice, shortages

_SETTLES_WITHIN = timedelta(minutes=10)


def node_symptoms(state: ClusterState) -> Iterator[Symptom]:
    for needed in (resources.NODES, resources.FLAVORS, resources.CLUSTER_QUEUES):
        state.require(needed)
    occupants = Occupants(state)
    if not occupants.nodes.are_known:
        yield Symptom("ok", "The cluster has no Node to compare quota with.")
        return
    yield from _dead_nodes(state, occupants)
    snapshot = Snapshot(state)
    for capacity, message in shortages(snapshot, occupants.nodes):
        step = "raykueue", "capacity", "--flavor", capacity.flavor.name
        yield Symptom("warning", message, step)
    for message in promised_twice(snapshot, occupants.nodes):
        yield Symptom("warning", message, ("raykueue", "capacity"))


def _dead_nodes(state: ClusterState, occupants: Occupants) -> Iterator[Symptom]:
    for node in occupants.nodes.out:
        taken = occupants.on([occupants.nodes.every[node.name]])
        stuck = sorted(
            occupant.owner
            for occupant, amounts in taken.items()
            if occupant.is_queued or gpus(amounts)
        )
        if node.is_ready:
            if node.is_out_of_service:
                message = (
                    f"Node {node.name} is ready again, and its taint out-of-service keeps pods off "
                    "it."
                )
                yield Symptom("warning", message, back_in_service(node))
            continue
        # A node that is still joining, or that an autoscaler is removing, has no work.
        has_lasted = state.taken_at - (node.down_since or state.taken_at) > _SETTLES_WITHIN
        if not (stuck or has_lasted or node.is_out_of_service):
            continue
        length = f" for {age(node.down_since, state.taken_at)}" if node.down_since else ""
        lead = f"Node {node.name} has not been ready{length}"
        if stuck:
            message = f"{lead}, and has pods of {listed(map(str, stuck))}. {HOW_TO_FREE}"
            yield Symptom("warning", message, out_of_service(node.name))
        else:
            yield Symptom("warning", f"{lead}.", back_in_service(node))
