"""Work through a drain and a power cut, with each answer beside what then happens.

RAYKUEUE_E2E_POWER_SWITCH is a path with `{node}` in it. While that file exists, the node is off.
"""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.cluster import KUEUE, kubectl, plugin, ray_job
from tests.support import builders as b
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(1200)
SWITCH = os.environ.get("RAYKUEUE_E2E_POWER_SWITCH")
HOSTNAME = "kubernetes.io/hostname"
needs_a_switch = pytest.mark.skipif(not SWITCH, reason="this cluster cannot cut a node's power")


@pytest.fixture(scope="module")
def nodes():
    """The first node stays up, and the others are the ones to lose."""
    names = kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}").stdout.split()
    if len(names) < 3:
        pytest.skip("this needs three nodes")
    return sorted(names)


@pytest.fixture(params=["plain", "topology"])
def queue(request, cluster):
    """The name of a LocalQueue whose flavor has a topology, or has none."""
    if request.param == "plain":
        yield "main"
        return
    name = f"{cluster.name}-placed"
    quota = b.resource_group(**{name: {"cpu": "1", "memory": "4Gi"}})
    flavor = b.flavor(name, topologyName=name, nodeLabels={"kubernetes.io/os": "linux"})
    objects = [
        b.make(KUEUE, "Topology", name, spec={"levels": [{"nodeLabel": HOSTNAME}]}),
        flavor | {"apiVersion": KUEUE},
        b.cluster_queue(name, groups=[quota], api=KUEUE, namespaceSelector={}),
        b.local_queue("placed", cluster.lab, name, api=KUEUE),
    ]
    for obj in objects:
        kubectl("create", "-f", "-", stdin=json.dumps(obj))
    yield "placed"
    cluster.delete_jobs()
    for obj in reversed(objects):
        kubectl("delete", "-f", "-", stdin=json.dumps(obj))


