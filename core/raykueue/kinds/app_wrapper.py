"""An AppWrapper, and the pod sets that Kueue makes of it (AppWrapper's `pkg/utils`)."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    FieldPath,
    Obj,
    display_name,
    int_at,
    kind_of,
    list_at,
    map_at,
    read_condition,
    text_at,
)
from raykueue.kinds.adapter import Adapter, Role, Status
from raykueue.kinds.job import Job
from raykueue.kinds.pods import PlainPod
from raykueue.kinds.serving import Deployment, StatefulSet
from raykueue.kinds.training import JobSet, PyTorchJob
from raykueue.kueue.features import Features
from raykueue.kueue.pod_sets import Template
from raykueue.ray.app_wrappers import components
from raykueue.ray.kinds import group_paths, is_ray

# Kueue's copy of a wrapped pod lacks these, so it charges nothing for them.
_DROPPED = ("resources", "runtimeClassName", "resourceClaims")


# AppWrapper finds the pods of these as Kueue's own integrations do.
_INFERRED = (
    Job(resources.JOBS),
    PlainPod(resources.PODS),
    Deployment(resources.DEPLOYMENTS),
    StatefulSet(resources.STATEFUL_SETS),
    JobSet(resources.JOB_SETS),
    PyTorchJob(resources.PYTORCH_JOBS),
)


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

    def roles(self, obj: Obj) -> list[Role]:
        counted = [pair for path in components(obj) for pair in _counted(obj, path)]
        present = [(path, pods) for path, pods in counted if map_at(obj, *path, "spec")]
        return [Role(f"{display_name(obj)}-{index}", *pair) for index, pair in enumerate(present)]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return list(map(_as_copied, super().pod_sets(obj, kueue)))


def _counted(wrapper: Obj, component: FieldPath) -> Iterator[tuple[FieldPath, int]]:
    """Yield the path and the count of each pod set that is declared, or else inferred."""
    at, obj = component[:-1], map_at(wrapper, *component)
    if declared := list_at(wrapper, *at, "podSets"):
        for pod_set in declared:
            yield (*at, *_steps(text_at(pod_set, "path"))), int_at(pod_set, "replicas", default=1)
    elif is_ray(obj) and kind_of(obj) in ("RayCluster", "RayJob"):
        # Unlike Kueue's own integrations, it counts neither `numOfHosts` nor a submitter.
        for group in group_paths(obj):
            yield (*component, *group, "template"), int_at(obj, *group, "replicas", default=1)
    elif adapter := next((each for each in _INFERRED if each.resource.holds(obj)), None):
        yield from (((*component, *role.template), role.pods) for role in adapter.roles(obj))


def _as_copied(template: Template) -> Template:
    """Return it as `GetPodTemplateSpec` does, which also takes a sidecar for an init container."""
    return replace(
        template,
        spec={key: value for key, value in template.spec.items() if key not in _DROPPED},
        init_containers=[replace(each, is_sidecar=False) for each in template.init_containers],
        pod_level=None,
    )


def _steps(path: str) -> FieldPath:
    steps = re.findall(r"\[([0-9]{1,9})\]|([^.\[\]]+)", path)
    return tuple(int(index) if index else key for index, key in steps)
