"""Outlines of inputs that cannot be read: their names, and where they hang among the queues.

Such an input is still there, and what names it must not hear that it is missing.
"""

from collections.abc import Iterable

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, name_of, namespace_of, text_at
from raykueue.state.cluster_state import ClusterState

_NAMED_BY_OTHERS = (
    resources.LOCAL_QUEUES,
    resources.CLUSTER_QUEUES,
    resources.COHORTS,
    resources.FLAVORS,
    resources.TOPOLOGIES,
    resources.ADMISSION_CHECKS,
    resources.WORKLOAD_PRIORITY_CLASSES,
)
_LINKS = ("clusterQueue", "cohortName", "cohort", "parentName", "parent")


def outlines_of(malformed: Iterable[Obj], state: ClusterState) -> list[Obj]:
    """Return one for each that the cluster lacks. Where it has one, that stays as it is."""
    return [
        {key: obj[key] for key in ("apiVersion", "kind", "metadata")}
        | {"spec": {link: name for link in _LINKS if (name := text_at(obj, "spec", link))}}
        for obj in malformed
        for resource in _NAMED_BY_OTHERS
        if resource.holds(obj)
        and name_of(obj)
        and not state.get(resource, name_of(obj), namespace_of(obj))
    ]
