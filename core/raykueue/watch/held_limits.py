"""What the monitor does for a time limit that Kueue cannot hold by itself."""

from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.k8s.objects import Obj, annotation, condition, time_at
from raykueue.kueue.labels import (
    LIMIT_REACHED_ANNOTATION,
    STOPS_AT_ANNOTATION,
    UNJUDGED_ANNOTATION,
    is_elastic,
    is_multikueue_copy,
)
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.status import awaits_job_id, deadline_of, may_await_job_id
from raykueue.state.cluster_state import ClusterState
from raykueue.state.time_limits import LONGEST_LIMIT
from raykueue.state.work import Work
from raykueue.text import timestamp


class HeldLimit(NamedTuple):
    work: Work
    seconds: int
    # None while it does not run, and has time left.
    ends_at: datetime | None

    def patches(self, now: datetime) -> list[tuple[Workload, Obj]]:
        """Return the merge patches that its Workloads are due."""
        if not self.ends_at:
            return []
        live = [own for own in self.work.workloads if own.is_active and not own.finished]
        if now >= self.ends_at:
            metadata = {"annotations": {LIMIT_REACHED_ANNOTATION: str(self.seconds)}}
            patch = {"metadata": metadata, "spec": {"active": False}}
            return [(workload, patch) for workload in live if not self._is_left_to_kueue(workload)]
        promises = []
        for workload in live:
            if workload.admitted_at and workload.stops_at != self.ends_at:
                promise = f"{timestamp(workload.admitted_at)} {timestamp(self.ends_at)}"
                promises.append(
                    (workload, {"metadata": {"annotations": {STOPS_AT_ANNOTATION: promise}}})
                )
        return promises

    @property
    def ignores_its_suspension(self) -> bool:
        return _ignores_its_suspension(self.work)

    def _is_left_to_kueue(self, workload: Workload) -> bool:
        if not (workload.admitted_at and workload.time_limit and self.ends_at):
            return False
        left = timedelta(seconds=workload.time_limit - workload.time_used)
        return workload.admitted_at + left <= self.ends_at


def held_limit(state: ClusterState, work: Work) -> HeldLimit | None:
    """Return None for work that Kueue and KubeRay stop by themselves."""
    workload, obj = work.workload, work.obj
    if not workload or workload.finished or work.adapter.serves:
        return None
    seconds = _limit_of_late_work(state, work, workload) or workload.time_limit
    needs_help = seconds != workload.time_limit or is_elastic(obj) or may_await_job_id(obj)
    # The cluster that it was submitted to holds a copy to its limit.
    if not (needs_help and 0 < seconds < LONGEST_LIMIT) or is_multikueue_copy(
        obj, state.kueue.features
    ):
        return HeldLimit(work, 0, None) if _ignores_its_suspension(work) else None
    left = timedelta(seconds=seconds - workload.time_used - _spent_before(work, workload, seconds))
    if workload.admitted_at:
        return HeldLimit(work, seconds, workload.admitted_at + left)
    return HeldLimit(work, seconds, None if left > timedelta() else workload.created)


def _ignores_its_suspension(work: Work) -> bool:
    is_stopped = work.state == State.DEACTIVATED or (work.workload and work.workload.eviction)
    return bool(is_stopped and work.is_suspended and awaits_job_id(work.obj) and not work.is_remote)


def _limit_of_late_work(state: ClusterState, work: Work, workload: Workload) -> int:
    """Return the limit that the webhook would have set, had the queue been there."""
    if not annotation(work.obj, UNJUDGED_ANNOTATION):
        return 0
    policy = state.hierarchy.policy_of(state.cluster_queue_name(workload))
    default, most = policy.default_limit, policy.max_limit
    if not default:
        return 0
    asked = workload.time_limit or deadline_of(work.obj) or default.seconds
    return min(asked, most.seconds) if most else asked


def _spent_before(work: Work, current: Workload, limit: int) -> float:
    """Return the seconds for which the Workloads that this one followed were admitted."""
    # An admin who switches a Workload on again forgives the time of those before it.
    reprieves = [own.created for own in work.workloads if own.limit_reached and own.is_active]
    every = [own for own in work.workloads if not reprieves or own.created >= max(reprieves)]
    spent = 0.0
    for workload in every:
        if workload is current:
            continue
        if _is_stopped_at_limit(workload):
            return limit
        spent += workload.time_used
        if began := workload.admitted_at:
            ended = (workload.finished and workload.finished.since) or current.admitted_at or began
            spent += max(0, (min(ended, current.admitted_at or ended) - began).total_seconds())
    if not current.admitted_at or reprieves:
        return spent
    # Pods can be older than these Workloads: Kueue's retention policy deletes finished ones, and a
    # job's cluster gets a new one when it is orphaned.
    names = {workload.name for workload in every}
    is_gone = any(workload.replaces and workload.replaces not in names for workload in every)
    starts = (_started_at(cluster, is_admission=is_gone) for cluster in work.clusters)
    started = min(filter(None, starts), default=current.admitted_at)
    return max(spent, (current.admitted_at - started).total_seconds())


def _is_stopped_at_limit(workload: Workload) -> bool:
    return not workload.is_active and bool(workload.limit_reached or workload.reached_limit_at)


def _started_at(cluster: Obj, *, is_admission: bool) -> datetime | None:
    # Anyone can resume elastic work that waits, so only ready pods prove that it ran.
    resumed = condition(cluster, "RayClusterSuspended", "False") if is_admission else {}
    return time_at(resumed or condition(cluster, "RayClusterProvisioned"), "lastTransitionTime")
