"""Clusters that are full, and traces that overload one. A seed draws every size."""

import csv
from collections import Counter

from raykueue.forecast.replaying.traces import TracedJob
from tests.support import builders as b
from tests.support import scenes as s

RACK, HOST = "example.com/rack", "kubernetes.io/hostname"
PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"
PLENTY = {"cpu": 10**6, "memory": "1000Ti"}
HEAD = {"cpu": "1", "memory": "2Gi"}


def queue(name, gpus):
    groups = [b.resource_group(gpu=PLENTY | {b.GPU: gpus})]
    return b.cluster_queue(name, "all", 1, groups, preemption=s.LOWER | s.RECLAIM)


def set_up(gpus_by_team, nodes=0):
    objects = [b.kueue_config(fairSharing={}), b.cohort("all")]
    objects.append(b.make(b.KUEUE, "WorkloadPriorityClass", "urgent", value=1000))
    topology = {"nodeLabels": {"pool": "gpu"}, "topologyName": "site"} if nodes else {}
    objects.append(b.flavor("gpu", **topology))
    levels = [{"nodeLabel": label} for label in ("example.com/block", RACK, HOST)]
    objects.append(b.make(b.KUEUE, "Topology", "site", spec={"levels": levels}))
    for n in range(nodes):
        labels = {"pool": "gpu", "example.com/block": f"b{n // 128}", RACK: f"r{n // 16}"}
        size = {"cpu": 128, "memory": "1Ti", b.GPU: 8}
        objects.append(b.node(f"node{n}", size, labels | {HOST: f"node{n}"}))
    for team, gpus in gpus_by_team.items():
        objects += b.local_queue("main", team, team), queue(team, gpus)
    return objects


def work(chance, name, team, workers, gpus, hosts=None, *, runs, has_topology):
    """A RayCluster, its Workload, and a pod for each of the `hosts` of its workers."""
    size = {"cpu": str(chance.randint(1, 8)), "memory": f"{chance.randint(1, 64)}Gi", b.GPU: gpus}
    pod = b.pod_template(size)
    pod["spec"]["containers"][0]["resources"]["limits"] = size
    head = {"name": "head", "count": 1, "template": b.pod_template(HEAD)}
    group = {"name": "workers", "count": workers, "template": pod}
    if has_topology:
        pod["metadata"] = {"annotations": {PREFERRED: RACK}}
        group["topologyRequest"] = {"preferred": RACK}
    groups = [b.group(replicas=workers, template=pod)]
    cluster = b.ray(name=name, namespace=team, queue="main", head=head["template"], groups=groups)
    cluster["spec"]["suspend"] = not runs
    status = None
    if runs:
        cluster["status"] = {"state": "ready", "readyWorkerReplicas": workers}
        status = b.admitted(team, f"2026-01-01T00:{chance.randrange(30, 59)}:00Z")
        used = {"cpu": int(size["cpu"]) * workers, b.GPU: gpus * workers}
        status["admission"]["podSetAssignments"] = [
            _assignment(head, HEAD, hosts and hosts[:1]),
            _assignment(group, used, hosts),
        ]
    priority = chance.choice([10, 100] if runs else [0, 10])
    limit = {"maximumExecutionTimeSeconds": chance.randrange(3600, 36000)}
    workload = b.workload(cluster, status=status, podSets=[head, group], priority=priority, **limit)
    created = {"creationTimestamp": "2026-01-01T00:00:00Z"}
    cluster = b.with_metadata(cluster, uid=name, **created)
    workload = b.with_metadata(b.owned_by(workload, cluster), uid=f"{name}-workload", **created)
    pods = [
        b.with_metadata(
            b.owned_by(b.ray_pod(cluster, f"{name}-{n}", requests=size, nodeName=host), cluster),
            annotations={PREFERRED: RACK},
            uid=f"{name}-{n}",
            **created,
        )
        for n, host in enumerate(hosts or ())
    ]
    return [cluster, workload, *pods]


def _assignment(pod_set, used, hosts):
    given = {"name": pod_set["name"], "count": pod_set["count"], "resourceUsage": used}
    given["flavors"] = dict.fromkeys(used, "gpu")
    if hosts:
        pods = Counter(hosts)
        slices = {
            "domainCount": len(pods),
            "podCounts": {"individual": list(pods.values())},
            "valuesPerLevel": [{"individual": {"roots": list(pods)}}],
        }
        given["topologyAssignment"] = {"levels": [HOST], "slices": [slices]}
    return given


def full_cohort(chance, teams, running, waiting, nodes=0, pods_per_node=1):
    """This gives the objects, and a change that adds a quarter to the cohort's quota."""
    names = [f"team{n}" for n in range(teams)]
    used, objects = Counter(dict.fromkeys(names, 0)), []
    for n in range(running + waiting):
        team, hosts = chance.choice(names), None
        workers, gpus = chance.randint(1, 4), chance.choice([1, 2, 4, 8])
        if nodes and n < running:
            own = range(n * nodes // running, (n + 1) * nodes // running)
            hosts = [f"node{host}" for host in own] * pods_per_node
            workers, gpus = len(hosts), 8 // pods_per_node
        used[team] += workers * gpus * (n < running)
        kind = {"runs": n < running, "has_topology": bool(nodes)}
        objects += work(chance, f"job{n}", team, workers, gpus, hosts, **kind)
    return [*set_up(used, nodes), *objects], queue("team0", used["team0"] + used.total() // 4)


def urgent_job(chance):
    [cluster, _] = work(chance, "urgent", "team0", 4, 8, runs=False, has_topology=True)
    cluster["metadata"]["labels"][b.PRIORITY] = "urgent"
    return cluster


def write_overloaded_trace(chance, jobs, path):
    """It asks for half as much again as ten teams with 64 GPUs each have, and unevenly."""
    mean_gpu_seconds, now = 2.5 * 3.75 * 7200, 0
    with path.open("w") as file:
        rows = csv.writer(file)
        rows.writerow(TracedJob._fields[:-1])
        for n in range(jobs):
            now += chance.expovariate(640 * 1.5 / mean_gpu_seconds)
            job = TracedJob(
                f"job{n}",
                f"team{int(10 * chance.random() ** 1.5)}",
                "main",
                submit=int(now),
                duration=30 + int(chance.expovariate(1 / 7200)),
                priority=chance.choice([0, 0, 0, 10, 100]),
                workers=chance.randint(1, 4),
                gpu=chance.choice([1, 2, 4, 8]),
                cpu=chance.randint(1, 8),
                memory=f"{chance.randint(1, 64)}Gi",
            )
            rows.writerow(job[:-1])
