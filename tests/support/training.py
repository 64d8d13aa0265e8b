"""JobSets, Kubeflow's jobs, LeaderWorkerSets and AppWrappers, as their owners would write them."""

from tests.support import builders as b

TRAINER = "trainer.kubeflow.org/v1alpha1"


def _queued(api_version, kind, name, namespace, **spec):
    return b.make(api_version, kind, name, namespace, {b.QUEUE: "main"}, spec=spec)


def replicated_job(name, template, replicas=1, role=None, **spec):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": role} if role else {}
    job = {"metadata": {"labels": labels}, "spec": {"template": template, **spec}}
    return {"name": name, "replicas": replicas, "template": job}


def job_set(name, namespace, *jobs):
    return _queued("jobset.x-k8s.io/v1alpha2", "JobSet", name, namespace, replicatedJobs=list(jobs))


def pytorch_job(name, namespace, template, workers, **spec):
    roles = {
        "Master": {"template": template},
        "Worker": {"replicas": workers, "template": template},
    }
    return _queued(
        "kubeflow.org/v1", "PyTorchJob", name, namespace, pytorchReplicaSpecs=roles, **spec
    )


def leader_worker_set(name, namespace, template, replicas, size, **group):
    return _queued(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        name,
        namespace,
        replicas=replicas,
        leaderWorkerTemplate={"size": size, "workerTemplate": template, **group},
    )


def app_wrapper(name, namespace, *wrapped):
    components = [{"template": each | {"metadata": {"name": name}}} for each in wrapped]
    return _queued(
        "workload.codeflare.dev/v1beta2", "AppWrapper", name, namespace, components=components
    )


def node_template(requests):
    template = b.pod_template(requests)
    template["spec"]["containers"][0]["name"] = "node"
    return template


def runtime(name, namespace, policy, *jobs):
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(jobs)}}}
    kind = "TrainingRuntime" if namespace else "ClusterTrainingRuntime"
    return b.make(TRAINER, kind, name, namespace, spec=spec)


def train_job(name, namespace, runtime, **trainer):
    reference = {"kind": runtime["kind"], "name": runtime["metadata"]["name"]}
    return _queued(TRAINER, "TrainJob", name, namespace, runtimeRef=reference, trainer=trainer)
