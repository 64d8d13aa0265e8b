"""Rows of `status` and `queued`, as data and as columns."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from math import ceil

from kubectl_raykueue.printing.terminal import Styled, Table, Text, is_data, print_data, say
from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.admitted.ray_use import main_use
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.forecast.expected_starts import ExpectedStart
from raykueue.k8s.objects import Obj, created_at, target_of, text_at
from raykueue.k8s.quantities import format_amounts, readable_amount
from raykueue.kinds.pods import members
from raykueue.kueue.pod_sets import gpus, total_usage
from raykueue.kueue.workloads import POD_GROUP, State, Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.inside_ray import InRay
from raykueue.state.work import Work
from raykueue.text import age, clock, counted, timestamp

NONE = "-"
STATE_STYLES = {
    State.ADMITTED: "green",
    State.QUEUED: "yellow",
    State.RESERVED: "yellow",
    State.FINISHED: "dim",
    State.FAILED: "red",
    State.DEACTIVATED: "red",
}

# The columns of each command, and those that `-o wide` adds.
STATUS = (
    ("KIND", "NAME", "STATE", "RAY", "QUEUE", "WORKERS", "CPU", "MEMORY", "GPU", "AGE", "CAUSE"),
    (
        "VERDICT",
        "CLUSTERQUEUE",
        "POSITION",
        "PRIORITY",
        "FLAVORS",
        "WORKLOAD",
        "EVICTIONS",
        "OUTSIDE-QUOTA",
        "SUBMITTED-BY",
    ),
)
QUEUED = (
    (
        "CLUSTERQUEUE",
        "POSITION",
        "KIND",
        "NAME",
        "QUEUE",
        "CPU",
        "MEMORY",
        "GPU",
        "AGE",
        "CAUSE",
        "START",
    ),
    ("VERDICT", "STATE", "PRIORITY", "WORKLOAD"),
)


def row_item(row: Diagnosis) -> Obj:
    work, workers = row.work, row.workers
    return {
        "kind": work.kind,
        "namespace": work.namespace,
        "name": work.name,
        "state": work.state,
        "rayStatus": work.status.word,
        "localQueue": work.queue or None,
        "clusterQueue": row.cluster_queue,
        "position": row.position,
        "requests": None if row.requests is None else format_amounts(row.requests),
        "cause": row.cause,
        "verdict": row.explanation and row.explanation.verdict,
        "workers": {"ready": workers[0], "desired": workers[1]} if workers else None,
        "workload": work.workload.name if work.workload else None,
        "priority": work.workload.priority if work.workload else None,
        "created": text_at(work.obj, "metadata", "creationTimestamp") or None,
        "flavors": work.workload.flavors if work.workload else [],
        "admittedAt": timestamp(work.admitted_at),
        "finishedAt": timestamp(work.finished_at),
        "evictions": work.evictions,
        "outsideQuota": row.outside_quota and format_amounts(row.outside_quota.amounts),
        "preemptedBy": row.preemptor and row.preemptor.name,
        "expectedStart": start_item(row.expected_start),
        "reportedAt": timestamp(row.reported_at),
        "submittedBy": work.submitter or None,
        "timeLimit": row.time_limit
        and {"seconds": row.time_limit.seconds, "endsAt": timestamp(row.time_limit.ends_at)},
        "assumptions": list(map(str, row.assumptions)),
        "ray": row.in_ray and _ray_item(row.in_ray),
    }


def _ray_item(inside: InRay) -> Obj:
    return {
        "askedAt": timestamp(inside.asked_at),
        "unanswered": inside.failure or None,
        "usage": {name: use._asdict() for name, use in inside.usage.items()},
        "waiting": None if inside.failure else inside.waiting,
        "idleSince": timestamp(inside.idle_since),
    }


def _ray_cell(inside: InRay | None, now: datetime) -> str:
    if not inside:
        return NONE
    if inside.failure:
        return "unknown"
    if inside.idle_since:
        return f"idle-{age(inside.idle_since, now)}"
    name, (used, total) = main_use(inside)
    return f"{used:g}/{total:g}-{name}"


def kubectl_names(work: Work) -> list[str]:
    """Return what `kubectl delete` would take. A pod group is its pods."""
    if work.kind == POD_GROUP:
        known = [pod.name for pod in members(work.obj)]
        names = known or (work.workload.pod_names if work.workload else [])
        return [f"pod/{name}" for name in names]
    return [target_of(work.obj)[0]]


def other_work_in_words(
    state: ClusterState, workloads: Sequence[Workload], *, only_waiting: bool
) -> Iterator[str]:
    waiting = sum(workload.state == State.QUEUED for workload in workloads)
    holders = [] if only_waiting else [each for each in workloads if each.holds_quota]
    held = total_usage([given.usage for each in holders for given in each.assignments.values()])
    parts = []
    if holders:
        count = gpus(held, gpu_names(state).counted)
        parts.append(
            f"{len(holders)} admitted" + (f" with {counted(count, 'GPU')}" if count else "")
        )
    if waiting:
        parts.append(f"{waiting} waiting")
    if parts:
        total = counted(len(holders) + waiting, "Workload")
        yield (
            f"this lists Ray only, and leaves out {total} of other kinds ({', '.join(parts)}); "
            "add --all-kinds"
        )


def start_item(start: ExpectedStart | None) -> Obj | None:
    return start and {
        "at": timestamp(start.at),
        "kind": "bound" if start.is_bound else "estimate",
        "finishedJobs": start.finished_jobs,
        "message": start.message,
    }


def _start_cell(start: ExpectedStart | None, now: datetime) -> str:
    if not start:
        return NONE
    seconds = (start.at - now).total_seconds()
    if seconds >= 2 * 86400:
        amount = seconds / 86400
        unit = "d"
    elif seconds >= 2 * 3600:
        amount = seconds / 3600
        unit = "h"
    else:
        amount = seconds / 60
        unit = "m"
    return f"<={ceil(amount)}{unit}" if start.is_bound else f"~{round(amount)}{unit}"


def _time_left_cell(row: Diagnosis, now: datetime) -> str:
    ends_at = row.time_limit and row.time_limit.ends_at
    return age(now, ends_at) if ends_at else NONE


def _request(resource: str) -> Callable[[Diagnosis], str]:
    return lambda row: (
        readable_amount(resource, row.requests.get(resource, 0)) if row.requests else ""
    )


def _preemptor(row: Diagnosis) -> str:
    workload = row.work.workload
    if not (workload and workload.eviction and workload.preemptor_uids):
        return ""
    found = row.preemptor
    return f"{found.namespace}/{found.kind.lower()}/{found.name}" if found else "<gone-or-hidden>"


_CELLS: dict[str, Callable[[Diagnosis], Text | None]] = {
    "NAMESPACE": lambda row: row.work.namespace,
    "KIND": lambda row: row.work.kind,
    "NAME": lambda row: row.work.name,
    "STATE": lambda row: Styled(row.work.state, STATE_STYLES.get(row.work.state, "")),
    "RAY": lambda row: row.work.status.word,
    "QUEUE": lambda row: row.work.queue,
    "WORKERS": lambda row: row.workers and f"{row.workers[0]}/{row.workers[1]}",
    "CPU": _request("cpu"),
    "MEMORY": _request("memory"),
    "CAUSE": lambda row: row.cause,
    "VERDICT": lambda row: row.explanation and row.explanation.verdict,
    "CLUSTERQUEUE": lambda row: row.cluster_queue,
    "POSITION": lambda row: str(row.position or ""),
    "PRIORITY": lambda row: str(row.work.workload.priority) if row.work.workload else "",
    "FLAVORS": lambda row: ",".join(row.work.workload.flavors) if row.work.workload else "",
    "WORKLOAD": lambda row: row.work.workload.name if row.work.workload else "",
    "EVICTIONS": lambda row: str(row.work.evictions),
    "OUTSIDE-QUOTA": lambda row: row.outside_quota and str(row.outside_quota.amounts["pods"]),
    "SUBMITTED-BY": lambda row: row.work.submitter,
    "PREEMPTOR": _preemptor,
}
# In a watch, the header is printed before the longest value is known.
_WATCH_WIDTHS = {
    "EVENT": len("MODIFIED"),
    "NAMESPACE": 16,
    "KIND": len("StatefulSet"),
    "NAME": 24,
    "STATE": max(map(len, State)),
    "RAY": len("ValidationFailed"),
    "QUEUE": 12,
    "CPU": 6,
    "MEMORY": 7,
    "GPU": 4,
    "AGE": 4,
    "START": 6,
    "IN-RAY": 11,
    "CAUSE": max(map(len, Cause)),
    "VERDICT": max(map(len, Verdict)),
    "FLAVORS": 16,
    "WORKLOAD": 40,
}


class RowPrinter:
    def __init__(
        self, columns: Sequence[str], output: str | None, *, with_headers: bool, is_watch: bool
    ) -> None:
        self._columns = ["EVENT", "TIME", *columns, "PREEMPTOR"] if is_watch else columns
        self._output = output
        self._is_watch = is_watch
        self._with_headers = with_headers
        self._table = Table(
            self._columns, with_headers=with_headers, least=_WATCH_WIDTHS if is_watch else {}
        )

    def print(
        self, rows: Sequence[Diagnosis], state: ClusterState, events: Sequence[str] = ()
    ) -> None:
        """In a watch, `events` says of each row whether it was added, modified or removed."""
        now = state.taken_at
        if is_data(self._output):
            items = [row_item(row) for row in rows]
            for item, event in zip(items, events, strict=False):
                item |= {"event": event, "time": timestamp(now)}
            if events and self._output == "yaml":
                say("---")
            print_data({"items": items}, self._output, with_headers=self._with_headers)
            self._with_headers = False
        elif self._output == "name":
            for name in (name for row in rows for name in kubectl_names(row.work)):
                say(name)
        elif rows:
            if not self._is_watch and any(it.time_limit and it.time_limit.ends_at for it in rows):
                self._columns = [*self._columns, "TIME-LEFT"]
                self._table = Table(self._columns, with_headers=self._with_headers)
            names = gpu_names(state).counted
            cells = _CELLS | {
                "GPU": lambda row: str(gpus(row.requests, names)) if row.requests else "",
                "AGE": lambda row: age(created_at(row.work.obj), now),
                "START": lambda row: _start_cell(row.expected_start, now),
                "TIME-LEFT": lambda row: _time_left_cell(row, now),
                "IN-RAY": lambda row: _ray_cell(row.in_ray, now),
                "TIME": lambda _: clock(now),
            }
            columns = (
                events if name == "EVENT" else [cell or NONE for cell in map(cells[name], rows)]
                for name in self._columns
            )
            self._table.print(zip(*columns, strict=True))
