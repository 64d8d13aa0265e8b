"""A time limit holds against its tenant, beside real Kueue and KubeRay."""

import copy
import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from raykueue.k8s.objects import condition, dig, label, name_of
from raykueue.kueue import labels
from tests.e2e.cluster import RAY_IMAGE, Job, kubectl, plugin, ray_work
from tests.support import builders as b
from tests.support.random_edits import random_edit
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(900)
SEEDS = range(int(os.environ.get("RAYKUEUE_TEST_SEEDS", "2")))
LIMIT = 60
# For Kueue, KubeRay, the garbage collector and the kubelet to take their turns.
SLACK = 15
TENANT = "--as=tenant"
NAME_LABEL = "e2e.raykueue.io/work"


@pytest.fixture(scope="module")
def limited(installed):
    """The queue `lab` has a maximum, and the tenant has the rights of Kueue's batch user."""
    lab, queue = installed.lab, f"clusterqueue/{installed.lab}"
    verbs = "--verb=create,delete,get,list,patch,update,watch"
    kubectl("create", "role", "tenant", "-n", lab, verbs, "--resource=rayjobs,rayclusters")
    kubectl("create", "rolebinding", "tenant", "-n", lab, "--role=tenant", "--user=tenant")
    kubectl("annotate", queue, f"{labels.MAX_LIMIT_ANNOTATION}={LIMIT}s")
    probe = json.dumps(sleeper("RayCluster", "probe", lab))
    wait_for(
        lambda: "will stop" in kubectl("create", "--dry-run=server", "-f-", stdin=probe).stderr
    )
    yield installed
    kubectl("annotate", queue, f"{labels.MAX_LIMIT_ANNOTATION}-")


@pytest.fixture
def lab(limited):
    yield limited.lab
    limited.delete_jobs()


def sleeping_pod(name):
    """Ray itself plays no part in a limit, and so many more of these fit on a node."""
    requests = {"cpu": "5m", "memory": "8Mi"}
    pod = b.pod_template(requests, {NAME_LABEL: name}, terminationGracePeriodSeconds=1)
    always = {"exec": {"command": ["true"]}, "periodSeconds": 5}
    pod["spec"]["containers"][0] |= {
        "image": RAY_IMAGE,
        "command": ["sleep", "3600"],
        "readinessProbe": always,
        "livenessProbe": always | {"periodSeconds": 3600},
    }
    return pod


def sleeper(kind, name, namespace, is_elastic=False, **spec):
    annotations = {"ray.io/overwrite-container-cmd": "true"}
    annotations |= {labels.ELASTIC_ANNOTATION: "true"} if is_elastic else {}
    groups = [b.group(replicas=0, template=sleeping_pod(name))]
    head = sleeping_pod(name)
    return b.ray(kind, name, namespace, head=head, groups=groups, annotations=annotations, **spec)


def every_sort(namespace):
    submitter = sleeping_pod("submitted")
    submitter["spec"]["restartPolicy"] = "Never"
    return [
        sleeper("RayCluster", "plain", namespace),
        sleeper("RayCluster", "elastic", namespace, is_elastic=True),
        sleeper("RayJob", "submitted", namespace, submitterPodTemplate=submitter),
        sleeper("RayJob", "http", namespace, submissionMode="HTTPMode", backoffLimit=1),
        sleeper(
            "RayJob", "deadline", namespace, submissionMode="HTTPMode", activeDeadlineSeconds=LIMIT
        ),
        sleeper("RayJob", "waiting", namespace, submissionMode="InteractiveMode"),
    ]


def items(kinds, namespace):
    return json.loads(kubectl("get", kinds, "-n", namespace, "-o", "json").stdout)["items"]


def in_use(namespace):
    """Return the names of the work that holds quota, or has a pod that runs."""
    names = set()
    for obj in items("workloads.kueue.x-k8s.io,pods", namespace):
        if obj["kind"] == "Pod":
            if dig(obj, "status", "phase") == "Running":
                names.add(label(obj, NAME_LABEL))
        elif (
            condition(obj, "Admitted") and obj["spec"]["active"] and not condition(obj, "Finished")
        ):
            names.add(label(obj["spec"]["podSets"][0]["template"], NAME_LABEL))
    return names


def submit(*manifests):
    kubectl(
        "create",
        TENANT,
        "-f-",
        stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}),
    )
    return time.monotonic()


def edit_at_random(chance, namespace, outcomes):
    """Make one edit of a job or of its cluster, through either version of the API."""
    obj = chance.choice(sorted(items("rayjobs,rayclusters", namespace), key=name_of))
    for _ in range(chance.choice([1, 1, 2, 3])):
        name, patch = random_edit(chance, copy.deepcopy(obj))
        version = chance.choice(["v1", "v1", "v1alpha1"])
        target = f"{obj['kind'].lower()}s.{version}.ray.io/{name_of(obj)}", "-n", namespace
        ran = kubectl(
            "patch", TENANT, *target, "--type=merge", "-p", json.dumps(patch), check=False
        )
        outcomes[name, not ran.returncode] += 1
        print(f"{time.monotonic():.0f}", *target[:1], name, ran.stderr.strip()[-200:] or "allowed")


