"""What Kueue charges for a pod set in each namespace."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.json import encode
from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, dotted, map_at
from raykueue.k8s.quantities import BadQuantity, capped_nanos_at
from raykueue.kueue.config import KueueConfig
from raykueue.kueue.devices import Devices, classes_by_resource, classes_shown_by
from raykueue.kueue.pod_sets import (
    PodSet,
    Pricing,
    Template,
    charge,
    limit_range_fault,
    read_bounds,
)
from raykueue.kueue.workloads import Workload, read_workload
from raykueue.ray.footprint import templates_of
from raykueue.state.installations import KueueInstallation
from raykueue.state.listings import Listings

CHANGE_CHARGES = (resources.LIMIT_RANGES, resources.RUNTIME_CLASSES)


class Prices:
    def __init__(self, read: Listings, kueue: KueueInstallation) -> None:
        faults = read.values(resources.LIMIT_RANGES, limit_range_fault)
        # By namespace, why one of its LimitRanges cannot be read.
        self.faults = {namespace: fault for (namespace, _), fault in faults.items() if fault}
        self._pricing = _pricing_by_namespace(read, kueue)
        self._knows_config = kueue.config is not None
        self._of_workload: dict[Workload, Sequence[PodSet]] = {}
        self._of_shape: dict[tuple[str, bytes], PodSet] = {}
        self._of_cluster: dict[tuple[str, bytes], Sequence[PodSet]] = {}

    def pricing_in(self, namespace: str) -> Pricing:
        return self._pricing.get(namespace) or self._pricing[""]

    def charge(self, namespace: str, templates: Iterable[Template]) -> Sequence[PodSet]:
        return [charge(template, self.pricing_in(namespace)) for template in templates]

    def pod_sets(self, workload: Workload) -> Sequence[PodSet]:
        if workload.pod_sets is not None:
            return workload.pod_sets
        if workload not in self._of_workload:
            self._of_workload[workload] = self._read_pod_sets(workload)
        return self._of_workload[workload]

    def of_cluster(self, namespace: str, cluster: Obj) -> Sequence[PodSet]:
        """Return what Kueue would charge for a RayCluster. Those of a sweep are priced once."""
        shape = encode([cluster.get("spec"), map_at(cluster, "metadata", "annotations")])
        if (key := (self._priced_as(namespace), shape)) not in self._of_cluster:
            templates = templates_of(cluster, self.pricing_in(namespace).features)
            self._of_cluster[key] = self.charge(namespace, templates)
        return self._of_cluster[key]

    def _priced_as(self, namespace: str) -> str:
        return namespace if namespace in self._pricing else ""

    def _read_pod_sets(self, workload: Workload) -> Sequence[PodSet]:
        # A sweep has many pod sets of one shape, as have most heads. Each is worked out once.
        priced_as = self._priced_as(workload.namespace)
        pod_sets = []
        for index, shape in enumerate(workload.shapes):
            if (key := (priced_as, shape)) not in self._of_shape:
                try:
                    template = workload.template(index)
                except BadQuantity as error:
                    # One job's slip must not cost the rest of its cohort their answers.
                    return [PodSet(dotted(error.path), 1, {}, {}, faults=(error.problem,))]
                self._of_shape[key] = charge(template, self._pricing[priced_as])
            pod_sets.append(self._of_shape[key])
        is_doubted = any(pod_set.doubts or pod_set.unseen for pod_set in pod_sets)
        if self._knows_config and not is_doubted:
            return pod_sets
        reported = workload.reported_requests
        return [
            replace(pod_set, usage=reported[pod_set.name], doubts=(), unseen=())
            if pod_set.name in reported
            else pod_set
            for pod_set in pod_sets
        ]


def _pricing_by_namespace(read: Listings, kueue: KueueInstallation) -> Mapping[str, Pricing]:
    """Return each namespace's pricing. The empty name stands for those with no settings."""
    config = kueue.config or KueueConfig()
    overheads = {
        name: {
            resource: capped_nanos_at(obj, "overhead", "podFixed", resource) or 0
            for resource in map_at(obj, "overhead", "podFixed")
        }
        for (_, name), obj in read.objects(resources.RUNTIME_CLASSES).items()
    }
    ranges: dict[str, list[Obj]] = {"": []}
    faults = read.values(resources.LIMIT_RANGES, limit_range_fault)
    for (namespace, name), obj in read.objects(resources.LIMIT_RANGES).items():
        if not faults[namespace, name]:
            ranges.setdefault(namespace, []).append(obj)
    templates: dict[str, dict[str, Obj]] = {}
    for (namespace, name), obj in read.objects(resources.CLAIM_TEMPLATES).items():
        templates.setdefault(namespace, {})[name] = obj
    classes = classes_by_resource(read.objects(resources.DEVICE_CLASSES).values())
    if config.device_mappings and not read.sees(resources.DEVICE_CLASSES):
        workloads = read.values(resources.WORKLOADS, read_workload).values()
        charges = (pair for workload in workloads for pair in workload.charges())
        classes = classes_shown_by(charges, config)
    read_alone = read.seen_in(resources.CLAIM_TEMPLATES) | read.seen_in(resources.LIMIT_RANGES)
    return {
        namespace: Pricing(
            config,
            read_bounds(ranges.get(namespace, ()), "Container"),
            read_bounds(ranges.get(namespace, ()), "Pod"),
            overheads,
            kueue.features,
            Devices(
                templates.get(namespace, {}),
                classes,
                sees_templates=read.sees(resources.CLAIM_TEMPLATES, namespace or None),
                sees_classes=read.sees(resources.DEVICE_CLASSES),
                sees_config=kueue.config is not None,
            ),
            unseen=[kind for kind in CHANGE_CHARGES if not read.sees(kind, namespace or None)],
        )
        for namespace in {*ranges, *templates, *read_alone}
    }
