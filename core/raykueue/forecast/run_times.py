"""How long work may run, and how long work like it has run."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import accumulate

from raykueue.history.records import RunTime
from raykueue.k8s import resources
from raykueue.k8s.history_api import status_in
from raykueue.kueue.workloads import State, Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.time_limits import LONGEST_LIMIT, longest_run

FEWEST_FOR_AN_ESTIMATE = 3
_CLOCK_SKEW = timedelta(hours=1)
_REPLACEMENTS = ("WorkloadSliceReplaced", "OutOfSync")


def was_replaced(workload: Workload) -> bool:
    """Kueue also finishes a Workload to make way for another, while its job goes on."""
    return bool(workload.finished and workload.finished.reason in _REPLACEMENTS)


def ran_for(workload: Workload, now: datetime) -> float | None:
    """Return the seconds for which a finished Workload ran, or None if its times cannot be true."""
    ending, began = workload.finished, workload.admitted_at
    if not (ending and ending.since and began) or was_replaced(workload):
        return None
    if workload.created - began > _CLOCK_SKEW or ending.since - now > _CLOCK_SKEW:
        return None
    return max(0, (ending.since - began).total_seconds())


class RunTimes:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        # By ClusterQueue and kind. A RayCluster never finishes, and so has no history.
        self._history: dict[tuple[str, str], list[float]] = {}
        for workload in (workload for workload in state.workloads if workload.finished):
            if (seconds := ran_for(workload, state.taken_at)) is not None:
                self._history.setdefault(self._key(workload), []).append(seconds)
        # The monitor's history has those too, and the jobs that have been deleted.
        for item in state.objects(resources.RUN_TIMES).values():
            kept = status_in(item, RunTime)
            key = kept.cluster_queue, kept.kind
            self._history[key] = max(kept.seconds, self._history.get(key, []), key=len)
        for times in self._history.values():
            times.sort()
        self._sums = {key: [0, *accumulate(times)] for key, times in self._history.items()}

    def finished_like_any(self, workloads: Iterable[Workload]) -> int:
        """Count the finished jobs that estimates for these would rest on."""
        return sum(len(self._enough_history(key)) for key in set(map(self._key, workloads)))

    def awaits_checks(self, workload: Workload) -> bool:
        """Its time starts at admission, and nobody knows how long a check will take."""
        if workload.state != State.QUEUED:
            return workload.state == State.RESERVED
        queue = self._state.cluster_queues.get(self._state.cluster_queue_name(workload))
        return bool(queue and queue.admission_checks)

    def at_most(self, workload: Workload, elapsed: float) -> float | None:
        """Return the most seconds that it may still run, if it has a limit."""
        if self.awaits_checks(workload):
            return None
        seconds = longest_run(self._state, workload)
        return seconds - elapsed if seconds and seconds < LONGEST_LIMIT else None

    def likely(self, workload: Workload, elapsed: float) -> float | None:
        """Return the seconds that were left, on average, to like jobs that had run for as long."""
        if self.awaits_checks(workload):
            return None
        most = self.at_most(workload, elapsed)
        key = self._key(workload)
        times = self._enough_history(key)
        shorter = bisect_right(times, elapsed) if elapsed else 0
        if shorter == len(times):
            return most
        mean = (self._sums[key][-1] - self._sums[key][shorter]) / (len(times) - shorter)
        return mean - elapsed if most is None else min(mean - elapsed, most)

    def _enough_history(self, key: tuple[str, str]) -> list[float]:
        times = self._history.get(key, [])
        return times if len(times) >= FEWEST_FOR_AN_ESTIMATE else []

    def _key(self, workload: Workload) -> tuple[str, str]:
        return self._state.cluster_queue_name(workload), workload.owner.kind
