"""When waiting work will start, found by running the scheduler forward."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from raykueue.analysis.run_times import RunTimes
from raykueue.causes import Cause
from raykueue.kueue.pod_sets import total_usage
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.quota_tree import ResourceNode
from raykueue.scheduler.simulation import STARTS, Simulation
from raykueue.scheduler.timeline import Remaining, Timeline
from raykueue.scheduler.workload_info import WorkloadInfo
from raykueue.text import about, moment

# Time alone cures these.
WAITS_FOR_ROOM = (Cause.WAITING_FOR_QUOTA, Cause.BLOCKED_BY_QUEUE_HEAD, Cause.TOPOLOGY_UNAVAILABLE)

# The same Workload in two simulations is not always the same object.
Name = tuple[str, str]


class ExpectedStart(NamedTuple):
    at: datetime
    is_bound: bool
    # How many finished jobs an estimate rests on. With none, it rests on time limits.
    finished_jobs: int
    message: str


def expected_starts(
    simulation: Simulation,
    anew: Callable[[], Simulation],
    asked: Sequence[Workload],
    furthest: int | None = None,
) -> dict[Workload, ExpectedStart]:
    """`anew` gives a like simulation, to use up. A tree is run for at most `furthest` starts."""
    times, now, found = RunTimes(simulation.state), simulation.state.taken_at, {}
    trees: dict[ResourceNode, list[WorkloadInfo]] = {}
    for info in filter(None, map(simulation.info, asked)):
        if simulation.snapshot.sees_work_under(info.queue.root):
            trees.setdefault(info.queue.root, []).append(info)
    by_limits, by_history = (
        _Runs(anew, times.at_most, furthest),
        _Runs(anew, times.likely, furthest),
    )
    for root, wanted in trees.items():
        waiting = simulation.in_line_under(root)
        every = [each.workload for queue in root.queues for each in queue.workloads.values()]
        every += (each.workload for each in waiting)
        like = {(simulation.state.cluster_queue_name(it), it.owner.kind): it for it in every}
        history, steady = sum(map(times.finished_like, like.values())), _never_overtaken(waiting)
        has_limits = any(times.at_most(each, 0) is not None for each in every)
        timed = [each for each in wanted if has_limits and (each in steady or not history)]
        for info, seconds in by_limits.starts(timed).items():
            at = now + timedelta(seconds=seconds)
            found[info.workload] = _from_limits(info, at, now, info in steady)
        rest = [each for each in wanted if history and each.workload not in found]
        for info, seconds in by_history.starts(rest).items():
            message = f"{about(seconds)}, from {history} finished jobs"
            found[info.workload] = ExpectedStart(
                now + timedelta(seconds=seconds), False, history, message
            )
    return found


class _Runs:
    """One simulation serves every tree, as each runs from its own time 0."""

    def __init__(
        self, anew: Callable[[], Simulation], remaining: Remaining, furthest: int | None
    ) -> None:
        self._anew, self._remaining, self._furthest = anew, remaining, furthest
        self._simulation: Simulation | None = None

    def starts(self, wanted: Sequence[WorkloadInfo]) -> dict[WorkloadInfo, float]:
        if not wanted:
            return {}
        simulation = self._simulation = self._simulation or self._anew()
        left, found, count = {_name(each.workload): each for each in wanted}, {}, 0
        timeline = Timeline(simulation, self._remaining)
        timeline.include(simulation.snapshot.queues[wanted[0].queue.name].root)
        for now, events in timeline.run():
            for event in (each for each in events if each.type in STARTS):
                count += 1
                # Work that is preempted in the instant that it starts has not started.
                if simulation.infos[event.workload].admission and (
                    info := left.pop(_name(event.workload), None)
                ):
                    found[info] = now
            if not left or simulation.loop or (self._furthest and count >= self._furthest):
                break
        simulation.loop.clear()
        return found


def _name(workload: Workload) -> Name:
    return workload.namespace, workload.name


def _never_overtaken(waiting: Iterable[WorkloadInfo]) -> set[WorkloadInfo]:
    """For these, a job that ends before its limit can only bring the start forward.

    For others it can let in smaller work, or that of another queue, which then holds the room.
    """
    line = sorted(waiting, key=lambda each: each.place)
    if len({each.queue for each in line}) != 1 or line[0].state.orders_by_past_usage(
        line[0].queue.spec
    ):
        return set()
    queue = line[0].queue
    # A first fit among several flavors or nodes can also turn out worse for having come sooner.
    has_choice = queue.has_topology or any(group.flavors[1:] for group in queue.spec.groups)
    if has_choice:
        line_is_plain = len({tuple(it.outline for it in each.pod_sets) for each in line}) == 1
        return set(line) if line_is_plain else set(line[:1] if queue.spec.strict_fifo else ())
    if queue.spec.strict_fifo:
        return set(line)
    sizes = [total_usage(it.usage for it in each.pod_sets) for each in line]
    # The least that anything from each place on asks for.
    least = sizes[:]
    for index, later in pairwise(reversed(range(len(line)))):
        least[later] = {
            name: min(size, least[index].get(name, 0)) for name, size in sizes[later].items()
        }
    overtaken = (index for index, size in enumerate(sizes) if size != least[index])
    return set(line[: next(overtaken, len(line))])


def _from_limits(info: WorkloadInfo, at: datetime, now: datetime, is_bound: bool) -> ExpectedStart:
    if not is_bound:
        basis = (
            "if the work ahead runs to its time limits; when some ends early, other work can get "
            "ahead"
        )
        return ExpectedStart(at, False, 0, f"{about((at - now).total_seconds())}, {basis}")
    is_sheltered = info.queue.spec.strict_fifo and not info.queue.parent
    unless = (
        "nothing of higher priority arrives" if is_sheltered else "no new work gets ahead of it"
    )
    return ExpectedStart(at, True, 0, f"by {moment(at, now)} at the latest, if {unless}")
