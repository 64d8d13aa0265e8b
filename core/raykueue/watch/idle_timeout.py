"""When the monitor warns an idle RayCluster, and takes its quota back."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.diagnosis.admitted import reclaims
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import Obj
from raykueue.kueue.labels import RECLAIMED_ANNOTATION
from raykueue.kueue.policies import Setting
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.runtime.heads import Head, head_of
from raykueue.ray.runtime.report import RayReport
from raykueue.state.cluster_state import ClusterState
from raykueue.state.pod_use import Given, Level, load_of, quiet_cpu
from raykueue.state.work import Work
from raykueue.text import timestamp


def notice_of(wanted: timedelta) -> timedelta:
    """Return how long before work is stopped its owner is warned."""
    return max(timedelta(minutes=1), min(timedelta(minutes=30), wanted))


class ReclaimRules(NamedTuple):
    # Samples that are further apart leave a time in which anything may have run.
    longest_gap: timedelta
    # How long past its timeout an owner may keep an idle cluster.
    longest_extension: timedelta


class IdleSpell(NamedTuple):
    """A RayCluster that has been idle and quiet at every sample, in a queue with a timeout."""

    work: Work
    workload: Workload
    head: Head
    setting: Setting
    timeout: timedelta
    # The first of those samples. No clock of Ray's has any part in it.
    since: datetime
    # The last of them, and what it was judged by.
    report: RayReport
    pods: Sequence[Given]
    quiet_cpu: float
    longest_extension: timedelta

    @property
    def notice(self) -> timedelta:
        return notice_of(self.timeout / 4)

    @property
    def latest_end(self) -> datetime:
        return self.since + self.timeout + self.longest_extension

    @property
    def due_at(self) -> datetime:
        wished = reclaims.kept_until(self.work) or self.since
        return max(self.since + self.timeout, min(wished, self.latest_end))

    @property
    def warns_at(self) -> datetime:
        return self.due_at - self.notice

    def ends_at(self, warned_at: datetime) -> datetime:
        return max(self.due_at, warned_at + self.notice)

    @property
    def identity(self) -> object:
        """What stays the same for as long as a warning holds."""
        return self.workload.uid, self.head, self.since, self.due_at

    def is_confirmed_by(self, report: RayReport) -> bool:
        is_idle = report.idle_since and report.last_activity == self.report.last_activity
        return bool(is_idle) and load_of(self.pods, report, self.quiet_cpu).level == Level.QUIET

    def warning(self, warned_at: datetime) -> str:
        ends_at = self.ends_at(warned_at)
        sentences = [
            f"Ray has run nothing, and its GPUs and CPUs have been quiet, since "
            f"{timestamp(self.since)}. {self.setting.source} has an idle timeout of "
            f"{self.setting.text}, so its pods will be stopped and its quota taken back at "
            f"{timestamp(ends_at)}, unless something runs.",
            reclaims.unreadable_wish(self.work),
        ]
        if self.latest_end > ends_at:
            command = reclaims.as_command(self.work, reclaims.keep(self.latest_end))
            sentences.append(f"To keep it for as long as is allowed, run `{command}`.")
        return " ".join(filter(None, [*sentences, self._how_to_resume("afterwards")]))

    def farewell(self) -> str:
        return (
            f"Ray had run nothing since {timestamp(self.since)}, which is longer than the idle "
            f"timeout of {self.setting.source}, so its Workload was deactivated. "
            f"{self._how_to_resume('now')}"
        )

    def _how_to_resume(self, when: str) -> str:
        command = reclaims.as_command(self.work, reclaims.resume(self.since))
        return f"To put it back in the queue {when}, run `{command}`."

    def deactivation(self, stored: Workload) -> Obj | None:
        """Return a merge patch for the Workload, or None if it is being evicted already."""
        notes = {RECLAIMED_ANNOTATION: f"{stored.generation + 1} {timestamp(self.since)}"}
        patch = {"metadata": {"annotations": notes}, "spec": {"active": False}}
        return None if stored.eviction else patch


def idle_spell(
    state: ClusterState, row: Diagnosis, rules: ReclaimRules, earlier: IdleSpell | None
) -> IdleSpell | None:
    """`earlier` is what this gave for the same work last time."""
    work, workload, inside = row.work, row.work.workload, row.in_ray
    if not reclaims.may_be_reclaimed(state, work) or work.waiting:
        return None
    if not (workload and workload.state == State.ADMITTED and workload.owner == work.identity):
        return None
    if not (inside and inside.idle_since and inside.load.level == Level.QUIET):
        return None
    setting = state.hierarchy.policy_of(workload.admitting_queue).idle_timeout
    if not (setting and setting.duration and (head := head_of(work.obj))):
        return None
    [(_, report)] = inside.reports
    since = report.asked_at
    if (
        earlier
        and (earlier.workload.admitted_at, earlier.head) == (workload.admitted_at, head)
        and earlier.report.last_activity == report.last_activity
        and report.asked_at - earlier.report.asked_at <= rules.longest_gap
    ):
        since = earlier.since
    pods = [use.given for use in inside.pods]
    return IdleSpell(
        work,
        workload,
        head,
        setting,
        setting.duration,
        since,
        report,
        pods,
        quiet_cpu(state),
        rules.longest_extension,
    )
