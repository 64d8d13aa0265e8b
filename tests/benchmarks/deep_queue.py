"""The main benchmark: `status -A` on a deep queue of varied work, with preemption on."""

import json
import random
import subprocess
import tempfile
from pathlib import Path

from tests import builders as b
from tests import scenes as s
from tests.benchmarks.fixtures import report, timed
from tests.sandbox.processes import SCRIPTS

FLAVORS = [f"pool-{n}" for n in range(8)]
POLICY = s.LOWER | s.RECLAIM
NO_QUOTA = (
    "couldn't assign flavors to pod set workers: insufficient unused quota for nvidia.com/gpu in "
    "flavor pool-0, 1 more needed"
)


def team(chance, name, cohort, waiting, template=None):
    """Its 8 GPUs of each flavor are in use, by work that nothing which waits may preempt."""
    quota = {"cpu": 200, "memory": "2Ti", b.GPU: 8}
    groups = [b.resource_group(**dict.fromkeys(FLAVORS, quota))]
    used = {each: {"cpu": 16, "memory": "64Gi", b.GPU: 8} for each in FLAVORS}
    queue = b.cluster_queue(name, cohort, 1, groups, used, preemption=POLICY)
    queue["status"] |= {"pendingWorkloads": waiting, "reservingWorkloads": 2 * len(FLAVORS)}
    objects = [b.namespace(name), b.local_queue("main", name, name), queue]
    for n in range(2 * len(FLAVORS)):
        held = {"cpu": "8", "memory": "32Gi", b.GPU: "4"}
        status = b.admitted(name, "2026-01-01T00:59:00Z", held)
        status["admission"]["podSetAssignments"][0]["flavors"] = dict.fromkeys(
            held, FLAVORS[n // 2]
        )
        objects += job(chance, f"running-{n}", name, 1000, status, template)
    for n in range(waiting):
        status = {"conditions": [b.condition("QuotaReserved", "False", "Pending", NO_QUOTA)]}
        objects += job(chance, f"waiting-{n}", name, chance.choice([0, 10, 100]), status, template)
    return objects


def job(chance, name, namespace, priority, status, template):
    def pod(**requests):
        own = b.pod_template(requests)
        if template:
            own = json.loads(json.dumps(template))
            own["spec"]["containers"][0]["resources"] = {"requests": requests}
        return own

    head = pod(cpu=str(chance.randint(1, 4)), memory=f"{chance.randint(2, 16)}Gi")
    worker = pod(
        **{
            "cpu": f"{chance.randint(4, 64) * 250}m",
            "memory": f"{chance.randint(4, 64)}Gi",
            b.GPU: str(chance.choice([1, 2])),
        }
    )
    count = chance.randint(1, 4)
    cluster = b.ray(
        name=name,
        namespace=namespace,
        queue="main",
        head=head,
        groups=[b.group(replicas=count, template=worker)],
    )
    if "admission" in status:
        cluster["status"] = {
            "state": "ready",
            "desiredWorkerReplicas": count,
            "readyWorkerReplicas": count,
        }
    pod_sets = [
        {"name": "head", "count": 1, "template": head},
        {"name": "workers", "count": count, "template": worker},
    ]
    limit = chance.randrange(600, 14400, 60)
    workload = b.workload(
        cluster,
        status=status,
        podSets=pod_sets,
        priority=priority,
        maximumExecutionTimeSeconds=limit,
    )
    created = f"2026-01-01T00:{chance.randrange(59):02}:{chance.randrange(60):02}Z"
    return [
        b.with_metadata(cluster, creationTimestamp=created),
        b.with_metadata(workload, creationTimestamp=created, uid=f"{namespace}-{name}"),
    ]


def deep_queue(trees=1, teams=10, waiting=200, template=None):
    chance = random.Random(0)
    objects = [b.namespace("kueue-system"), b.kueue_config(fairSharing={}), *map(b.flavor, FLAVORS)]
    for tree in range(trees):
        objects.append(b.cohort(f"tree{tree}"))
        for n in range(teams):
            objects += team(chance, f"team{tree}-{n}", f"tree{tree}", waiting, template)
    return objects


def measure():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "deep.json")).write_text(
            json.dumps({"kind": "List", "items": deep_queue()})
        )
        ours, arguments = [SCRIPTS / "kubectl-raykueue"], ["-A", "--snapshot", path]
        rows = subprocess.run([*ours, "queued", *arguments], capture_output=True, text=True).stdout
        if rows.count("WaitingForQuota") != 2000:
            raise RuntimeError("queued gave a wrong answer")
        commands = [
            [*released_plugin(folder), "status", *arguments],
            [*ours, "status", *arguments],
            [*ours, "queued", *arguments, "-o", "name"],
            [*ours, "queued", *arguments],
        ]
        released, status, bare, with_starts = (each[0] for each in timed(commands, 5))
        report("a3fb5da: status -A, 2,000 waiting", released, "s")
        report("status -A", status, "s", released, 0.2)
        report("queued -A, with no expected starts", bare, "s")
        report(
            f"queued -A, with {rows.count(' ~') + rows.count('<=')} of them",
            with_starts,
            "s",
            bare,
            1.5,
        )
