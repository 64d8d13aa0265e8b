"""What a pod was given, beside what was measured in it, and whether that is quiet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from raykueue.history.efficiency import GpuSample, PodSample
from raykueue.k8s import resources
from raykueue.k8s.installation import SETTINGS_CONFIG_MAP
from raykueue.k8s.objects import Obj, label, list_at, name_of, namespace_of, text_at
from raykueue.k8s.pods import Pod
from raykueue.k8s.quantities import NANO, BadQuantity, nanos_at, resource_list_at
from raykueue.kueue.labels import POD_SET_LABEL
from raykueue.kueue.pod_sets import is_gpu
from raykueue.ray.pods import CLUSTER_LABEL, is_ray_node, pod_set_of
from raykueue.ray.runtime.heads import QUIET_CPU
from raykueue.ray.runtime.node_stats import NodeStats
from raykueue.ray.runtime.report import RayReport
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key

# A cgroup's limit is rounded to pages, and Ray's figure for it is no more exact.
_LIMIT_SLACK = 1.05


class Level(IntEnum):
    """A job is at the highest level of any of its pods."""

    QUIET = 0
    UNKNOWN = 1
    # A GPU that it sees is busy, and may be another pod's.
    MAY_COMPUTE = 2
    COMPUTES = 3


class Load(NamedTuple):
    level: Level
    # Why it is not quiet.
    reason: str = ""


class Given(NamedTuple):
    """What one pod was given. CPU and memory are its first container's, in which Ray runs."""

    name: str
    ip: str
    group: str
    gpus: int = 0
    # They are slices of a GPU, or turns on one, so the driver's figures are not its own.
    shares_gpus: bool = False
    # It claims devices, which may or may not be GPUs.
    has_claims: bool = False
    cpu_request: float | None = None
    memory_request: int | None = None
    memory_limit: int | None = None


class PodUse(NamedTuple):
    given: Given
    # None where Ray has no current figures for it.
    stats: NodeStats | None = None

    @property
    def gpus(self) -> list[GpuSample]:
        """A privileged container sees all of its node's, and Ray does not say which are its own."""
        given, seen = self.given, self.stats.gpus if self.stats else ()
        if given.shares_gpus or not (len(seen) <= given.gpus or given.has_claims):
            return []
        return [
            GpuSample(str(gpu.index), gpu.utilization, gpu.memory, gpu.memory_total) for gpu in seen
        ]

    @property
    def has_own_cgroup(self) -> bool:
        """Where it has none, Ray's figures are the whole machine's, and the total shows that."""
        total, limit = self.stats and self.stats.memory_total, self.given.memory_limit
        return not (total and limit and total > limit * _LIMIT_SLACK)

    @property
    def why_gpus_are_unknown(self) -> str:
        given, name = self.given, self.given.name
        if sum(gpu.utilization is not None for gpu in self.gpus) >= given.gpus:
            return ""
        if given.shares_gpus:
            return f"pod {name} has a slice or a share of a GPU, which has no figure of its own"
        if not self.stats:
            return f"Ray has no current figures for pod {name}"
        if len(self.stats.gpus) > given.gpus:
            return f"pod {name} sees more GPUs than it was given, and Ray cannot tell its own"
        return f"Ray cannot read every GPU of pod {name}"

    @property
    def why_cpu_is_unknown(self) -> str:
        name = self.given.name
        if not self.stats:
            return f"Ray has no current figures for pod {name}"
        if not self.has_own_cgroup:
            return f"Ray gives the whole machine's CPU and memory for pod {name}"
        if self.stats.cpu is None:
            return f"Ray cannot measure the CPU of pod {name}, as with a limit under one core"
        return ""

    def sample(self, exported: Sequence[GpuSample] = ()) -> PodSample:
        """`exported` is from dcgm-exporter, and counts where Ray cannot tell."""
        given, gpus = self.given, self.gpus
        is_its_own = not given.shares_gpus and (len(exported) <= given.gpus or given.has_claims)
        if exported and is_its_own and all(gpu.utilization is None for gpu in gpus):
            gpus = list(exported)
        stats = self.stats if self.has_own_cgroup else None
        return PodSample(
            given.name,
            given.group,
            gpus,
            stats.cpu if stats else None,
            stats.memory if stats else None,
            given.cpu_request,
            given.memory_request,
        )

    def loads(self, quiet_cpu: float) -> Iterator[Load]:
        """Yield each reason why it is not known to be quiet."""
        given, stats, name = self.given, self.stats, self.given.name
        if not stats:
            yield Load(Level.UNKNOWN, f"Ray has no current figures for pod {name}")
            return
        if given.gpus or given.has_claims or stats.logical_gpus:
            if busy := next((gpu for gpu in stats.gpus if gpu.utilization), None):
                at = f"is at {busy.utilization:g}%"
                if self.gpus:
                    yield Load(Level.COMPUTES, f"GPU {busy.index} of pod {name} {at}")
                else:
                    yield Load(Level.MAY_COMPUTE, f"a GPU that pod {name} sees {at}")
            read = sum(gpu.utilization is not None for gpu in stats.gpus)
            if read < max(len(stats.gpus), given.gpus, given.has_claims):
                yield Load(Level.UNKNOWN, f"Ray cannot read every GPU of pod {name}")
        if stats.cpu is None or stats.cpu > quiet_cpu:
            # Where the whole machine is quiet, so is the pod.
            if reason := self.why_cpu_is_unknown:
                yield Load(Level.UNKNOWN, reason)
            else:
                yield Load(Level.COMPUTES, f"pod {name} uses {stats.cpu:.2f} cores")


