"""The plugin takes an answer from the monitor's Events for a user who may see too little."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.causes import Cause, Seen, Verdict, cause_named, verdict_named
from raykueue.diagnosis.explanation import DESCRIBE, EDIT, WATCH, Explanation
from raykueue.forecast.positions import PendingOrder
from raykueue.k8s import resources
from raykueue.k8s.installation import (
    AS_OF_ANNOTATION,
    BASIS_ANNOTATION,
    POSITION_ANNOTATION,
    VERDICT_ANNOTATION,
)
from raykueue.k8s.objects import NO_TIME, Obj, annotation, int_at, text_at, time_at, uid_of
from raykueue.kueue.messages import cause_in
from raykueue.kueue.workloads import Workload
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.inside_ray import in_ray
from raykueue.state.other_work import all_work
from raykueue.state.work import Work

# The API server drops an Event an hour after its last write.
RENEWED_AFTER = timedelta(minutes=30)
_TRUSTED_FOR = RENEWED_AFTER + timedelta(minutes=10)
# The monitor's clock may be this far ahead of its reader's.
_CLOCK_SKEW = timedelta(minutes=2)
LONGEST_REPORT = 1024
NEXT_STEP = " Next: "
_QUOTA = (resources.WORKLOADS, resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS)
_STEPS = {Verdict.WAIT: WATCH, Verdict.CHANGE_JOB: EDIT}


class Report(NamedTuple):
    cause: Cause
    verdict: Verdict
    message: str
    position: int | None
    # The work as its own namespace shows it. It is empty once the report no longer holds.
    basis: str
    at: datetime

    @property
    def finding(self) -> str:
        return self.message.rpartition(NEXT_STEP)[0] or self.message

    def without_position(self) -> "Report":
        message = re.sub(r" It is number \d+ in ClusterQueue \S+\.", "", self.message)
        return self._replace(message=message, position=None)

    def withdrawn(self) -> "Report":
        message = f"That is over. It was: {self.finding}"[:LONGEST_REPORT]
        return self._replace(verdict=Verdict.WAIT, message=message, position=None, basis="")

    def instead_of(
        self, state: ClusterState, work: Work, own: Explanation | None
    ) -> Explanation | None:
        """Return the better of the monitor's answer and the one from what the user can see."""
        if self.cause.seen == Seen.RAY and not own:
            inside = in_ray(state, work)
            is_known = inside and not inside.failure
            return None if is_known else Explanation(self.cause, self.finding, DESCRIBE)
        is_hidden = state.hidden(resources.PODS) or state.hidden(resources.WORKLOADS)
        sees_namespace = not is_hidden and state.sees(resources.LOCAL_QUEUES, work.namespace)
        may_be_outside = own and (not own.cause or own.cause.seen == Seen.CLUSTER)
        if sees_namespace and not (may_be_outside and self.cause.seen == Seen.CLUSTER):
            return own
        if own and own.cause not in (None, Cause.AWAITING_KUEUE) and all(map(state.sees, _QUOTA)):
            return own
        # Anyone in the namespace can write an Event, so its next step is never offered to paste.
        reported = Explanation(
            self.cause, self.finding, _STEPS.get(self.verdict, DESCRIBE), other_verdict=self.verdict
        )
        if not own or (own.cause, own.verdict) != (self.cause, self.verdict):
            return reported
        if own.shortfall and own.shortfall.maximum is not None:
            return own
        return reported._replace(step=own.step, shortfall=own.shortfall)


def read_report(event: Obj, now: datetime) -> Report | None:
    """Return None for a cause that only a later release knows, or a time that is yet to come."""
    at = time_at(event, "metadata", "annotations", AS_OF_ANNOTATION)
    cause = cause_named(text_at(event, "reason"))
    verdict = verdict_named(annotation(event, VERDICT_ANNOTATION))
    if not (cause and verdict and at) or at - now > _CLOCK_SKEW:
        return None
    position = annotation(event, POSITION_ANNOTATION)
    place = int(position) if re.fullmatch("[0-9]{1,9}", position) else None
    return Report(
        cause, verdict, text_at(event, "message"), place, annotation(event, BASIS_ANNOTATION), at
    )


def report_on(state: ClusterState, chains: Chains, work: Work) -> Report | None:
    """Return the monitor's last word, if it still holds and the user's rights fall short."""
    events = chains.reports_on(work.subject)
    if not (events and state.falls_short):
        return None
    reports = (read_report(event, state.taken_at) for event in events)
    last = max(filter(None, reports), key=lambda report: report.at, default=None)
    if not last or state.taken_at - last.at >= _TRUSTED_FOR:
        return None
    then = last.basis.split()
    now = basis_of(work).split()
    if not state.sees(resources.WORKLOADS, work.namespace):
        # Only the first word is about the Ray object itself.
        then, now = then[:1], now[:1]
    return last if then == now else None


class ReportedPositions:
    """The monitor rewrites each Event in its own time, so positions can be of different moments.

    A user can see the order of their own work, and when some of it left the line.
    """

    def __init__(self, state: ClusterState, chains: Chains, order: PendingOrder) -> None:
        self._state = state
        self._order = order
        self._reports = {
            work.waiting: report
            for work in all_work(state, None)
            if work.waiting and (report := report_on(state, chains, work))
        }
        self._last_start: dict[str, datetime] = {}
        for workload in state.workloads:
            if (name := workload.admitting_queue) and (at := workload.reserved_at):
                self._last_start[name] = max(at, self._last_start.get(name, at))
        self._trusted: dict[str, set[Workload]] = {}

    def holds(self, workload: Workload) -> bool:
        name = self._state.cluster_queue_name(workload)
        if name not in self._trusted:
            self._trusted[name] = self._trusted_in(name)
        # Without its LocalQueue, there is no line to hold it against.
        return not name or workload in self._trusted[name]

    def _trusted_in(self, cluster_queue: str) -> set[Workload]:
        trusted = set()
        # The least that the next position can be, and when the last trusted one was given.
        least = 0
        known_at = NO_TIME
        for workload in self._order.pending_in(cluster_queue):
            least += 1
            report = self._reports.get(workload)
            if not (report and report.position):
                continue
            if report.at < self._last_start.get(cluster_queue, NO_TIME):
                continue
            if report.position < least:
                return set()
            # The gap may be others' work, or work that has left since it was reported.
            if report.position > least and report.at < known_at:
                continue
            trusted.add(workload)
            least = report.position
            known_at = max(known_at, report.at)
        return trusted


def basis_of(work: Work) -> str:
    parts = [f"{uid_of(work.obj)}/{int_at(work.obj, 'metadata', 'generation')}", work.state]
    if workload := work.waiting or work.workload:
        said = cause_in(workload.message)
        parts += workload.uid, f"{workload.queue}/{workload.priority}/{workload.evictions}"
        parts += [str(said)] if said else []
    return " ".join(parts)
