"""What Kueue charges for a pod template (`pkg/workload/resources.go` and `PodRequests`)."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from raykueue.assumptions import Assumption
from raykueue.k8s.objects import FieldPath, Obj, dig, map_at, paths_in, text_at
from raykueue.k8s.quantities import NANO, BadQuantity, format_nanos, resource_list_at, to_amount
from raykueue.k8s.resources import LIMIT_RANGES, RUNTIME_CLASSES, Resource
from raykueue.kueue.config import KueueConfig
from raykueue.kueue.devices import Devices, charge_for_claims, extended_resources
from raykueue.kueue.features import Feature, Features
from raykueue.kueue.topologies import TopologyRequest, request_in_annotations

# Resource name to quantity, in billionths. Kueue rounds only once a pod is added up.
ResourceList = dict[str, int]

_PLACING = ("nodeSelector", "affinity", "tolerations")


class Container(Struct, frozen=True):
    name: str
    requests: ResourceList
    limits: ResourceList
    # It is an init container that keeps running.
    is_sidecar: bool = False


class Template(Struct, frozen=True):
    """A template is a pod set as its author wrote it."""

    name: str
    count: int
    spec: Obj
    containers: Sequence[Container]
    init_containers: Sequence[Container] = ()
    pod_level: Container | None = None
    overhead: ResourceList | None = None
    topology: TopologyRequest | None = None
    # The fewest pods that it would start with, if that is not all of them.
    min_count: int | None = None

    @property
    def rests_on(self) -> list[Resource]:
        """The other kinds that are likely to change what it is charged."""
        kinds = []
        if any(not {"cpu", "memory"} <= container.requests.keys() for container in self.containers):
            kinds.append(LIMIT_RANGES)
        if self.spec.get("runtimeClassName"):
            kinds.append(RUNTIME_CLASSES)
        return kinds


class PodSet(Struct, frozen=True, dict=True):
    """A pod set as Kueue charges it. `usage` is for all of its pods, in Kueue's units."""

    name: str
    count: int
    spec: Obj
    usage: Mapping[str, int]
    # What each container, and any overhead, asks of one pod.
    parts: tuple[tuple[str, ResourceList], ...] = ()
    # Why Kueue would never admit it, whatever the quota.
    faults: tuple[str, ...] = ()
    # What one pod takes of a node, which Kueue's resource settings do not change.
    per_pod: Mapping[str, int] = {}
    topology: TopologyRequest | None = None
    min_count: int | None = None
    # The one flavor that it may have of its group, where a trace says so.
    flavor: str = ""
    # These are the DeviceClasses that it claims, and that Kueue has no name for.
    unmapped_classes: tuple[str, ...] = ()
    # Each of these says why Kueue may charge it otherwise.
    doubts: tuple[Assumption, ...] = ()
    # The kinds that could not be read, and that are likely to change its charge.
    unseen: tuple[Resource, ...] = ()

    @property
    def frame(self) -> Hashable:
        """All of the pod set that flavor assignment looks at, but for `usage`."""
        where = self.topology, self.flavor, self.placing
        return self.name, self.count, self.min_count, self.is_refused, where

    @property
    def is_refused(self) -> bool:
        return bool(self.faults or self.unmapped_classes)

    @cached_property
    def placing(self) -> str:
        """A text that is equal for pod sets that the same nodes suit."""
        fields = [self.spec.get(key) or None for key in _PLACING]
        return repr(fields) if any(fields) else ""

    @cached_property
    def outline(self) -> str:
        return repr((self.frame, sorted(self.usage.items()), sorted(self.per_pod.items())))


class Bounds(Struct, frozen=True):
    """The LimitRanges of a namespace, merged, for either containers or pods."""

    default: ResourceList = {}
    default_request: ResourceList = {}
    least: ResourceList = {}
    most: ResourceList = {}


class Pricing(Struct, frozen=True):
    """Everything outside a template that changes what it is charged."""

    config: KueueConfig = field(default_factory=KueueConfig)
    container_bounds: Bounds = field(default_factory=Bounds)
    pod_bounds: Bounds = field(default_factory=Bounds)
    runtime_overheads: Mapping[str, ResourceList] = {}
    features: Features = field(default_factory=Features)
    devices: Devices = field(default_factory=Devices)
    unseen: Collection[Resource] = ()


