"""Replaying what Kueue did after one event. tests/recordings/README.md has the format."""

import itertools
import json
import lzma
import random
import sys

from raykueue.forecast.simulator.simulation import Simulation
from raykueue.kueue.topologies import read_placement
from raykueue.kueue.workloads import Identity
from raykueue.scheduler.events import STARTS, EventType
from raykueue.state.arrivals import workload_for
from tests.support.states import state_of


def read_cases(path):
    with lzma.open(path) as lines:
        return list(map(json.loads, lines))


def recorded(case):
    first = case["first"]
    placed = {
        name: {pod_set: read_placement(each) for pod_set, each in pod_sets.items()}
        for name, pod_sets in first.get("placed", {}).items()
        if pod_sets
    }
    preempted = sorted((each["name"], each["by"], each["reason"]) for each in first["preempted"])
    return (
        first["admitted"],
        preempted,
        placed,
        case["atRest"] and sorted(case["atRest"]["running"]),
    )


def begun(case):
    """The simulation, with the event done and Kueue yet to react."""
    state = state_of(case["before"]["items"])
    simulation = Simulation(state)
    for root in simulation.snapshot.roots:
        simulation.wake(root)
    if "submit" in case:
        simulation.submit(workload_for(state, case["submit"]))
    for workload in state.workloads if "end" in case else ():
        if workload.owner == Identity(**case["end"]):
            simulation.delete(workload)
    return simulation


def outcome(simulation):
    """As `recorded` gives it."""
    simulation.settle()
    first = [each for each in simulation.log.events if each.round == 0]
    started = {each.workload.owner.name: each for each in first if each.type in STARTS}
    return (
        {name: each.flavors for name, each in started.items()},
        sorted(
            (each.workload.owner.name, each.by.owner.name, each.reason)
            for each in first
            if each.type == EventType.PREEMPTED
        ),
        {name: each.placements for name, each in started.items() if each.placements},
        None
        if simulation.loop
        else sorted(
            each.owner.name for each, info in simulation.workloads.infos.items() if info.admission
        ),
    )


def variations(case):
    """Other runs that Kueue's unrecorded memory, or the timing of its threads, could have given."""
    waiting = [each for each in begun(case).workloads.infos.values() if not each.admission]
    yield "it was retrying what it had set aside", _retrying(begun(case))
    for name in (each.workload.name for each in waiting):
        for resume in _resumes(case, name):
            simulation = begun(case)
            info = _named(simulation, name)
            info.resume = resume
            yield "a search was under way at a later flavor", simulation
        for retries in (False, True):
            simulation = begun(case)
            simulation.queue_of(info := _named(simulation, name)).stick(info)
            yield (
                "an earlier preemptor still stood first",
                _retrying(simulation) if retries else simulation,
            )
    for seed in range(30):
        yield "the victims stopped one by one", _staggered(begun(case), random.Random(seed))


def explanation(case):
    """What would make the model give the recorded answer. None if nothing that we tried does."""
    return next(
        (why for why, simulation in variations(case) if outcome(simulation) == recorded(case)), None
    )


def _named(simulation, name):
    return next(
        info for workload, info in simulation.workloads.infos.items() if workload.name == name
    )


def _resumes(case, name):
    info = _named(begun(case), name)
    groups = list(enumerate(info.queue.spec.groups))
    places = [
        (pod_set, n)
        for pod_set in range(len(info.pod_sets))
        for n, group in groups
        if group.flavors[1:]
    ]
    for size in range(len(places)):
        yield from (dict.fromkeys(each, 1) for each in itertools.combinations(places, size + 1))


def _retrying(simulation):
    for info in list(simulation.workloads.infos.values()):
        simulation.queue_of(info).retry()
    return simulation


def _staggered(simulation, chance):
    stop = simulation.stop

    def one_by_one(victims):
        for victim in chance.sample(victims, len(victims)):
            stop([victim])
            if chance.random() < 0.3:
                _retrying(simulation)
            if chance.random() < 0.7:
                simulation.react()

    simulation.stop = one_by_one
    return simulation


if __name__ == "__main__":
    for path in sys.argv[1:]:
        cases = read_cases(path)
        missed = [each for each in cases if outcome(begun(each)) != recorded(each)]
        print(f"{path}: {len(cases) - len(missed)} of {len(cases)} agree")
        for each in missed:
            print(f"  {each['id']}: {explanation(each) or 'NOT EXPLAINED'}")
