"""What Kueue remembers of its queues. It stores none of it, but its messages give it away."""

from collections.abc import Iterable

from raykueue.forecast.simulator.assignments import Assignments
from raykueue.kueue.messages import flavors_named_in, says_it_awaits_victims, says_no_flavor_fitted
from raykueue.scheduler.assigning.assignment import Against, Mode
from raykueue.scheduler.cache.workload_info import WorkloadInfo
from raykueue.scheduler.queue_manager import QueueManager


def restore_queues(
    queues: QueueManager, waiting: Iterable[WorkloadInfo], assignments: Assignments
) -> None:
    """Put the waiting work in line, and set aside what Kueue has set aside."""
    failed = []
    for info in sorted(waiting, key=lambda info: (info.queued_at, info.workload.uid)):
        queue, message = queues[info.queue], info.workload.message
        queue.push(info)
        if says_it_awaits_victims(message):
            queue.stick(info)
        elif says_no_flavor_fitted(message) and not info.queue.spec.strict_fifo:
            failed.append(info)
    for info in failed:
        if not (_is_disproved(info, assignments) or assignments.searches_for_ever(info)):
            queues[info.queue].set_aside(info)


def _is_disproved(info: WorkloadInfo, assignments: Assignments) -> bool:
    # Quota that comes free has Kueue try again, so a message that free quota belies is stale.
    if not assignments.may_fit(info):
        return False
    now = assignments.alone(info, Against.FREE_QUOTA)
    if now.mode != Mode.FIT:
        return False
    # A message that names only other flavors still holds: the search had moved on past this one.
    named = flavors_named_in(info.workload.message)
    return not named or any(flavor in named for flavor, _ in now.usage)
