"""This module gives a trace as CSV, and its replay as data and as text."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sparklines import sparklines

from kubectl_raykueue.printing.figures import length_of
from kubectl_raykueue.printing.simulation import event_item, print_loop
from kubectl_raykueue.printing.terminal import Styled, Table, print_csv, say, say_wrapped, width
from raykueue.forecast.replaying.replay import QueueTotals, Replay, ReplayedJob, means_over
from raykueue.forecast.replaying.traces import HISTORY, History, TracedJob
from raykueue.k8s.objects import Obj
from raykueue.k8s.quantities import readable_amount
from raykueue.kueue.workloads import State
from raykueue.text import counted, listed

_HOURS = ("used", "borrowed", "lost")
_NO_QUEUE = "(no queue)"


def print_trace(rows: Sequence[History], *, with_headers: bool) -> None:
    header: list[object] = [*TracedJob._fields, *HISTORY]
    print_csv([header] * with_headers + [row.cells for row in rows])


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
        "after": State.QUEUED if job.finished_at is None else State.FINISHED,
        "waited": round(job.waited, 6),
        "evictions": job.evictions,
        "cause": job.cause,
        "message": _lack(job).strip() if job.shortfall else None,
        "startedAt": job.started_at,
        "finishedAt": job.finished_at,
    }


def _identity(job: ReplayedJob) -> Obj:
    return {"kind": "Workload", "namespace": job.arrival.namespace, "name": job.arrival.name}


def _totals_data(replay: Replay) -> Obj:
    queues = [
        {
            "name": queue.name or None,
            "jobs": len(queue.jobs),
            "meanWait": queue.mean_wait,
            "p95Wait": queue.p95_wait,
            "evictions": sum(job.evictions for job in queue.jobs),
            "gpuHours": {key: round(queue.gpu_hours[key], 6) for key in _HOURS},
            "cpuHours": {key: round(queue.cpu_hours[key], 6) for key in _HOURS},
            "neverStarted": list(map(_identity, queue.never_started)),
        }
        for queue in replay.queues
    ]
    return {
        "queues": queues,
        "settled": not replay.loop,
        "loop": [job._asdict() for job in replay.loop],
    }


def print_replays(replays: Mapping[str, Replay], notes: Sequence[str]) -> None:
    """The replays are keyed by the name of their policy, which is empty where there is only one."""
    rows = sorted(
        (
            (queue, policy)
            for policy, replay in replays.items()
            for queue in replay.queues
            if queue.jobs
        ),
        key=lambda row: row[0].name,
    )
    first = next(iter(replays.values()))
    unit = "GPU" if first.has_gpus else "CPU"
    policy = ["POLICY"] if len(replays) > 1 else []
    headers = [
        "CLUSTERQUEUE",
        *policy,
        "JOBS",
        "MEAN WAIT",
        "P95 WAIT",
        "EVICTIONS",
        f"{unit}-HOURS",
        "BORROWED",
        "LOST",
        "NEVER STARTED",
    ]
    Table(headers).print(
        [
            queue.name or _NO_QUEUE,
            *filter(None, [name]),
            str(len(queue.jobs)),
            length_of(queue.mean_wait),
            length_of(queue.p95_wait),
            str(sum(job.evictions for job in queue.jobs)),
            *(f"{first.hours_of(queue)[key]:,.1f}" for key in _HOURS),
            str(len(queue.never_started)),
        ]
        for queue, name in rows
    )
    say(
        f"BORROWED is the {unit}-hours above the queue's own quota. LOST is those of runs that "
        "were preempted."
    )
    _draw(
        [row for row in rows if row[0].usage], max(replay.ended_at for replay in replays.values())
    )
    for name, replay in replays.items():
        stuck = [job for job in replay.jobs if job.finished_at is None]
        for cause, count in Counter(job.cause for job in stuck).items():
            names = listed(
                (
                    f"{job.arrival.namespace}/{job.arrival.name}"
                    for job in stuck
                    if job.cause == cause
                ),
                5,
            )
            under = f" under the policy {name}" if name else ""
            lack = next((_lack(job) for job in stuck if job.cause == cause and job.shortfall), "")
            say_wrapped(
                "* ",
                f"{counted(count, 'job')} never ran to the end{under} ({cause}): {names}.{lack}",
            )
        print_loop(replay.loop)
    for note in notes:
        say_wrapped("* ", note)


def _lack(job: ReplayedJob) -> str:
    assert job.shortfall
    resource, flavor, requested, _, most = job.shortfall
    asked, limit = (readable_amount(resource, amount or 0) for amount in (requested, most))
    return (
        f" {job.arrival.name} asks for {asked} {resource} of flavor {flavor}, and ClusterQueue "
        f"{job.cluster_queue} can have {limit} at most."
    )


def _draw(rows: Sequence[tuple[QueueTotals, str]], length: float) -> None:
    if not (rows and length):
        return
    has_gpus = any(step.gpus for queue, _ in rows for step in queue.usage)
    unit, scale = ("GPUs", 1) if has_gpus else ("CPUs", 1000)
    curves = [
        [(step.at, step.gpus if has_gpus else step.millicores) for step in queue.usage]
        for queue, _ in rows
    ]
    labels = [f"{queue.name} {policy}".strip() for queue, policy in rows]
    peaks = [max(amount for _, amount in curve) for curve in curves]
    slices = max(20, width() - max(map(len, labels)) - 16)
    say()
    say(
        Styled(
            f"{unit} in use, from the first arrival to the end after {length_of(length)}", "bold"
        )
    )
    lines = []
    for curve, label, peak in zip(curves, labels, peaks, strict=True):
        [drawn] = sparklines(
            [mean or None for mean in means_over(curve, length, slices)],
            minimum=0,
            maximum=max(peaks) or 1,
        )
        lines.append([label, drawn, f"peak {peak / scale:g}"])
    Table(["", "", ""], with_headers=False).print(lines)
