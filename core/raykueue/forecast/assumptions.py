"""An assumption is told only where it could change the answer. docs/limits.md has them all."""

from collections.abc import Iterator

from raykueue.forecast.forecaster import Forecast, Start
from raykueue.k8s import resources
from raykueue.kueue.features import MODELLED
from raykueue.kueue.flavors import ResourceFlavor
from raykueue.kueue.workloads import MULTIKUEUE
from raykueue.scheduler.quota_tree import QueueNode
from raykueue.scheduler.snapshot import Snapshot
from raykueue.scheduler.workload_info import WorkloadInfo
from raykueue.text import listed, sentence

QUOTA_ALONE = "Some Workloads of its cohort are hidden, so this rests on quota alone."


def assumptions(snapshot: Snapshot, info: WorkloadInfo | None, forecast: Forecast) -> Iterator[str]:
    """No assumption can change a verdict of `never`."""
    if not (info and forecast.flavors):
        return
    if fault := snapshot.state.why_unreadable(info.workload):
        yield f"This leaves out what could not be read. {sentence(fault)}"
    queue, features = info.queue, snapshot.state.kueue.features
    may_preempt = forecast.start == Start.WAIT and queue.spec.preemption.is_on
    if not snapshot.sees_work_under(queue.root):
        if may_preempt:
            yield (
                f"{QUOTA_ALONE} ClusterQueue {queue.name} allows preemption, so it may "
                f"start sooner."
            )
        elif forecast.start == Start.NOW and has_hidden_rivals(snapshot, queue):
            yield f"{QUOTA_ALONE} Work that is waiting there may go first."
    elif (may_preempt or forecast.victims) and features.release[:1] != MODELLED[:1]:
        yield (
            f"Preemption is modelled on Kueue {MODELLED}, and this cluster runs {features.release}."
        )
    if gates := features.unmodelled_gates:
        yield f"Kueue's feature gate {listed(gates)} is set, and is not modelled."
    if any(pod_set.spec.get("resourceClaims") for pod_set in info.pod_sets):
        yield "Its pods claim devices through DRA, which is not modelled."
    used = sorted({flavor for chosen in forecast.flavors.values() for flavor in chosen.values()})
    if MULTIKUEUE in snapshot.check_controllers(queue, used):
        yield "MultiKueue sends it to another cluster, which must admit it too."
    elif checks := queue.spec.checks_on(used):
        yield f"It must also pass the admission checks {listed(checks)}."
    if queue.has_topology:
        for flavor in map(snapshot.state.flavor, used):
            if flavor.topology and (assumption := _of_topology(snapshot, info, flavor)):
                yield assumption


def _of_topology(snapshot: Snapshot, info: WorkloadInfo, flavor: ResourceFlavor) -> str | None:
    if not snapshot.places_at_once(info.queue, flavor):
        return f"Flavor {flavor.name} is topology-aware, so the pods must also fit its nodes."
    if any(pod_set.topology and pod_set.topology.is_intricate for pod_set in info.pod_sets):
        return "Topology slices and pod set groups are not modelled, and may not fit the nodes."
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
