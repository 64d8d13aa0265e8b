"""Random cohort trees, with work submitted to them."""

import random

from raykueue.forecast.simulator.simulation import Simulation
from raykueue.state.arrivals import workload_for
from tests.support import builders as b
from tests.support.random_trees import PRIORITIES, busy_tree, crowded_cohort, random_work
from tests.support.states import state_of


def random_set_up(chance, seed):
    """Gives a tree and its state. The seed picks fair sharing, topology or neither."""
    tree = busy_tree(chance, "", topology=seed % 3 == 2)
    return tree, _state_with(tree, {"fairSharing": {}} if seed % 3 == 1 else {})


def crowded_set_up(chance, seed):
    """Gives a crowded cohort and its state. The seed picks the strategies of fair sharing."""
    final, initial = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
    strategies = [final, initial], [final, initial], [final], [initial]
    tree = crowded_cohort(chance)
    return tree, _state_with(tree, {"fairSharing": {"preemptionStrategies": strategies[seed % 4]}})


def _state_with(tree, settings):
    classes = [
        b.make(b.KUEUE, "WorkloadPriorityClass", name, value=value)
        for name, value in PRIORITIES.items()
    ]
    config = b.kueue_config(**settings)
    return state_of([*tree, *classes, config, b.workload(b.ray(namespace="elsewhere"))])


def random_run(seed):
    """Yields the simulation at rest, the tree, and the Workload that arrives next."""
    chance = random.Random(seed)
    tree, state = random_set_up(chance, seed)
    simulation = Simulation(state)
    for number in range(20):
        workload = workload_for(state, random_work(chance, f"w{number}", tree), number)
        yield simulation, tree, workload
        simulation.submit(workload)
        simulation.settle()
        if simulation.loop:
            return
