"""Work of each kind, with the pods and the CPUs of each pod set that Kueue makes of it."""

from typing import NamedTuple

from tests.support import builders as b
from tests.support import other_kinds as o
from tests.support import training as t


class Charge(NamedTuple):
    objects: list
    pod_sets: list
    workloads: int = 1


ONE, TWO = b.pod_template({"cpu": "1"}), b.pod_template({"cpu": "2"})
_LIMITED = {
    "spec": {"containers": [{"name": "c", "image": "c", "resources": {"limits": {"cpu": "3"}}}]}
}
_DEFAULTS = b.make(
    "v1",
    "LimitRange",
    "defaults",
    "team",
    spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]},
)
_SIDECAR = ONE["spec"]["containers"][0] | {"name": "side", "restartPolicy": "Always"}
_WITH_SIDECAR = b.pod_template({"cpu": "2"}, initContainers=[_SIDECAR])
_JOB_SET = t.job_set(
    "set",
    "team",
    t.replicated_job("driver", ONE),
    t.replicated_job("workers", TWO, 2, parallelism=4, completions=3),
)
_PYTORCH = t.pytorch_job("torch", "team", TWO, 3)
_NODE = t.node_template({"cpu": "1"})
_TORCH = t.runtime(
    "torch",
    None,
    {"numNodes": 2, "torch": {}},
    t.replicated_job("data", ONE, 3, "dataset-initializer"),
    t.replicated_job("node", _NODE, 5, "trainer"),
)
_SIZED = {"numNodes": 4, "resourcesPerNode": {"limits": {"cpu": "3"}}}


def _mpi(*, launcher_trains):
    policy = {"numNodes": 1, "mpi": {"runLauncherAsNode": launcher_trains, "numProcPerNode": 1}}
    policy["mpi"] |= {"mpiImplementation": "OpenMPI", "sshAuthMountPath": "/ssh"}
    jobs = t.replicated_job("launcher", _NODE, role="trainer"), t.replicated_job("node", _NODE)
    runtime = t.runtime("mpi", "team", policy, *jobs)
    return [runtime, t.train_job("train", "team", runtime, **_SIZED)]


def _fast():
    [first, *_] = o.pod_group("fast", "team", TWO, 3)
    first["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-fast-admission"] = "true"
    return [first]


def cron_job(job, labels=None):
    template = {"metadata": {"labels": job["metadata"].get("labels", {})}, "spec": job["spec"]}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": template}
    return b.make("batch/v1", "CronJob", "nightly", "team", labels, spec=spec)


def _job_labelled_in_its_template():
    [job] = o.job("job", "team", TWO, 2, queue=None)
    job["spec"]["template"]["metadata"] = {"labels": {b.QUEUE: "main"}}
    return [job]


def _labelled_in_its_template():
    [deployment] = o.deployment("web", "team", TWO, 2, queue=None)
    deployment["spec"]["template"]["metadata"]["labels"][b.QUEUE] = "main"
    return [deployment]


CHARGES = {
    "job": Charge(o.job("job", "team", TWO, 5, completions=3), [(3, 6)]),
    "job labelled in its template": Charge(_job_labelled_in_its_template(), [(2, 4)]),
    "job with a sidecar": Charge(o.job("job", "team", _WITH_SIDECAR), [(1, 3)]),
    "job under a LimitRange": Charge([_DEFAULTS, *o.job("job", "team", _LIMITED)], [(1, 1)]),
    "cron job": Charge([cron_job(*o.job("job", "team", TWO, 2))], [(2, 4)]),
    "pod": Charge(o.pod("pod", "team", TWO), [(1, 2)]),
    "pod under a LimitRange": Charge([_DEFAULTS, *o.pod("pod", "team", _LIMITED)], [(1, 3)]),
    "pod group": Charge(
        [*o.pod_group("mpi", "team", TWO, 3)[:2], o.pod_group("mpi", "team", ONE, 3)[2]],
        [(1, 1), (2, 4)],
    ),
    "pod group admitted fast": Charge(_fast(), [(3, 6)]),
    "deployment": Charge(o.deployment("web", "team", TWO, 3), [(1, 2)], 3),
    "deployment labelled in its template": Charge(_labelled_in_its_template(), [(1, 2)], 2),
    "deployment under a LimitRange": Charge(
        [_DEFAULTS, *o.deployment("web", "team", _LIMITED)], [(1, 3)]
    ),
    "stateful set": Charge(o.stateful_set("db", "team", TWO, 3), [(3, 6)]),
    "job set": Charge([_JOB_SET], [(1, 1), (6, 12)]),
    "pytorch job": Charge([_PYTORCH], [(1, 2), (3, 6)]),
    "leader worker set": Charge([t.leader_worker_set("lws", "team", TWO, 2, 3)], [(3, 6)], 2),
    "leader worker set with a leader": Charge(
        [t.leader_worker_set("lws", "team", TWO, 2, 3, leaderTemplate=ONE)], [(1, 1), (2, 4)], 2
    ),
    "train job": Charge([_TORCH, t.train_job("train", "team", _TORCH)], [(1, 1), (2, 2)]),
    "train job with its own size": Charge(
        [_TORCH, t.train_job("train", "team", _TORCH, **_SIZED)], [(1, 1), (4, 12)]
    ),
    "train job on MPI": Charge(_mpi(launcher_trains=False), [(1, 3), (4, 4)]),
    "train job whose launcher trains": Charge(_mpi(launcher_trains=True), [(1, 3), (3, 9)]),
    "wrapped job set": Charge([t.app_wrapper("aw", "team", _JOB_SET)], [(1, 1), (6, 12)]),
    "wrapped pytorch job": Charge([t.app_wrapper("aw", "team", _PYTORCH)], [(1, 2), (3, 6)]),
    "wrapped job with a sidecar": Charge(
        [t.app_wrapper("aw", "team", *o.job("job", "team", _WITH_SIDECAR))], [(1, 2)]
    ),
    "wrapped ray job": Charge(
        [t.app_wrapper("aw", "team", b.ray("RayJob", groups=[b.group(replicas=2, numOfHosts=2)]))],
        [(1, 1), (2, 2)],
    ),
}
