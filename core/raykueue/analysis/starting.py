"""Why work that needs nothing more from Kueue has still not started."""

from raykueue import resources
from raykueue.analysis.explanation import EDIT, Explanation
from raykueue.causes import Cause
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
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import counted

_ORIGIN = "ray.io/originated-from"
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def refused_by_kuberay(work: Work) -> Explanation | None:
    said = validation_failure(work.obj)
    if said is not None:
        return Explanation(Cause.VALIDATION_FAILED, f"KubeRay refused it: {said}", EDIT)
    # For a RayCluster, KubeRay writes an Event and no status.
    if work.kind == "RayCluster" and not work.waiting and not map_at(work.obj, "status"):
        for path, fix, certain in kuberay_refusals(work.obj):
            if certain:
                return Explanation(
                    Cause.VALIDATION_FAILED, f"KubeRay refuses {dotted(path)}: {fix}.", EDIT
                )
    return None


class PendingPods:
    def __init__(self, state: ClusterState) -> None:
        self._by_owner: dict[tuple[str, str, str], list[Obj]] = {}
        for pod in state.objects(resources.PODS).values():
            owner = "RayCluster", label(pod, "ray.io/cluster")
            if not owner[1]:
                owner = label(pod, f"{_ORIGIN}-crd"), label(pod, f"{_ORIGIN}-cr-name")
            self._by_owner.setdefault((namespace_of(pod), *owner), []).append(pod)

    def explain(self, work: Work) -> Explanation | None:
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
                    return Explanation(Cause.IMAGE_PULL_FAILED, message, _describe(pod))
        unplaced = [pod for pod in pods if _unscheduled(pod).get("reason") == "Unschedulable"]
        if not unplaced:
            return None
        first = unplaced[0]
        message = (
            f"No node takes {counted(len(unplaced), 'pod')} of it. For {name_of(first)}: "
            f"{text_at(_unscheduled(first), 'message')}"
        )
        return Explanation(Cause.PODS_UNSCHEDULABLE, message, _describe(first))


def _unscheduled(pod: Obj) -> Obj:
    return condition(pod, "PodScheduled", "False")


def _describe(pod: Obj) -> tuple[str, ...]:
    return "describe", f"pod/{name_of(pod)}", "-n", namespace_of(pod)
