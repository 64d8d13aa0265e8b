"""Whether pod sets fit a ClusterQueue, and the words for why not."""

from collections.abc import Iterator, Mapping, Sequence

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.causes import EDIT, WATCH, Cause
from raykueue import resources
from raykueue.kueue.fit import Fit, Held, Obstacle, Shortfall, fit
from raykueue.kueue.flavors import describe_taint, node_labels, untolerated_taint
from raykueue.kueue.holders import Holder
from raykueue.kueue.pod_sets import PodSet
from raykueue.objects import text_at
from raykueue.quantity import readable_amount
from raykueue.text import counted, listed


def can_fit(cluster: Cluster, holder: Holder) -> bool:
    """Whether enough can be seen for `fit_in` to be right."""
    flavors = cluster.named(resources.FLAVORS)
    return cluster.sees_tree_of(holder) and all(name in flavors for name in holder.flavors)


def fit_in(
    cluster: Cluster,
    holder: Holder,
    pod_sets: Sequence[PodSet],
    held: Mapping[str, Held] | None = None,
) -> Fit:
    queue, flavors = cluster.forest.queues[holder.name], cluster.named(resources.FLAVORS)
    return fit(pod_sets, queue, flavors, cluster.assumed_config, held)


def invalid_resources(pod_sets: Sequence[PodSet]) -> Cause | None:
    faults = [f"pod set {each.name}: {fault}" for each in pod_sets for fault in each.faults]
    return (
        Cause("InvalidResources", f"Kueue will not admit {'; '.join(faults)}.", EDIT)
        if faults
        else None
    )


def explain(cluster: Cluster, holder: Holder, obstacle: Obstacle) -> Cause:
    cause, pod_set, flavor_name, resource, shortfall = obstacle
    flavor = cluster.named(resources.FLAVORS).get(flavor_name, {})
    if shortfall:
        message = _short_of_quota(holder, obstacle, shortfall)
    elif cause == "UntoleratedTaint":
        taint = describe_taint(untolerated_taint(pod_set.spec, flavor) or {})
        message = (
            f"Pod set {pod_set.name} does not tolerate the taint {taint} of flavor "
            f"{flavor_name}. Add that toleration."
        )
    elif cause == "NodeAffinityMismatch":
        labels = listed(f"{key}={value}" for key, value in node_labels(flavor).items())
        message = (
            f"The node selector or affinity of pod set {pod_set.name} matches no flavor of "
            f"ClusterQueue {holder.name}. Flavor {flavor_name} has {labels}."
        )
    else:
        covered = listed(sorted(name for group in holder.groups for name in group.resources))
        message = (
            f"Pod set {pod_set.name} requests {resource}, for which ClusterQueue {holder.name} "
            f"has no quota. It covers {covered or 'nothing'}."
        )
    return Cause(cause, message, WATCH if cause == "WaitingForQuota" else EDIT, shortfall)


def caveats(cluster: Cluster, holder: Holder, result: Fit, in_line: bool) -> Iterator[str]:
    """What is not modelled and could change the answer. Nothing changes `never`."""
    if result.when == "never":
        return
    if result.when == "wait" and holder.preempts:
        yield f"ClusterQueue {holder.name} allows preemption, so it may start sooner."
    if holder.admission_checks:
        yield f"It must also pass the admission checks {listed(holder.admission_checks)}."
    flavors = cluster.named(resources.FLAVORS)
    used = sorted({flavor for chosen in result.flavors.values() for flavor in chosen.values()})
    if placed := [name for name in used if text_at(flavors.get(name), "spec", "topologyName")]:
        yield f"Flavor {listed(placed)} is topology-aware, so the pods must also fit its nodes."
    if holder.strict_fifo and holder.pending and not in_line:
        yield (
            f"ClusterQueue {holder.name} is StrictFIFO with {counted(holder.pending, 'workload')} "
            "pending, and work ahead in it starts first."
        )


def _short_of_quota(holder: Holder, obstacle: Obstacle, shortfall: Shortfall) -> str:
    resource, pod_set = shortfall.resource, obstacle.pod_set
    requested, available, maximum = (readable_amount(resource, each or 0) for each in shortfall[2:])
    needs = (
        f"It needs {requested} {resource} of flavor {shortfall.flavor}, and ClusterQueue "
        f"{holder.name}"
    )
    if obstacle.cause == "WaitingForQuota":
        return f"{needs} has {available} available now, of at most {maximum}."
    message = f"{needs} can never have more than {maximum}, borrowing included."
    own = pod_set.usage.get(resource, pod_set.count)
    room = (shortfall.maximum or 0) - (shortfall.requested or 0) + own
    if own and (most := room * pod_set.count // own) > 0:
        message += f" That is room for {most} of the {pod_set.count} pods of {pod_set.name}."
    return message
