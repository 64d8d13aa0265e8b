"""This module answers what the rules may ask, from a ClusterState."""

from collections.abc import Mapping, Sequence

from raykueue.k8s import resources
from raykueue.k8s.installation import OPT_OUT_LABEL
from raykueue.k8s.objects import Obj, label
from raykueue.k8s.resources import Resource
from raykueue.kueue.cohorts import CohortMember
from raykueue.kueue.features import Features
from raykueue.kueue.local_queues import LocalQueue, NamespaceQueues
from raykueue.kueue.policies import QueuePolicy
from raykueue.kueue.workloads import Workload
from raykueue.rules import priority_class, time_limit
from raykueue.rules.review import FactsUnavailable
from raykueue.rules.settings import RuleSettings
from raykueue.state.cluster_state import ClusterState


def webhook_skips(state: ClusterState, namespace: str) -> bool:
    """Return True only where the webhook is known not to be called for the namespace's objects."""
    is_opted_out = label(state.get(resources.NAMESPACES, namespace), OPT_OUT_LABEL) == "true"
    configuration = state.webhook.mutating_configuration
    return bool(namespace) and (is_opted_out or not state.webhook_sees(namespace, configuration))


def policy_applied_in(state: ClusterState, queue: LocalQueue) -> QueuePolicy:
    """Return as much of a queue's policy as the webhook applies to work that is submitted to it."""
    policy = state.hierarchy.policy_of(queue.cluster_queue)
    modes = (state.webhook.settings or RuleSettings()).modes
    is_skipped = webhook_skips(state, queue.namespace)
    if is_skipped or modes[time_limit.NAME] != "enforce":
        policy = policy._replace(default_limit=None, max_limit=None)
    if is_skipped or modes[priority_class.NAME] != "enforce":
        policy = policy._replace(priority_classes=None)
    return policy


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

    def knows_kueue_config(self) -> bool:
        return self._state.kueue.config is not None

    def stored(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        return self._state.get(resource, name, namespace)

    def workloads(self, namespace: str, job_uid: str = "") -> Sequence[Workload]:
        return [
            workload
            for workload in self._state.workloads_as_stored
            if workload.namespace == namespace and (not job_uid or job_uid in workload.owner_uids)
        ]

    def cohort_parents(self) -> Mapping[str, str]:
        return self._parents

    def has_policies(self) -> bool:
        return self._state.hierarchy.has_policies

    def policy_of(self, cluster_queue: str) -> QueuePolicy | None:
        is_known = cluster_queue in self._state.cluster_queues
        return self._state.hierarchy.policy_of(cluster_queue) if is_known else None

    def cohorts(self) -> Mapping[str, CohortMember]:
        return self._state.cohorts

    def why_it_never_starts(self, obj: Obj) -> str:
        """`check` and `doctor` make a whole forecast, and report this from that."""
        return ""

    def serves_routes(self) -> bool:
        # With no cluster to ask, someone who turned the rule on means OpenShift.
        return self._state.versions(resources.ROUTES) != ()
