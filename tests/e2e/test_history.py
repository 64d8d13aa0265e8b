"""The history beside real Kueue and Ray, against the times at which the test saw quota held."""

import json
import shutil
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing

import pytest
from kubernetes.utils import parse_quantity

from raykueue.k8s.history_api import ROOT
from raykueue.kueue.labels import MAX_EXECUTION_LABEL
from tests.e2e.cluster import PATIENCE, RAY_IMAGE, Cluster, Job, kubectl, plugin, ray_job, ray_work
from tests.support import builders as b
from tests.support.sandbox.binaries import binary
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(1500)
USERS = "ann", "bob", "cy"


@pytest.fixture
def watched(cluster: Cluster):
    cluster.helm("upgrade", monitor={"enabled": True, "keepOutput": True, "askRay": True})
    for team, users in ((cluster.lab, ("ann", "bob")), (cluster.prod, ("cy",))):
        kinds = "rayjobs,rayclusters,jobs,pods,pods/log,events,workloads,localqueues,limitranges"
        kubectl("create", "role", "user", "--verb=*", f"--resource={kinds}", "-n", team)
        named = (f"--user={user}" for user in users)
        kubectl("create", "rolebinding", "user", "--role=user", *named, "-n", team)
    wait_for(lambda: plugin("history", "-A", "-o", "json").returncode == 0, seconds=120)
    yield cluster
    for team in (cluster.lab, cluster.prod):
        kubectl("delete", "role/user", "rolebinding/user", "-n", team)
    cluster.helm("upgrade")


class Stopwatch:
    """It adds up CPU-seconds for each user, by when `kubectl get --watch` shows each Workload."""

    def __init__(self):
        self.seconds, self._holding = Counter(), {}
        command = shutil.which("kubectl") or binary("kubectl"), "get", "workloads", "-A", "--watch"
        template = "{.type}§{.object.metadata.name}§{.object.spec}§{.object.status}\n"
        self._watch = subprocess.Popen(
            [*command, "--output-watch-events", f"-o=jsonpath={template}"],
            stdout=subprocess.PIPE,
            text=True,
        )
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self):
        for line in self._watch.stdout:
            change, name, spec, status = line.rstrip("\n").split("§")
            [user] = (user for user in USERS if f"-{user}-" in name)
            cores = _cores_held(json.loads(spec), json.loads(status or "{}"))
            since, held = self._holding.pop(name, (0, 0))
            self.seconds[user] += held * (time.time() - since)
            if cores and change != "DELETED":
                self._holding[name] = time.time(), cores

    def final_times(self):
        wait_for(lambda: not self._holding, "all quota to be given back", PATIENCE)
        return self.seconds

    def close(self):
        self._watch.kill()


@pytest.fixture
def clock():
    with closing(Stopwatch()) as stopwatch:
        yield stopwatch


def _cores_held(spec, status):
    true = {each["type"] for each in status.get("conditions", []) if each["status"] == "True"}
    if "Finished" in true or spec.get("active") is False:
        return 0
    wanted = {each["name"]: each["count"] for each in spec["podSets"]}
    cores = 0
    for given in status.get("admission", {}).get("podSetAssignments", []):
        amount = float(parse_quantity(given.get("resourceUsage", {}).get("cpu", 0)))
        cores += amount and amount * min(1, wanted[given["name"]] / given["count"])
    return cores


def batch_job(name, namespace, script, cpu="100m", labels=None, **spec):
    pod = b.pod_template({"cpu": cpu, "memory": "32Mi"})
    pod["spec"]["containers"][0] |= {"image": RAY_IMAGE, "command": ["sh", "-c", script]}
    pod["spec"] |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    labels = {b.QUEUE: "main", **(labels or {})}
    spec = {"template": pod, "backoffLimit": 0, **spec}
    return Job(b.make("batch/v1", "Job", name, namespace, labels=labels, spec=spec))


def submit(job):
    user = job.name.partition("-")[0]
    kubectl("create", f"--as={user}", "-f", "-", stdin=json.dumps(job.manifest))
    return job


def delete(job):
    kubectl("delete", "--wait=false", "-f", "-", stdin=json.dumps(job.manifest))


def kill_monitor(cluster, meanwhile):
    own = "-n", cluster.name
    kubectl("scale", "deployment/raykueue-monitor", "--replicas=0", *own)
    kubectl("delete", "pods", "-l=app.kubernetes.io/component=monitor", "--force", *own)
    meanwhile()
    kubectl("scale", "deployment/raykueue-monitor", "--replicas=1", *own)
    kubectl("rollout", "status", "deployment/raykueue-monitor", *own)


