"""What work has lost while KubeRay calls it running: a node, or its head."""

from collections.abc import Sequence
from datetime import timedelta

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.admitted.containers import inspect, pod_in_words
from raykueue.diagnosis.explanation import DELETE, DESCRIBE, Explanation, Patience, Step
from raykueue.k8s.nodes import OUT_OF_SERVICE, Node
from raykueue.k8s.pods import Pod
from raykueue.state.chains import Chain, Event
from raykueue.state.cluster_state import ClusterState
from raykueue.text import timestamp

# A pod's deletion time is the end of its grace period, and a live kubelet is done soon after.
_STOPS_WITHIN = timedelta(minutes=2)
HOW_TO_FREE = (
    "An admin frees its pods with the taint out-of-service. Do that only if the machine is really "
    "off, as pods that still run there could corrupt their volumes, and remove the taint once it "
    "is back."
)


def lost_node(
    state: ClusterState, pod: Pod, events: Sequence[Event], patience: Patience
) -> Explanation | None:
    if not pod.takes_room or pod.ready:
        return None
    name = pod.node
    since = pod.unready and pod.unready.since
    is_overdue = patience.within(_STOPS_WITHIN).is_spent(pod.gone_by)
    if node := state.nodes.get(name):
        is_down = not node.is_ready
    else:
        # Whoever may not read Nodes has the traces that their controller leaves on a pod.
        disruption = pod.disruption and pod.disruption.reason
        is_down = (
            is_overdue and disruption in ("DeletionByTaintManager", "DeletionByPodGC")
        ) or any(
            event.reason == "NodeNotReady" and (not since or event.at >= since) for event in events
        )
    if not is_down:
        return None
    message = f"Node {name} is not ready, and the {pod_in_words(pod)} is lost with it."
    if not pod.is_deleting:
        message += " Kubernetes evicts the pod unless the node comes back."
        return patience.judge(Explanation(Cause.NODE_LOST, message, inspect(pod)), since)
    message += (
        " Kubernetes has evicted the pod, which stays in Terminating for as long as its node is "
        f"silent, so nothing replaces it and the work holds quota for it. {HOW_TO_FREE}"
    )
    return Explanation(Cause.NODE_LOST, message, out_of_service(name))


def out_of_service(node: str) -> Step:
    return "taint", "nodes", node, f"{OUT_OF_SERVICE}=nodeshutdown:NoExecute"


def back_in_service(node: Node) -> Step:
    if not node.is_ready:
        return "describe", f"node/{node.name}"
    if node.is_out_of_service:
        return "taint", "nodes", node.name, f"{OUT_OF_SERVICE}-"
    return "uncordon", f"node/{node.name}"


def lost_head(chain: Chain, patience: Patience) -> Explanation | None:
    """A job's driver lives on the head, so not even fault tolerance saves it."""
    head = chain.head
    if head and (replaced_at := chain.head_replaced_at):
        how = "restarted" if replaced_at > head.created else "replaced"
        message = (
            f"Its head was {how} at {timestamp(replaced_at)} ({head.name}), and the job was "
            "lost with the old one, though KubeRay still reports it as running."
        )
        if not patience.is_spent(replaced_at):
            message += " KubeRay will submit it again from the start, or mark it as failed."
            return Explanation(Cause.HEAD_LOST, message, DESCRIBE, other_verdict=Verdict.WAIT)
        message += " It holds its quota and does nothing. Delete it, and submit it again."
        return Explanation(Cause.HEAD_LOST, message, DELETE)
    if since := chain.head_down_since:
        which = f" {head.name}" if head else ""
        message = (
            f"Its head pod{which} is not ready, so KubeRay's report that the job runs is out of "
            "date. A job does not survive the loss of its head."
        )
        found = Explanation(Cause.HEAD_LOST, message, inspect(head) if head else DESCRIBE)
        return patience.judge(found, since)
    return None
