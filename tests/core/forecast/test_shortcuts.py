"""Each shortcut gives what the long way gives, on random cohort trees and on recordings."""

import random

import pytest
from msgspec.structs import replace

from raykueue.forecast.forecaster import Forecaster
from raykueue.forecast.replaying.replay import replay
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.forecast.simulator.simulation import Simulation
from raykueue.forecast.simulator.timeline import Timeline
from raykueue.kueue.workloads import State
from raykueue.scheduler import cycle
from raykueue.scheduler.assigning.assignment import Against
from raykueue.scheduler.fair_sharing import share_of
from raykueue.scheduler.preemption import fair
from raykueue.scheduler.shortcuts import Shortcut
from raykueue.state.arrivals import workload_for
from tests.support import builders as b
from tests.support.cycles import read_cases
from tests.support.random_runs import random_run, random_set_up
from tests.support.random_trees import random_work
from tests.support.sandbox.store import RECORDINGS
from tests.support.states import state_of

SHORTCUTS = [*Shortcut, Shortcut.ALL]


def comparable(event):
    by = event.by and event.by.owner
    return event.round, event.type, event.workload.owner, event.flavors, event.placements, by


def replayed(seed, shortcuts):
    """A trace has one pod set to a job."""
    chance = random.Random(seed)
    _, state = random_set_up(chance, seed)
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


def run_by_the_clock(seed, shortcuts):
    """Ray clusters have two pod sets, and Jobs may start with fewer pods."""
    chance = random.Random(seed)
    tree, state = random_set_up(chance, seed)
    work = [workload_for(state, random_work(chance, f"w{n}", tree), n) for n in range(30)]
    durations = {workload: chance.randrange(1, 6) * 10 for workload in work}
    timeline = Timeline(Simulation(state, shortcuts), lambda workload, _: durations[workload])
    instants = timeline.run((number // 3 * 10, workload) for number, workload in enumerate(work))
    return [(at, *comparable(event)) for at, events in instants for event in events]


@pytest.mark.parametrize("run", [replayed, run_by_the_clock])
@pytest.mark.parametrize("seed", range(30))
def test_a_run_is_the_same_with_each_shortcut(run, seed):
    long_way = run(seed, Shortcut.NONE)
    for shortcut in SHORTCUTS:
        assert run(seed, shortcut) == long_way, shortcut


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
    for case in chance.sample(read_cases(RECORDINGS / f"cycles-0.19/{name}.jsonl.xz"), 80):
        # Some Workloads are left out, so that the trees are no longer at rest.
        objects = case["before"]["items"]
        state = state_of(
            [it for it in objects if it["kind"] != "Workload" or chance.random() < 0.9]
        )
        long_way = forecasts(state, Shortcut.NONE)
        judged += len(long_way)
        for shortcut in SHORTCUTS:
            assert forecasts(state, shortcut) == long_way, (case["id"], shortcut)
    assert judged > 100


@pytest.mark.parametrize("seed", range(1, 30, 3))
def test_a_cycle_is_the_same_if_every_rank_is_worked_out_anew(seed, monkeypatch):
    def start_again(tournament, served):
        left = {entry for entry in tournament.winners.values() if entry is not served}
        tournament.__init__(tournament._snapshot, left)

    with_known_ranks = run_by_the_clock(seed, Shortcut.NONE)
    monkeypatch.setattr(cycle.Tournament, "remove", start_again)
    monkeypatch.setattr(cycle, "rank_of", lambda node: share_of(node).rank)
    monkeypatch.setattr(fair, "rank_of", lambda node: share_of(node).rank)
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
