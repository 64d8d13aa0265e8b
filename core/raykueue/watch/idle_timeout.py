"""This module decides when the monitor warns an idle RayCluster, and takes its quota back."""

from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import Obj, text_at
from raykueue.kueue.labels import RECLAIMED_ANNOTATION
from raykueue.kueue.policies import Setting
from raykueue.kueue.workloads import State, Workload, read_workload
from raykueue.ray.kinds import is_child
from raykueue.ray.runtime.heads import Head, head_of
from raykueue.ray.runtime.report import RayReport
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import timestamp

_LEAST_NOTICE = timedelta(minutes=1)
_MOST_NOTICE = timedelta(minutes=30)


class IdleSpell(NamedTuple):
    """This is a RayCluster that is idle now, in a queue that has an idle timeout."""

    work: Work
    workload: Workload
    head: Head
    setting: Setting
    timeout: timedelta
    since: datetime

    @property
    def notice(self) -> timedelta:
        """Its owner has at least this long between the warning and the end."""
        return max(_LEAST_NOTICE, min(_MOST_NOTICE, self.timeout / 4))

    @property
    def warns_at(self) -> datetime:
        return self.since + self.timeout - self.notice

    def ends_at(self, warned_at: datetime) -> datetime:
        return max(self.since + self.timeout, warned_at + self.notice)

    def continues(self, earlier: "IdleSpell") -> bool:
        return (self.workload.uid, self.head, self.timeout, self.since) == (
            earlier.workload.uid,
            earlier.head,
            earlier.timeout,
            earlier.since,
        )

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

    def deactivation(self, stored: Obj) -> Obj | None:
        """This gives a merge patch for the Workload, or None if it has since left its quota.

        The API server refuses the patch if the Workload changes again before that arrives.
        """
        workload = read_workload(stored)
        was = self.workload.uid, self.workload.admitted_at, State.ADMITTED, None
        if (workload.uid, workload.admitted_at, workload.state, workload.eviction) != was:
            return None
        note = f"{workload.generation + 1} {timestamp(self.since)}"
        metadata = {
            "resourceVersion": text_at(stored, "metadata", "resourceVersion"),
            "annotations": {RECLAIMED_ANNOTATION: note},
        }
        return {"metadata": metadata, "spec": {"active": False}}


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
