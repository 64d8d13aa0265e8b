"""`status -o csv` writes a trace, and `simulate --trace` replays one."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from kubectl_raykueue.formats.trace import Layout, read_trace
from kubectl_raykueue.formats.trace_columns import parse_columns
from kubectl_raykueue.printing.policies import policy_items
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.printing.traces import print_replays, print_trace, replay_data
from kubectl_raykueue.progress import counting
from raykueue.errors import RaykueueError
from raykueue.forecast.assumptions import about_kueue
from raykueue.forecast.replaying.comparison import score_of
from raykueue.forecast.replaying.replay import replay
from raykueue.forecast.replaying.traces import TracedJob, histories
from raykueue.k8s import resources
from raykueue.k8s.objects import int_at
from raykueue.kueue.workloads import Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.text import did_you_mean, listed, shown


def write_trace(state: ClusterState, workloads: Sequence[Workload], *, with_headers: bool) -> None:
    found = list(histories(state, workloads))
    print_trace([row for _, row in found if row], with_headers=with_headers)
    if inexact := {
        str(workload.owner): None for workload, row in found if row and not row.is_exact
    }:
        reason = "Kueue does not show all that it held, or for how long"
        notify([f"not exact, as {reason}: {listed(inexact, 5)}"])
    if left_out := [str(workload.owner) for workload, row in found if not row]:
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
    layout = Layout(parse_columns(columns), per)
    jobs, is_foreign = read_trace(file, priorities, lambda notice: notify([notice]), layout)
    if is_foreign:
        jobs = _in_kueues_queues(file, state, jobs, namespace)
    known = ["/".join(key) for key in state.local_queues]
    unknown = sorted({f"{job.namespace}/{job.queue}" for job in jobs}.difference(known))
    notify(
        f'{file}: there is no LocalQueue "{queue_name}"{did_you_mean(queue_name, known)}'
        for queue_name in unknown[:10]
    )
    return jobs


def _in_kueues_queues(
    file: str, state: ClusterState, jobs: Sequence[TracedJob], namespace: str
) -> list[TracedJob]:
    """Another system's job goes to its namespace's default queue, unless it names a real one."""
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
        scores = {"today": score_of(today, before)} if today and before else {}
        scores["proposed" if today else "today"] = score_of(proposed, after)
        print_data(replay_data(after, before, notes) | {"policies": policy_items(scores)}, output)
    else:
        print_replays({"today": before, "proposed": after} if before else {"": after}, notes)


def assumed_in(state: ClusterState) -> Iterator[str]:
    yield from map(str, about_kueue(state))
    queues = state.cluster_queues.values()
    if names := [queue.name for queue in queues if state.orders_by_past_usage(queue)]:
        yield (
            f"In {listed(names)}, which orders work by past usage, that usage does not decay here "
            "as it does in Kueue."
        )
    if names := [queue.name for queue in queues if queue.admission_checks]:
        yield f"The admission checks of {listed(names)} are taken to pass at once."
    if (
        not state.fair_sharing
        and len({member.weight_nanos for member in (*queues, *state.cohorts.values())}) > 1
    ):
        yield (
            "Fair sharing is off, so weights have no effect. Kueue's ConfigMap turns it on, and "
            "can be given with -f."
        )
