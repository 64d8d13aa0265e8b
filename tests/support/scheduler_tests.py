"""A replay of the cases of Kueue's own scheduler tests, up to where victims would stop."""

from msgspec.structs import replace

from raykueue.forecast.simulator.simulation import Simulation
from raykueue.k8s import resources
from raykueue.kueue.topologies import read_placement
from raykueue.scheduler.events import STARTS, EventType
from raykueue.state.listings import Listing, Read
from tests.support.states import state_of


def state_before(case):
    state = state_of(case["before"]["items"])
    kinds = case["before"]["raykueue"]["kinds"]
    empty = {Read(each): Listing() for each in resources.EVERY if each.kind in kinds}
    return replace(state, listings=empty | state.listings, kueue_gates=case["gates"])


def recorded(case):
    first = case["first"]
    placed = {
        name: {pod_set: read_placement({"domains": each}) for pod_set, each in pod_sets.items()}
        for name, pod_sets in first["placed"].items()
        if pod_sets
    }
    return first["admitted"], sorted(first["evicted"]), placed


def outcome(case):
    simulation = Simulation(state_before(case))
    for root in simulation.snapshot.roots:
        simulation.wake(root)
    simulation.react()
    named = [
        (f"{each.workload.namespace}/{each.workload.name}", each) for each in simulation.log.events
    ]
    return (
        {name: each.flavors for name, each in named if each.type in STARTS},
        sorted(
            name for name, each in named if each.type in (EventType.PREEMPTED, EventType.EVICTED)
        ),
        {name: each.placements for name, each in named if each.placements},
    )


def unexplained(cases):
    """Name the cases that disagree, and set no gate that is said not to be modelled."""
    return [
        case["name"]
        for case in cases
        if outcome(case) != recorded(case)
        and not state_before(case).kueue.features.unmodelled_gates
    ]
