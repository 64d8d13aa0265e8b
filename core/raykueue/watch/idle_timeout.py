"""When the monitor warns an idle RayCluster, and takes its quota back."""

from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import Obj
from raykueue.kueue.labels import RECLAIMED_ANNOTATION
from raykueue.kueue.policies import Setting
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.kinds import is_child
from raykueue.ray.runtime.heads import Head, head_of
from raykueue.ray.runtime.report import RayReport
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import timestamp


def notice_of(wanted: timedelta) -> timedelta:
    """Return how long before work is stopped its owner is warned."""
    return max(timedelta(minutes=1), min(timedelta(minutes=30), wanted))


class IdleSpell(NamedTuple):
    """A RayCluster that is idle now, in a queue that has an idle timeout."""

    work: Work
    workload: Workload
    head: Head
    setting: Setting
    timeout: timedelta
    since: datetime

    @property
    def notice(self) -> timedelta:
        return notice_of(self.timeout / 4)

    @property
    def warns_at(self) -> datetime:
        return self.since + self.timeout - self.notice

    def ends_at(self, warned_at: datetime) -> datetime:
        return max(self.since + self.timeout, warned_at + self.notice)

    @property
    def identity(self) -> object:
        """What stays the same for as long as a warning holds."""
        return self.workload.uid, self.head, self.timeout, self.since

    def is_confirmed_by(self, report: RayReport) -> bool:
        return bool(report.idle_since and report.idle_since <= self.since)

    def warning(self, warned_at: datetime) -> str:
        return (
            f"Ray has run nothing since {timestamp(self.since)}. {self.setting.source} has an idle "
            f"timeout of {self.setting.text}, so its pods will be stopped and its quota taken back "
            f"at {timestamp(self.ends_at(warned_at))}, unless a job, a driver or an actor runs."
        )

    def farewell(self) -> str:
        return (
            f"Ray had run nothing since {timestamp(self.since)}, which is longer than the idle "
            f"timeout of {self.setting.source}, so its Workload was deactivated."
        )

    def deactivation(self, stored: Workload) -> Obj | None:
        """Return a merge patch for the Workload, or None if it is being evicted already."""
        notes = {RECLAIMED_ANNOTATION: f"{stored.generation + 1} {timestamp(self.since)}"}
        patch = {"metadata": {"annotations": notes}, "spec": {"active": False}}
        return None if stored.eviction else patch


def idle_spell(state: ClusterState, row: Diagnosis) -> IdleSpell | None:
    work, workload = row.work, row.work.workload
    if not work.adapter.is_reclaimable or is_child(work.obj) or work.waiting:
        return None
    if not (workload and workload.state == State.ADMITTED and workload.owner == work.identity):
        return None
    setting = state.hierarchy.policy_of(workload.admitting_queue).idle_timeout
    since = row.in_ray and row.in_ray.idle_since
    if not (setting and setting.duration and since and (head := head_of(work.obj))):
        return None
    return IdleSpell(work, workload, head, setting, setting.duration, since)
