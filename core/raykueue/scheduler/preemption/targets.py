"""The choice between Kueue's two ways to find victims."""

from raykueue.scheduler.preemption.classical import classical_targets
from raykueue.scheduler.preemption.fair import fair_targets
from raykueue.scheduler.preemption.search import Search, Target


def find_targets(search: Search) -> list[Target]:
    """Return a set from which no victim can be spared, or none if no set makes room."""
    queue, snapshot = search.preemptor.queue, search.snapshot
    if not (queue.spec.preemption.is_on and snapshot.sees_work_under(queue.root)):
        return []
    return fair_targets(search) if snapshot.state.fair_sharing else classical_targets(search)
