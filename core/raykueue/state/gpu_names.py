"""Which of the resources that Kueue charges are GPUs, where an admin has chosen their names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.objects import text_at
from raykueue.k8s.quantities import NANO
from raykueue.kueue.pod_sets import is_gpu
from raykueue.state.cluster_state import ClusterState

# Kubernetes does not say what a device is, so the words in its names have to.
_GPU = re.compile(r"v?gpus?|mig|nvidia|g?[abhv][1-3]00|a10g?|[lt]4|l40s?|mi[0-9]{3}x?|rtx[0-9]*")
_PART_OF_A_GPU = re.compile(r"mem|memory|vram|cores?|credits?")
_OTHER_DEVICE = re.compile(
    r"(dra)?net|network(ing)?|nics?|rdma|sriov|efa|imex|domain|[ctd]pus?|fpgas?|neuron"
)
_OF_EVERY_NODE = ("cpu", "memory", "pods", "ephemeral-storage", "hugepages-")


class GpuNames(NamedTuple):
    # One of each is one GPU, as one of a vendor's own resource is.
    counted: frozenset[str] = frozenset()
    # Each may stand for GPUs, and nothing says for how many.
    doubtful: frozenset[str] = frozenset()


def gpu_names(state: ClusterState) -> GpuNames:
    if state.kueue.config:
        return _sorted(_configured(state))
    return state.derived(GpuNames, [resources.WORKLOADS], lambda: _sorted(_charged(state)))


def may_be_gpus(state: ClusterState, resource: str) -> bool:
    """Return whether a resource that is not counted, and that no Workload explains, may be GPUs."""
    if state.kueue.config:
        return resource in gpu_names(state).doubtful
    return not (resource.startswith(_OF_EVERY_NODE) or _says(_OTHER_DEVICE, resource))


def _sorted(verdicts: Iterator[tuple[str, bool]]) -> GpuNames:
    every = {(name, is_counted) for name, is_counted in verdicts if not is_gpu(name)}
    doubtful = frozenset(name for name, is_counted in every if not is_counted)
    return GpuNames(frozenset(name for name, _ in every) - doubtful, doubtful)


def _configured(state: ClusterState) -> Iterator[tuple[str, bool]]:
    """Yield each name that may be for GPUs, and whether it is known to count them."""
    for device_class, mapping in state.config.device_mappings.items():
        stored = state.get(resources.DEVICE_CLASSES, device_class)
        names = f"{device_class} {mapping.name}"
        if is_gpu(text_at(stored, "spec", "extendedResourceName")) or _says_gpu(names):
            yield mapping.name, not mapping.is_by_capacity
        elif not _says(_OTHER_DEVICE, names):
            yield mapping.name, False
    for resource, transformation in state.config.transformations.items():
        outputs = transformation.outputs
        if is_gpu(resource) and transformation.replaces_input and not any(map(is_gpu, outputs)):
            is_renamed = list(outputs.values()) == [NANO] and not transformation.multiply_by
            yield from (
                (name, is_renamed) for name in outputs if not name.startswith(_OF_EVERY_NODE)
            )


def _charged(state: ClusterState) -> Iterator[tuple[str, bool]]:
    """Yield the same from what Kueue has charged, for a reader who cannot see its configuration."""
    for workload in state.workloads_as_stored:
        for name in workload.charged_for_devices():
            if not (name.startswith(_OF_EVERY_NODE) or _says(_OTHER_DEVICE, name)):
                yield name, _says_gpu(name) and not _says(_PART_OF_A_GPU, name)


def _says_gpu(names: str) -> bool:
    # NVIDIA's driver also has classes for networks, such as compute-domain-daemon.nvidia.com.
    return _says(_GPU, names.replace("nvidia", "") if _says(_OTHER_DEVICE, names) else names)


def _says(word: re.Pattern[str], names: str) -> bool:
    return any(map(word.fullmatch, re.findall("[a-z0-9]+", names.lower())))
