"""What has to be read for work that is not Ray's.

Its Workloads are enough to answer, so a kind that is hidden or not served costs no notice.
"""

from collections.abc import Iterable, Iterator

from raykueue.k8s import resources
from raykueue.k8s.selectors import one_of
from raykueue.kinds.registry import OTHER_RESOURCES
from raykueue.kueue.labels import MANAGED_LABEL, POD_SET_LABEL, QUEUE_LABEL
from raykueue.kueue.workloads import POD_GROUP
from raykueue.reads.needs import scopes_for
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.state.work import Work


def objects(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """Yield the objects that Kueue queues, by their labels, as the rest may be many."""
    yield _gated_pods(scope)
    labels = "" if state.config.manages_unlabelled else QUEUE_LABEL
    for resource in OTHER_RESOURCES:
        selector = QUEUE_LABEL if resource == resources.PODS else labels
        yield Read(resource, scope, labels=selector, quiet=True)


def deployments_behind(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """Yield the pods that show which Deployment each Workload is of, in any namespace."""
    stored = state.workloads_as_stored
    namespaces = {each.namespace for each in stored if each.owner.kind in ("Pod", POD_GROUP)}
    if namespaces:
        yield from map(_gated_pods, scopes_for(namespaces) if scope else [None])


def pods_of(every: Iterable[Work], scope: str | None) -> Iterator[Read]:
    names: dict[str, set[str]] = {}
    for work in every:
        if work.adapter.has_gated_pods and work.workloads:
            yield _gated_pods(scope)
        elif work.adapter.pod_label:
            names.setdefault(work.adapter.pod_label, set()).add(work.name)
        elif work.workloads:
            yield Read(resources.PODS, scope, labels=POD_SET_LABEL)
        elif work.kind != "Pod":
            # Kueue does not queue it, so nothing marks its pods.
            yield Read(resources.PODS, work.namespace)
    for key, of_label in names.items():
        yield Read(resources.PODS, scope, labels=one_of(key, of_label))


def every_pod(scope: str | None) -> Iterator[Read]:
    """Yield the pods of all queued work, in reads that a watch can keep open."""
    yield _gated_pods(scope)
    yield Read(resources.PODS, scope, labels=POD_SET_LABEL, quiet=True)


def _gated_pods(scope: str | None) -> Read:
    return Read(resources.PODS, scope, labels=MANAGED_LABEL, quiet=True)
