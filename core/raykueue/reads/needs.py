"""What each kind of answer has to read.

Each function is called again with what has been read so far, until it asks for nothing new. A scope
is a namespace, or None for all of them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.selectors import namespace_labels_suffice
from raykueue.kueue.workloads import ENDED, MULTIKUEUE, State
from raykueue.ray.runtime.heads import Head
from raykueue.ray.runtime.report import RayAnswers
from raykueue.reads.installations import kueue_reads, webhook_reads
from raykueue.state.admission_checks import PROVISIONING, controller_of_check
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Listing, Read
from raykueue.state.nodes import PODS_ON_NODES


class AskRay(NamedTuple):
    heads: frozenset[Head]


Need = Read | AskRay
Needs = Callable[[ClusterState], Iterable[Need]]

PRIORITY_CLASSES = (resources.WORKLOAD_PRIORITY_CLASSES, resources.PRIORITY_CLASSES)
NAMED_BY_QUEUES = (resources.ADMISSION_CHECKS, resources.TOPOLOGIES)
# Past this many calls, such as one for each namespace, one list is cheaper.
MOST_CALLS = 20
NODES = Read(resources.NODES, quiet=True)


def gather(
    blank: ClusterState,
    needs: Sequence[Needs],
    read: Callable[[Sequence[Read]], Iterable[Listing]],
    ask: Callable[[frozenset[Head]], RayAnswers],
    now: Callable[[], datetime],
) -> ClusterState:
    """Return the state once nothing more is needed. Each round fetches what the last showed."""
    listings: dict[Read, Listing] = {}
    answers = None
    while True:
        state = replace(blank, listings=listings, ray=answers, taken_at=now())
        wanted = dict.fromkeys(need for of_an_answer in needs for need in of_an_answer(state))
        asked = [need.heads for need in wanted if isinstance(need, AskRay)]
        if reads := [need for need in wanted if isinstance(need, Read) and need not in listings]:
            listings = listings | dict(zip(reads, read(reads), strict=True))
        elif asked and not answers:
            answers = ask(frozenset().union(*asked))
        else:
            return state


def work(scope: str | None) -> Iterator[Read]:
    for resource in (*resources.QUEUEABLE, resources.WORKLOADS):
        yield Read(resource, scope)


def quota(state: ClusterState, scope: str | None) -> Iterator[Read]:
    yield Read(resources.LOCAL_QUEUES, scope)
    yield from map(Read, (resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS))
    yield from kueue_reads(state)
    selectors = [queue.namespace_selector or {} for queue in state.cluster_queues.values()]
    if not all(map(namespace_labels_suffice, [*selectors, state.config.managed_namespaces])):
        yield Read(resources.NAMESPACES, name=scope or "")


def pricing(state: ClusterState, scope: str | None, *, may_claim: bool = False) -> Iterator[Read]:
    """`may_claim` is for work that is yet to come, which may claim devices."""
    yield Read(resources.LIMIT_RANGES, scope)
    yield Read(resources.RUNTIME_CLASSES, quiet=True)
    if state.config.device_mappings:
        yield Read(resources.DEVICE_CLASSES, quiet=True)
    if may_claim or state.config.device_mappings or _has_device_claims(state):
        yield Read(resources.CLAIM_TEMPLATES, scope, quiet=True)


def admission_checks(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """Yield what lies behind the checks of queues, and those that Workloads wait for."""
    is_reserved = any(workload.state == State.RESERVED for workload in state.workloads_as_stored)
    if not (is_reserved or any(queue.admission_checks for queue in state.cluster_queues.values())):
        return
    yield Read(resources.ADMISSION_CHECKS, quiet=True)
    controllers = {
        controller_of_check(state, name) for _, name in state.objects(resources.ADMISSION_CHECKS)
    }
    if MULTIKUEUE in controllers:
        yield Read(resources.MULTIKUEUE_CONFIGS, quiet=True)
        yield Read(resources.MULTIKUEUE_CLUSTERS, quiet=True)
    if PROVISIONING in controllers:
        yield Read(resources.PROVISIONING_CONFIGS, quiet=True)
    if PROVISIONING in controllers or state.hidden(resources.ADMISSION_CHECKS):
        yield Read(resources.PROVISIONING_REQUESTS, scope, quiet=True)


def rivals(state: ClusterState, own: set[str]) -> Iterator[Read]:
    """Yield the work of others that competes with that of these namespaces."""
    yield Read(resources.LOCAL_QUEUES)
    submitters = {
        namespace for name in neighbours(state, own) for namespace in state.submitters[name]
    }
    # That list can be huge, and many a ClusterQueue serves one namespace alone.
    if submitters - own or state.config.blocks_admission:
        yield Read(resources.WORKLOADS)


def scheduling(state: ClusterState, namespaces: Iterable[str | None]) -> Iterator[Read]:
    """Yield what the scheduler needs beyond quota, for these namespaces or for all."""
    own = set(filter(None, namespaces)) or {namespace for namespace, _ in state.local_queues}
    yield from rivals(state, own)
    queues = list(filter(None, map(state.cluster_queues.get, neighbours(state, own))))
    if any(queue.admission_checks for queue in queues):
        yield Read(resources.ADMISSION_CHECKS, quiet=True)
    if any(state.flavor(name).topology for queue in queues for name in queue.flavors):
        yield from map(Read, (resources.TOPOLOGIES, resources.NODES, resources.WORKLOADS))
        yield from occupied_nodes(state)


def occupied_nodes(state: ClusterState) -> Iterator[Read]:
    yield NODES
    if state.objects(resources.NODES):
        yield PODS_ON_NODES


def neighbours(state: ClusterState, namespaces: set[str]) -> list[str]:
    """Return the ClusterQueues that take work, in the trees that these namespaces submit to."""
    ours = {
        state.hierarchy.tree_of(name) for name, its in state.submitters.items() if its & namespaces
    }
    return [name for name in state.submitters if state.hierarchy.tree_of(name) in ours]


def usage(state: ClusterState, scope: str | None) -> Iterator[Read]:
    yield from quota(state, scope)
    yield Read(resources.WORKLOADS, scope, quiet=True)
    if scope:
        yield from rivals(state, {scope})


def reach_of_policies(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """Yield what tells whether the webhook applies the queues' policies in a namespace."""
    if state.hierarchy.has_policies:
        yield from webhook_reads(state)
        yield Read(resources.NAMESPACES, name=scope or "", quiet=True)


