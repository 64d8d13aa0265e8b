"""What each kind of answer has to read.

Each function is called again with what has been read so far, until it asks for nothing new. A
scope is a namespace, or None for all of them.
"""

from collections.abc import Iterable, Iterator, Sequence

from raykueue import resources
from raykueue.kueue.workloads import HOLDING, State
from raykueue.objects import uid_of
from raykueue.ray.kinds import has_ray_parent, is_suspended
from raykueue.selectors import namespace_labels_suffice
from raykueue.state.cluster_state import ClusterState
from raykueue.state.installations import kueue_reads, webhook_reads
from raykueue.state.listings import Read

PRIORITY_CLASSES = (resources.WORKLOAD_PRIORITY_CLASSES, resources.PRIORITY_CLASSES)
# The visibility API takes one call for each LocalQueue. Past this many, one list is cheaper.
_MOST_CALLS = 20
PODS_ON_NODES = Read(
    resources.PODS,
    fields="spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
    quiet=True,
)


def work(scope: str | None) -> Iterator[Read]:
    for resource in (*resources.QUEUEABLE, resources.WORKLOADS):
        yield Read(resource, scope)


def quota(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """The queues that a namespace submits to, and all that their quota depends on."""
    yield Read(resources.LOCAL_QUEUES, scope)
    yield from map(Read, (resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS))
    yield from kueue_reads(state)
    selectors = [each.namespace_selector or {} for each in state.cluster_queues.values()]
    if not all(map(namespace_labels_suffice, [*selectors, state.config.managed_namespaces])):
        yield Read(resources.NAMESPACES, name=scope or "")


def pricing(scope: str | None) -> Iterator[Read]:
    yield Read(resources.LIMIT_RANGES, scope)
    yield Read(resources.RUNTIME_CLASSES, quiet=True)


def rivals(state: ClusterState, own: set[str]) -> Iterator[Read]:
    """The work of others that competes with that of these namespaces."""
    yield Read(resources.LOCAL_QUEUES)
    submitters = {each for name in _neighbours(state, own) for each in state.submitters[name]}
    # That list can be huge, and many a ClusterQueue serves one namespace alone.
    if submitters - own or state.config.blocks_admission:
        yield Read(resources.WORKLOADS)


def scheduling(state: ClusterState, namespaces: Iterable[str | None]) -> Iterator[Read]:
    """All that the scheduler needs for the work of these namespaces, or of all, beyond quota."""
    own = set(filter(None, namespaces)) or {namespace for namespace, _ in state.local_queues}
    yield from rivals(state, own)
    queues = list(filter(None, map(state.cluster_queues.get, _neighbours(state, own))))
    if any(each.admission_checks for each in queues):
        yield Read(resources.ADMISSION_CHECKS, quiet=True)
    if any(state.flavor(name).topology for each in queues for name in each.flavors):
        yield from map(Read, (resources.TOPOLOGIES, resources.NODES, resources.WORKLOADS))
        if state.sees(resources.NODES):
            yield PODS_ON_NODES


def _neighbours(state: ClusterState, namespaces: set[str]) -> list[str]:
    """The ClusterQueues that take work, in the cohort trees that these namespaces submit to."""
    trees: dict[str, list[str]] = {}
    for name in state.submitters:
        queue = state.cluster_queues.get(name)
        cohort, above = queue.parent if queue else "", set()
        while cohort in state.cohorts and cohort not in above:
            above.add(cohort)
            cohort = state.cohorts[cohort].parent or cohort
        trees.setdefault(cohort or f"/{name}", []).append(name)
    ours = (
        tree for tree in trees.values() if any(state.submitters[it] & namespaces for it in tree)
    )
    return [name for tree in ours for name in tree]


def usage(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """Quota, and the Workloads that hold it."""
    yield from quota(state, scope)
    yield Read(resources.WORKLOADS, scope, quiet=True)
    yield from rivals(state, {scope}) if scope else ()


def diagnosis(state: ClusterState, scope: str | None) -> Iterator[Read]:
    yield from work(scope)
    yield Read(resources.LOCAL_QUEUES, scope)
    workloads = [each for each in state.workloads if scope in (None, each.namespace)]
    waiting = {(each.namespace, each.queue) for each in workloads if each.state == State.QUEUED}
    queued = {uid for each in workloads for uid in each.owner_uids}
    unqueued = [
        obj
        for obj in state.ray_objects(scope)
        if uid_of(obj) not in queued and not has_ray_parent(obj)
    ]
    if waiting or unqueued or not scope:
        yield from quota(state, scope)
        yield from pricing(scope)
    if any(map(is_suspended, unqueued)):
        yield from (Read(each, quiet=True) for each in PRIORITY_CLASSES)
    if unqueued or any(each.state in HOLDING for each in workloads):
        yield Read(resources.PODS, scope, fields="status.phase=Pending")
    if waiting:
        yield from scheduling(state, [scope])
    elif scope and any(each.eviction for each in workloads):
        yield from rivals(state, {scope})
    if len(waiting) <= _MOST_CALLS:
        yield from (
            Read(resources.QUEUE_VISIBILITY, *key, quiet=True) for key in waiting if all(key)
        )


def why(state: ClusterState, namespace: str) -> Iterator[Read]:
    """Running work is at risk from what waits in other queues."""
    yield from diagnosis(state, namespace)
    if any(each.namespace == namespace and each.state in HOLDING for each in state.workloads):
        yield from (*quota(state, namespace), *scheduling(state, [namespace]))


def submission(state: ClusterState, namespaces: Sequence[str]) -> Iterator[Read]:
    """All that bears on objects that are about to be applied in those namespaces."""
    yield from webhook_reads(state)
    yield Read(resources.ROUTES, discovery=True, quiet=True)
    yield from (Read(each, quiet=True) for each in PRIORITY_CLASSES)
    # Past a few namespaces one list is cheaper, for those who may have it.
    is_few = len(namespaces) <= _MOST_CALLS or state.hidden(resources.LOCAL_QUEUES)
    for scope in namespaces if is_few and namespaces else [None]:
        yield from (*quota(state, scope), *pricing(scope))
        yield Read(resources.NAMESPACES, name=scope or "", quiet=True)
        yield from (
            Read(each, scope, quiet=True) for each in (resources.RAY_CRON_JOBS, resources.WORKLOADS)
        )
    yield from scheduling(state, namespaces)
