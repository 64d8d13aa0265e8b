"""The JobSet that Kueue builds of a TrainJob and its runtime (Kubeflow Trainer's `pkg/runtime`)."""

from raykueue.k8s import resources
from raykueue.k8s.applying import applied_over
from raykueue.k8s.objects import Obj, dig, int_at, label, list_at, map_at, text_at
from raykueue.k8s.quantities import resource_list_at

_ROLE_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
_TRAINER = "trainer"
_ROLES = (_TRAINER, "dataset-initializer", "model-initializer")
# The name of the container that trains, and of the job of MPI's workers.
_NODE = "node"
_PER_NODE = "spec", "trainer", "resourcesPerNode"
_JOBS = "template", "spec", "replicatedJobs"
# No patch can change a container's resources.
_PLACING = ("nodeSelector", "affinity", "tolerations")


def job_set_of(train_job: Obj, runtime: Obj) -> Obj:
    """Return as much of it as bears on its charge and on where it can run."""
    for side in ("requests", "limits"):
        # A bad quantity is to be reported where it was written.
        resource_list_at(train_job, *_PER_NODE, side)
    policy = dig(runtime, "spec", "mlPolicy")
    jobs = [_job(train_job, policy, map_at(job)) for job in list_at(runtime, "spec", *_JOBS)]
    return {
        "apiVersion": resources.JOB_SETS.api_version(),
        "kind": resources.JOB_SETS.kind,
        "metadata": map_at(train_job, "metadata"),
        "spec": {"replicatedJobs": jobs},
    }


def _job(train_job: Obj, policy: object, job: Obj) -> Obj:
    name, role = text_at(job, "name"), label(map_at(job, "template"), _ROLE_LABEL)
    pod = _patched(train_job, name, map_at(job, "template", "spec", "template"))
    is_sized = role == _TRAINER or (name == _NODE and _launcher_trains(policy))
    sizes = map_at(train_job, *_PER_NODE)
    if is_sized and (sizes.get("requests") is not None or sizes.get("limits") is not None):
        containers = [
            each | {"resources": sizes} if text_at(each, "name") == _NODE else each
            for each in list_at(pod, "spec", "containers")
        ]
        pod = pod | {"spec": map_at(pod, "spec") | {"containers": containers}}
    return {
        "name": name,
        "replicas": 1 if role in _ROLES else int_at(job, "replicas", default=1),
        "template": {"spec": {"parallelism": _count(train_job, policy, job), "template": pod}},
    }


def _count(train_job: Obj, policy: object, job: Obj) -> int:
    count = int_at(job, "template", "spec", "parallelism", default=1)
    is_trainer = label(map_at(job, "template"), _ROLE_LABEL) == _TRAINER
    if is_trainer and policy is not None:
        count = int_at(policy, "numNodes", default=1)
    nodes = int_at(train_job, "spec", "trainer", "numNodes", default=-1)
    if nodes < 0:
        return count
    if dig(policy, "mpi") is None:
        return nodes if is_trainer else count
    if text_at(job, "name") != _NODE:
        return count
    return max(nodes - 1, 1) if _launcher_trains(policy) else nodes


def _launcher_trains(policy: object) -> bool:
    return dig(policy, "mpi", "runLauncherAsNode") is True


def _patched(train_job: Obj, name: str, pod: Obj) -> Obj:
    patches = [
        map_at(job, "template", "spec", "template")
        for patch in list_at(train_job, "spec", "runtimePatches")
        for job in list_at(patch, "trainingRuntimeSpec", *_JOBS)
        if text_at(job, "name") == name
    ]
    # Earlier releases of Trainer have these in their place.
    patches += (
        override
        for override in list_at(train_job, "spec", "podTemplateOverrides")
        if {"name": name} in list_at(override, "targetJobs")
    )
    for patch in patches:
        spec = {key: value for key, value in map_at(patch, "spec").items() if key in _PLACING}
        pod = applied_over(pod, {"metadata": map_at(patch, "metadata"), "spec": spec}, {})
    return pod
