"""What each of the monitor's Events says, and the object that is written."""

import shlex
from datetime import datetime

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import Explanation, step_for
from raykueue.diagnosis.monitor_reports import LONGEST_REPORT, NEXT_STEP, Report, basis_of
from raykueue.diagnosis.readers import Reader
from raykueue.k8s.installation import (
    AS_OF_ANNOTATION,
    BASIS_ANNOTATION,
    MONITOR,
    POSITION_ANNOTATION,
    VERDICT_ANNOTATION,
)
from raykueue.k8s.objects import Obj, kind_of, name_of, uid_of
from raykueue.kueue.messages import without_uids
from raykueue.kueue.workloads import Identity
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work
from raykueue.text import printable, sentence, timestamp


def report_of(
    state: ClusterState,
    work: Work,
    answer: Explanation,
    position: int | None,
    preemptor: Identity | None,
) -> Report | None:
    """Return a report that names nothing of another namespace, given a discreet answer."""
    if not (answer.cause and answer.verdict):
        return None
    if (answer.cause, answer.verdict) == (Cause.STILL_SUSPENDED, Verdict.WAIT):
        # All work passes through this as it starts.
        return None
    parts = [sentence(answer.message)]
    if position and work.waiting:
        parts.append(
            f"It is number {position} in ClusterQueue {state.cluster_queue_name(work.waiting)}."
        )
    if preemptor and work.workload and work.workload.eviction:
        theirs = next(
            state.cluster_queue_name(workload)
            for workload in state.workloads
            if workload.owner == preemptor
        )
        seen = Reader(work.namespace).identity(preemptor)
        parts.append(f"It was preempted by {seen}, in ClusterQueue {theirs}.")
    parts += map(str, answer.assumptions)
    next_step = ""
    if answer.step:
        next_step = NEXT_STEP + shlex.join(["kubectl", *step_for(work, answer.step)])
    if len(next_step) >= LONGEST_REPORT // 2:
        next_step = ""
    message = printable(without_uids(" ".join(parts)))
    room = LONGEST_REPORT - len(next_step)
    if len(message) > room:
        message = f"{message[: room - 3]}..."
    return Report(
        answer.cause, answer.verdict, message + next_step, position, basis_of(work), state.taken_at
    )


def about(work: Work) -> Obj:
    obj = work.subject
    named = {"kind": kind_of(obj), "namespace": work.namespace, "name": name_of(obj)}
    return named | {"apiVersion": obj["apiVersion"], "uid": uid_of(obj)}


def event_of(report: Report, subject: Obj, count: int, first_at: datetime) -> Obj:
    is_warning = report.verdict != Verdict.WAIT
    event = plain_event(subject, report.cause, report.message, report.at, is_warning=is_warning)
    event["metadata"]["annotations"] = {
        AS_OF_ANNOTATION: report.at.isoformat(),
        BASIS_ANNOTATION: report.basis,
        VERDICT_ANNOTATION: report.verdict,
        POSITION_ANNOTATION: str(report.position or ""),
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
