"""A plain Pod, and pods that are queued as a group (`pkg/controller/jobs/pod`)."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from raykueue.k8s.faults import Fault, required
from raykueue.k8s.objects import (
    NO_TIME,
    FieldPath,
    Obj,
    annotation,
    controller_of,
    created_at,
    label,
    labels_of,
    list_at,
    map_at,
    name_of,
    namespace_of,
    paths_in,
    text_at,
)
from raykueue.k8s.pods import Pod, read_pod
from raykueue.kinds.adapter import Adapter, Maker, Role, Status
from raykueue.kinds.pod_defaults import read_as_pod
from raykueue.kinds.serving import LEADER_WORKER_SET_LABEL
from raykueue.kueue.features import Features
from raykueue.kueue.labels import (
    ADMISSION_GATE,
    FAST_ADMISSION_ANNOTATION,
    GROUP_SIZE_ANNOTATION,
    POD_GROUP_KEY,
    RETRIABLE_ANNOTATION,
)
from raykueue.kueue.pod_sets import Template
from raykueue.kueue.workloads import POD_GROUP
from raykueue.text import timestamp


class PlainPod(Adapter):
    has_gated_pods = True
    survives_eviction = False
    suspend_fields = ()

    def is_suspended(self, obj: Obj) -> bool:
        return is_gated(read_pod(obj))

    def status(self, obj: Obj) -> Status:
        pod = read_pod(obj)
        return _status([pod], has_ended=pod.has_ended, needed=1)

    def roles(self, obj: Obj) -> list[Role]:
        return [Role("main", (), 1)]

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        return [read_as_pod(obj, (), "main", 1)]

    def refusals(self, obj: Obj, live: Obj, kueue: Features) -> Iterator[Fault]:
        if group_name(obj) and not group_size(obj):
            path = "metadata", "annotations", GROUP_SIZE_ANNOTATION
            yield required(path, "set it to the number of pods in the group")


class PodGroup(PlainPod):
    """Its object is the one that `group_of_pods` makes."""

    pod_label = POD_GROUP_KEY

    def is_suspended(self, obj: Obj) -> bool:
        return any(map(is_gated, members(obj)))

    def status(self, obj: Obj) -> Status:
        pods, size = members(obj), group_size(obj)
        gives_up = any(annotation(pod.obj, RETRIABLE_ANNOTATION) == "false" for pod in pods)
        has_succeeded = sum(pod.phase == "Succeeded" for pod in pods) >= size > 0
        has_ended = has_succeeded or (gives_up and all(pod.has_ended for pod in pods))
        return _status(pods, has_ended=has_ended, needed=size)

    def kubectl_target(self, obj: Obj) -> tuple[str, ...]:
        names = [f"pod/{pod.name}" for pod in members(obj)]
        is_labelled = label(obj, POD_GROUP_KEY) or not names
        pods = ["pods", "-l", f"{POD_GROUP_KEY}={name_of(obj)}"] if is_labelled else names
        return *pods, "-n", namespace_of(obj)

    def pod_templates(self, obj: Obj) -> list[FieldPath]:
        return list(paths_in(obj, ("pods",)))

    def pod_sets(self, obj: Obj, kueue: Features) -> Sequence[Template]:
        paths = [
            path
            for path in self.pod_templates(obj)
            if text_at(obj, *path, "status", "phase") != "Failed"
        ]
        if is_admitted_fast(obj):
            return [read_as_pod(obj, path, "main", group_size(obj)) for path in paths[:1]]
        # Kueue makes one pod set of the pods that are alike, and names it by a hash.
        roles: dict[str, Template] = {}
        for path in paths:
            pod = read_as_pod(obj, path, text_at(obj, *path, "metadata", "name"), 1)
            shape = _role_of(pod)
            roles[shape] = (
                replace(roles[shape], count=roles[shape].count + 1) if shape in roles else pod
            )
        return list(roles.values())


def group_name(pod: Obj) -> str:
    return label(pod, POD_GROUP_KEY) or annotation(pod, POD_GROUP_KEY)


def group_of_pods(pods: Iterable[Obj]) -> Obj:
    """Return an object that stands for the group. Like Kueue, it goes by the first pod."""
    pods = sorted(pods, key=lambda pod: (created_at(pod) or NO_TIME, name_of(pod)))
    first = pods[0]
    namespace, name = namespace_of(first), group_name(first)
    metadata = {
        "name": name,
        "namespace": namespace,
        "uid": f"{POD_GROUP}/{namespace}/{name}",
        "creationTimestamp": timestamp(created_at(first)),
        "labels": labels_of(first),
        "annotations": map_at(first, "metadata", "annotations"),
    }
    return {"apiVersion": "v1", "kind": POD_GROUP, "metadata": metadata, "pods": pods}


def members(group: Obj) -> list[Pod]:
    return list(map(read_pod, list_at(group, "pods")))


def group_size(group: Obj) -> int:
    size = annotation(group, GROUP_SIZE_ANNOTATION)[:9]
    return int(size) if size.isascii() and size.isdecimal() else 0


def is_admitted_fast(group: Obj) -> bool:
    """Tell whether Kueue makes its Workload from the first pod, and does not wait for the rest."""
    return annotation(group, FAST_ADMISSION_ANNOTATION) == "true"


def is_gated(pod: Pod) -> bool:
    return ADMISSION_GATE in pod.gates


def parent_of(pod: Obj) -> Maker | None:
    """Return the Deployment, StatefulSet or LeaderWorkerSet by which the pod's owner knows it."""
    if name := label(pod, LEADER_WORKER_SET_LABEL):
        return Maker("LeaderWorkerSet", name)
    owner = controller_of(pod)
    kind, name = text_at(owner, "kind"), text_at(owner, "name")
    if kind == "StatefulSet":
        return Maker(kind, name)
    # A Deployment names each ReplicaSet for itself and this hash.
    suffix = f"-{label(pod, 'pod-template-hash')}"
    is_deployed = kind == "ReplicaSet" and name.endswith(suffix)
    return Maker("Deployment", name.removesuffix(suffix)) if is_deployed else None


def _role_of(pod: Template) -> str:
    placing = ("nodeSelector", "affinity", "tolerations", "runtimeClassName", "resourceClaims")
    fields = [pod.spec.get(key) for key in (*placing, "priorityClassName")]
    sizes = [sorted(each.requests.items()) for each in (*pod.containers, *pod.init_containers)]
    return repr((sizes, pod.pod_level, pod.overhead, fields))


def _status(pods: Sequence[Pod], *, has_ended: bool, needed: int) -> Status:
    if not has_ended:
        return Status(is_running=any(pod.is_up for pod in pods))
    has_succeeded = sum(pod.phase == "Succeeded" for pod in pods) >= needed
    return Status(
        has_ended=True,
        has_succeeded=has_succeeded,
        has_failed=not has_succeeded,
        ended_at=max(filter(None, (pod.ended_at for pod in pods)), default=None),
    )
