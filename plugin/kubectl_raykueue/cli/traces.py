"""`status -o csv` writes a trace, and `simulate --trace` replays one."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubectl_raykueue.formats.trace import read_trace
from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.printing.traces import print_replays, print_trace, replay_data
from kubectl_raykueue.progress import counting
from raykueue.forecast.replay import replay
from raykueue.forecast.traces import traced_jobs
from raykueue.k8s import resources
from raykueue.k8s.objects import int_at
from raykueue.kueue.workloads import ENDED, Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.text import counted, did_you_mean, listed


def write_trace(state: ClusterState, workloads: Sequence[Workload]) -> None:
    found = list(
        traced_jobs(
            state, sorted(workloads, key=lambda workload: (workload.created, workload.owner))
        )
    )
    print_trace([row for _, row in found if row])
    if unended := sum(workload.state not in ENDED for workload, row in found if row):
        notify(
            [
                f"the duration is an estimate, or the time so far, for {counted(unended, 'job')} "
                "that had not ended"
            ]
        )
    if left_out := [str(workload.owner) for workload, row in found if not row]:
        notify(
            [
                "left out, as it has not started and nothing says how long it runs: "
                f"{listed(left_out, 5)}"
            ]
        )


def replay_trace(
    file: str, proposed: ClusterState, today: ClusterState | None, output: str | None
) -> None:
    classes = (resources.PRIORITY_CLASSES, resources.WORKLOAD_PRIORITY_CLASSES)
    priorities = {
        name: int_at(obj, "value")
        for resource in classes
        for (_, name), obj in proposed.objects(resource).items()
    }
    arrivals = read_trace(file, priorities, lambda notice: notify([notice]))
    known = ["/".join(key) for key in proposed.local_queues]
    unknown = sorted({f"{job.namespace}/{job.queue}" for job in arrivals}.difference(known))
    notify(
        f'{file}: there is no LocalQueue "{queue_name}"{did_you_mean(queue_name, known)}'
        for queue_name in unknown[:10]
    )
    before = (
        replay(today, arrivals, partial(counting, doing="Replaying today's")) if today else None
    )
    after = replay(proposed, arrivals, partial(counting, doing="Replaying"))
    notes = list(_notes(proposed))
    if output:
        print_data(replay_data(after, before, notes), output)
    else:
        print_replays({"today": before, "proposed": after} if before else {"": after}, notes)


def _notes(state: ClusterState) -> Iterator[str]:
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
