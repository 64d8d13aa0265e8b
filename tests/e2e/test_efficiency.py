"""Real Ray reports its GPUs, and raykueue names waste and reclaims only what is quiet."""

import json
import shlex

import pytest

from tests.e2e.cluster import KUEUE, RUN_LABEL, kubectl, plugin, ray_job, ray_work
from tests.e2e.gpus import RECLAIMING, set_load, with_gpus
from tests.support import builders as b
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(1200)
TRAINS = (
    "import ray, time; ray.init(); "
    "ray.get([ray.remote(num_gpus=1, num_cpus=0)(lambda: time.sleep(900)).remote() for _ in 'ab'])"
)
DEADLOCKS = (
    "import ray; ray.init(); step = ray.remote(num_gpus=1, num_cpus=0)(lambda: 1); "
    "Trainer = type('Trainer', (), {'fit': lambda _: ray.get(step.remote())}); "
    "trainer = ray.remote(num_gpus=1)(Trainer).remote(); ray.get(trainer.fit.remote())"
)


@pytest.fixture
def queue(cluster):
    """Give the name of a LocalQueue in `lab` that has GPUs, and of its ClusterQueue."""
    nodes = json.loads(kubectl("get", "nodes", "-o", "json").stdout)["items"]
    if sum(int(node["status"]["allocatable"].get(b.GPU, 0)) for node in nodes) < 4:
        pytest.skip("it needs four nvidia.com/gpu, and a Ray image with the stand-in driver")
    cluster.helm("upgrade", monitor={"enabled": False})
    name = f"{cluster.name}-gpus"
    quota = b.resource_group(**{cluster.name: {"cpu": "1", "memory": "8Gi", b.GPU: 4}})
    selector = {"matchLabels": {RUN_LABEL: cluster.name}}
    objects = [
        b.cluster_queue(name, groups=[quota], api=KUEUE, namespaceSelector=selector),
        b.local_queue(name, cluster.lab, name, api=KUEUE),
    ]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    kubectl("create", "-f", "-", stdin=manifest)
    yield name
    cluster.delete_jobs()
    kubectl("delete", "-f", "-", stdin=manifest)


def start(*every):
    for work in every:
        work.apply()
    assert [work.wait("running").returncode for work in every] == [0] * len(every)


def answer(*arguments):
    return json.loads(plugin(*arguments, "-o", "json").stdout)


def test_a_job_that_uses_one_of_its_two_gpus_is_named_and_so_is_a_deadlock(cluster, queue):
    half, stuck = (
        with_gpus(ray_job(name, cluster.lab, shlex.join(["python", "-c", code]), queue=queue), gpus)
        for name, code, gpus in (("half", TRAINS, 2), ("stuck", DEADLOCKS, 1))
    )
    start(half, stuck)
    set_load(half, 0, 90)
    wanted = {"held": 2, "reserved": 2, "utilization": 45}
    wait_for(lambda: wanted.items() <= half.why()["efficiency"]["gpus"].items(), seconds=120)
    brief = plugin("efficiency", "-n", cluster.lab)
    assert "1 of its 2 GPUs did nothing" in " ".join(brief.stdout.split())
    assert "too short to judge by" in brief.stderr

    cluster.helm("upgrade", monitor=RECLAIMING)
    wait_for(lambda: "1 of its 2 GPUs has done nothing for" in half.why()["message"], seconds=180)
    [item] = answer("efficiency", "half", "-n", cluster.lab)["items"]
    assert (item["source"], item["gpus"]["utilization"]) == ("monitor", 45)
    plugin("efficiency", "half", "-n", cluster.lab)
    plugin("why", "half", "-n", cluster.lab)
    dormant = answer("idle", "-n", cluster.lab)["dormant"]
    assert [(each["name"], each["keptBy"]) for each in dormant] == [("stuck", "Reservation")]
    plugin("idle", "-n", cluster.lab)

    impatient = "stuck", "-n", cluster.lab, "--stuck-after=20s"
    wait_for(lambda: answer("why", *impatient)["cause"] == "RayDeadlock", seconds=120)
    plugin("why", *impatient)
    assert "timed out" in plugin("wait", *impatient, "--for=finished", "--timeout=5s").stderr


def test_a_cluster_whose_gpu_is_busy_outside_ray_is_kept_and_a_quiet_one_is_not(cluster, queue):
    busy, quiet = (
        with_gpus(ray_work("RayCluster", name, cluster.lab, queue=queue), 1)
        for name in ("busy", "quiet")
    )
    cluster.helm("upgrade", monitor=RECLAIMING)
    start(busy, quiet)
    set_load(busy, 0, 90)

    def listed():
        return [item["name"] for item in answer("idle", "-n", cluster.lab)["items"]]

    wait_for(lambda: listed() == ["quiet"], seconds=120)
    plugin("idle", "-n", cluster.lab)
    kubectl("annotate", "clusterqueue", queue, "raykueue.io/idle-timeout=1m")
    wait_for(lambda: not quiet.head(), seconds=240)
    assert (quiet.status()["state"], busy.status()["state"]) == ("Deactivated", "Admitted")
    for name in ("busy", "quiet"):
        plugin("why", name, "-n", cluster.lab)

    asking = "get", "events", "-n", cluster.lab, "--field-selector=reason=IdleTimeoutApproaching"
    [warning] = json.loads(kubectl(*asking, "-o", "json").stdout)["items"]
    print(warning["message"])
    kubectl(*shlex.split(warning["message"].split("`")[-2])[1:])
    wait_for(lambda: quiet.status()["state"] == "Admitted")
    assert quiet.wait("running").returncode == 0