def submission(state: ClusterState, namespaces: Sequence[str]) -> Iterator[Read]:
    """Yield all that bears on objects that are about to be applied in those namespaces."""
    yield from webhook_reads(state)
    yield Read(resources.ROUTES, discovery=True, quiet=True)
    yield from (Read(resource, quiet=True) for resource in (*PRIORITY_CLASSES, *NAMED_BY_QUEUES))
    # Past a few namespaces one list is cheaper, for those who may have it.
    is_few = len(namespaces) <= MOST_CALLS or state.hidden(resources.LOCAL_QUEUES)
    scopes: Sequence[str | None] = namespaces if is_few and namespaces else [None]
    for scope in scopes:
        yield from (*quota(state, scope), *pricing(state, scope, may_claim=True))
        yield from admission_checks(state, scope)
        yield Read(resources.NAMESPACES, name=scope or "", quiet=True)
        yield from (
            Read(resource, scope, quiet=True)
            for resource in (resources.RAY_CRON_JOBS, resources.WORKLOADS)
        )
    yield from (*scheduling(state, namespaces), *occupied_nodes(state))
    # Their deadlines say when there will be room.
    for resource in (resources.RAY_JOBS, resources.JOBS):
        holders = {
            workload.namespace
            for workload in state.workloads
            if workload.owner.kind == resource.kind and workload.state not in ENDED
        }
        yield from (Read(resource, scope, quiet=True) for scope in scopes_for(holders))


def scopes_for(namespaces: set[str], calls_for_each: int = 1) -> Sequence[str | None]:
    """Return each of the namespaces, or else None for all of them where one list is cheaper."""
    return sorted(namespaces) if len(namespaces) * calls_for_each <= MOST_CALLS else [None]


def _has_device_claims(state: ClusterState) -> bool:
    def look() -> bool:
        waiting = (each for each in state.workloads_as_stored if each.state == State.QUEUED)
        return any(workload.claims_devices for workload in waiting)

    return state.derived(_has_device_claims, [resources.WORKLOADS], look)
