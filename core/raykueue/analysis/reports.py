"""The monitor's Events: what one says, and what the plugin takes from one."""

import re
import shlex
from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue import resources
from raykueue.analysis.explanation import DESCRIBE, EDIT, THIS, WATCH, Explanation
from raykueue.analysis.messages import cause_in
from raykueue.analysis.readers import Reader
from raykueue.causes import Cause, Verdict, cause_named, verdict_named
from raykueue.installation import MONITOR, REPORT_ANNOTATIONS
from raykueue.kueue.messages import without_uids
from raykueue.kueue.workloads import Identity
from raykueue.objects import Obj, annotation, int_at, text_at, time_at, uid_of
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden
from raykueue.state.work import Work
from raykueue.text import printable, sentence, timestamp

# The API server drops an Event an hour after its last write.
RENEWED_AFTER = timedelta(minutes=30)
_TRUSTED_FOR = RENEWED_AFTER + timedelta(minutes=10)
# The monitor's clock may be this far ahead of its reader's.
_CLOCK_SKEW = timedelta(minutes=2)
_LONGEST_MESSAGE = 1024
_AT, _BASIS, _VERDICT, _POSITION = REPORT_ANNOTATIONS
_NEXT = " Next: "
# These rest on what lies outside a namespace. For the rest, a tenant's own view is the newer.
_FROM_OUTSIDE = frozenset(
    {
        Cause.WAITING_FOR_QUOTA,
        Cause.BLOCKED_BY_QUEUE_HEAD,
        Cause.WAITING_FOR_PREEMPTION,
        Cause.WAITING_FOR_PODS_READY,
        Cause.TOPOLOGY_UNAVAILABLE,
        Cause.AWAITING_KUEUE,
        Cause.EXCEEDS_MAX_QUOTA,
        Cause.RESOURCE_NOT_COVERED,
        Cause.UNTOLERATED_TAINT,
        Cause.NODE_AFFINITY_MISMATCH,
        Cause.TOPOLOGY_MISMATCH,
        Cause.INVALID_RESOURCES,
        Cause.PRIORITY_CLASS_MISSING,
        Cause.CLUSTER_QUEUE_MISSING,
        Cause.CLUSTER_QUEUE_STOPPED,
        Cause.CLUSTER_QUEUE_INACTIVE,
        Cause.FLAVOR_MISSING,
        Cause.NAMESPACE_NOT_SELECTED,
        Cause.COHORT_CYCLE,
        Cause.NAMESPACE_NOT_MANAGED,
        Cause.KIND_NOT_MANAGED,
        Cause.KUEUE_NOT_RUNNING,
        Cause.NO_WORKLOAD,
        Cause.PODS_UNSCHEDULABLE,
        Cause.POD_TOO_LARGE,
    }
)
_QUOTA = (resources.WORKLOADS, resources.CLUSTER_QUEUES, resources.COHORTS, resources.FLAVORS)
_STEPS = {Verdict.WAIT: WATCH, Verdict.CHANGE_JOB: EDIT, Verdict.ASK_ADMIN: DESCRIBE}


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
        """The message without its next step."""
        return self.message.rpartition(_NEXT)[0] or self.message

    def withdrawn(self) -> "Report":
        message = f"That is over. It was: {self.finding}"[:_LONGEST_MESSAGE]
        return self._replace(verdict=Verdict.WAIT, message=message, position=None, basis="")

    def instead_of(
        self, state: ClusterState, work: Work, own: Explanation | None
    ) -> Explanation | None:
        """The better of the two answers."""
        sees_own = not (state.hidden(resources.PODS) or state.hidden(resources.WORKLOADS))
        sees_own &= state.sees(resources.LOCAL_QUEUES, work.namespace)
        is_open = own and (not own.cause or own.cause in _FROM_OUTSIDE)
        if sees_own and not (is_open and self.cause in _FROM_OUTSIDE):
            return own
        if own and own.cause and own.cause != Cause.AWAITING_KUEUE and all(map(state.sees, _QUOTA)):
            return own
        agrees = own and (own.cause, own.verdict) == (self.cause, self.verdict)
        if own and agrees and own.shortfall and own.shortfall.maximum is not None:
            return own
        # Anyone in the namespace can write an Event, so its next step is never offered to paste.
        shortfall = own.shortfall if own and agrees else None
        step = own.step if own and agrees else _STEPS[self.verdict]
        return Explanation(self.cause, self.finding, step, shortfall, None, self.verdict)


