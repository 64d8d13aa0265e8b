"""This module answers what the rules may ask, from a ClusterState."""

from collections.abc import Mapping

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.k8s.resources import Resource
from raykueue.kueue.cohorts import CohortMember
from raykueue.kueue.features import Features
from raykueue.kueue.local_queues import NamespaceQueues
from raykueue.kueue.policies import QueuePolicy
from raykueue.rules.review import FactsUnavailable
from raykueue.state.cluster_state import ClusterState


class StateFacts:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._parents = {name: cohort.parent for name, cohort in state.cohorts.items()}

    def local_queues(self, namespace: str, *, confirmed: bool = False) -> NamespaceQueues:
        queues = self._state.queues_in(namespace)
        if not queues.names and not self._state.sees(resources.LOCAL_QUEUES, namespace):
            raise FactsUnavailable(f"the LocalQueues of namespace {namespace} could not be read")
        return queues

    def kueue_manages(self, namespace: str) -> bool:
        return self._state.kueue_manages(namespace) is not False

    def kueue_features(self) -> Features:
        return self._state.kueue.features

    def cron_job(self, namespace: str, name: str) -> Obj | None:
        return self._state.get(resources.RAY_CRON_JOBS, name, namespace)

    def cohort(self, name: str) -> Obj | None:
        return self._state.get(resources.COHORTS, name)

    def cohort_parents(self) -> Mapping[str, str]:
        return self._parents

    def has_policies(self) -> bool:
        return self._state.has_policies

    def policy_of(self, cluster_queue: str) -> QueuePolicy:
        return self._state.policy_of(cluster_queue)

    def cohorts(self) -> Mapping[str, CohortMember]:
        return self._state.cohorts

    def owner(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        return self._state.get(resource, name, namespace)

    def why_it_never_starts(self, obj: Obj) -> str:
        """`check` and `doctor` make a whole forecast, and report this from that."""
        return ""

    def serves_routes(self) -> bool:
        # With no cluster to ask, someone who turned the rule on means OpenShift.
        return self._state.versions(resources.ROUTES) != ()
