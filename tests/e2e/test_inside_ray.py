"""Real Ray hangs, works, idles and prints, and raykueue is asked about each."""

import json
import shlex
import subprocess

import pytest

from tests.e2e.cluster import kubectl, plugin, ray_job, ray_work
from tests.e2e.gpus import RECLAIMING
from tests.support import builders as b
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(1800)
PRELUDE = "import ray, sys, time; from ray.util import placement_group; ray.init(); "
HANGS = {
    "task = ray.remote(num_gpus=2)(lambda: 1).remote()": "A task asks for 2 GPU",
    "actor = ray.remote(resources={'nvme': 1})(type('Trainer', (), {})).remote()": "Actor Trainer",
    "placement_group([{'GPU': 1}] * 2, 'STRICT_PACK')": "A placement group (STRICT_PACK)",
    "placement_group([{'GPU': 0.5}] * 2, 'STRICT_SPREAD')": "A placement group (STRICT_SPREAD)",
    "task = ray.remote(label_selector={'zone': 'b'})(lambda: 1).remote()": "label selector zone=b",
}
BACKLOG = (
    "work = ray.remote(num_gpus=1)(lambda: time.sleep(600)); "
    "tasks = [work.remote() for _ in range(2000)]"
)


def driver(cluster, code):
    """It runs until its standard input is closed."""
    command = ["kubectl", "exec", "-i", "-n", cluster.namespace, cluster.head(), "--", "python"]
    program = f"{PRELUDE}{code}; sys.stdin.read()"
    return subprocess.Popen([*command, "-c", program], stdin=subprocess.PIPE)


def started(work):
    work.apply()
    assert work.wait("running").returncode == 0
    return work


def idle(namespace):
    return [
        item["name"]
        for item in json.loads(plugin("idle", "-n", namespace, "-o", "json").stdout)["items"]
    ]


def test_each_hang_is_named_and_a_backlog_is_not(cluster):
    login = {"rayVersion": "2.58.2", "authOptions": {"mode": "token"}}
    notebook = started(ray_work("RayCluster", "notebook", cluster.lab, cluster=login))
    for code, said in HANGS.items():
        with driver(notebook, code):
            wait_for(lambda: said in notebook.why()["message"])  # noqa: B023
            assert notebook.why()["cause"] == "RayDemandUnmet"
    with driver(notebook, BACKLOG):
        wait_for(lambda: (notebook.why()["ray"]["waiting"] or 0) > 1000)
        wait_for(lambda: "Ray uses 1 of its 1 GPU." in notebook.why()["message"])
        assert (notebook.why()["cause"], idle(cluster.lab)) == (None, [])
        plugin("why", "notebook", "-n", cluster.lab)


def test_a_job_that_hangs_behind_a_closed_port(cluster):
    """Its dashboard listens only on loopback, so only a forwarded port gets there."""
    program = (
        f"{PRELUDE}print('begun', flush=True); ray.get(ray.remote(num_gpus=2)(lambda: 1).remote())"
    )
    job = ray_job("hangs", cluster.lab, shlex.join(["python", "-c", program]), mode="SidecarMode")
    b.cluster_spec(job.manifest)["headGroupSpec"]["rayStartParams"]["dashboard-host"] = "127.0.0.1"
    job.apply()
    assert "RayDemandUnmet: A task asks for 2 GPU" in job.wait("finished").stderr
    assert "begun" in job.logs().stdout.splitlines()


def test_a_serve_replica_that_no_pod_can_hold(cluster):
    config = {
        "applications": [
            {
                "name": "app",
                "import_path": "model:app",
                "runtime_env": {"env_vars": {"PYTHONPATH": "/tmp"}},
            }
        ]
    }
    service = ray_work("RayService", "serve", cluster.lab, serveConfigV2=json.dumps(config))
    model = (
        "from ray import serve\n"
        "app = serve.deployment(ray_actor_options={'num_gpus': 2})(type('Model', (), {})).bind()"
    )
    write = ["sh", "-c", f"echo {shlex.quote(model)} > /tmp/model.py"]
    b.head_pod(service.manifest)["containers"][0]["lifecycle"] = {
        "postStart": {"exec": {"command": write}}
    }
    service.apply()
    assert "deployment Model asks for 2 GPU" in service.wait("running").stderr


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode"])
def test_logs_follow_a_job_from_the_queue_to_its_end(cluster, mode):
    job = ray_job("prints", cluster.lab, "sh -c 'echo first; sleep 5; echo last'", mode=mode)
    job.manifest["spec"]["ttlSecondsAfterFinished"] = 5
    job.apply()
    followed = job.logs("-f")
    lines = [line for line in followed.stdout.splitlines() if line in ("first", "last")]
    assert (followed.returncode, lines) == (0, ["first", "last"])
    wait_for(lambda: not job.head(), seconds=120)
    later = job.logs()
    if mode == "K8sJobMode":
        assert "last" in later.stdout.splitlines()
    else:
        assert (later.returncode, "its cluster is gone" in later.stderr) == (1, True)


def test_logs_show_the_container_that_crashes(cluster):
    broken = ray_work("RayCluster", "broken", cluster.lab)
    pod = b.head_pod(broken.manifest)
    command = ["sh", "-c", "echo no such dataset; exit 3"]
    pod["initContainers"] = [
        {"name": "data", "image": pod["containers"][0]["image"], "command": command}
    ]
    broken.apply()
    wait_for(lambda: broken.why()["cause"] == "PodCrashing")
    assert broken.why()["next"].startswith("kubectl raykueue logs")
    wait_for(lambda: broken.logs().stdout == "no such dataset\n")


def test_an_idle_cluster_is_reclaimed_and_one_that_wakes_is_not(cluster):
    def reasons(work):
        selector = f"involvedObject.name={work.name},source=raykueue-monitor,type=Warning"
        events = kubectl(
            "get", "events", "-n", cluster.lab, "--field-selector", selector, "-o", "json"
        )
        return {event["reason"] for event in json.loads(events.stdout)["items"]}

    forgotten, wakes = (
        ray_work("RayCluster", name, cluster.lab) for name in ("forgotten", "wakes")
    )
    wakes.apply()
    started(forgotten)
    started(wakes)
    wait_for(lambda: sorted(idle(cluster.lab)) == ["forgotten", "wakes"])
    plugin("idle", "-n", cluster.lab)
    cluster.helm("upgrade", monitor=RECLAIMING)
    cohort = f"cohorts.kueue.x-k8s.io/{cluster.name}"
    kubectl("annotate", cohort, "raykueue.io/idle-timeout=1m")
    try:
        wait_for(lambda: "IdleTimeoutApproaching" in reasons(wakes) & reasons(forgotten))
        with driver(wakes, "pass"):
            wait_for(lambda: not forgotten.head(), seconds=180)
            assert (forgotten.status()["state"], wakes.status()["state"]) == (
                "Deactivated",
                "Admitted",
            )
            assert "IdleTimeoutApproaching" not in reasons(wakes)
    finally:
        kubectl("annotate", cohort, "raykueue.io/idle-timeout-")
    plugin("why", "forgotten", "-n", cluster.lab)
    kubectl(*shlex.split(forgotten.why()["next"])[1:])
    assert forgotten.wait("running").returncode == 0
