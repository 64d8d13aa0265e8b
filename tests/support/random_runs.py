"""Random cohort trees, with work submitted to them."""

import random

from raykueue.forecast.simulator.simulation import Simulation
from raykueue.state.arrivals import workload_for
from tests.support import builders as b
from tests.support.random_trees import PRIORITIES, busy_tree, random_work
from tests.support.states import state_of


def random_set_up(chance, seed):
    """Gives a tree and its state. The seed picks fair sharing, topology or neither."""
    tree = busy_tree(chance, "", topology=seed % 3 == 2)
    classes = [
        b.make(b.KUEUE, "WorkloadPriorityClass", name, value=value)
        for name, value in PRIORITIES.items()
    ]
    config = b.kueue_config(**({"fairSharing": {}} if seed % 3 == 1 else {}))
    return tree, state_of([*tree, *classes, config, b.workload(b.ray(namespace="elsewhere"))])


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
