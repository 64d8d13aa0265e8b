"""What rules may ask of the cluster."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.k8s.resources import Resource
from raykueue.kueue.features import Features
from raykueue.kueue.local_queues import NamespaceQueues
from raykueue.kueue.policies import QueuePolicy
from raykueue.kueue.workloads import Workload
from raykueue.state.cluster_state import ClusterState


class FactsUnavailable(RaykueueError):
    """A failure to ask the cluster. It never stands for "there is none"."""


class Facts:
    """Answers from a ClusterState. Each method may raise FactsUnavailable.

    The webhook's `state` has only ClusterQueues, Cohorts, flavors and Kueue's configuration, and
    may lag. So rules ask for all else through the methods, which the webhook overrides.
    """

    def __init__(self, state: ClusterState) -> None:
        self.state = state

    def policy_of(self, cluster_queue: str) -> QueuePolicy | None:
        """Return None if there is no such ClusterQueue."""
        is_known = cluster_queue in self.state.cluster_queues
        return self.state.hierarchy.policy_of(cluster_queue) if is_known else None

    def local_queues(self, namespace: str, *, confirmed: bool = False) -> NamespaceQueues:
        """Return the namespace's queues, which may lag behind the cluster unless `confirmed`."""
        queues = self.state.queues_in(namespace)
        if not queues.names and not self.state.sees(resources.LOCAL_QUEUES, namespace):
            raise FactsUnavailable(f"the LocalQueues of namespace {namespace} could not be read")
        return queues

    def kueue_manages(self, namespace: str) -> bool:
        """Return False only where Kueue's configuration is known to leave the namespace out."""
        return self.state.kueue_manages(namespace) is not False

    def kueue_features(self) -> Features:
        return self.state.kueue.features

    def stored(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        return self.state.get(resource, name, namespace)

    def workloads(self, namespace: str, job_uid: str = "") -> Sequence[Workload]:
        """Return the Workloads of that job, or else all of the namespace's."""
        return [
            workload
            for workload in self.state.workloads_as_stored
            if workload.namespace == namespace and (not job_uid or job_uid in workload.owner_uids)
        ]

    def cohort_parents(self) -> Mapping[str, str]:
        """Return the parent of each Cohort object, without lag. A root's is empty."""
        return {name: cohort.parent for name, cohort in self.state.cohorts.items()}

    def serves_routes(self) -> bool:
        # With no cluster to ask, someone who turned the rule on means OpenShift.
        return self.state.versions(resources.ROUTES) != ()

    def why_it_never_starts(self, obj: Obj) -> str:
        """Return a reason only if the object's queue is known never to have enough for it."""
        return self._why_never(obj)

    @cached_property
    def _why_never(self) -> Callable[[Obj], str]:
        # The scheduler is slow to import, and `queues` needs only the rules' modes.
        from raykueue.diagnosis.queued.never import NeverStarts

        return NeverStarts(self.state).reason
