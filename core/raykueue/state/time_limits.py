"""What will end a piece of work, and when. A time is given only where something holds it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from raykueue.k8s.objects import Obj, int_at
from raykueue.kinds.registry import adapter_for
from raykueue.kueue.labels import is_elastic, labelled_limit
from raykueue.kueue.workloads import Workload
from raykueue.ray.status import deadline_of, job_status, may_await_job_id
from raykueue.state.cluster_state import ClusterState

# A longer limit is as good as none, and may lie beyond the last date that there is.
LONGEST_LIMIT = timedelta(days=3650).total_seconds()
# Its promise stays on the Workload when the monitor itself has gone.
_MONITOR_ACTS_WITHIN = timedelta(seconds=15)


class Stopper(Enum):
    KUEUE = auto()
    MONITOR = auto()
    DEADLINE = auto()
    PRE_RUNNING_DEADLINE = auto()
    # Kueue's clock starts again with the new Workload of each scale-up.
    NOBODY_AS_IT_SCALES = auto()
    # KubeRay does not suspend a job that waits for its jobId.
    NOBODY_AS_IT_WAITS = auto()


class TimeLimit(NamedTuple):
    # From its admission. Kueue takes earlier runs off its own limit.
    seconds: int
    stopper: Stopper
    # None unless the work is running, and something will stop it.
    ends_at: datetime | None = None

    @property
    def holds(self) -> bool:
        return self.stopper not in (Stopper.NOBODY_AS_IT_SCALES, Stopper.NOBODY_AS_IT_WAITS)


class _End(NamedTuple):
    """Both are seconds from the admission."""

    # If nothing changes meanwhile.
    first: int
    # Whatever happens, such as a retry. None if there is no such bound.
    last: int | None
    stopper: Stopper


def time_limit_of(state: ClusterState, workload: Workload) -> TimeLimit | None:
    """Return the first thing that will end the work, or else the limit that nothing holds."""
    job = _job_of(state, workload)
    if not (workload.time_limit or workload.stops_at or (job and adapter_for(job).has_deadlines)):
        return None
    ends = list(_ends(job, workload, state.taken_at))
    if not ends:
        if not 0 < workload.time_limit < LONGEST_LIMIT:
            return None
        scales = _scales(job, workload)
        stopper = Stopper.NOBODY_AS_IT_SCALES if scales else Stopper.NOBODY_AS_IT_WAITS
        return TimeLimit(workload.time_limit, stopper)
    end = min(ends, key=lambda end: end.first)
    began = _running_since(workload)
    return TimeLimit(end.first, end.stopper, began and began + timedelta(seconds=end.first))


def longest_run(state: ClusterState, workload: Workload) -> int | None:
    """Return the most seconds for which the Workload can hold quota from its admission."""
    ends = _ends(_job_of(state, workload), workload, state.taken_at)
    return min((end.last for end in ends if end.last is not None), default=None)


def longest_run_of_new(job: Obj) -> int:
    """Return the same for a job that has no Workload yet, or 0 if nothing bounds it."""
    limit = 0 if is_elastic(job) else labelled_limit(job)
    longest = min(filter(None, [limit, deadline_of(job)]), default=0)
    if not may_await_job_id(job):
        return longest
    wait = int_at(job, "spec", "preRunningDeadlineSeconds")
    return max(longest, wait) if longest and wait > 0 else 0


def _job_of(state: ClusterState, workload: Workload) -> Obj:
    # One that is only proposed has its job's deadlines in its limit already.
    return state.job(workload.owner) if workload.pod_sets is None else {}


def _running_since(workload: Workload) -> datetime | None:
    return workload.admitted_at if workload.holds_quota and not workload.eviction else None


def _scales(job: Obj, workload: Workload) -> bool:
    return workload.is_elastic or is_elastic(job)


def _ends(job: Obj, workload: Workload, now: datetime) -> Iterator[_End]:
    began = _running_since(workload)
    if began and workload.stops_at and now - workload.stops_at < _MONITOR_ACTS_WITHIN:
        seconds = max(1, int((workload.stops_at - began).total_seconds()))
        yield _End(seconds, seconds, Stopper.MONITOR)
    deadline = adapter_for(job).deadline(job) if job else None
    attempt_began = deadline.began if deadline else job_status(job).started_at
    delay = max(0, int((attempt_began - began).total_seconds())) if began and attempt_began else 0
    ends = []
    if workload.time_limit and not _scales(job, workload):
        left = max(1, workload.time_limit - workload.time_used)
        ends.append(_End(left, left, Stopper.KUEUE))
    if deadline:
        if not attempt_began:
            delay = deadline.failures * deadline.seconds
        longest = deadline.seconds * (1 + deadline.retries)
        ends.append(_End(delay + deadline.seconds, delay + longest, Stopper.DEADLINE))
    ends = [end for end in ends if end.first < LONGEST_LIMIT]
    if not may_await_job_id(job):
        yield from ends
    elif 0 < (wait := int_at(job, "spec", "preRunningDeadlineSeconds")) < LONGEST_LIMIT:
        once_started = min((end.first for end in ends), default=None)
        last = once_started and max(once_started, delay + wait)
        yield _End(delay + wait, last, Stopper.PRE_RUNNING_DEADLINE)