def read_bounds(limit_ranges: Iterable[Obj], of_type: str) -> Bounds:
    bounds = Bounds()
    for obj in limit_ranges:
        for item in paths_in(obj, ("spec", "limits")):
            if dig(obj, *item, "type") != of_type:
                continue
            least, most, default, request = (
                resource_list_at(obj, *item, key)
                for key in ("min", "max", "default", "defaultRequest")
            )
            if of_type == "Container":
                # The API server fills these in, so a file has to be read the same way.
                default = most | default
                request = least | default | request
            bounds = Bounds(
                default | bounds.default,
                request | bounds.default_request,
                larger_of(bounds.least, least),
                _smaller_of(bounds.most, most),
            )
    return bounds


def limit_range_fault(limit_range: Obj) -> str:
    """Return why a LimitRange cannot be read.

    The API server takes quantities too large to count.
    """
    try:
        read_bounds([limit_range], "Container")
        read_bounds([limit_range], "Pod")
    except BadQuantity as error:
        return str(error)
    return ""


def read_container(obj: Obj, path: FieldPath, name: str = "") -> Container:
    return Container(
        name or text_at(obj, *path, "name"),
        resource_list_at(obj, *path, "resources", "requests"),
        resource_list_at(obj, *path, "resources", "limits"),
    )


def _read_init(obj: Obj, path: FieldPath) -> Container:
    is_sidecar = dig(obj, *path, "restartPolicy") == "Always"
    return replace(read_container(obj, path), is_sidecar=is_sidecar)


def read_template(
    obj: Obj, path: FieldPath, name: str, count: int, *, is_annotated: bool = True
) -> Template:
    at = (*path, "spec")
    template = map_at(obj, *path)
    spec = map_at(template, "spec")
    return Template(
        name,
        count,
        spec,
        containers=[read_container(obj, each) for each in paths_in(obj, (*at, "containers"))],
        init_containers=[_read_init(obj, each) for each in paths_in(obj, (*at, "initContainers"))],
        pod_level=read_container(obj, at, "pod") if spec.get("resources") else None,
        overhead=resource_list_at(obj, *at, "overhead") if "overhead" in spec else None,
        topology=request_in_annotations(template) if is_annotated else None,
    )


def charge(template: Template, pricing: Pricing) -> PodSet:
    bounds = pricing.container_bounds
    containers = [_defaulted(container, bounds) for container in template.containers]
    starters = [_defaulted(container, bounds) for container in template.init_containers]
    pod = _aggregate(containers, starters)
    parts = [(container.name, container.requests) for container in containers]
    parts += [(f"{container.name} (init)", container.requests) for container in starters]
    if template.pod_level:
        requests = template.pod_level.requests
        if pricing.features.has(Feature.POD_LEVEL_LIMITS):
            requests = _defaulted(template.pod_level, pricing.pod_bounds).requests
        pod |= {name: size for name, size in requests.items() if _allowed_at_pod_level(name)}
        parts.append(("(whole pod)", requests))
    runtime_class = text_at(template.spec, "runtimeClassName")
    if overhead := template.overhead or pricing.runtime_overheads.get(runtime_class):
        pod = total_usage([pod, overhead])
        parts.append(("(overhead)", overhead))
    every = containers + starters
    faults = [fault for container in every for fault in _container_faults(container, bounds)]
    faults += _outside(pricing.pod_bounds, "the pod", pod, pod)
    per_pod = _amounts(pod)
    configured = _as_configured(pod, pricing)
    charged = per_pod if configured is pod else _amounts(configured)
    setting = pricing.devices, pricing.config, pricing.features
    devices = charge_for_claims(template.spec, *setting)
    requested = (name for name, size in per_pod.items() if size)
    if (renamed := extended_resources(requested, *setting, devices)) or devices.counts:
        kept = {name: size for name, size in charged.items() if name not in renamed}
        provided = ({new: per_pod[old]} for old, new in renamed.items())
        charged = total_usage([kept, devices.counts, *provided])
    usage = {name: max(0, size) * template.count for name, size in charged.items()}
    return PodSet(
        template.name,
        template.count,
        template.spec,
        usage,
        tuple(parts),
        (*faults, *devices.faults),
        per_pod,
        template.topology,
        template.min_count,
        unmapped_classes=tuple(devices.unmapped),
        doubts=tuple(devices.doubts),
        unseen=tuple(kind for kind in template.rests_on if kind in pricing.unseen),
    )


