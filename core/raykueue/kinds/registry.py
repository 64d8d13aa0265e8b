"""Which adapter answers for an object."""

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, group_of, kind_of
from raykueue.k8s.resources import Resource
from raykueue.kinds.adapter import Adapter
from raykueue.kinds.app_wrapper import AppWrapper
from raykueue.kinds.job import Job
from raykueue.kinds.ray import RayCluster, RayJob, RayService
from raykueue.kinds.workload import BareWorkload

ADAPTERS = (
    RayCluster(resources.RAY_CLUSTERS),
    RayJob(resources.RAY_JOBS),
    RayService(resources.RAY_SERVICES),
    Job(resources.JOBS),
    AppWrapper(resources.APP_WRAPPERS),
    BareWorkload(resources.WORKLOADS),
)
_BY_KIND = {adapter.resource.kind: adapter for adapter in ADAPTERS}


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