def quiet_cpu(state: ClusterState) -> float:
    """Return the most cores that a quiet pod uses."""
    if state.quiet_cpu is not None:
        return state.quiet_cpu
    settings = state.get(resources.CONFIG_MAPS, SETTINGS_CONFIG_MAP, state.webhook.namespace)
    with suppress(BadQuantity):
        if (nanos := nanos_at(settings, "data", "RAYKUEUE_QUIET_CPU")) is not None:
            return nanos / NANO
    return QUIET_CPU


def given_to(pod: Pod) -> Given:
    group = pod_set_of(pod) if is_ray_node(pod) else label(pod.obj, POD_SET_LABEL)
    given = Given(
        pod.name,
        text_at(pod.obj, "status", "podIP"),
        group,
        has_claims=bool(list_at(pod.obj, "spec", "resourceClaims")),
    )
    try:
        limits, requests = (_of_containers(pod.obj, part) for part in ("limits", "requests"))
    except BadQuantity:
        return given
    asked = [limit | request for limit, request in zip(limits, requests, strict=True)] or [{}]
    gpus = [(name, size) for each in asked for name, size in each.items() if is_gpu(name) and size]
    cpu, memory = asked[0].get("cpu"), asked[0].get("memory")
    return given._replace(
        gpus=sum(size for _, size in gpus) // NANO,
        shares_gpus=any(not name.endswith(("/gpu", "/i915")) for name, _ in gpus),
        cpu_request=cpu and cpu / NANO,
        memory_request=memory and memory // NANO,
        memory_limit=limits[0].get("memory", 0) // NANO or None if limits else None,
    )


def running_in(state: ClusterState, cluster: Obj) -> Sequence[Given]:
    def index() -> Mapping[Key, list[Pod]]:
        pods: dict[Key, list[Pod]] = {}
        for pod in state.pods.values():
            if is_ray_node(pod) and pod.phase == "Running":
                pods.setdefault((pod.namespace, label(pod.obj, CLUSTER_LABEL)), []).append(pod)
        return pods

    by_cluster = state.derived(running_in, [resources.PODS], index)
    return list(map(given_to, by_cluster.get((namespace_of(cluster), name_of(cluster)), ())))


def uses_in(pods: Sequence[Given], report: RayReport) -> list[PodUse]:
    """A node has its pod's name, unless the pod is on the host's network or has a long name."""
    current = [node for node in report.node_stats if node.is_current(report.asked_at)]
    by_name = {node.hostname: node for node in current}
    names = {pod.name for pod in pods}
    by_ip = {node.ip: node for node in current if node.ip and node.hostname not in names}
    return [PodUse(pod, by_name.get(pod.name) or by_ip.get(pod.ip)) for pod in pods]


def load_of(pods: Sequence[Given], report: RayReport, most_cpu: float) -> Load:
    if report.failure or report.unsampled:
        return Load(Level.UNKNOWN, report.failure or report.unsampled)
    if not report.node_stats:
        return Load(Level.UNKNOWN, "its nodes have reported nothing yet")
    loads = [load for use in uses_in(pods, report) for load in use.loads(most_cpu)]
    if len(pods) < len(report.node_stats):
        loads.append(Load(Level.UNKNOWN, "not every pod of its cluster could be read"))
    for name, use in report.usage.items():
        if use.total and name not in ("CPU", "GPU"):
            loads.append(Load(Level.UNKNOWN, f"the use of its {name} is not measured"))
    return max(loads, key=lambda load: load.level, default=Load(Level.QUIET))


def _of_containers(pod: Obj, part: str) -> list[dict[str, int]]:
    count = len(list_at(pod, "spec", "containers"))
    return [
        resource_list_at(pod, "spec", "containers", index, "resources", part)
        for index in range(count)
    ]
