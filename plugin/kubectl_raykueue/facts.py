"""What the rules may ask, answered from what this user can see."""

from collections.abc import Mapping
from functools import cached_property

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.queues import queues_in
from raykueue import resources
from raykueue.kueue.holders import parent_of
from raykueue.kueue.local_queues import NamespaceQueues
from raykueue.objects import Obj
from raykueue.rules.review import FactsUnavailable


class ClusterFacts:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def local_queues(self, namespace: str, confirmed: bool = False) -> NamespaceQueues:
        queues = queues_in(self._cluster, namespace)
        if not queues.names and not self._cluster.sees(resources.LOCAL_QUEUES, namespace):
            raise FactsUnavailable(f"the LocalQueues of namespace {namespace} could not be read")
        return queues

    def kueue_manages(self, namespace: str) -> bool:
        return self._cluster.kueue_manages(namespace) is not False

    def cron_job(self, namespace: str, name: str) -> Obj | None:
        return self._cluster.named(resources.RAY_CRON_JOBS, namespace).get(name)

    def cohort(self, name: str) -> Obj | None:
        return self._cluster.named(resources.COHORTS).get(name)

    def cohort_parents(self) -> Mapping[str, str]:
        return self._parents

    def serves_routes(self) -> bool:
        # With no cluster to ask, someone who turned the rule on means OpenShift.
        return self._cluster.source.versions(resources.ROUTES) != []

    @cached_property
    def _parents(self) -> dict[str, str]:
        return {
            name: parent_of(obj) for name, obj in self._cluster.named(resources.COHORTS).items()
        }
