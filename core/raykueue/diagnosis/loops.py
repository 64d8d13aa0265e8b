"""Work that Kueue evicts and starts again and again, to no end.

Each round looks like a fresh start, for which the verdict would be `wait`.
"""

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import Explanation, Patience
from raykueue.k8s.durations import format_duration
from raykueue.kueue.messages import ADMISSION_CHECK, PODS_READY_TIMEOUT, eviction_reason_in
from raykueue.kueue.workloads import ENDED, State, Workload
from raykueue.state.chains import Chain
from raykueue.state.cluster_state import ClusterState
from raykueue.text import age, listed, sentence

# Fewer evictions than this can be bad luck.
_ROUNDS = 3


def _loop_reason(workload: Workload, patience: Patience) -> str:
    if workload.evictions < _ROUNDS or workload.state in (*ENDED, State.DEACTIVATED):
        return ""
    eviction = workload.last_eviction
    reason = eviction_reason_in(eviction.message) if eviction else ""
    has_got_past = (
        workload.state == State.ADMITTED if reason == ADMISSION_CHECK else workload.pods_ready
    )
    if not reason or has_got_past or workload.evictions_for(reason) < _ROUNDS:
        return ""
    return reason if patience.is_spent(workload.unready_since) else ""


def with_loop(
    state: ClusterState, chain: Chain, found: Explanation | None, patience: Patience
) -> Explanation | None:
    """A cause that someone has to act on is the reason for the loop, and stays."""
    workload = chain.work.workload
    if not (workload and (reason := _loop_reason(workload, patience))):
        return found
    if found and found.cause != Cause.START_STALLED and found.verdict not in (None, Verdict.WAIT):
        return found
    ready, wanted = chain.work.workers or (0, 0)
    if not found and chain.is_running and ready >= wanted:
        return None
    rounds = (
        f"{workload.evictions_for(reason)} times in {age(workload.unready_since, patience.now)}"
    )
    if reason == PODS_READY_TIMEOUT:
        sentences = [
            f"It is in a loop: Kueue has evicted it {rounds} because its pods were not ready "
            "in time.",
            _way_to_be_ready(state, chain, workload),
        ]
    else:
        checks = listed(check.name for check in workload.unready_checks)
        said = workload.last_eviction.message if workload.last_eviction else ""
        sentences = [
            f"It is in a loop: an admission check{f' ({checks})' if checks else ''} has sent it "
            f"back to the queue {rounds}. The last time, Kueue said: {sentence(said)}",
            "That ends once an admin removes what the check fails on, such as a node pool's "
            "limit, or the job asks for less or for another flavor.",
        ]
    if found:
        sentences.append(f"In this round: {found.message}")
    return Explanation(Cause.EVICTION_LOOP, " ".join(sentences), ("describe", *workload.target))


def _way_to_be_ready(state: ClusterState, chain: Chain, workload: Workload) -> str:
    timeout = state.kueue.pods_ready and format_duration(state.kueue.pods_ready.timeout)
    longer = (
        f"an admin raises Kueue's waitForPodsReady.timeout{f' from {timeout}' if timeout else ''}"
    )
    if not any(pod.unschedulable for pod in chain.pods):
        has_pods = chain.members and workload.holds_quota
        nodes = "" if has_pods else "its pods find nodes, or "
        return f"That ends once {nodes}it starts faster, or {longer}."
    given = listed(workload.flavors)
    queue = state.cluster_queues.get(workload.admitting_queue)
    others = [name for name in queue.flavors if name not in workload.flavors] if queue else []
    other = f"another flavor, such as {listed(others, 3)}" if others else "another flavor"
    return (
        f"Its pods find no node of flavor {given}, and Kueue goes by quota alone, so it can choose "
        f"that again. That ends once {given} has nodes, or the job's node selector names {other}."
    )