def scaled(pod_set: PodSet, count: int) -> PodSet:
    usage = {name: size // (pod_set.count or 1) * count for name, size in pod_set.usage.items()}
    return replace(pod_set, count=count, usage=usage)


def in_groups(pod_sets: Sequence[PodSet]) -> list[dict[int, PodSet]]:
    """Each group has its pod sets by their indexes. Most pod sets are a group by themselves."""
    groups: dict[object, dict[int, PodSet]] = {}
    for index, pod_set in enumerate(pod_sets):
        name = pod_set.topology and pod_set.topology.group
        groups.setdefault(name or index, {})[index] = pod_set
    return list(groups.values())


def total_usage(usages: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for usage in usages:
        for name, size in usage.items():
            total[name] = total.get(name, 0) + size
    return total


def is_gpu(resource: str) -> bool:
    """Return whether it is a vendor's name for whole GPUs, or NVIDIA's for slices of one."""
    return resource.endswith(("/gpu", "/gpu.shared")) or resource.startswith(
        ("nvidia.com/mig-", "gpu.intel.com/i915")
    )


def gpus(requests: Mapping[str, int], own_names: Collection[str] = ()) -> int:
    """Return the number of GPUs. `own_names` are those that an admin has given to their quota."""
    return sum(amount for name, amount in requests.items() if name in own_names or is_gpu(name))


def larger_of(one: ResourceList, other: ResourceList) -> ResourceList:
    return one | {name: max(size, one.get(name, size)) for name, size in other.items()}


def _smaller_of(one: ResourceList, other: ResourceList) -> ResourceList:
    return one | {name: min(size, one.get(name, size)) for name, size in other.items()}


def _amounts(pod: ResourceList) -> dict[str, int]:
    return {name: to_amount(name, size) for name, size in pod.items()}


def _defaulted(container: Container, bounds: Bounds) -> Container:
    # Unlike the API server, Kueue lets a LimitRange's default request beat the container's limit.
    limits = bounds.default | container.limits
    requests = limits | bounds.default_request | container.requests
    return Container(container.name, requests, limits, container.is_sidecar)


def _aggregate(containers: Sequence[Container], starters: Sequence[Container]) -> ResourceList:
    sidecars: ResourceList = {}
    peak: ResourceList = {}
    for starter in starters:
        while_starting = total_usage([sidecars, starter.requests])
        peak = larger_of(peak, while_starting)
        if starter.is_sidecar:
            sidecars = while_starting
    running = total_usage([sidecars, *[container.requests for container in containers]])
    return larger_of(running, peak) if peak else running


def _allowed_at_pod_level(resource: str) -> bool:
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def _container_faults(container: Container, bounds: Bounds) -> Iterator[str]:
    who = f"container {container.name}"
    requests = container.requests
    limits = container.limits
    for name, limit in limits.items():
        if requests[name] > limit:
            yield (
                f"{who} requests {format_nanos(requests[name])} {name}, "
                f"more than its limit of {format_nanos(limit)}"
            )
    if bounds.least or bounds.most:
        yield from _outside(bounds, who, _smaller_of(requests, limits), larger_of(requests, limits))


def _outside(bounds: Bounds, who: str, low: ResourceList, high: ResourceList) -> Iterator[str]:
    for name, most in bounds.most.items():
        if high.get(name, most) > most:
            yield f"{who} is above the LimitRange's maximum of {format_nanos(most)} {name}"
    for name, least in bounds.least.items():
        if low.get(name, least) < least:
            yield f"{who} is below the LimitRange's minimum of {format_nanos(least)} {name}"


def _as_configured(pod: ResourceList, pricing: Pricing) -> ResourceList:
    config = pricing.config
    if config.excluded_prefixes:
        pod = {k: size for k, size in pod.items() if not k.startswith(config.excluded_prefixes)}
    if not config.transformations:
        return pod
    kept = dict(pod)
    generated = Counter[str]()
    for name, size in pod.items():
        if transformation := config.transformations.get(name):
            multiplies = pricing.features.has(Feature.MULTIPLIES_TRANSFORMATIONS)
            units = size * pod.get(transformation.multiply_by, NANO) // NANO if multiplies else size
            for output, factor in transformation.outputs.items():
                generated[output] += units * factor // NANO
            if transformation.replaces_input:
                del kept[name]
    return total_usage([kept, {name: max(0, size) for name, size in generated.items()}])
