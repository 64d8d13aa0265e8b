"""Records of the history: the rows of `history`, and the `why` of a job that is gone."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from math import inf

from kubectl_raykueue.printing.figures import hours, length_of, marked
from kubectl_raykueue.printing.terminal import (
    Styled,
    Text,
    is_data,
    print_csv,
    print_data,
    print_table,
    say,
    say_wrapped,
)
from kubectl_raykueue.printing.timeline import print_timeline, timeline_items
from kubectl_raykueue.printing.why import print_output
from kubectl_raykueue.printing.work import NONE, STATE_STYLES
from raykueue.diagnosis.waste import advice_on, gpus_in_words
from raykueue.history.efficiency import Efficiency
from raykueue.history.records import DELETED, WorkRecord
from raykueue.history.runs import Gap
from raykueue.k8s.objects import Obj
from raykueue.kueue.workloads import State
from raykueue.text import counted, listed, sentence, timestamp
from raykueue.views.bounds import Bound, Figure, in_hours

_STYLES: dict[str, str] = {
    **{str(state): style for state, style in STATE_STYLES.items()},
    DELETED: "dim",
}
_MOST_GAPS = 5


def print_records(
    records: Sequence[WorkRecord],
    gaps: Sequence[Gap],
    output: str | None,
    *,
    with_namespace: bool,
    with_headers: bool,
) -> None:
    items = list(map(record_item, records)) if output == "csv" or is_data(output) else []
    if is_data(output):
        unseen = [{"from": timestamp(gap.start), "to": timestamp(gap.end)} for gap in gaps]
        print_data({"items": items, "gaps": unseen}, output, with_headers=with_headers)
    elif output == "csv":
        if with_headers and items:
            print_csv([items[0].keys()])
        print_csv(item.values() for item in items)
    else:
        is_measured = any(record.utilization is not None for record in records)
        rows = [
            ({"NAMESPACE": record.namespace} if with_namespace else {})
            | _cells(record, is_measured=is_measured, is_wide=output == "wide")
            for record in records
        ]
        print_table(rows, with_headers=with_headers)


def gaps_in_words(gaps: Sequence[Gap]) -> Iterator[str]:
    if gaps and not gaps[0].start.timestamp():
        yield f"the history begins at {timestamp(gaps[0].end)}"
        gaps = gaps[1:]
    if times := [f"{timestamp(gap.start)} to {timestamp(gap.end)}" for gap in reversed(gaps)]:
        yield (
            f"work that came and went in {counted(len(gaps), 'gap')} of the history is missing: "
            f"{listed(times, _MOST_GAPS)}"
        )


def record_item(record: WorkRecord) -> Obj:
    used = _gpu_hours(record)
    return record.identity._asdict() | {
        "uid": record.uid,
        "submittedBy": record.submitted_by or None,
        "localQueue": record.queue or None,
        "clusterQueue": record.cluster_queue or None,
        "state": record.state,
        "cause": record.cause or None,
        "verdict": record.verdict or None,
        "message": record.message or None,
        "created": timestamp(record.created),
        "admittedAt": timestamp(record.admitted_at),
        "finishedAt": timestamp(record.finished_at),
        "deletedAt": timestamp(record.deleted_at),
        "deletedAtBound": Bound.AT_MOST if record.went_unseen else None,
        "gpuHours": used and round(used.value, 6),
        "gpuHoursBound": used and used.bound,
        "utilization": record.utilization and round(record.utilization, 1),
    }


def _gpu_hours(record: WorkRecord) -> Figure | None:
    if record.gpu_seconds is None:
        return None
    most = inf if record.most_gpu_seconds is None else record.most_gpu_seconds
    return in_hours((record.least_gpu_seconds or 0, record.gpu_seconds, most))


def _cells(record: WorkRecord, *, is_measured: bool, is_wide: bool) -> dict[str, Text]:
    used, ended = _gpu_hours(record), record.finished_at or record.deleted_at
    bound = Bound.AT_MOST if record.went_unseen and not record.finished_at else None
    cells: dict[str, Text] = {
        "KIND": record.kind,
        "NAME": record.name,
        "STATE": Styled(record.state, _STYLES.get(record.state, "")),
        "SUBMITTED-BY": record.submitted_by or NONE,
        "CREATED": timestamp(record.created) or NONE,
        "ENDED": marked(timestamp(ended) or NONE, bound),
        "GPU-HOURS": marked(hours(used.value), used.bound) if used else NONE,
    }
    if is_measured:
        cells["COMPUTED"] = NONE if record.utilization is None else f"{record.utilization:.0f}%"
    cells["CAUSE"] = record.cause or NONE
    if is_wide:
        cells |= {
            "VERDICT": record.verdict or NONE,
            "CLUSTERQUEUE": record.cluster_queue or NONE,
            "WAITED": _between(record.created, record.admitted_at),
            "UID": record.uid,
        }
    return cells


def _between(start: datetime, end: datetime | None) -> str:
    return length_of(max(0, (end - start).total_seconds())) if end else NONE


def deleted_item(record: WorkRecord, command: str | None, *, is_from_history: bool) -> Obj:
    return record_item(record) | {
        "message": _story(record, is_from_history=is_from_history),
        "next": command,
        "output": list(record.output),
        "timeline": timeline_items(record.timeline),
        "deleted": True,
        "source": "history" if is_from_history else "events",
    }


NO_OUTPUT_KEPT = (
    "None of its output was kept. It is kept for 30 days where the chart's value "
    "monitor.keepOutput is on, and the monitor was up while the pods were there."
)


def print_deleted(record: WorkRecord, command: str | None, *, is_from_history: bool) -> None:
    cause = f": {record.cause}" if record.cause not in ("", record.state) else ""
    if record.state == DELETED:
        say(f"{record.identity} has been deleted")
    else:
        state = Styled(record.state, _STYLES.get(record.state, ""))
        say(f"{record.identity} has been deleted. It ended as ", state, Styled(cause, "bold"))
    say()
    say_wrapped("", _story(record, is_from_history=is_from_history))
    if record.output:
        print_output(record.output)
    say()
    used = _gpu_hours(record)
    details = {
        "Queue": " -> ".join(filter(None, [record.queue, record.cluster_queue])),
        "Submitted by": record.submitted_by,
        "Used": f"{marked(hours(used.value), used.bound)} GPU-hours" if used and used.value else "",
        "GPUs": _gpus_used(record.efficiency) if record.efficiency else "",
        "Verdict": record.verdict if record.state != DELETED else "",
        "Source": "the monitor's history" if is_from_history else "the Events that it has left",
    }
    for title, text in details.items():
        if text:
            say_wrapped(f"{title + ':':<14}", text)
    print_timeline(record.timeline)
    if command:
        say(f"{'Next:':<14}", Styled(command, "bold"))


def _gpus_used(summary: Efficiency) -> str:
    advice = advice_on(summary, is_running=False)
    return " ".join([gpus_in_words(summary), *(each.finding for each in advice[:1])]).strip()


def _story(record: WorkRecord, *, is_from_history: bool) -> str:
    if record.state == State.FINISHED:
        return sentence(record.message) or "It had finished."
    if record.state != DELETED:
        return sentence(record.message) or "Nothing that was kept says why."
    if not is_from_history:
        return "Its Events last about an hour. Those that are left are below."
    if record.timeline and record.timeline[-1].message and record.timeline[-1].type == DELETED:
        return record.timeline[-1].message
    when = "before it ended" if record.admitted_at else "before it was admitted"
    was = f" At the time it was {record.cause}: {record.message}" if record.cause else ""
    return f"It was deleted {when if record.queue else 'before it ended'}.{was}"
