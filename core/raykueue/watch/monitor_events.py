"""The monitor's answer for each job, and the Event that tells it to those with no plugin."""

import shlex
from datetime import datetime
from typing import NamedTuple

from raykueue.causes import Cause, Verdict, cause_named
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.diagnosis.explanation import step_for
from raykueue.diagnosis.monitor_reports import generation_of
from raykueue.diagnosis.readers import Reader
from raykueue.history.records import WorkReport
from raykueue.k8s.installation import (
    AS_OF_ANNOTATION,
    MONITOR,
    POSITION_ANNOTATION,
    VERDICT_ANNOTATION,
)
from raykueue.k8s.objects import Obj, annotation, kind_of, name_of, text_at, time_at, uid_of
from raykueue.kueue.messages import without_uids
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import printable, sentence, timestamp

_LONGEST_MESSAGE = 1024
_NEXT_STEP = " Next: "


class Saying(NamedTuple):
    """What one Event says."""

    cause: str
    # It is empty once the cause is over.
    verdict: str
    message: str
    at: datetime
    position: int | None = None

    def withdrawn(self) -> "Saying":
        finding = self.message.rpartition(_NEXT_STEP)[0] or self.message
        return Saying(
            self.cause, "", f"That is over. It was: {finding}"[:_LONGEST_MESSAGE], self.at
        )


def report_of(state: ClusterState, row: Diagnosis) -> WorkReport | None:
    """Return a report that names nothing of another namespace, given a discreet diagnosis."""
    work, answer = row.work, row.explanation
    if not (answer and answer.cause and answer.verdict):
        return None
    if (answer.cause, answer.verdict) == (Cause.STILL_SUSPENDED, Verdict.WAIT):
        # All work passes through this as it starts.
        return None
    parts = [sentence(answer.message)]
    if row.preemptor and work.workload and work.workload.eviction:
        theirs = next(
            state.cluster_queue_name(workload)
            for workload in state.workloads
            if workload.owner == row.preemptor
        )
        seen = Reader(work.namespace).identity(row.preemptor)
        parts.append(f"It was preempted by {seen}, in ClusterQueue {theirs}.")
    parts += map(str, answer.assumptions)
    return WorkReport(
        work.state,
        generation_of(work),
        answer.cause,
        answer.verdict,
        printable(without_uids(" ".join(parts))),
        step_for(work, answer.step),
        row.position if work.waiting else None,
        state.cluster_queue_name(work.waiting) if work.waiting else "",
    )


def saying_of(report: WorkReport, at: datetime) -> Saying:
    place = ""
    if report.position:
        place = f" It is number {report.position} in ClusterQueue {report.cluster_queue}."
    next_step = _NEXT_STEP + shlex.join(["kubectl", *report.step]) if report.step else ""
    ending = place + (next_step if len(next_step) < _LONGEST_MESSAGE // 2 else "")
    message, room = report.message, _LONGEST_MESSAGE - len(ending)
    if len(message) > room:
        message = f"{message[: room - 3]}..."
    return Saying(report.cause, report.verdict, message + ending, at, report.position)


def saying_in(event: Obj) -> Saying | None:
    """Return None for an Event that tells of no cause, or of one that this release lacks."""
    cause, at = cause_named(text_at(event, "reason")), time_at(event, "lastTimestamp")
    verdict, message = annotation(event, VERDICT_ANNOTATION), text_at(event, "message")
    return Saying(cause, verdict, message, at) if cause and at else None


def about(work: Work) -> Obj:
    obj = work.subject
    named = {"kind": kind_of(obj), "namespace": work.namespace, "name": name_of(obj)}
    return named | {"apiVersion": obj["apiVersion"], "uid": uid_of(obj)}


def event_of(saying: Saying, subject: Obj, count: int, first_at: datetime) -> Obj:
    is_warning = saying.verdict not in ("", Verdict.WAIT)
    event = plain_event(subject, saying.cause, saying.message, saying.at, is_warning=is_warning)
    event["metadata"]["annotations"] = {
        AS_OF_ANNOTATION: saying.at.isoformat(),
        VERDICT_ANNOTATION: saying.verdict,
        POSITION_ANNOTATION: str(saying.position or ""),
    }
    return event | {"count": count, "firstTimestamp": timestamp(first_at)}


def plain_event(subject: Obj, reason: str, message: str, at: datetime, *, is_warning: bool) -> Obj:
    """Return the one Event of that object and reason, so that writing it twice does no harm."""
    stem = subject["name"][:180].rstrip("-.")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            "name": f"{stem}.{subject['uid'][:8]}.{reason.lower()}",
            "namespace": subject["namespace"],
        },
        "involvedObject": subject,
        "reason": reason,
        "message": message,
        "type": "Warning" if is_warning else "Normal",
        "source": {"component": MONITOR},
        "reportingComponent": MONITOR,
        "count": 1,
        "firstTimestamp": timestamp(at),
        "lastTimestamp": timestamp(at),
    }
