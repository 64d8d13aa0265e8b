"""Records what real Kueue does on random trees, one event at a time.

    python -m tests.kueue.recorder FOLDER FIRST_SEED [EVENTS_PER_FILE [MODE...]]

It needs RAYKUEUE_TEST_KUEUE and RAYKUEUE_TEST_DATA.
`python -m tests.support.cycles` replays the files.
"""

import itertools
import json
import lzma
import random
import sys
import time
from pathlib import Path

from raykueue.k8s import resources
from raykueue.k8s.objects import condition, dig, name_of, namespace_of
from tests.support import builders as b
from tests.support.random_features import DEVICE_CLASSES, RESOURCES, vary, with_features
from tests.support.random_trees import PRIORITIES, busy_tree, random_work
from tests.support.sandbox import crds, store
from tests.support.sandbox.control_plane import ControlPlane, exit_on_signals
from tests.support.sandbox.kueue import Kueue

MODES = {
    "classical": {"fairSharing": None},
    "fair": {
        "fairSharing": {
            "preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
        }
    },
    "initial-share": {"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}},
    "topology": {"fairSharing": None},
    "devices": {"fairSharing": None, "resources": RESOURCES},
    "slices": {"fairSharing": None, "resources": RESOURCES},
}
EVENTS_PER_TREE = 18
TREES_AT_ONCE = 7
# Kueue says nothing when it is done. It retries after a second, so stillness must outlast that.
QUIET_SECONDS = 3.5
MOST_ROUNDS = 8
SHARED = ("ConfigMap", "WorkloadPriorityClass", "DeviceClass")
JOBS = (resources.RAY_CLUSTERS, resources.JOBS)
KINDS = (
    resources.NAMESPACES,
    resources.NODES,
    resources.TOPOLOGIES,
    resources.FLAVORS,
    resources.WORKLOAD_PRIORITY_CLASSES,
    resources.COHORTS,
    resources.CLUSTER_QUEUES,
    resources.LOCAL_QUEUES,
    resources.DEVICE_CLASSES,
    resources.CLAIM_TEMPLATES,
    resources.WORKLOADS,
    *JOBS,
)


def owner(workload):
    return workload["metadata"]["ownerReferences"][0]["name"]


def admission(workload):
    return dig(workload, "status", "admission", "podSetAssignments")


def is_stopping(workload):
    return bool(admission(workload) and condition(workload, "Evicted"))


class Tree:
    def __init__(self, plane, mode, seed):
        self.plane, self.chance, self.prefix = plane, random.Random(seed), f"t{seed}-"
        self.mode, self.looped = mode, False
        self.topology = mode in ("topology", "slices")
        self.set_up = busy_tree(self.chance, self.prefix, topology=self.topology)
        if "resources" in MODES[mode]:
            self.set_up = with_features(self.chance, self.set_up, self.prefix)
        for obj in self.set_up:
            created = store.create(plane, obj)
            if obj["kind"] == "Node":
                store.patch(plane, created, {"spec": {"taints": None}})

    def own(self, objects):
        return [
            each
            for each in objects
            if (namespace_of(each) or name_of(each)).startswith(self.prefix)
        ]

    def act(self, number, everything):
        shared = [each for each in everything if each["kind"] in SHARED]
        before = {"apiVersion": "v1", "kind": "List", "items": shared + self.own(everything)}
        case = {"id": f"{self.mode}-{self.prefix}{number}", "before": before}
        running = [each for each in before["items"] if admission(each)]
        if len(running) > 3 and self.chance.random() < 0.3:
            workload = self.chance.choice(running)
            [job] = (each for each in before["items"] if name_of(each) == owner(workload))
            store.delete(self.plane, job)
            store.delete(self.plane, workload)
            return case | {
                "end": {"kind": job["kind"], "namespace": namespace_of(job), "name": name_of(job)}
            }
        job = random_work(self.chance, f"w{number}", self.set_up)
        if "resources" in MODES[self.mode]:
            vary(self.chance, job, topology=self.topology)
        store.create(self.plane, job)
        return case | {"submit": job}


def listed(plane, *kinds):
    found = [obj for kind in kinds for obj in store.every(plane, kind, None)]
    for obj in found:
        obj["metadata"].pop("managedFields", None)
    return found


def at_rest(plane):
    """The Workloads, once nothing has been admitted or evicted for a while."""
    last, since = None, time.monotonic()
    while time.monotonic() - since < QUIET_SECONDS:
        time.sleep(0.25)
        workloads = listed(plane, resources.WORKLOADS)
        now = [(each["metadata"]["uid"], admission(each), is_stopping(each)) for each in workloads]
        if now != last:
            last, since = now, time.monotonic()
        # There is no kubelet, so pods start here, and stop only when `stop` says so.
        jobs = {(namespace_of(each), name_of(each)): each for each in listed(plane, *JOBS)}
        for each in workloads:
            job = jobs.get((namespace_of(each), owner(each)))
            if job and admission(each) and not is_stopping(each) and not is_active(job):
                set_active(plane, job, True)
    return workloads


def is_active(job):
    return dig(job, "status", "active") or dig(job, "status", "state") == "ready"


def set_active(plane, job, active):
    status = (
        {"active": int(active)}
        if job["kind"] == "Job"
        else {"state": "ready" if active else "suspended"}
    )
    store.patch(plane, job, {"status": status}, "/status")


def stop(plane, workloads):
    stopping = {(namespace_of(each), owner(each)) for each in workloads if is_stopping(each)}
    for job in listed(plane, *JOBS):
        if (namespace_of(job), name_of(job)) in stopping:
            set_active(plane, job, False)


def reaction(case, workloads):
    was_running = {owner(each) for each in case["before"]["items"] if admission(each)}
    started = {
        owner(each): admission(each)
        for each in workloads
        if admission(each) and owner(each) not in was_running
    }
    return {
        "admitted": {
            name: {each["name"]: each["flavors"] for each in given}
            for name, given in started.items()
        },
        "placed": {
            name: {
                each["name"]: each["topologyAssignment"]
                for each in given
                if "topologyAssignment" in each
            }
            for name, given in started.items()
        },
        "preempted": [
            {
                "name": owner(each),
                "by": next(
                    owner(by) for by in workloads if by["metadata"]["uid"] in said["message"]
                ),
                "reason": said["reason"],
            }
            for each in filter(is_stopping, workloads)
            if (said := condition(each, "Preempted"))
        ],
    }


def record(mode, seeds):
    with ControlPlane("--feature-gates=DRAExtendedResource=true") as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        plane.apply(*DEVICE_CLASSES)
        frameworks = {"frameworks": ["batch/job", "ray.io/raycluster"]}
        Kueue(
            plane,
            integrations=frameworks,
            clientConnection={"qps": 500, "burst": 1000},
            **MODES[mode],
        )
        plane.apply(
            *(
                b.make(b.KUEUE, "WorkloadPriorityClass", name, value=value)
                for name, value in PRIORITIES.items()
            )
        )
        config = store.read(plane, b.kueue_config())
        # The rest of it is this run's ports and folders.
        settings = json.loads(*config["data"].values())
        kept = "integrations", "featureGates", *MODES[mode]
        config = b.kueue_config(**{key: settings[key] for key in kept})
        trees = [Tree(plane, mode, seed) for seed in seeds]
        at_rest(plane)
        for number in range(EVENTS_PER_TREE):
            everything = [config, *listed(plane, *KINDS)]
            cases = {tree: tree.act(number, everything) for tree in trees if not tree.looped}
            workloads = at_rest(plane)
            for tree, case in cases.items():
                case["first"] = reaction(case, tree.own(workloads))
            for _ in range(MOST_ROUNDS):
                if not (
                    victims := [
                        each for tree in cases for each in tree.own(workloads) if is_stopping(each)
                    ]
                ):
                    break
                stop(plane, victims)
                workloads = at_rest(plane)
            for tree, case in cases.items():
                tree.looped = any(map(is_stopping, tree.own(workloads)))
                running = sorted(owner(each) for each in tree.own(workloads) if admission(each))
                yield case | {"atRest": None if tree.looped else {"running": running}}


def main(folder, first_seed, events="250", *modes):
    exit_on_signals()
    seeds = itertools.count(int(first_seed))
    for mode in modes or MODES:
        cases = []
        while len(cases) < int(events):
            cases += record(mode, list(itertools.islice(seeds, TREES_AT_ONCE)))
            with lzma.open(Path(folder, f"{mode}.jsonl.xz"), "wt") as file:
                file.writelines(json.dumps(each) + "\n" for each in cases)
            print(f"{mode}: {len(cases)} events", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
