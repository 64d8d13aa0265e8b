"""When waiting work will start, found by running the scheduler forward."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from math import isqrt
from typing import NamedTuple

from raykueue.causes import Cause
from raykueue.forecast.run_times import RunTimes
from raykueue.forecast.simulation import OutOfEffort, Simulation
from raykueue.forecast.timeline import Remaining, Timeline
from raykueue.kueue.pod_sets import total_usage
from raykueue.kueue.workloads import Workload
from raykueue.scheduler.events import STARTS
from raykueue.scheduler.quota_tree import ResourceNode
from raykueue.scheduler.workload_info import WorkloadInfo
from raykueue.text import about, moment

# Time alone cures these.
WAITS_FOR_ROOM = (Cause.WAITING_FOR_QUOTA, Cause.BLOCKED_BY_QUEUE_HEAD, Cause.TOPOLOGY_UNAVAILABLE)

# In the steps that a Snapshot counts. One answer may take seconds. A long list is slow already,
# and gets a fraction of one.
_MOST_EFFORT, _LEAST_EFFORT = 200_000, 8_000

# The same Workload in two simulations is not always the same object.
Name = tuple[str, str]


class ExpectedStart(NamedTuple):
    at: datetime
    is_bound: bool
    # How many finished jobs an estimate rests on. With none, it rests on time limits.
    finished_jobs: int
    message: str


class NoTime(StrEnum):
    """Why the forward run stopped short of a start. Each reads on from "as"."""

    TOO_FAR = "there is too much work ahead of it to go through"
    LOOP = "before it starts, Kueue may begin to preempt work of its cohort in a circle"


def expected_starts(
    simulation: Simulation,
    anew: Callable[[], Simulation],
    asked: Sequence[Workload],
) -> dict[Workload, ExpectedStart | NoTime]:
    """`anew` gives a like simulation, to use up. Work that waits for no known end is left out."""
    effort = max(_LEAST_EFFORT, _MOST_EFFORT // isqrt(len(asked) or 1))
    times, now = RunTimes(simulation.state), simulation.state.taken_at
    found: dict[Workload, ExpectedStart | NoTime] = {}
    trees: dict[ResourceNode, list[WorkloadInfo]] = {}
    for info in filter(None, map(simulation.workloads.info, asked)):
        if simulation.snapshot.sees_work_under(info.queue.root):
            trees.setdefault(info.queue.root, []).append(info)
    by_limits, by_history = _Runs(anew, times.at_most), _Runs(anew, times.likely)
    for root, wanted in trees.items():
        waiting = _in_line_under(simulation, root)
        every = [holder.workload for holder in simulation.snapshot.holders_under(root)]
        every += (each.workload for each in waiting)
        like = {(simulation.state.cluster_queue_name(it), it.owner.kind): it for it in every}
        history, steady = sum(map(times.finished_like, like.values())), _never_overtaken(waiting)
        has_limits = any(times.at_most(each, 0) is not None for each in every)
        timed = [each for each in wanted if has_limits and (each in steady or not history)]
        share = effort * len(wanted) // len(asked)
        for info, seconds in by_limits.starts(timed, share).items():
            found[info.workload] = (
                seconds
                if isinstance(seconds, NoTime)
                else _from_limits(info, now, seconds, info in steady)
            )
        rest = [each for each in wanted if history and each.workload not in found]
        for info, seconds in by_history.starts(rest, share).items():
            found[info.workload] = (
                seconds
                if isinstance(seconds, NoTime)
                else ExpectedStart(
                    now + timedelta(seconds=seconds),
                    False,
                    history,
                    f"{about(seconds)}, from {history} finished jobs",
                )
            )
    return found


class _Runs:
    """One simulation serves every tree, as each runs from its own time 0."""

    def __init__(self, anew: Callable[[], Simulation], remaining: Remaining) -> None:
        self._anew, self._remaining = anew, remaining
        self._simulation: Simulation | None = None

    def starts(
        self, wanted: Sequence[WorkloadInfo], effort: int
    ) -> dict[WorkloadInfo, float | NoTime]:
        if not wanted:
            return {}
        simulation = self._simulation = self._simulation or self._anew()
        left, found = (
            {_name(each.workload): each for each in wanted},
            dict[WorkloadInfo, float | NoTime](),
        )
        timeline = Timeline(simulation, self._remaining)
        timeline.include(simulation.snapshot.queues[wanted[0].queue.name].root)
        simulation.most_effort = simulation.snapshot.effort + effort
        try:
            for now, events in timeline.run():
                # Work that is preempted in the instant that it starts has not started.
                for each in (it.workload for it in events if it.type in STARTS):
                    if simulation.workloads.infos[each].admission and (
                        info := left.pop(_name(each), None)
                    ):
                        found[info] = now
                if not left or simulation.loop:
                    break
        except OutOfEffort:
            simulation.abandon()
            return found | dict.fromkeys(left.values(), NoTime.TOO_FAR)
        found |= dict.fromkeys(left.values() if simulation.loop else (), NoTime.LOOP)
        simulation.loop.clear()
        return found


def _in_line_under(simulation: Simulation, root: ResourceNode) -> list[WorkloadInfo]:
    """This counts what has been submitted since the start too."""
    if root not in simulation.queues.trees:
        return simulation.workloads.waiting_under(root)
    return [info for queue in simulation.queues.trees[root] for info in queue.waiting]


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


def _from_limits(
    info: WorkloadInfo, now: datetime, seconds: float, is_bound: bool
) -> ExpectedStart:
    at = now + timedelta(seconds=seconds)
    if not is_bound:
        basis = (
            "if the work ahead runs to its time limits; when some ends early, other work can get "
            "ahead"
        )
        return ExpectedStart(at, False, 0, f"{about(seconds)}, {basis}")
    is_sheltered = info.queue.spec.strict_fifo and not info.queue.parent
    unless = (
        "nothing of higher priority arrives" if is_sheltered else "no new work gets ahead of it"
    )
    return ExpectedStart(at, True, 0, f"by {moment(at, now)} at the latest, if {unless}")