def only_on(pod, names):
    wanted = {"key": HOSTNAME, "operator": "In", "values": names}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [wanted]}]}
    pod["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    # Kubernetes would wait five minutes before it evicts a pod from a dead node.
    pod["tolerations"] = [
        {
            "key": f"node.kubernetes.io/{key}",
            "effect": "NoExecute",
            "operator": "Exists",
            "tolerationSeconds": 20,
        }
        for key in ("unreachable", "not-ready")
    ]
    pod["terminationGracePeriodSeconds"] = 2
    # On a busy machine, KubeRay's own probe would kill a healthy Ray.
    pod["containers"][0]["livenessProbe"] = {"exec": {"command": ["true"]}, "timeoutSeconds": 60}


def running_job(cluster, queue, head_on, worker_on=None):
    job = ray_job("train", cluster.lab, "sleep 9999", queue=queue)
    spec = b.cluster_spec(job.manifest)
    head = spec["headGroupSpec"]
    spec["workerGroupSpecs"] = []
    if worker_on:
        worker = b.group(template=json.loads(json.dumps(head["template"])))
        worker["rayStartParams"] = {"object-store-memory": "100000000"}
        only_on(worker["template"]["spec"], worker_on)
        spec["workerGroupSpecs"] = [worker]
    only_on(head["template"]["spec"], head_on)
    job.apply()
    job.until(jobStatus="RUNNING")
    return job


def workers_of(job):
    selector = "ray.io/node-type=worker"
    found = kubectl("get", "pods", "-n", job.namespace, "-l", selector, "-o", "json").stdout
    return [pod["spec"].get("nodeName") for pod in json.loads(found)["items"]]


def why_once(job, holds, seconds):
    try:
        return wait_for(lambda: holds(said := job.why()) and said, seconds=seconds)
    finally:
        plugin("why", job.name, "-n", job.namespace)


@contextmanager
def switched_off(node):
    switch = Path(SWITCH.format(node=node))
    switch.touch()
    try:
        yield
    finally:
        switch.unlink()
        kubectl("taint", "nodes", node, "node.kubernetes.io/out-of-service-", check=False)
        kubectl("wait", "--for=condition=Ready", f"node/{node}", "--timeout=180s")


def test_a_drain_does_what_was_foretold(cluster, nodes, queue):
    job = running_job(cluster, queue, nodes[:1], nodes[1:])
    [node] = workers_of(job)
    listed = json.loads(plugin("nodes", node, "-o", "json").stdout)["items"][0]["work"]
    assert ("RayJob", "train") in [(each["kind"], each["name"]) for each in listed]
    [foretold] = json.loads(plugin("simulate", "--drain", node, "-o", "json").stdout)["items"]
    plugin("simulate", "--drain", node)
    assert foretold["elsewhere"] == "yes"
    try:
        kubectl("drain", node, "--delete-emptydir-data", "--force", "--pod-selector=ray.io/cluster")
        wait_for(lambda: set(workers_of(job)) == set(nodes[1:]) - {node}, seconds=60)
        said = why_once(job, lambda said: said["workers"]["ready"] and not said["cause"], 180)
        assert (f"node {node} was drained" in said["message"], said["evictions"]) == (True, 0)
    finally:
        kubectl("uncordon", node)


def test_a_drain_with_nowhere_to_go(cluster, nodes, queue):
    job = running_job(cluster, queue, nodes[:1], nodes[1:2])
    [foretold] = json.loads(plugin("simulate", "--drain", nodes[1], "-o", "json").stdout)["items"]
    assert foretold["elsewhere"] == ("no-room" if queue == "main" else "requeued")
    try:
        kubectl(
            "drain", nodes[1], "--delete-emptydir-data", "--force", "--pod-selector=ray.io/cluster"
        )
        expected = foretold["after"], foretold["cause"] or "TopologyUnavailable"
        why_once(job, lambda said: (said["state"], said["cause"]) == expected, 120)
    finally:
        kubectl("uncordon", nodes[1])


@needs_a_switch
def test_the_loss_of_a_workers_node(cluster, nodes, queue):
    job = running_job(cluster, queue, nodes[:1], nodes[1:])
    [node] = workers_of(job)
    with switched_off(node):
        said = why_once(job, lambda said: said["verdict"] == "ask-admin", 240)
        assert (said["cause"], node in said["message"]) == ("NodeLost", True)
        assert f"Node {node} has not been ready" in plugin("doctor").stdout
        kubectl(*said["next"].split()[1:])
        wait_for(lambda: set(workers_of(job)) == set(nodes[1:]) - {node}, seconds=180)
        why_once(job, lambda said: said["workers"]["ready"] and not said["cause"], 180)


@needs_a_switch
@pytest.mark.parametrize("queue", ["topology"], indirect=True)
def test_kueue_queues_placed_work_again_when_its_heads_node_is_lost(cluster, nodes, queue):
    job = running_job(cluster, queue, nodes[1:2])
    with switched_off(nodes[1]):
        why_once(job, lambda said: said["cause"] == "NodeLost", 180)
        said = why_once(job, lambda said: said["state"] == "Queued", 180)
        assert (said["cause"], said["verdict"]) == ("TopologyUnavailable", "ask-admin")
        assert nodes[1] in said["message"]
    job.until(jobStatus="RUNNING")


@needs_a_switch
@pytest.mark.parametrize("queue", ["plain"], indirect=True)
def test_the_loss_of_a_heads_node(cluster, nodes, queue):
    job = running_job(cluster, queue, nodes[1:2])
    with switched_off(nodes[1]):
        why_once(job, lambda said: said["cause"] == "NodeLost", 180)
        said = why_once(job, lambda said: said["state"] == "Failed", 600)
        assert (said["cause"], said["verdict"]) == ("NodeLost", "submit-again")
        assert nodes[1] in said["message"]
        assert job.status()["cause"] == "NodeLost"
        assert job.wait("finished").returncode == 1
