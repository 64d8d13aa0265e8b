"""An assumption is told only where it could change the answer. docs/limits.md has them all."""

from collections.abc import Iterator

from raykueue.forecast.forecaster import Forecast, Start
from raykueue.k8s import resources
from raykueue.kueue.features import MODELLED, OLDEST_EXACT
from raykueue.kueue.flavors import ResourceFlavor
from raykueue.kueue.workloads import MULTIKUEUE
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.state.cluster_state import ClusterState
from raykueue.text import listed, sentence

QUOTA_ALONE = "Some Workloads of its cohort are hidden, so this rests on quota alone."


def assumptions(snapshot: Snapshot, info: WorkloadInfo | None, forecast: Forecast) -> Iterator[str]:
    """A verdict of `never` has none: where one could change it, the forecast is in doubt."""
    if not (info and forecast.flavors):
        return
    if fault := snapshot.state.why_unreadable(info.workload):
        yield f"This leaves out what could not be read. {sentence(fault)}"
    queue = info.queue
    may_preempt = forecast.start == Start.WAIT and queue.spec.preemption.is_on
    if not snapshot.sees_work_under(queue.root):
        if may_preempt:
            yield (
                f"{QUOTA_ALONE} ClusterQueue {queue.name} allows preemption, so it may "
                f"start sooner."
            )
        elif forecast.start == Start.NOW and has_hidden_rivals(snapshot, queue):
            yield f"{QUOTA_ALONE} Work that is waiting there may go first."
    yield from about_kueue(snapshot.state)
    for doubt in dict.fromkeys(doubt for pod_set in info.pod_sets for doubt in pod_set.doubts):
        yield f"Kueue may charge its devices otherwise, as {doubt}."
    if not (queue.spec.admission_checks or queue.has_topology):
        return
    used = sorted({flavor for chosen in forecast.flavors.values() for flavor in chosen.values()})
    if MULTIKUEUE in snapshot.check_controllers(queue, used):
        yield "MultiKueue sends it to another cluster, which must admit it too."
    elif checks := queue.spec.checks_on(used):
        yield f"It must also pass the admission checks {listed(checks)}."
    if queue.has_topology:
        for flavor in map(snapshot.state.flavor, used):
            if flavor.topology and (assumption := _of_topology(snapshot, info, flavor)):
                yield assumption


def about_kueue(state: ClusterState) -> Iterator[str]:
    """These hold for every prediction on that cluster."""
    features = state.kueue.features
    release = features.release
    if state.kueue.deployment and not features.known:
        evidence = f", from {features.evidence}" if features.evidence else ""
        yield f"Kueue's image does not name its release, so {release} is assumed{evidence}."
    if release < OLDEST_EXACT:
        yield (
            f"This is approximate: Kueue's scheduler is modelled from {OLDEST_EXACT} on, and this "
            f"cluster runs {release}."
        )
    elif release.minor > MODELLED.minor:
        yield f"Kueue's scheduler is modelled up to {MODELLED}, and this cluster runs {release}."
    if gates := features.unmodelled_gates:
        yield f"Kueue's feature gate {listed(gates)} is set, and is not modelled."


def _of_topology(snapshot: Snapshot, info: WorkloadInfo, flavor: ResourceFlavor) -> str | None:
    if not snapshot.places_at_once(info.queue, flavor):
        return f"Flavor {flavor.name} is topology-aware, so the pods must also fit its nodes."
    if snapshot.state.hidden(resources.PODS):
        return f"Pods could not be read, so the nodes of flavor {flavor.name} may have less room."
    return None


def has_hidden_rivals(snapshot: Snapshot, queue: QueueNode) -> bool:
    """This tells whether work that we cannot see may be served first, or may hold idle
    quota back.
    """
    return not snapshot.sees_work_under(queue.root) and any(
        other.spec.pending and (other.spec.strict_fifo or other is not queue)
        for other in queue.root.queues
    )
