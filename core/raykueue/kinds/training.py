"""JobSet, and Kubeflow's PyTorchJob and TrainJob (`pkg/controller/jobs`)."""

from raykueue.k8s import resources
from raykueue.k8s.objects import (
    Obj,
    condition,
    int_at,
    list_at,
    map_at,
    namespace_of,
    paths_in,
    text_at,
)
from raykueue.kinds.adapter import Adapter, Blueprint, Role, Status, status_by_conditions
from raykueue.kinds.job import pods_at_once
from raykueue.kinds.training_runtimes import job_set_of

_JOB_SET_LABEL = "jobset.sigs.k8s.io/jobset-name"
_JOB_TEMPLATE = "template", "spec", "template"


class JobSet(Adapter):
    pod_label = _JOB_SET_LABEL

    def status(self, obj: Obj) -> Status:
        jobs = list_at(obj, "status", "replicatedJobsStatus")
        is_running = any(int_at(job, "ready") for job in jobs)
        return status_by_conditions(obj, "Completed", is_running=is_running)

    def roles(self, obj: Obj) -> list[Role]:
        roles = []
        for job in paths_in(obj, ("spec", "replicatedJobs")):
            each = pods_at_once(map_at(obj, *job, "template"))
            pods = int_at(obj, *job, "replicas", default=1) * each
            roles.append(Role(text_at(obj, *job, "name").lower(), (*job, *_JOB_TEMPLATE), pods))
        return roles


class PyTorchJob(Adapter):
    pod_label = "training.kubeflow.org/job-name"
    suspend_fields = (("spec", "runPolicy", "suspend"),)

    def status(self, obj: Obj) -> Status:
        return status_by_conditions(obj, "Succeeded", is_running=bool(condition(obj, "Running")))

    def roles(self, obj: Obj) -> list[Role]:
        paths = {name: ("spec", "pytorchReplicaSpecs", name) for name in ("Master", "Worker")}
        return [
            Role(name.lower(), (*path, "template"), int_at(obj, *path, "replicas", default=1))
            for name, path in paths.items()
            if map_at(obj, *path)
        ]

    def pod_priority_class(self, obj: Obj) -> str:
        own = text_at(obj, "spec", "runPolicy", "schedulingPolicy", "priorityClass")
        return own or super().pod_priority_class(obj)


class TrainJob(Adapter):
    """Its pods are those of a JobSet of the same name, which is made from its runtime."""

    pod_label = _JOB_SET_LABEL

    def status(self, obj: Obj) -> Status:
        is_running = any(int_at(job, "ready") for job in list_at(obj, "status", "jobsStatus"))
        return status_by_conditions(obj, "Complete", is_running=is_running)

    def blueprint(self, obj: Obj) -> Blueprint:
        name = text_at(obj, "spec", "runtimeRef", "name")
        if text_at(obj, "spec", "runtimeRef", "kind") == resources.TRAINING_RUNTIMES.kind:
            return Blueprint(resources.TRAINING_RUNTIMES, name, namespace_of(obj))
        return Blueprint(resources.CLUSTER_TRAINING_RUNTIMES, name, "")

    def built_from(self, obj: Obj, blueprint: Obj) -> Obj:
        return job_set_of(obj, blueprint)
