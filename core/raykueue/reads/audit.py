"""What `doctor` has to read."""

from collections.abc import Iterator

from raykueue.doctor import work
from raykueue.k8s import resources
from raykueue.k8s.installation import CONFIGURATION_KINDS
from raykueue.reads import diagnosis_needs, needs, other_kinds
from raykueue.reads.installations import webhook_reads
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.state.other_work import all_work
from raykueue.views.dashboards import EXPOSING


def audit_reads(state: ClusterState) -> Iterator[Read]:
    yield from (*needs.work(None), *needs.quota(state, None), *webhook_reads(state))
    yield from (*needs.pricing(state, None), *needs.scheduling(state, [None]))
    yield from needs.admission_checks(state, None)
    yield from (*diagnosis_needs.chains(state, all_work(state, None)), *needs.occupied_nodes(state))
    yield from other_kinds.objects(state, None)
    yield Read(resources.DEPLOYMENTS, state.webhook.namespace, quiet=True)
    # The smallest answer of the history, which shows whether it can be read.
    yield Read(resources.RUN_TIMES, quiet=True)
    yield from (
        Read(resource, quiet=True) for resource in (*needs.NAMED_BY_QUEUES, *needs.PRIORITY_CLASSES)
    )
    yield from map(
        Read, (resources.RAY_CRON_JOBS, resources.NAMESPACES, *CONFIGURATION_KINDS, *EXPOSING)
    )
    if state.hierarchy.has_policies:
        # Nobody sees the denials of their runs.
        yield Read(resources.CRON_JOBS, quiet=True)
    if work.must_find_operator(state):
        yield Read(resources.CLUSTER_ROLE_BINDINGS)
    yield from (
        Read(resource, discovery=True)
        for resource in (resources.LOCAL_QUEUES, resources.RAY_CLUSTERS)
    )
