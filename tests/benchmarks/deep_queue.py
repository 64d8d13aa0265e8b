"""The main benchmark: `status -A` on a deep queue of varied work, with preemption on."""

import json
import random
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from raykueue.k8s import resources
from raykueue.k8s.objects import namespace_of
from tests.benchmarks.fixtures import ray_cluster, report, store_in_etcd, timed
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox import crds, released, store
from tests.support.sandbox.binaries import binary
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.processes import SCRIPTS, wait_for

FLAVORS = [f"pool-{n}" for n in range(8)]
SAMPLE = json.dumps(ray_cluster("default"))
POLICY = s.LOWER | s.RECLAIM
NO_QUOTA = "couldn't assign flavors to pod set workers: " + ", ".join(
    f"insufficient unused quota for {b.GPU} in flavor {each}, {{0}} more needed" for each in FLAVORS
)


def team(chance, name, cohort, waiting, cpus):
    """Its 8 GPUs of each flavor are in use, by work that nothing which waits may preempt."""
    quota = {"cpu": cpus, "memory": "2Ti", b.GPU: 8}
    groups = [b.resource_group(**dict.fromkeys(FLAVORS, quota))]
    used = {each: {"cpu": 16, "memory": "64Gi", b.GPU: 8} for each in FLAVORS}
    queue = b.cluster_queue(name, cohort, 1, groups, used, preemption=POLICY)
    queue["status"] |= {"pendingWorkloads": waiting, "reservingWorkloads": 2 * len(FLAVORS)}
    objects = [b.local_queue("main", name, name), queue]
    for n in range(2 * len(FLAVORS)):
        held = {"cpu": "8", "memory": "32Gi", b.GPU: "4"}
        workers = {"name": "workers", "flavors": dict.fromkeys(held, FLAVORS[n // 2])}
        status = b.admitted(name, "2026-01-01T00:59:00Z")
        status["admission"]["podSetAssignments"] = [
            {"name": "head"},
            workers | {"resourceUsage": held},
        ]
        objects += job(chance, f"running-{n}", name, 1000, status)
    for n in range(waiting):
        message = NO_QUOTA.format(chance.randint(1, 8))
        status = {"conditions": [b.condition("QuotaReserved", "False", "Pending", message)]}
        objects += job(chance, f"waiting-{n}", name, chance.choice([0, 10, 100]), status)
    return objects


def job(chance, name, namespace, priority, status):
    cluster = json.loads(SAMPLE)
    head, workers = groups = (
        cluster["spec"]["headGroupSpec"],
        cluster["spec"]["workerGroupSpecs"][0],
    )
    sizes = (
        {"cpu": str(chance.randint(1, 4)), "memory": f"{chance.randint(2, 16)}Gi"},
        {
            "cpu": f"{chance.randint(4, 64) * 250}m",
            "memory": f"{chance.randint(4, 64)}Gi",
            b.GPU: str(chance.choice([1, 2])),
        },
    )
    for group, size in zip(groups, sizes, strict=True):
        group["template"]["spec"]["containers"][0]["resources"] = {"requests": size, "limits": size}
    count, runs = chance.randint(1, 4), "admission" in status
    workers |= {"groupName": "workers", "replicas": count, "minReplicas": 0, "maxReplicas": count}
    cluster["spec"]["suspend"] = not runs
    cluster["status"] = {"state": "ready" if runs else "suspended", "desiredWorkerReplicas": count}
    cluster["status"]["readyWorkerReplicas"] = count * runs
    created = f"2026-01-01T00:{chance.randrange(59):02}:{chance.randrange(60):02}Z"
    cluster["metadata"] = {"name": name, "namespace": namespace, "labels": {b.QUEUE: "main"}}
    pod_sets = [
        {"name": "head", "count": 1, "template": head["template"]},
        {"name": "workers", "count": count, "template": workers["template"]},
    ]
    limit = {"maximumExecutionTimeSeconds": chance.randrange(600, 14400, 60)}
    workload = b.workload(cluster, status=status, podSets=pod_sets, priority=priority, **limit)
    return [
        b.with_metadata(cluster, creationTimestamp=created),
        b.with_metadata(workload, creationTimestamp=created, uid=f"{namespace}-{name}"),
    ]


def deep_queue(trees=1, teams=10, waiting=200, cpus=200):
    chance = random.Random(0)
    objects = [b.kueue_config(fairSharing={}), *map(b.flavor, FLAVORS)]
    for tree in range(trees):
        objects.append(b.cohort(f"tree{tree}"))
        for n in range(teams):
            objects += team(chance, f"team{tree}-{n}", f"tree{tree}", waiting, cpus)
    return objects


@contextmanager
def cluster_of(objects):
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        for name in set(filter(None, map(namespace_of, objects))):
            store.create(plane, b.namespace(name))
        many = [each for each in objects if each["kind"] in ("RayCluster", "Workload")]
        for obj in (each for each in objects if each["kind"] not in ("RayCluster", "Workload")):
            store.create(plane, obj)
        # Much of a real object is the record of who wrote each field.
        samples = (
            store.create(plane, b.with_metadata(it, namespace="default")) for it in many[-2:]
        )
        written = {each["kind"]: each["metadata"]["managedFields"] for each in samples}
        plane.kubectl("delete", "rayclusters,workloads", "--all")
        store_in_etcd(
            plane, [b.with_metadata(it, managedFields=written[it["kind"]]) for it in many]
        )
        for kind in (resources.RAY_CLUSTERS, resources.WORKLOADS):
            cached = partial(store.every, plane, kind, resourceVersion="0")
            wait_for(lambda cached=cached: len(cached()) == len(many) // 2, seconds=600)
        yield plane


def measure():
    objects, ours = deep_queue(), [SCRIPTS / "kubectl-raykueue"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "deep.json")).write_text(
            json.dumps({"kind": "List", "items": objects})
        )
        # With little CPU to spare either, few jobs are alike.
        (tight := Path(folder, "tight.json")).write_text(
            json.dumps({"kind": "List", "items": deep_queue(cpus=20)})
        )
        arguments = ["-A", "--snapshot", path]
        rows = subprocess.run([*ours, "queued", *arguments], capture_output=True, text=True).stdout
        if rows.count("WaitingForQuota") != 2000:
            raise RuntimeError("queued gave a wrong answer")
        released.unpack(folder)
        commands = [
            [*released.command(folder, "kubectl_raykueue"), "status", *arguments],
            [*ours, "status", *arguments],
            [*ours, "status", "-A", "--snapshot", tight],
            [*ours, "queued", *arguments, "-o", "name"],
            [*ours, "queued", *arguments],
        ]
        old, status, unlike, bare, with_starts = (each[0] for each in timed(commands, 9))
    report("a3fb5da: status -A, 2,000 waiting, from a snapshot", old, "s")
    report("status -A", status, "s", old)
    report("status -A, where CPU is short too", unlike, "s", old)
    report("queued -A, with no expected starts", bare, "s")
    report(
        f"queued -A, with {rows.count(' ~') + rows.count('<=')} of them",
        with_starts,
        "s",
        bare,
    )
    with cluster_of(objects) as plane:
        peer = [binary("kubectl"), "get", "rayclusters,workloads", "-A"]
        # The API server collects its garbage during some runs, so a median of few jumps about.
        (theirs, _), (live, _) = timed([peer, [*ours, "status", "-A"]], 25, plane.env())
    report("kubectl get rayclusters,workloads -A", theirs, "s")
    report("status -A, live", live, "s", theirs)
