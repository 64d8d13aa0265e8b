"""An AppWrapper, and the pod sets that Kueue makes of it (AppWrapper's `pkg/utils`)."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    dig,
    display_name,
    group_of,
    int_at,
    kind_of,
    list_at,
    map_at,
    paths_in,
    read_condition,
    text_at,
)
from raykueue.kinds.adapter import Adapter, Status
from raykueue.kinds.job import pods_at_once
from raykueue.kueue.features import Features
from raykueue.kueue.pod_sets import Template, read_template
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import group_paths, is_ray

# Kueue's copy of a wrapped pod lacks these, so it charges nothing for them.
_DROPPED = ("resources", "runtimeClassName", "resourceClaims")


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

    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        return [path for path, _ in _counted(obj)]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return [
            _as_copied(read_template(obj, path, f"{display_name(obj)}-{index}", count))
            for index, (path, count) in enumerate(_counted(obj))
        ]


def _counted(wrapper: Obj) -> list[tuple[FieldPath, int]]:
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
        else:
            found += (((*path, *inner), count) for inner, count in _inferred(obj))
    return [(path, count) for path, count in found if map_at(wrapper, *path, "spec")]


def _as_copied(template: Template) -> Template:
    """Return it as `GetPodTemplateSpec` does, which also takes a sidecar for an init container."""
    return replace(
        template,
        spec={key: value for key, value in template.spec.items() if key not in _DROPPED},
        init_containers=[(container, False) for container, _ in template.init_containers],
        pod_level=None,
    )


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
    elif resources.JOB_SETS.holds(obj):
        for job in paths_in(obj, ("spec", "replicatedJobs")):
            each = pods_at_once(map_at(obj, *job, "template"))
            count = int_at(obj, *job, "replicas", default=1) * each
            yield (*job, "template", "spec", "template"), count
    elif resources.PYTORCH_JOBS.holds(obj):
        for role in ("Master", "Worker"):
            replicas = "spec", "pytorchReplicaSpecs", role
            yield (*replicas, "template"), int_at(obj, *replicas, "replicas", default=1)


def _steps(path: str) -> FieldPath:
    steps = re.findall(r"\[([0-9]{1,9})\]|([^.\[\]]+)", path)
    return tuple(int(index) if index else key for index, key in steps)
