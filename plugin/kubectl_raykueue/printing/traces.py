"""A trace as CSV, and its replay as data and as text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sparklines import sparklines

from kubectl_raykueue.printing.figures import length_of
from kubectl_raykueue.printing.simulation import event_item, print_loop
from kubectl_raykueue.printing.terminal import Styled, Table, print_csv, say, say_wrapped, width
from raykueue.causes import Cause
from raykueue.forecast.replaying.replay import Replay, ReplayedJob, ReplayedQueue, Use
from raykueue.forecast.replaying.traces import HISTORY, History, TracedJob
from raykueue.history.spans import curve, spans_between
from raykueue.history.waits import mean, p95
from raykueue.k8s.objects import Obj
from raykueue.k8s.quantities import readable_amount
from raykueue.kueue.workloads import State
from raykueue.text import counted, listed

_NO_QUEUE = "(no queue)"


def print_trace(rows: Sequence[History], *, with_headers: bool) -> None:
    if with_headers:
        print_csv([[*TracedJob._fields, *HISTORY]])
    print_csv(row.cells for row in rows)


def replay_data(replay: Replay, today: Replay | None, notes: Sequence[str]) -> Obj:
    return {
        "items": list(map(_job_item, replay.jobs)),
        "events": [event_item(event, at) for at, event in replay.events],
        **_totals_data(replay),
        "current": today and _totals_data(today),
        "notes": notes,
    }


def _job_item(job: ReplayedJob) -> Obj:
    return _identity(job) | {
        "clusterQueue": job.cluster_queue or None,
        "before": None,
        "after": _state_of(job),
        "waited": round(job.waited, 6),
        "evictions": job.evictions,
        "cause": Cause.DEACTIVATED if job.was_stopped else job.cause,
        "message": "Its queue's time limit stopped it." if job.was_stopped else _lack(job) or None,
        "startedAt": job.started_at,
        "finishedAt": job.finished_at,
    }


def _state_of(job: ReplayedJob) -> State:
    if job.was_stopped:
        return State.DEACTIVATED
    return State.FINISHED if job.has_completed else State.QUEUED


def _identity(job: ReplayedJob) -> Obj:
    return {"kind": "Workload", "namespace": job.arrival.namespace, "name": job.arrival.name}


def _totals_data(replay: Replay) -> Obj:
    return {
        "queues": list(map(_queue_item, replay.queues)),
        "settled": not replay.loop,
        "loop": [job._asdict() for job in replay.loop],
    }


def _queue_item(queue: ReplayedQueue) -> Obj:
    waits = sorted(job.waited for job in queue.jobs if job.started_at is not None)
    return {
        "name": queue.name or None,
        "jobs": len(queue.jobs),
        "meanWait": mean(waits) if waits else None,
        "p95Wait": p95(waits) if waits else None,
        "evictions": queue.evictions,
        "gpuHours": _hours_item(queue.gpus),
        "cpuHours": _hours_item(queue.cpus),
        "neverStarted": [_identity(job) for job in queue.jobs if job.started_at is None],
    }


def _hours_item(use: Use) -> Obj:
    return {key: round(hours, 6) for key, hours in use.hours._asdict().items()}


def print_replays(replays: Mapping[str, Replay], notes: Sequence[str]) -> None:
    """Print each replay under the name of its policy, which is empty where there is only one."""
    rows = [(queue, name) for name in replays for queue in replays[name].queues if queue.jobs]
    rows.sort(key=lambda row: row[0].name)
    first = next(iter(replays.values()))
    policy = ["POLICY"] if len(replays) > 1 else []
    hours = f"{first.unit}-HOURS", "BORROWED", "LOST"
    headers = "JOBS", "MEAN WAIT", "P95 WAIT", "EVICTIONS", *hours, "NEVER STARTED"
    Table(["CLUSTERQUEUE", *policy, *headers]).print(_cells(*row, first) for row in rows)
    say(
        f"BORROWED is the {first.unit}-hours above the queue's own quota. LOST is those of runs "
        "that were preempted."
    )
    _draw(rows, max(replay.ended_at for replay in replays.values()))
    for name, replay in replays.items():
        stuck = defaultdict[object, list[ReplayedJob]](list)
        for job in replay.jobs:
            if job.finished_at is None:
                stuck[job.cause].append(job)
        under = f" under the policy {name}" if name else ""
        for cause, jobs in stuck.items():
            names = _names(jobs)
            fact = f"{counted(len(jobs), 'job')} never ran to the end{under} ({cause}): {names}."
            say_wrapped("* ", f"{fact} {next(filter(None, map(_lack, jobs)), '')}")
        if stopped := [job for job in replay.jobs if job.was_stopped]:
            fact = f"A time limit stopped {counted(len(stopped), 'job')}{under}"
            say_wrapped("* ", f"{fact}: {_names(stopped)}.")
        print_loop(replay.loop)
    for note in notes:
        say_wrapped("* ", note)


def _names(jobs: Sequence[ReplayedJob]) -> str:
    return listed((f"{job.arrival.namespace}/{job.arrival.name}" for job in jobs), 5)


def _cells(queue: ReplayedQueue, policy: str, replay: Replay) -> list[str]:
    item = _queue_item(queue)
    return [
        queue.name or _NO_QUEUE,
        *filter(None, [policy]),
        str(item["jobs"]),
        length_of(item["meanWait"]),
        length_of(item["p95Wait"]),
        str(item["evictions"]),
        *(f"{hours:,.1f}" for hours in replay.use_of(queue).hours),
        str(len(item["neverStarted"])),
    ]


def _lack(job: ReplayedJob) -> str:
    if not (lack := job.shortfall):
        return ""
    asked, limit = (readable_amount(lack.resource, n or 0) for n in (lack.requested, lack.maximum))
    return (
        f"{job.arrival.name} asks for {asked} {lack.resource} of flavor {lack.flavor}, and "
        f"ClusterQueue {job.cluster_queue} can have {limit} at most."
    )


def _draw(rows: Sequence[tuple[ReplayedQueue, str]], length: float) -> None:
    has_gpus = any(step.amount for queue, _ in rows for step in queue.gpus.used)
    used = {
        f"{queue.name} {policy}".strip(): (queue.gpus if has_gpus else queue.cpus).used
        for queue, policy in rows
        if queue.gpus.used
    }
    if not (used and length):
        return
    peaks = {label: max(step.amount for step in steps) for label, steps in used.items()}
    slices = max(20, width() - max(map(len, used)) - 16)
    title = f"in use, from the first arrival to the end after {length_of(length)}"
    say()
    say(Styled(f"{'GPUs' if has_gpus else 'CPUs'} {title}", "bold"))
    lines = []
    for label, steps in used.items():
        means = [amount or None for amount in curve(spans_between(steps), (0, length), slices)]
        [drawn] = sparklines(means, minimum=0, maximum=max(peaks.values()) or 1)
        lines.append([label, drawn, f"peak {peaks[label]:g}"])
    Table(["", "", ""], with_headers=False).print(lines)
