"""Which objects make pods, and whether Kueue would miss those that take GPUs."""

from collections.abc import Iterator

from kubectl_raykueue.manifests.check_results import CheckResult
from raykueue.k8s import resources
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    group_of,
    kind_of,
    map_at,
    maps_in_spec,
    namespace_of,
)
from raykueue.kinds.registry import adapter_for, has_adapter
from raykueue.kueue.labels import QUEUE_LABEL, queue_of
from raykueue.kueue.pod_sets import gpus, is_gpu
from raykueue.rules.review import Judge
from raykueue.rules.work.other_kinds import WITHOUT_ADAPTER
from raykueue.state.arrivals import kueue_defaults_queue
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.text import counted

TOPIC = "outside-quota"
# Kinds with such names describe the pods that other objects make.
_DESCRIPTIONS = ("Runtime", "Template")


def makes_pods(obj: Obj) -> bool:
    if has_adapter(obj) or kind_of(obj) in WITHOUT_ADAPTER:
        return True
    if kind_of(obj).endswith(_DESCRIPTIONS) or resources.CRDS.holds(obj):
        return False
    return any("containers" in part for _, part in maps_in_spec(obj)) or any(gpu_paths(obj))


def gpu_paths(obj: Obj) -> Iterator[FieldPath]:
    """Yield each place where it asks for GPUs, whatever its kind."""
    for path, part in maps_in_spec(obj):
        sizes = map_at(part, "limits") | map_at(part, "requests")
        if any(is_gpu(str(name)) and size not in (0, "0", None) for name, size in sizes.items()):
            yield path


def is_queued_kind(obj: Obj, state: ClusterState) -> bool | None:
    """Return None for a custom kind, which Kueue may have been taught."""
    config = state.kueue.config
    if has_adapter(obj):
        is_workload = resources.WORKLOADS.holds(obj)
        return not config or is_workload or state.kueue.queues_kind(kind_of(obj))
    if kind_of(obj) in WITHOUT_ADAPTER:
        return not config or adapter_for(obj).framework in config.frameworks
    return None if "." in group_of(obj) else False


def are_parts_queued(obj: Obj, state: ClusterState) -> bool:
    """Tell whether Kueue takes the pods or jobs that it makes, as work in themselves."""
    namespace = namespace_of(obj)
    if state.kueue_manages(namespace) is False:
        return False
    labelled = [part for _, part in maps_in_spec(obj) if queue_of(part)]
    if not state.kueue.queues_kind(resources.PODS.kind):
        return any("containers" not in map_at(part, "spec") for part in labelled)
    return (
        kueue_defaults_queue(state, namespace) or state.config.manages_unlabelled or bool(labelled)
    )


def warn_of_gpus(result: CheckResult, obj: Obj, state: ClusterState, why: str = "") -> bool:
    """Warn if an object that is not queued takes GPUs, and return whether it does."""
    names = gpu_names(state).counted
    each = sum(
        max(gpus(pod_set.per_pod) * pod_set.count, gpus(pod_set.usage, names))
        for pod_set in result.pod_sets
    )
    path = next(gpu_paths(obj), ())
    if not (each * result.replicas if result.pod_sets else path):
        return False
    amount = counted(each * result.replicas, "GPU") if each else "GPUs"
    why = why or f"it names no queue; give it the label {QUEUE_LABEL}"
    message = f"it would take {amount} outside quota, as {why}{_doubt(obj, state)}"
    result.add(Judge.SETUP, "warning", path, message, TOPIC)
    return True


def _doubt(obj: Obj, state: ClusterState) -> str:
    namespace = namespace_of(obj)
    catches = []
    if not state.sees(resources.LOCAL_QUEUES, namespace):
        catches.append(f'namespace {namespace} has no LocalQueue "default"')
    if not state.kueue.config:
        catches.append("Kueue has manageJobsWithoutQueueName off")
    return f" (this assumes that {', and that '.join(catches)})" if catches else ""
