"""An AppWrapper, and the pod sets that Kueue makes of it (AppWrapper's `pkg/utils`)."""

import re
from collections.abc import Iterator, Sequence

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    dig,
    group_of,
    int_at,
    kind_of,
    list_at,
    name_of,
    read_condition,
    text_at,
)
from raykueue.kinds.adapter import Adapter, Status
from raykueue.kinds.job import pods_at_once
from raykueue.kueue.features import Features
from raykueue.kueue.pod_sets import Template, read_template
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import group_paths, is_ray

# These make pods in ways of their own, so nothing can be said unless their pod sets are declared.
_NOT_MODELLED = ("JobSet", "PyTorchJob")


class AppWrapper(Adapter):
    pod_label = "workload.codeflare.dev/appwrapper"

    def status(self, obj: Obj) -> Status:
        phase = text_at(obj, "status", "phase")
        failure = read_condition(obj, "Unhealthy") if phase == "Failed" else None
        return Status(
            is_running=phase == "Running" and bool(read_condition(obj, "PodsReady")),
            has_ended=phase in ("Succeeded", "Failed"),
            has_succeeded=phase == "Succeeded",
            has_failed=phase == "Failed",
            failure=failure,
        )

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return _templates(obj)


def _templates(wrapper: Obj) -> list[Template]:
    found: list[tuple[FieldPath, int]] = []
    for path, obj in components(wrapper).items():
        if declared := list_at(wrapper, *path[:-1], "podSets"):
            found += (
                (
                    (*path[:-1], *_steps(text_at(pod_set, "path"))),
                    int_at(pod_set, "replicas", default=1),
                )
                for pod_set in declared
            )
        elif kind_of(obj) in _NOT_MODELLED:
            return []
        else:
            found += (((*path, *inner), count) for inner, count in _inferred(obj))
    return [
        read_template(wrapper, path, f"{name_of(wrapper)}-{index}", count)
        for index, (path, count) in enumerate(found)
    ]


def _inferred(obj: Obj) -> Iterator[tuple[FieldPath, int]]:
    """Unlike Kueue's own integrations, it counts neither `numOfHosts` nor a submitter."""
    if is_ray(obj) and kind_of(obj) in ("RayCluster", "RayJob"):
        for group in group_paths(obj):
            if dig(obj, *group, "template"):
                yield (*group, "template"), int_at(obj, *group, "replicas", default=1)
    elif resources.JOBS.holds(obj):
        yield ("spec", "template"), pods_at_once(obj)
    elif group_of(obj) == "apps" and kind_of(obj) in ("Deployment", "StatefulSet"):
        yield ("spec", "template"), int_at(obj, "spec", "replicas", default=1)
    elif resources.PODS.holds(obj):
        yield (), 1


def _steps(path: str) -> FieldPath:
    steps = re.findall(r"\[([0-9]{1,9})\]|([^.\[\]]+)", path)
    return tuple(int(index) if index else key for index, key in steps)
