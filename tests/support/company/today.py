"""The company's queues, nodes and jobs as they stand now."""

import uuid
from datetime import timedelta
from typing import NamedTuple

from raykueue.kueue.labels import SUBMITTER_ANNOTATION
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox import addresses

PRIORITIES = {"low": 10, "normal": 100, "high": 1000}
DEAD_NODE = "a100-d3"


class Team(NamedTuple):
    cohort: str
    flavor: str
    gpus: int
    may_borrow: int
    weight: int
    users: tuple[str, ...]


TEAMS = {
    "vision": Team("research", "h100", 24, 4, 3, ("vision-1", "vision-2", "vision-ci")),
    "language": Team("research", "h100", 24, 8, 2, ("language-1", "language-2")),
    "search": Team("product", "a100", 16, 8, 1, ("search-1", "search-ci")),
    "ads": Team("product", "a100", 16, 8, 1, ("ads-1", "ads-2")),
}
# The flavor of each rack, its nodes, and the GPUs of each of those.
_RACKS = {"a": ("h100", 3, 8), "b": ("h100", 3, 8), "c": ("a100", 4, 4), "d": ("a100", 5, 4)}


class Job(NamedTuple):
    """Its times are minutes ago, and its limit is in minutes."""

    team: str
    name: str
    kind: str
    gpus: int
    created: float
    admitted: float | None = None
    limit: int | None = None
    priority: str = "normal"
    # The node of each worker. They share the GPUs equally.
    nodes: tuple[str, ...] = ()
    # How busy its GPUs are, from 0 to 100.
    load: int = 88
    # What its head replies, from tests/recordings. With none, it is simply busy.
    scene: str = ""
    has_no_image: bool = False
    # The start and the end of a run that was preempted, and the name of the job that did it.
    lost: tuple[float, float, str] | None = None

    @property
    def uid(self):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.team}/{self.name}"))

    @property
    def workload_uid(self):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, self.uid))

    @property
    def user(self):
        users = TEAMS[self.team].users
        return users[len(self.name) % len(users)]

    @property
    def cluster_name(self):
        return f"{self.name}-ray" if self.kind == "RayJob" else self.name

    @property
    def workers(self):
        return [f"{self.cluster_name}-worker-{n}" for n in range(len(self.nodes))]


JOB, CLUSTER = "RayJob", "RayCluster"
JOBS = [
    Job("vision", "segment-xl", CLUSTER, 8, 190, 170, 240, nodes=("h100-a1",)),
    Job("vision", "train-detector", JOB, 12, 96, 95, 360, "high", ("h100-a2",) * 2 + ("h100-a3",)),
    Job("vision", "augment", CLUSTER, 4, 70, 52, 480, "low", ("h100-b1", "h100-b2"), load=9),
    Job("vision", "depth-probe", JOB, 4, 31, 24, 180, nodes=("h100-b3",), load=71),
    Job("vision", "sweep-lr", JOB, 8, 250, None, 300, "low", lost=(236, 95, "train-detector")),
    Job("vision", "release-eval", CLUSTER, 16, 41, None, 90),
    Job("vision", "label-sweep", JOB, 6, 18, None, 180),
    Job("language", "finetune-7b", JOB, 12, 140, 128, 480, nodes=("h100-b1", "h100-b2")),
    Job("language", "notebook", CLUSTER, 2, 400, 399, nodes=("h100-a3",), load=0, scene="fresh"),
    Job("language", "pretrain-small", JOB, 16, 55, None, 600),
    Job("search", "reranker", CLUSTER, 12, 900, 899, nodes=("a100-c1", "a100-c2", "a100-c3")),
    Job("search", "embed-docs", JOB, 6, 64, 60, 240, "low", ("a100-c4", "a100-d1"), load=64),
    Job("search", "tune-ranker", CLUSTER, 2, 48, 47, 300, nodes=("a100-d2", "a100-d4"), load=0,
        scene="task"),
    Job("search", "reindex", JOB, 32, 75),
    Job("ads", "ctr-model", JOB, 4, 44, 43, 240, nodes=("a100-d2", "a100-d5"), has_no_image=True),
    Job("ads", "bid-replay", JOB, 2, 20, 19, 120, nodes=("a100-d4",), load=93),
]  # fmt: skip


