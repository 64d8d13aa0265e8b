"""`status -o csv` writes a trace, and `simulate --trace` replays one."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, partial

from kubectl_raykueue.cli.periods import bounds
from kubectl_raykueue.formats.trace import read_trace, rows_of_fields
from kubectl_raykueue.formats.trace_columns import parse_columns
from kubectl_raykueue.formats.trace_rows import RowReader
from kubectl_raykueue.printing.history import gaps_in_words
from kubectl_raykueue.printing.policies import policy_items
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.printing.traces import print_replays, print_trace, replay_data
from kubectl_raykueue.progress import counting
from kubectl_raykueue.sources.source import Source
from raykueue.errors import RaykueueError
from raykueue.forecast.assumptions import about_kueue
from raykueue.forecast.replaying.comparison import score_of
from raykueue.forecast.replaying.replay import replay, time_limit_in
from raykueue.forecast.replaying.traces import TracedJob, histories
from raykueue.k8s import resources
from raykueue.k8s.objects import int_at
from raykueue.kueue.workloads import Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.text import did_you_mean, listed, shown


def write_trace(state: ClusterState, workloads: Sequence[Workload], *, with_headers: bool) -> None:
    rows = list(histories(state, workloads))
    print_trace([row for _, row in rows if row], with_headers=with_headers)
    inexact = dict.fromkeys(str(work.owner) for work, row in rows if row and not row.is_exact)
    if inexact:
        reason = "Kueue does not show all that it held, or for how long"
        notify([f"not exact, as {reason}: {listed(inexact, 5)}"])
    if left_out := [str(workload.owner) for workload, row in rows if not row]:
        reason = "it has not started and nothing says how long it runs"
        notify([f"left out, as {reason}: {listed(left_out, 5)}"])


def jobs_in(
    file: str, state: ClusterState, columns: Sequence[str], per: str | None, namespace: str
) -> list[TracedJob]:
    classes = (resources.PRIORITY_CLASSES, resources.WORKLOAD_PRIORITY_CLASSES)
    priorities = {
        name: int_at(obj, "value")
        for resource in classes
        for (_, name), obj in state.objects(resource).items()
    }

    def tell(notice: str) -> None:
        notify([f"{file}: {notice}"])

    jobs, is_foreign = read_trace(file, priorities, tell, parse_columns(columns), per)
    if is_foreign:
        jobs = _in_kueues_queues(file, state, jobs, namespace)
    _tell_of_unknown_queues(state, jobs, tell)
    return jobs


def jobs_in_history(
    source: Source, state: ClusterState, since: str | None, until: str | None
) -> list[TracedJob]:
    """Return the work of all namespaces that was submitted in that period, and has ended."""
    rows, gaps = source.history().trace(None, *bounds(since, until, datetime.now(UTC)))
    if not rows:
        raise RaykueueError("the history has no job that ran and ended in that period")
    notify(gaps_in_words(gaps))
    jobs = RowReader("the history", {}, rows_of_fields(enumerate(rows, 1))).jobs()
    _tell_of_unknown_queues(state, jobs, lambda notice: notify([notice]))
    return jobs


def _tell_of_unknown_queues(
    state: ClusterState, jobs: Sequence[TracedJob], tell: Callable[[str], None]
) -> None:
    known = ["/".join(key) for key in state.local_queues]
    unknown = sorted({f"{job.namespace}/{job.queue}" for job in jobs}.difference(known))
    for name in unknown[:10]:
        tell(f'there is no LocalQueue "{name}"{did_you_mean(name, known)}')


def _in_kueues_queues(
    file: str, state: ClusterState, jobs: Sequence[TracedJob], namespace: str
) -> list[TracedJob]:
    """Put another system's job in its namespace's default queue, unless it names a real one."""
    with_queues = sorted({own for own, _ in state.local_queues})
    if namespace not in with_queues and len(with_queues) == 1:
        namespace = with_queues[0]

    @cache
    def place(own: str, queue: str) -> dict[str, str]:
        own = re.sub("[^a-z0-9-]", "-", own) or namespace
        queues = state.queues_in(own)
        if queue not in queues.names:
            queue = queues.default or (min(queues.names) if len(queues.names) == 1 else queue)
        return {"namespace": own, "queue": queue}

    placed = [job._replace(**place(job.namespace, job.queue)) for job in jobs]  # type: ignore[arg-type]
    if not any((job.namespace, job.queue) in state.local_queues for job in placed):
        raise RaykueueError(
            f"{file}: no job has a LocalQueue, as in namespace {shown(placed[0].namespace)}; give "
            f"--columns namespace=COLUMN, or namespace=@{min(with_queues, default='NAME')} for all"
        )
    return placed


def replay_trace(
    jobs: Sequence[TracedJob],
    proposed: ClusterState,
    today: ClusterState | None,
    notes: Sequence[str],
    output: str | None,
) -> None:
    before = replay(today, jobs, partial(counting, doing="Replaying today's")) if today else None
    after = replay(proposed, jobs, partial(counting, doing="Replaying"))
    if output:
        scores = {}
        if today and before:
            scores["today"] = score_of(today, before, gpu_names(today).counted)
        name = "proposed" if today else "today"
        scores[name] = score_of(proposed, after, gpu_names(proposed).counted)
        print_data(replay_data(after, before, notes) | {"policies": policy_items(scores)}, output)
    else:
        print_replays({"today": before, "proposed": after} if before else {"": after}, notes)


def assumed_in(state: ClusterState) -> Iterator[str]:
    yield from map(str, about_kueue(state))
    queues = state.cluster_queues.values()
    if names := [queue.name for queue in queues if state.orders_by_past_usage(queue)]:
        yield (
            f"Work in {listed(names)} is ordered by past usage. Kueue lets that usage decay, and "
            "this replay does not."
        )
    if names := [queue.name for queue in queues if queue.admission_checks]:
        yield f"The admission checks of {listed(names)} are taken to pass at once."
    if names := [queue.name for queue in queues if time_limit_in(state, queue.name)]:
        yield (
            f"Each job in {listed(names)} is stopped at its queue's maximum time limit, or at the "
            "default where there is no maximum, as if the webhook enforced that."
        )
    weights = {member.weight_nanos for member in state.hierarchy.members}
    if len(weights) > 1 and not state.fair_sharing:
        yield (
            "Fair sharing is off, so weights have no effect. Kueue's ConfigMap turns it on, and "
            "can be given with -f."
        )