@pytest.mark.parametrize("seed", SEEDS)
def test_no_edit_that_is_allowed_lifts_a_limit_and_no_delete_hangs(limited, lab, seed):
    limited.helm("upgrade", monitor={"enabled": True})
    chance, outcomes = random.Random(seed), Counter()
    manifests = every_sort(lab)
    began = submit(*manifests)
    wait_for(lambda: len(in_use(lab)) == len(manifests))
    while time.monotonic() < began + LIMIT + 5:
        edit_at_random(chance, lab, outcomes)
    wait_for(lambda: not in_use(lab), seconds=began + LIMIT + SLACK - time.monotonic())
    for _ in range(20):
        edit_at_random(chance, lab, outcomes)
    # An edit may have had Kueue look at the work once more, and then it stops it again.
    wait_for(lambda: not in_use(lab), seconds=SLACK)
    assert sum(count for (_, allowed), count in outcomes.items() if allowed) > 30
    assert sum(count for (_, allowed), count in outcomes.items() if not allowed) > 30

    cascades = [chance.choice(["orphan", "foreground", "background"]) for _ in manifests]
    with ThreadPoolExecutor(len(manifests)) as threads:
        list(threads.map(delete, manifests, cascades))


def delete(manifest, cascade):
    target = f"{manifest['kind']}/{name_of(manifest)}", "-n", manifest["metadata"]["namespace"]
    kubectl("delete", TENANT, *target, f"--cascade={cascade}", "--timeout=60s")


def test_deleting_a_running_job_ends_though_its_cluster_is_from_before_the_policy(limited, lab):
    queue = f"clusterqueue/{limited.prod}"
    job = Job(sleeper("RayJob", "orphan", limited.prod, submissionMode="HTTPMode"))
    job.apply()
    job.until(jobDeploymentStatus="Running")
    kubectl("annotate", queue, f"{labels.MAX_LIMIT_ANNOTATION}=1h")
    try:
        wait_for(lambda: "/orphan" in plugin("doctor").stdout)
        kubectl("delete", "rayjob/orphan", "-n", limited.prod, "--cascade=orphan", "--timeout=60s")
    finally:
        kubectl("annotate", queue, f"{labels.MAX_LIMIT_ANNOTATION}-")
    assert [
        dig(it, "metadata", "ownerReferences") for it in items("rayclusters", limited.prod)
    ] == [None]


def scale(name, namespace, replicas):
    patch = [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": replicas}]
    kubectl(
        "patch", TENANT, "raycluster", name, "-n", namespace, "--type=json", "-p", json.dumps(patch)
    )


def test_the_monitor_counts_from_the_first_admission(limited, lab):
    limited.helm("upgrade", monitor={"enabled": True})
    elastic = Job(sleeper("RayCluster", "elastic", lab, is_elastic=True))
    began = submit(elastic.manifest)
    ends_at = wait_for(lambda: (elastic.status()["timeLimit"] or {}).get("endsAt"))
    for replicas in (1, 2):
        wait_for(lambda replicas=replicas: time.monotonic() > began + 15 * replicas, seconds=60)
        scale("elastic", lab, replicas)
    wait_for(lambda: len(items("workloads.kueue.x-k8s.io", lab)) == 3)
    wait_for(lambda: elastic.status()["timeLimit"]["endsAt"] == ends_at)
    assert "may not hold" not in plugin("doctor").stdout
    wait_for(lambda: elastic.stored()["spec"]["suspend"], seconds=LIMIT)
    assert time.monotonic() - began == pytest.approx(LIMIT, abs=5)
    wait_for(lambda: not in_use(lab), seconds=SLACK)
    assert f"stopped it at its time limit of {LIMIT} seconds" in elastic.why()["message"]


def test_the_monitor_stops_a_waiting_job_that_has_no_deadline_of_kuberays(limited, lab):
    limited.helm("upgrade", monitor={"enabled": True})
    limit = {labels.MAX_EXECUTION_LABEL: "30"}
    waiting = Job(
        sleeper("RayJob", "old", limited.prod, submissionMode="InteractiveMode", labels=limit)
    )
    waiting.apply()
    began = time.monotonic()
    waiting.until(jobDeploymentStatus="Waiting")
    assert "preRunningDeadlineSeconds" not in waiting.stored()["spec"]
    assert waiting.status()["timeLimit"]["endsAt"]
    wait_for(lambda: not in_use(limited.prod), seconds=began + 30 + SLACK - time.monotonic())
    waiting.until(jobDeploymentStatus="Suspended")


def test_without_the_monitors_right_no_time_is_shown_that_may_not_hold(limited, lab):
    limited.helm("upgrade", monitor={"enabled": True, "holdTimeLimits": False})
    elastic = Job(sleeper("RayCluster", "elastic", lab, is_elastic=True))
    waiting = Job(sleeper("RayJob", "waiting", lab, submissionMode="InteractiveMode"))
    began = submit(elastic.manifest, waiting.manifest)
    waiting.until(jobDeploymentStatus="Waiting")
    assert elastic.status()["timeLimit"] == {"seconds": LIMIT, "endsAt": None}
    assert "may not hold" in elastic.why()["message"]
    said = " ".join(plugin("doctor").stdout.split())
    assert f"{lab}/elastic has a time limit" in said
    assert f"{lab}/waiting has a time limit" not in said
    # The webhook alone holds this one.
    assert waiting.status()["timeLimit"]["endsAt"]
    wait_for(lambda: not in_use(lab), seconds=began + LIMIT + SLACK - time.monotonic())


def test_the_monitor_stops_a_waiting_job_that_is_preempted(limited, lab):
    limited.helm("upgrade", monitor={"enabled": True})
    waiting = ray_work("RayJob", "borrower", lab, cpu="900m", submissionMode="InteractiveMode")
    waiting.apply()
    waiting.until(jobDeploymentStatus="Waiting")
    rival = ray_work("RayCluster", "rival", limited.prod, cpu="300m")
    rival.apply()
    # That is well before its time limit.
    wait_for(lambda: rival.status()["state"] == "Admitted", seconds=SLACK)
    assert waiting.standing()[:2] == ("Queued", "WaitingForQuota")