def queues():
    frameworks = {"frameworks": ["batch/job", "ray.io/raycluster", "ray.io/rayjob"]}
    objects = [
        b.namespace("kueue-system"),
        b.kueue_config(integrations=frameworks, fairSharing={}),
        *(b.make(b.KUEUE, "WorkloadPriorityClass", k, value=v) for k, v in PRIORITIES.items()),
        *(b.flavor(name, nodeLabels={"gpu": name}) for name in ("h100", "a100")),
        b.cohort("company"),
        b.cohort("research", "company", 2),
        b.cohort("product", "company", 1),
    ]
    active = {"conditions": [b.condition("Active", reason="Ready")]}
    for name, team in TEAMS.items():
        gpus = {"nominalQuota": team.gpus, "borrowingLimit": team.may_borrow}
        groups = [b.resource_group(**{team.flavor: {"cpu": 8 * team.gpus, b.GPU: gpus}})]
        objects += (
            b.namespace(name),
            b.cluster_queue(name, team.cohort, team.weight, groups, preemption=s.LOWER | s.RECLAIM),
            b.local_queue("main", name, name, default="true") | {"status": active},
        )
    return objects


def tenants_rights():
    """Let the user `tenant` read the namespace vision, and nothing else."""
    api = "rbac.authorization.k8s.io"
    groups = ["", "apps", "batch", "ray.io", "kueue.x-k8s.io", "history.raykueue.io"]
    rule = {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}
    binding = {
        "roleRef": {"apiGroup": api, "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": "tenant"}],
    }
    return [
        b.make(f"{api}/v1", "Role", "reader", "vision", rules=[rule]),
        b.make(f"{api}/v1", "RoleBinding", "reader", "vision", **binding),
    ]


def nodes(now):
    for rack, (flavor, count, gpus) in _RACKS.items():
        for name in (f"{flavor}-{rack}{number + 1}" for number in range(count)):
            labels = {"gpu": flavor, "topology.kubernetes.io/zone": f"rack-{rack}"}
            node = b.node(name, {"cpu": 12 * gpus, "memory": "512Gi", b.GPU: gpus}, labels)
            if name == DEAD_NODE:
                silent = b.condition("Ready", "Unknown", "NodeStatusUnknown", at=_ago(now, 26))
                node["status"]["conditions"] = [silent]
            yield node


def stray_pod(now):
    """Return a pod that takes GPUs with no queue."""
    pod = b.make("v1", "Pod", "debug-shell", "language", **_template(2, nodeName="h100-a3"))
    return _made(pod, now, 310) | {"status": _running(_ago(now, 310))}


