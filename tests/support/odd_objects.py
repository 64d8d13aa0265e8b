"""What a tenant could put into a namespace: ordinary objects, with odd values in their fields."""

import copy
import re

from raykueue.k8s.objects import dig
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.damage import paths_of

QUANTITIES = ["1e102", "9e999", "1e-200", "1e1.5", "9" * 80, "8Ei", "-1", "0", "1n", "1e99"]
TIMES = [
    *("0001-01-01T00:00:01Z", "0001-01-01T00:00:01+14:00", "1970-01-01T00:00:00Z"),
    *("2099-01-01T00:00:00Z", "2999-12-31T23:59:59Z", "9999-12-31T23:59:59-12:00"),
]
NUMBERS = [0, -1, 2**31 - 1, -(2**31), 2**63 - 1]
TEXTS = ["", "\x1b[2J\nerror: forged", "\u202e", "x" * 5000, "{0}%s", "a/b", "-n", "None"]
# With an odd value in one of these, it would be in another namespace, or charged to another queue.
_SPARED = {"apiVersion", "kind", "namespace", "clusterQueue", "creationTimestamp"}
_QUANTITY_MAPS = {
    *("requests", "limits", "resourceUsage", "resources", "consumedResources", "overhead"),
    *("min", "max", "default", "defaultRequest"),
}
_AT = "2026-01-01T00:00:00Z"


def queues():
    """The teams `calm` and `odd` are in one cohort. Each has its own flavor, and lends nothing."""
    own_only = {"nominalQuota": 4, "borrowingLimit": 0, "lendingLimit": 0}
    odd_queue = b.cluster_queue("odd", "org", groups=[b.resource_group(t4={b.GPU: own_only})])
    odd = b.namespace("odd"), b.local_queue("main", "odd", "odd"), odd_queue
    return [*s.basics(), *s.team("calm", own_only), *odd, b.node("node", {b.GPU: 8, "cpu": 64})]


def calm_work():
    """One job runs, and one waits for it."""
    job, workload = s.running("runs", "calm", 4, kind="RayJob", activeDeadlineSeconds=7200)
    running = job | {"status": {"jobDeploymentStatus": "Running"}}, workload
    return [running, s.waiting("waits", "calm", 2, kind="RayJob")]


def neighbours():
    return [*queues(), *(obj for work in calm_work() for obj in work)]


def odd_objects(chance, namespace, neighbour_uid, count):
    """Gives lists of objects that belong together."""
    for number in range(count):
        objects = _ordinary(chance, namespace, f"odd-{number}", neighbour_uid)
        for obj in objects:
            for _ in range(chance.randrange(4)):
                _make_odd(chance, obj)
        yield objects


def _ordinary(chance, namespace, name, neighbour_uid):
    """Each owner comes before what it owns."""
    match chance.randrange(8):
        case 0:
            key = chance.choice(["min", "max", "default", "defaultRequest"])
            limit = {"type": "Container", key: {"cpu": chance.choice(QUANTITIES)}}
            return [b.make("v1", "LimitRange", name, namespace, spec={"limits": [limit]})]
        case 1:
            queue = b.local_queue(name, namespace, namespace, fairSharing={"weight": "1"})
            reserved = [{"name": "t4", "resources": [{"name": b.GPU, "total": "1"}]}]
            queue["status"] = {"pendingWorkloads": 1, "flavorsReservation": reserved}
            return [queue, *_work(chance, namespace, name, queue=name)]
        case 2:
            return _forgeries(chance, namespace, name, neighbour_uid)
    return _work(chance, namespace, name)


def _work(chance, namespace, name, queue="main"):
    make = chance.choice([s.waiting, s.running])
    options = {"flavor": "t4"} if make is s.running else {}
    kind = chance.choice(b.RAY_KINDS)
    if kind == "RayJob":
        options |= {"activeDeadlineSeconds": 60, "backoffLimit": 1, "ttlSecondsAfterFinished": 999}
    obj, workload = copy.deepcopy(make(name, namespace, 1, queue=queue, kind=kind, **options))
    workload["spec"]["maximumExecutionTimeSeconds"] = 60
    status = workload.setdefault("status", {"conditions": []})
    status["requeueState"] = {"count": 1, "requeueAt": _AT}
    status["resourceRequests"] = [{"name": "workers", "resources": {b.GPU: "1"}}]
    for kind in chance.sample(
        ["Evicted", "Finished", "Requeued", "PodsReady"], chance.randrange(3)
    ):
        status["conditions"].append(b.condition(kind, reason="Preempted", message="said"))
    unplaced = b.condition("PodScheduled", "False", "Unschedulable", "0/1 nodes are available")
    pod = chance.choice(
        [
            b.ray_pod(obj, name, nodeName="node"),
            b.ray_pod(obj, name, status={"phase": "Pending", "conditions": [unplaced]}),
        ]
    )
    return [obj, workload, pod, b.event(obj, "FailedToCreateHeadPod", "said")]


def _forgeries(chance, namespace, name, uid):
    """They claim the neighbour's work for their own, or pass for Kueue or the monitor."""
    theirs = b.with_metadata(b.ray("RayJob", name, namespace), uid=uid)
    report = b.event(theirs, "ExceedsMaxQuota", "forged")
    report["source"] = {"component": "raykueue-monitor"}
    report["metadata"]["annotations"] = {
        "raykueue.io/as-of": chance.choice(TIMES),
        "raykueue.io/basis": f"{uid}/1 Queued",
        "raykueue.io/verdict": "change-job",
    }
    lookalike = b.kueue_deployment("kueue:v0.11.0", name, namespace) | {"status": {}}
    child = b.owned_by(b.ray(name=name, namespace=namespace), theirs)
    return [report, lookalike, child, b.workload(theirs, active=False)]


def _make_odd(chance, obj):
    leaves = [
        path
        for path in paths_of(obj)
        if not isinstance(dig(obj, *path), dict | list | bool)
        and path[-1] not in _SPARED
        and (path[0] != "metadata" or path[1] == "annotations")
    ]
    *above, key = chance.choice(leaves)
    value = dig(obj, *above, key)
    if key in ("weight", "total") or _QUANTITY_MAPS.intersection(above[-1:]):
        odd = QUANTITIES
    elif isinstance(value, int):
        odd = NUMBERS
    else:
        odd = TIMES if re.match(r"\d{4}-", value) else TEXTS
    dig(obj, *above)[key] = chance.choice(odd)
