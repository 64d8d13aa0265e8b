"""What Ray does with a cluster's resources, for work that does not hang."""

from collections.abc import Iterable, Iterator

from raykueue.diagnosis.admitted.inside_ray import hang
from raykueue.diagnosis.admitted.reclaims import kept_until, may_be_reclaimed, unreadable_wish
from raykueue.ray.footprint import autoscales
from raykueue.ray.runtime.report import Use
from raykueue.state.cluster_state import ClusterState
from raykueue.state.inside_ray import InRay
from raykueue.state.pod_use import Level
from raykueue.state.work import Work
from raykueue.text import age, listed, timestamp


def main_use(inside: InRay) -> tuple[str, Use]:
    """Return the accelerators if the cluster has any, and else its CPUs."""
    usage = inside.usage
    name = next((name for name, use in usage.items() if name != "CPU" and use.total), "CPU")
    return name, usage.get(name, Use(0, 0))


def use_in_words(state: ClusterState, work: Work, inside: InRay) -> Iterator[str]:
    if inside.failure:
        yield f"Whether it hangs or idles inside Ray is not known, as {inside.failure}."
        return
    name, (used, total) = main_use(inside)
    owner = "its" if work.clusters else "that cluster's"
    plural = "s" if total != 1 and name.isupper() else ""
    # What Ray calls use is only a reservation, which matters once there are figures beside it.
    is_measured = any(gpu.utilization is not None for pod in inside.pods for gpu in pod.gpus)
    verb = "has reserved" if is_measured else "uses"
    yield f"Ray {verb} {used:g} of {owner} {total:g} {name}{plural}."
    if inside.idle_since:
        yield f"It has had no job, driver or actor for {age(inside.idle_since, state.taken_at)}."
        yield from _idle_timeout(state, work, inside)
    elif inside.is_empty:
        yield f"It has no job, driver or actor, and yet is not idle, as {inside.load.reason}."
    if inside.waiting and not hang(work, inside):
        yield _waiting(work, inside)


def _idle_timeout(state: ClusterState, work: Work, inside: InRay) -> Iterator[str]:
    queue = state.cluster_queue_name(work.workload) if work.workload else ""
    timeout = state.hierarchy.policy_of(queue).idle_timeout
    if not (timeout and may_be_reclaimed(state, work)):
        return
    yield (
        f"{timeout.source} has an idle timeout of {timeout.text}, after which the monitor "
        "may take its quota back."
    )
    if inside.load.level != Level.QUIET:
        yield f"That takes a cluster that is seen to be quiet, and here {inside.load.reason}."
    if (until := kept_until(work)) and until > state.taken_at:
        yield f"Its owner has asked to keep it until {timestamp(until)}, as far as that is allowed."
    if fault := unreadable_wish(work):
        yield fault


def _waiting(work: Work, inside: InRay) -> str:
    work_in_ray = (
        "A task, actor or placement group waits"
        if inside.waiting == 1
        else f"At least {inside.waiting} tasks, actors or placement groups wait"
    )
    can_grow = any(autoscales(cluster) for cluster, _ in inside.reports)
    if can_grow and work.waiting:
        return f"{work_in_ray} in Ray, and its autoscaler wants the pods that Kueue holds back."
    ready, wanted = work.workers or (0, 0)
    if inside.uses_nothing and ready >= wanted and not can_grow:
        return (
            f"{work_in_ray} in Ray while nothing runs. If that lasts, look for a node affinity "
            "that no pod meets, or a placement group that holds the room."
        )
    return f"{work_in_ray} for room in Ray."


def unanswered_in_words(unanswered: Iterable[tuple[Work, str]]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for work, reason in unanswered:
        by_reason.setdefault(reason, []).append(str(work.identity))
    for reason, names in by_reason.items():
        yield f"Ray could not be asked about {listed(names, 5)}, as {reason}"