def autoscaling(name, namespace):
    work = ray_work("RayCluster", name, namespace, cpu="100m")
    spec = work.manifest["spec"]
    worker = json.loads(json.dumps(spec["headGroupSpec"]["template"]))
    small = {"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
    spec |= {
        "enableInTreeAutoscaling": True,
        "autoscalerOptions": {"idleTimeoutSeconds": 10, "resources": small},
        "workerGroupSpecs": [
            {"groupName": "more", "replicas": 0, "minReplicas": 0, "maxReplicas": 1}
            | {"template": worker}
            | {"rayStartParams": {"object-store-memory": "100000000", "resources": "'{\"x\": 1}'"}}
        ],
    }
    work.manifest["metadata"]["annotations"] = {"kueue.x-k8s.io/elastic-job": "true"}
    return work


def test_usage_is_what_the_test_timed_and_a_tenant_reads_only_their_own(watched, clock):
    lab, prod = watched.lab, watched.prod
    scaling = submit(autoscaling("bob-scales", lab))
    victim = submit(batch_job("ann-victim", lab, "sleep 3000", cpu="700m"))
    scaling.wait("running")
    script = "import ray; ray.get(ray.remote(resources={'x': 1})(lambda: 0).remote())"
    kubectl("exec", "-n", lab, scaling.head(), "--", "python", "-c", script)

    def preempt_and_finish():
        rival = submit(batch_job("cy-rival", prod, "sleep 100", "300m", ttlSecondsAfterFinished=0))
        rival.wait("running")

    kill_monitor(watched, preempt_and_finish)
    wait_for(lambda: not kubectl("get", "jobs", "-n", prod).stdout, seconds=PATIENCE)
    victim.wait("running")
    second = submit(batch_job("cy-deleted", prod, "sleep 3000", "100m"))
    second.wait("running")
    # These sleeps are lengths that are measured, and wait for nothing.
    time.sleep(30)
    kill_monitor(watched, lambda: (delete(second), time.sleep(10)))
    time.sleep(30)
    delete(victim), delete(scaling)
    timed = clock.final_times()

    for words in (["history", "-A"], ["why", "ann-victim", "-n", lab, "--as=ann"]):
        plugin(*words)
    plugin("why", "bob-scales", "-n", lab)
    plugin("usage", "-A", "--by=user,job")
    usage = json.loads(plugin("usage", "-A", "--by=user", "-o", "json").stdout)
    counted = {row["name"]: row["cpuHours"] * 3600 for row in usage["items"]}
    print("usage:", counted, "timed:", dict(timed))
    assert counted == pytest.approx(timed, rel=0.01)
    own = json.loads(plugin("usage", "-n", prod, "--by=user", "--as=cy", "-o", "json").stdout)
    assert [row["name"] for row in own["items"]] == ["cy"]
    for words in (["history", "-n", lab], ["usage", "-A"]):
        assert "forbidden" in plugin(*words, "--as=cy").stderr


def test_the_end_of_the_output_outlives_the_job(watched):
    lab, limit = watched.lab, {MAX_EXECUTION_LABEL: "25"}
    counting = "for n in $(seq 3000); do echo step $n; sleep 1; done"
    limited = submit(batch_job("ann-limited", lab, counting, labels=limit))
    crash = 'python -c \'print("loading"); raise MemoryError("CUDA out of memory")\''
    submit(batch_job("ann-brief", lab, crash, ttlSecondsAfterFinished=0))
    failing = submit(ray_job("ann-ray", lab, crash, mode="K8sJobMode"))
    failing.until(jobDeploymentStatus="Failed")
    wait_for(lambda: limited.status()["state"] == "Deactivated", seconds=PATIENCE)
    wait_for(lambda: "limited" not in kubectl("get", "pods", "-n", lab).stdout, seconds=PATIENCE)
    assert int(limited.logs("--tail=1", "--as=ann").stdout.split()[-1]) >= 15
    watched.delete_jobs()

    assert "step 15" in limited.logs("--as=ann").stdout
    for name in ("ann-brief", "ann-ray"):
        assert "CUDA out of memory" in plugin("logs", name, "-n", lab, "--as=ann").stdout
        assert "It ended as Failed: JobFailed" in plugin("why", name, "-n", lab, "--as=ann").stdout
    assert "exited with code 1" in plugin("why", "ann-brief", "-n", lab, "-o", "json").stdout
    assert "time limit" in plugin("why", "ann-limited", "-n", lab).stdout


def test_output_that_only_ray_has_is_kept(watched):
    talks = "python -uc 'import time; [print(\"step\", n) or time.sleep(1) for n in range(900)]'"
    job = submit(ray_job("ann-http", watched.lab, talks))
    assert job.wait("running").returncode == 0
    [record] = json.loads(plugin("history", job.name, "-n", watched.lab, "-o", "json").stdout)[
        "items"
    ]
    path = f"{ROOT}/namespaces/{watched.lab}/workrecords/{record['uid']}/log"
    wait_for(lambda: "step 3" in kubectl("get", "--raw", path, check=False).stdout, seconds=180)
    watched.delete_jobs()
    assert "step 3" in job.logs("--as=ann").stdout
