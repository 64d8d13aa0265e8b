"""What a Workload asks for, and whether that fits.

A sweep is many Workloads of one shape, so each shape is worked out once.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.quota import can_fit, fit_in
from kubectl_raykueue.work import Work
from raykueue import resources
from raykueue.kueue.fit import Fit
from raykueue.kueue.pod_sets import PodSet, Template, total_usage
from raykueue.kueue.workloads import Workload
from raykueue.objects import namespace_of


class Size(NamedTuple):
    pod_sets: Sequence[PodSet]
    total: dict[str, int]
    # By ClusterQueue.
    fits: dict[str, Fit]


class Sizer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._sizes: dict[tuple[str, bytes], Size] = {}

    def size(self, workload: Workload) -> Size:
        key = namespace_of(workload.obj), workload.shape()
        if key not in self._sizes:
            pod_sets = self._pod_sets(workload)
            self._sizes[key] = Size(pod_sets, total_usage(each.usage for each in pod_sets), {})
        return self._sizes[key]

    def fit(self, work: Work, size: Size) -> Fit | None:
        """Of the Workload that waits. None where too little can be seen to tell."""
        cluster = self._cluster
        holder = cluster.cluster_queue(work.namespace, work.queue)
        if not (holder and work.waiting and size.pod_sets and can_fit(cluster, holder)):
            return None
        if work.workload and work.workload is not work.waiting:
            result = fit_in(cluster, holder, size.pod_sets, work.workload.held())
        else:
            if holder.name not in size.fits:
                size.fits[holder.name] = fit_in(cluster, holder, size.pod_sets)
            result = size.fits[holder.name]
        uncovered = result.obstacle and result.obstacle.cause == "ResourceNotCovered"
        # Kueue's configuration may exclude that resource.
        if uncovered and not cluster.kueue_config and not work.waiting.reported_requests():
            return None
        return result

    def _pod_sets(self, workload: Workload) -> Sequence[PodSet]:
        namespace, templates = namespace_of(workload.obj), workload.templates()
        pod_sets = self._cluster.charge(namespace, templates)
        if _pricing_is_known(self._cluster, namespace, templates):
            return pod_sets
        reported = workload.reported_requests()
        return [replace(each, usage=reported.get(each.name, each.usage)) for each in pod_sets]


def _pricing_is_known(cluster: Cluster, namespace: str, templates: Sequence[Template]) -> bool:
    containers = (each for template in templates for each in template.containers)
    is_explicit = all("cpu" in each.requests and "memory" in each.requests for each in containers)
    has_runtime = any(template.spec.get("runtimeClassName") for template in templates)
    return (
        cluster.kueue_config is not None
        and (is_explicit or cluster.sees(resources.LIMIT_RANGES, namespace))
        and (not has_runtime or cluster.sees(resources.RUNTIME_CLASSES))
    )
