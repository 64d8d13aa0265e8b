"""Which adapter answers for an object."""

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, group_of, kind_of
from raykueue.k8s.resources import Resource
from raykueue.kinds.adapter import Adapter
from raykueue.kinds.app_wrapper import AppWrapper
from raykueue.kinds.job import Job
from raykueue.kinds.pods import PlainPod, PodGroup
from raykueue.kinds.ray import RayCluster, RayJob, RayService
from raykueue.kinds.serving import Deployment, LeaderWorkerSet, StatefulSet
from raykueue.kinds.training import JobSet, PyTorchJob, TrainJob
from raykueue.kinds.workload import BareWorkload
from raykueue.kueue.workloads import POD_GROUP

RAY_ADAPTERS = (
    RayCluster(resources.RAY_CLUSTERS),
    RayJob(resources.RAY_JOBS),
    RayService(resources.RAY_SERVICES),
)
OTHER_ADAPTERS = (
    Job(resources.JOBS),
    PlainPod(resources.PODS, framework="pod"),
    PodGroup(resources.PODS, framework="pod", kind=POD_GROUP),
    Deployment(resources.DEPLOYMENTS, framework="deployment"),
    StatefulSet(resources.STATEFUL_SETS, framework="statefulset"),
    LeaderWorkerSet(resources.LEADER_WORKER_SETS),
    JobSet(resources.JOB_SETS),
    PyTorchJob(resources.PYTORCH_JOBS),
    TrainJob(resources.TRAIN_JOBS),
    AppWrapper(resources.APP_WRAPPERS),
)
ADAPTERS = (*RAY_ADAPTERS, *OTHER_ADAPTERS, BareWorkload(resources.WORKLOADS))
OTHER_RESOURCES = tuple(dict.fromkeys(adapter.resource for adapter in OTHER_ADAPTERS))
_BY_KIND = {adapter.kind: adapter for adapter in ADAPTERS}


def adapter_named(kind: str) -> Adapter | None:
    return _BY_KIND.get(kind)


def has_adapter(obj: Obj) -> bool:
    return adapter_for(obj) in ADAPTERS


def adapter_for(obj: Obj) -> Adapter:
    """Return its kind's own adapter, or else the one that fits any kind."""
    own = _BY_KIND.get(kind_of(obj))
    if own and own.resource.group == group_of(obj):
        return own
    return Adapter(Resource(kind_of(obj), group_of(obj), plural=""))