def report_of(
    state: ClusterState,
    work: Work,
    found: Explanation,
    position: int | None,
    preemptor: Identity | None,
) -> Report | None:
    """It names nothing of another namespace, given an answer that is discreet."""
    if not (found.cause and found.verdict):
        return None
    parts = [sentence(found.message)]
    if position and work.waiting:
        parts.append(
            f"It is number {position} in ClusterQueue {state.cluster_queue_name(work.waiting)}."
        )
    if preemptor and work.workload and work.workload.eviction:
        theirs = next(
            state.cluster_queue_name(it) for it in state.workloads if it.owner == preemptor
        )
        seen = Reader(work.namespace).identity(preemptor)
        parts.append(f"It was preempted by {seen}, in ClusterQueue {theirs}.")
    words = (word for each in found.step for word in (work.target if each == THIS else [each]))
    step = f"{_NEXT}{shlex.join(['kubectl', *words])}" if found.step else ""
    message = printable(without_uids(" ".join(parts)))
    room = _LONGEST_MESSAGE - len(step := step if len(step) < _LONGEST_MESSAGE // 2 else "")
    message = message if len(message) <= room else f"{message[: room - 3]}..."
    return Report(
        found.cause, found.verdict, message + step, position, _basis(work), state.taken_at
    )


def event_of(report: Report, about: Obj, count: int, first_at: datetime) -> Obj:
    """There is one for each object and cause, so that writing it twice does no harm."""
    stem = about["name"][:180].rstrip("-.")
    notes = {_AT: report.at.isoformat(), _BASIS: report.basis, _VERDICT: report.verdict}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            "name": f"{stem}.{about['uid'][:8]}.{report.cause.lower()}",
            "namespace": about["namespace"],
            "annotations": notes | {_POSITION: str(report.position or "")},
        },
        "involvedObject": about,
        "reason": report.cause,
        "message": report.message,
        "type": "Normal" if report.verdict == Verdict.WAIT else "Warning",
        "source": {"component": MONITOR},
        "reportingComponent": MONITOR,
        "count": count,
        "firstTimestamp": timestamp(first_at),
        "lastTimestamp": timestamp(report.at),
    }


def read_report(event: Obj, now: datetime) -> Report | None:
    """None also for a cause that only a later release knows, and for a time that is yet to come."""
    at = time_at(event, "metadata", "annotations", _AT)
    cause = cause_named(text_at(event, "reason"))
    verdict = verdict_named(annotation(event, _VERDICT))
    if not (cause and verdict and at) or at - now > _CLOCK_SKEW:
        return None
    position = annotation(event, _POSITION)
    place = int(position) if re.fullmatch("[0-9]{1,9}", position) else None
    return Report(cause, verdict, text_at(event, "message"), place, annotation(event, _BASIS), at)


def report_on(state: ClusterState, chains: Chains, work: Work) -> Report | None:
    """The monitor's last word, if it still holds and the user's rights fall short."""
    if not (events := chains.reports_on(work.obj)) or not falls_short(state):
        return None
    reports = (read_report(event, state.taken_at) for event in events)
    last = max(filter(None, reports), key=lambda report: report.at, default=None)
    # Without Workloads, only the first part can be compared.
    parts = slice(None if state.sees(resources.WORKLOADS, work.namespace) else 1)
    holds = last and last.basis.split()[parts] == _basis(work).split()[parts]
    return last if last and holds and state.taken_at - last.at < _TRUSTED_FOR else None


def falls_short(state: ClusterState) -> bool:
    hidden = (Hidden.FORBIDDEN, Hidden.NOT_IN_SNAPSHOT)
    return any(each.hidden in hidden for each in state.listings.values())


def _basis(work: Work) -> str:
    parts = [f"{uid_of(work.obj)}/{int_at(work.obj, 'metadata', 'generation')}", work.state]
    if workload := work.waiting or work.workload:
        said = cause_in(workload.message)
        parts += workload.uid, f"{workload.queue}/{workload.priority}/{workload.evictions}"
        parts += [str(said)] if said else []
    return " ".join(parts)
