"""Why work that needs nothing more from Kueue has still not started."""

from functools import cached_property

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.causes import EDIT, Cause
from kubectl_raykueue.reading.source import Read
from kubectl_raykueue.work import Work
from raykueue import resources
from raykueue.objects import (
    Obj,
    condition,
    dotted,
    label,
    list_at,
    map_at,
    name_of,
    namespace_of,
    text_at,
)
from raykueue.ray.kuberay_refusals import kuberay_refusals
from raykueue.ray.status import validation_failure
from raykueue.text import counted

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def refused_by_kuberay(work: Work) -> Cause | None:
    said = validation_failure(work.obj)
    if said is not None:
        return Cause("ValidationFailed", f"KubeRay refused it: {said}", EDIT)
    # For a RayCluster, KubeRay writes an Event and no status.
    if work.kind == "RayCluster" and not work.waiting and not map_at(work.obj, "status"):
        for path, fix, certain in kuberay_refusals(work.obj):
            if certain:
                return Cause("ValidationFailed", f"KubeRay refuses {dotted(path)}: {fix}.", EDIT)
    return None


class PendingPods:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.read = Read(resources.PODS, cluster.scope, fields="status.phase=Pending")

    def cause(self, work: Work) -> Cause | None:
        owners = [("RayCluster", name) for name in work.cluster_names] + [(work.kind, work.name)]
        pods = [
            pod
            for owner in dict.fromkeys(owners)
            for pod in self._by_owner.get((work.namespace, *owner), ())
        ]
        for pod in pods:
            statuses = list_at(pod, "status", "initContainerStatuses") + list_at(
                pod, "status", "containerStatuses"
            )
            for status in statuses:
                waiting = map_at(status, "state", "waiting")
                if waiting.get("reason") in _PULL_FAILURES:
                    message = (
                        f"Pod {name_of(pod)} cannot pull {text_at(status, 'image')}: "
                        f"{waiting.get('message') or waiting['reason']}"
                    )
                    return Cause("ImagePullFailed", message, _describe(pod))
        unplaced = [pod for pod in pods if _unscheduled(pod).get("reason") == "Unschedulable"]
        if not unplaced:
            return None
        first = unplaced[0]
        message = (
            f"No node takes {counted(len(unplaced), 'pod')} of it. For {name_of(first)}: "
            f"{text_at(_unscheduled(first), 'message')}"
        )
        return Cause("PodsUnschedulable", message, _describe(first))

    @cached_property
    def _by_owner(self) -> dict[tuple[str, str, str], list[Obj]]:
        pods: dict[tuple[str, str, str], list[Obj]] = {}
        for pod in self._cluster.read(self.read).objects:
            if cluster := label(pod, "ray.io/cluster"):
                owner = "RayCluster", cluster
            else:
                owner = (
                    label(pod, "ray.io/originated-from-crd"),
                    label(pod, "ray.io/originated-from-cr-name"),
                )
            pods.setdefault((namespace_of(pod), *owner), []).append(pod)
        return pods


def _unscheduled(pod: Obj) -> Obj:
    return condition(pod, "PodScheduled", "False")


def _describe(pod: Obj) -> tuple[str, ...]:
    return "describe", f"pod/{name_of(pod)}", "-n", namespace_of(pod)
