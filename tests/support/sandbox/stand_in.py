"""What Kueue and KubeRay would do to the sandbox's objects, so that a tutorial can be followed.

It is no test of raykueue, as it asks raykueue's own scheduler. It starts no pod.
"""

import threading
from contextlib import suppress
from functools import partial

from raykueue.client.watches import Watches
from raykueue.errors import RaykueueError
from raykueue.forecast.simulator.simulation import Simulation
from raykueue.k8s import resources
from raykueue.k8s.objects import int_at, uid_of
from raykueue.k8s.quantities import format_amounts
from raykueue.kueue.labels import labelled_limit, queue_of
from raykueue.kueue.workloads import State
from raykueue.ray.footprint import templates_of
from raykueue.ray.status import wanted_workers
from raykueue.reads import diagnosis_needs
from raykueue.reads.trimming import whole
from raykueue.state.arrivals import priority_class
from raykueue.state.work import joined_work
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support.sandbox import store


def start(plane):
    # Each Workload is tried before the next is made, as those of one second are in no set order.
    steps = (delete_stale_workloads, schedule, queue_new_work, count)

    def run():
        watches = Watches(plane.api, whole, lambda notice: None, lambda *change: None)
        for state in watches.states([partial(diagnosis_needs.followed, scope=None)]):
            # Each write brings a new state, on which whatever failed is tried again.
            with suppress(RaykueueError):
                any(step(plane, state) for step in steps)

    threading.Thread(target=run, daemon=True).start()


def delete_stale_workloads(plane, state):
    """True if it changed something, as are the next two."""
    every = joined_work(state, None)
    owners = {uid_of(each.obj) for each in every}
    stale = [
        it
        for it in state.workloads
        if it.owner.kind[:3] == "Ray" and owners.isdisjoint(it.owner_uids)
    ]
    for work in (each for each in every if queue_of(each.obj) and each.workload):
        templates = templates_of(work.obj, state.kueue.features)
        asked = queue_of(work.obj), {each.name: each.count for each in templates}
        if asked != (work.workload.queue, work.workload.pod_counts):
            stale.append(work.workload)
    for each in stale:
        store.delete(plane, state.get(resources.WORKLOADS, each.name, each.namespace))
    return bool(stale)


def queue_new_work(plane, state):
    for work in joined_work(state, None):
        if work.workload or not queue_of(work.obj):
            continue
        pod_sets = [
            {"name": it.name, "count": it.count, "template": {"spec": it.spec}}
            for it in templates_of(work.obj, state.kueue.features)
        ]
        priority = int_at(state.get(*priority_class(work.obj)), "value")
        store.patch(plane, work.obj, {"spec": {"suspend": True}})
        spec = {"podSets": pod_sets, "priority": priority}
        if limit := labelled_limit(work.obj):
            spec["maximumExecutionTimeSeconds"] = limit
        store.create(plane, b.workload(work.obj, None, queue_of(work.obj), **spec))
        return True
    return False


def schedule(plane, state):
    simulation, now = Simulation(state), timestamp(state.taken_at)
    for root in simulation.snapshot.roots:
        simulation.wake(root, retry=True)
    simulation.settle()
    changed = {event.workload for event in simulation.log.events}
    for work in (each for each in joined_work(state, None) if each.workload in changed):
        info = simulation.workloads.infos[work.workload]
        given, ready = info.admission, sum(wanted_workers(work.obj).values()) * bool(info.admission)
        assignments = [
            {
                "name": name,
                "flavors": flavors,
                "resourceUsage": format_amounts(given.requests[name]),
            }
            for name, flavors in (given.flavors.items() if given else ())
        ]
        conditions = ("QuotaReserved", "Admitted") if given else ("Evicted",)
        status = {
            "admission": given
            and {"clusterQueue": info.queue.name, "podSetAssignments": assignments},
            "conditions": [b.condition(each, reason=each, at=now) for each in conditions],
        }
        workload = state.get(resources.WORKLOADS, work.workload.name, work.namespace)
        store.patch(plane, workload, {"status": status}, "/status")
        store.patch(plane, work.obj, {"spec": {"suspend": not given}})
        if work.kind == "RayCluster":
            status = {"state": "ready" if given else "suspended", "readyWorkerReplicas": ready}
            store.patch(plane, work.obj, {"status": status}, "/status")
    return bool(changed)


def count(plane, state):
    for kind in (resources.LOCAL_QUEUES, resources.CLUSTER_QUEUES):
        for key, obj in state.objects(kind).items():
            own = [
                each.state
                for each in state.workloads
                if key in ((each.namespace, each.queue), ("", state.cluster_queue_name(each)))
            ]
            holding = sum(each.holds_quota for each in own)
            status = dict.fromkeys(("admittedWorkloads", "reservingWorkloads"), holding)
            status["pendingWorkloads"] = own.count(State.QUEUED)
            if any(int_at(obj, "status", field) != value for field, value in status.items()):
                store.patch(plane, obj, {"status": status}, "/status")
