"""Each shortcut gives what the long way gives, on random cohort trees and on recordings."""

import random
from functools import reduce
from operator import or_

import pytest
from msgspec.structs import replace

from raykueue.forecast.endless_holders import kept_waiting
from raykueue.forecast.forecaster import Forecaster
from raykueue.forecast.replaying.replay import replay
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.forecast.simulator.simulation import Simulation
from raykueue.forecast.simulator.timeline import Timeline
from raykueue.kueue.workloads import State
from raykueue.scheduler import cycle, fair_sharing, share_order
from raykueue.scheduler.assigning.assignment import Against
from raykueue.scheduler.events import STARTS
from raykueue.scheduler.preemption import fair, fair_ordering
from raykueue.scheduler.shortcuts import Shortcut
from raykueue.state.arrivals import workload_for
from tests.support import builders as b
from tests.support.cycles import read_cases
from tests.support.random_runs import crowded_set_up, random_run, random_set_up
from tests.support.random_trees import random_work
from tests.support.sandbox.store import RECORDINGS
from tests.support.states import state_of

EACH = list(Shortcut)


def shortcuts_for(turn):
    """All of them, one alone, and a random half, as some do nothing without others."""
    half = random.Random(turn).sample(EACH, len(EACH) // 2)
    return Shortcut.ALL, EACH[turn % len(EACH)], reduce(or_, half)


def comparable(event):
    by = event.by and event.by.owner
    return event.round, event.type, event.workload.owner, event.flavors, event.placements, by


def replayed(seed, shortcuts, set_up=random_set_up):
    """A trace has one pod set to a job."""
    chance = random.Random(seed)
    _, state = set_up(chance, seed)
    arrivals = [
        TracedJob(
            f"job-{number}",
            chance.choice(sorted(state.cluster_queues)),
            "q",
            submit=chance.randrange(12) * 10,
            duration=chance.randrange(1, 6) * 10,
            priority=chance.choice([10, 100, 1000]),
            workers=chance.randint(1, 4),
            gpu=chance.choice([1, 2]),
            cpu=chance.choice([1000, 2000]),
        )
        for number in range(40)
    ]
    result = replay(state, arrivals, shortcuts=shortcuts)
    return [(at, *comparable(event)) for at, event in result.events], [
        job.cause for job in result.jobs
    ]


def run_by_the_clock(seed, shortcuts, set_up=random_set_up):
    """Ray clusters have two pod sets, and Jobs may start with fewer pods."""
    chance = random.Random(seed)
    tree, state = set_up(chance, seed)
    work = [workload_for(state, random_work(chance, f"w{n}", tree), n) for n in range(30)]
    durations = {workload: chance.randrange(1, 6) * 10 for workload in work}
    timeline = Timeline(Simulation(state, shortcuts), lambda workload, _: durations[workload])
    instants = timeline.run((number // 3 * 10, workload) for number, workload in enumerate(work))
    return [(at, *comparable(event)) for at, events in instants for event in events]


def test_all_means_every_shortcut():
    assert reduce(or_, EACH) == Shortcut.ALL


@pytest.mark.parametrize("set_up", [random_set_up, crowded_set_up])
@pytest.mark.parametrize("run", [replayed, run_by_the_clock])
@pytest.mark.parametrize("seed", range(2 * len(EACH)))
def test_a_run_is_the_same_with_each_shortcut(set_up, run, seed):
    long_way = run(seed, Shortcut.NONE, set_up)
    for shortcuts in shortcuts_for(seed):
        assert run(seed, shortcuts, set_up) == long_way, shortcuts


def test_work_that_endless_holders_keep_waiting_never_starts():
    kept = 0
    for seed in range(60):
        chance = random.Random(seed)
        *_, (simulation, _, _) = random_run(seed)
        lengths = {
            it: chance.choice([None, None, None, None, 10]) for it in simulation.workloads.infos
        }

        def remaining(workload, _, lengths=lengths):
            return lengths[workload]

        timeline, hopeless = Timeline(simulation, remaining), set()
        for root, queues in simulation.queues.trees.items():
            timeline.include(root)
            if waiting := [info for queue in queues for info in queue.waiting]:
                hopeless |= kept_waiting(simulation.snapshot, waiting, remaining)
        simulation.log.take()
        events = (event for _, events in timeline.run() for event in events)
        started = {event.workload for event in events if event.type in STARTS}
        assert started.isdisjoint(info.workload for info in hopeless), seed
        kept += len(hopeless)
    assert kept > 12


@pytest.mark.parametrize("name", ["classical", "fair", "topology", "slices"])
def test_a_forecast_is_the_same_with_each_shortcut(name):
    def forecasts(state, shortcuts):
        forecaster = Forecaster(state, shortcuts)
        waiting = [workload for workload in state.workloads if workload.state == State.QUEUED]
        return [told(forecaster.forecast(workload)) for workload in waiting]

    def told(forecast):
        obstacles = filter(None, [forecast.obstacle, *forecast.by_flavor])
        by_name = [lack._replace(pod_set=lack.pod_set and lack.pod_set.name) for lack in obstacles]
        return forecast.start, forecast.flavors, forecast.victims, by_name

    chance, judged = random.Random(0), 0
    cases = chance.sample(read_cases(RECORDINGS / f"cycles-0.19/{name}.jsonl.xz"), 80)
    for turn, case in enumerate(cases):
        # Some Workloads are left out, so that the trees are no longer at rest.
        objects = case["before"]["items"]
        state = state_of(
            [it for it in objects if it["kind"] != "Workload" or chance.random() < 0.9]
        )
        long_way = forecasts(state, Shortcut.NONE)
        judged += len(long_way)
        for shortcuts in shortcuts_for(turn):
            assert forecasts(state, shortcuts) == long_way, (case["id"], shortcuts)
    assert judged > 100


@pytest.mark.parametrize("seed", range(1, 30, 3))
def test_a_cycle_is_the_same_if_every_rank_is_worked_out_anew(seed, monkeypatch):
    def start_again(tournament, served):
        left = {entry for entry in tournament.winners.values() if entry is not served}
        tournament.__init__(tournament._snapshot, left)

    with_known_ranks = run_by_the_clock(seed, Shortcut.NONE)
    monkeypatch.setattr(cycle.Tournament, "remove", start_again)
    for module in (fair_sharing, share_order, fair, fair_ordering):
        monkeypatch.setattr(module, "rank_of", lambda node: fair_sharing.share_of(node).rank)
    assert run_by_the_clock(seed, Shortcut.NONE) == with_known_ranks


def test_an_equivalent_job_gets_the_answer_that_the_work_itself_would():
    def told(assignment):
        obstacles = [each._replace(pod_set=each.pod_set.name) for each in assignment.obstacles]
        return assignment.mode, assignment.borrowing, assignment.flavors, obstacles

    shared = 0
    for seed in range(30):
        chance = random.Random(seed)
        for simulation, _, workload in random_run(seed):
            for _ in range(6):
                sizes = {"cpu": chance.randrange(6) ** 3 * 250, b.GPU: chance.randrange(4)}
                pod_sets = [replace(it, usage=sizes) for it in workload.pod_sets]
                info = simulation.workloads.info(replace(workload, pod_sets=pod_sets))
                twin = simulation.assignments.representative(info)
                shared += twin.shape != info.shape
                for against in (Against.FREE_QUOTA, Against.IDLE_CLUSTER):
                    own, given = (
                        simulation.assignments.alone(each, against) for each in (info, twin)
                    )
                    assert told(given) == told(own), seed
    assert shared > 200