def objects_of(job, now):
    """Return what Kueue, KubeRay and the kubelets would have made of it."""
    count = len(job.nodes) or job.gpus // 2
    head, worker = _template(0), _template(job.gpus // count)
    labels = {b.PRIORITY: job.priority}
    if job.limit:
        labels["kueue.x-k8s.io/max-exec-time-seconds"] = str(60 * job.limit)
    groups = [b.group(replicas=count, template=worker, maxReplicas=count)]
    spec = {"suspend": job.admitted is None}
    spec |= {"submissionMode": "HTTPMode"} if job.kind == JOB else {}
    notes = {SUBMITTER_ANNOTATION: job.user}
    top = b.ray(job.kind, job.name, job.team, "main", head, groups, None, labels, notes, **spec)
    top = _made(top, now, job.created, job.uid)
    pod_sets = [
        {"name": "head", "count": 1, "template": head},
        {"name": "workers", "count": count, "template": worker},
    ]
    asked = {"podSets": pod_sets, "priority": PRIORITIES[job.priority]}
    asked |= {"maximumExecutionTimeSeconds": 60 * job.limit} if job.limit else {}
    workload = b.workload(top, status=_status(job, count, now), **asked)
    objects = [top, _made(workload, now, job.created, job.workload_uid)]
    if job.admitted is None:
        top["status"] = {"jobDeploymentStatus" if job.kind == JOB else "state": "Suspended"}
        return objects
    cluster, at = top, _ago(now, job.admitted)
    if job.kind == JOB:
        cluster = b.ray(name=job.cluster_name, namespace=job.team, head=head, groups=groups)
        objects.append(cluster := b.owned_by(_made(cluster, now, job.admitted), top))
        top["status"] = {"rayClusterName": job.cluster_name, "jobId": job.name, "startTime": at}
        if job.has_no_image:
            top["status"]["jobDeploymentStatus"] = "Initializing"
        else:
            top["status"] |= {"jobDeploymentStatus": "Running", "jobStatus": "RUNNING"}
    cluster["status"] = {"desiredWorkerReplicas": count}
    if not job.has_no_image:
        names = {
            "podName": f"{job.cluster_name}-head",
            "serviceName": f"{job.cluster_name}-head-svc",
        }
        ready = [b.condition(it, at=at) for it in ("HeadPodReady", "RayClusterProvisioned")]
        cluster["status"] |= {"state": "ready", "readyWorkerReplicas": count}
        cluster["status"] |= {"head": names, "conditions": ready}
    if job.kind == JOB:
        top["status"]["rayClusterStatus"] = cluster["status"]
    return [*objects, *_pods(job, cluster, now)]


def _pods(job, cluster, now):
    places = [(f"{job.cluster_name}-head", job.nodes[0]), *zip(job.workers, job.nodes, strict=True)]
    for name, node in places:
        is_head = name.endswith("head")
        template = _template(0 if is_head else job.gpus // len(job.nodes), nodeName=node)
        template["spec"]["nodeSelector"] = {"gpu": TEAMS[job.team].flavor}
        pod = b.ray_pod(cluster, name, "headgroup" if is_head else "workers") | template
        pod["metadata"]["labels"]["ray.io/node-type"] = "head" if is_head else "worker"
        pod["status"] = _running(_ago(now, job.admitted))
        if job.has_no_image:
            said = 'Back-off pulling image "registry.example/ads/ctr:v42": manifest unknown'
            waiting = {"waiting": {"reason": "ImagePullBackOff", "message": said}}
            container = {"name": "ray", "image": "registry.example/ads/ctr:v42", "state": waiting}
            pod["status"] = {"phase": "Pending", "containerStatuses": [container]}
        yield b.owned_by(_made(pod, now, job.admitted), cluster)


def _status(job, count, now):
    if job.lost:
        _, ended, name = job.lost
        by, at = next(each for each in JOBS if each.name == name), _ago(now, ended)
        said = (
            f"Preempted to accommodate a workload (UID: {by.workload_uid}, JobUID: {by.uid}) due "
            "to prioritization in the ClusterQueue"
        )
        conditions = [
            b.condition(it, "False", "Pending", at=at) for it in ("QuotaReserved", "Admitted")
        ]
        return {"conditions": [*conditions, b.condition("Evicted", "True", "Preempted", said, at)]}
    if job.admitted is None:
        return None
    flavor = TEAMS[job.team].flavor
    status = b.admitted(job.team, _ago(now, job.admitted))
    status["admission"]["podSetAssignments"] = [
        {"name": name, "count": pods, "flavors": dict.fromkeys(used, flavor), "resourceUsage": used}
        for name, pods, used in (
            ("head", 1, {"cpu": "2"}),
            ("workers", count, {"cpu": str(4 * job.gpus), b.GPU: str(job.gpus)}),
        )
    ]
    return status


def _template(gpus, **spec):
    amounts = {"cpu": str(4 * gpus), b.GPU: str(gpus)} if gpus else {"cpu": "2"}
    template = b.pod_template(amounts, **spec)
    template["spec"]["containers"][0]["resources"]["limits"] = amounts
    return template


def _running(at):
    container = {"name": "ray", "ready": True, "state": {"running": {"startedAt": at}}}
    return {
        "phase": "Running",
        "podIP": addresses.POD,
        "startTime": at,
        "conditions": [b.condition("Ready", at=at)],
        "containerStatuses": [container],
    }


def _made(obj, now, minutes_ago, uid=None):
    uid = uid or str(uuid.uuid4())
    return b.with_metadata(obj, creationTimestamp=_ago(now, minutes_ago), uid=uid, generation=1)


def _ago(now, minutes):
    return timestamp(now - timedelta(minutes=minutes))
