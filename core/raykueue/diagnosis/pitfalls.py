"""Warnings about work that Kueue will admit, and that will then not get what it expects."""

from collections import Counter
from collections.abc import Iterator, Sequence

from raykueue.diagnosis.node_room import Candidates, pack
from raykueue.k8s.objects import list_at, name_of
from raykueue.k8s.quantities import readable_amount, readable_amounts
from raykueue.kueue.cohorts import FlavorResource
from raykueue.kueue.pod_sets import gpus
from raykueue.scheduler.cache.workload_info import Flavors, WorkloadInfo
from raykueue.state.admission_checks import PROVISIONING, controller_of_check, parameters_of
from raykueue.state.nodes import Host
from raykueue.text import listed


def unprovisioned(info: WorkloadInfo, flavors: Flavors) -> Iterator[str]:
    """A provisioning check asks for nodes only for the pod sets that use a resource it manages."""
    state = info.state
    for pod_set in info.pod_sets:
        devices = [name for name, size in pod_set.per_pod.items() if size and "/" in name]
        if not (devices and pod_set.count):
            continue
        for check in info.queue.spec.checks_on(set(flavors.get(pod_set.name, {}).values())):
            config = parameters_of(state, check)
            managed = list(map(str, list_at(config, "spec", "managedResources")))
            is_skipped = managed and pod_set.per_pod.keys().isdisjoint(managed)
            if is_skipped and controller_of_check(state, check) == PROVISIONING:
                yield (
                    f"Admission check {check} asks for no node for pod set {pod_set.name}, which "
                    f"wants {listed(devices)}: ProvisioningRequestConfig {name_of(config)} manages "
                    f"only {listed(managed)}."
                )


def unable_to_grow(info: WorkloadInfo, flavors: Flavors) -> Iterator[str]:
    """A group of no pods fits the first flavor, and an elastic job has to keep its flavors."""
    for pod_set in (pod_set for pod_set in info.pod_sets if not pod_set.count):
        for resource, flavor in flavors.get(pod_set.name, {}).items():
            most = info.queue.maximum.get(FlavorResource(flavor, resource), 0)
            if pod_set.per_pod.get(resource, 0) > most:
                yield (
                    f"Group {pod_set.name} starts with no pods, so it gets flavor {flavor} and has "
                    f"to keep it. That flavor has too little {resource} for one pod, so the group "
                    "can never grow. Give it a node selector for another flavor, or start it with "
                    "a pod."
                )
                break


def no_room_now(every: Sequence[Candidates]) -> Iterator[str]:
    """Warn of work that the nodes could hold if empty, and whose room is taken or in pieces."""
    free: dict[Host, Counter[str]] = {}
    for pod_set, flavors, hosts in sorted(every, key=lambda each: -gpus(each.pod_set.per_pod)):
        size = +Counter(pod_set.per_pod)
        # With a topology, Kueue has counted the room itself.
        if not (size and hosts) or any(flavor.topology for flavor in flavors):
            continue
        rooms = [free.setdefault(host, Counter(host.free)) for host in hosts]
        name = max(
            size, key=lambda name: (max(room[name] for room in rooms) < size[name], "/" in name)
        )
        most = max(room[name] for room in rooms)
        if (placed := pack(size, pod_set.count, rooms)) < pod_set.count:
            needs = readable_amounts({name: size[name]})
            lack = (
                f"A pod of {pod_set.name} needs {needs}, and no node has more than "
                f"{readable_amount(name, most)} free"
                if most < size[name]
                else f"The nodes have room for only {placed} pods of {pod_set.name}"
            )
            yield (
                f"{lack}. It would hold its quota until other pods end, or an autoscaler adds a "
                "node."
            )
