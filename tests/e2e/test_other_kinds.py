"""Work of other kinds waits, starts, is preempted and fails beside Ray."""

import json

import pytest

from tests.e2e.cluster import RAY_IMAGE, kubectl, plugin, ray_work
from tests.support import other_kinds as k
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(900)
KINDS = {
    "Job": lambda *given: k.job(*given, backoffLimit=0),
    "PodGroup": k.pod_group,
    "Deployment": k.deployment,
    "StatefulSet": k.stateful_set,
}
# Its state, cause, verdict and ready pods. A Deployment loses only the replica that borrows.
PREEMPTED = {
    "Job": ("Queued", "WaitingForQuota", "wait", 0),
    "PodGroup": ("Queued", "PodGroupIncomplete", "change-job", 0),
    "Deployment": ("Admitted", "WaitingForQuota", "wait", 1),
    "StatefulSet": ("Queued", "WaitingForQuota", "wait", 0),
}
FAILED = {
    "Job": ("Failed", "JobFailed"),
    "PodGroup": ("Admitted", "PodGroupIncomplete"),
    "Deployment": ("Admitted", "PodCrashing"),
    "StatefulSet": ("Admitted", "PodCrashing"),
}


class Other:
    def __init__(self, kind, name, namespace, script, cpu):
        container = {
            "name": "main",
            "image": RAY_IMAGE,
            "command": ["sh", "-c", script],
            "resources": {"requests": {"cpu": cpu, "memory": "16Mi"}},
        }
        template = {"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}
        items = KINDS[kind](name, namespace, template, 2)
        self.target = f"{kind.lower()}/{name}", "-n", namespace
        kubectl(
            "apply",
            "-f",
            "-",
            stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}),
        )

    def why_once(self, holds):
        """Return the answer of `why` once it holds, and show it as its user would see it."""

        def answer():
            said = json.loads(plugin("why", *self.target, "-o", "json").stdout or "null")
            return said and holds(said) and said

        try:
            return wait_for(answer, seconds=90)
        finally:
            plugin("why", *self.target)


def delete(ray):
    kubectl("delete", "--wait=false", "-f", "-", stdin=json.dumps(ray.manifest))


@pytest.mark.parametrize("kind", KINDS)
def test_it_waits_starts_and_is_preempted(cluster, kind):
    holder = ray_work("RayCluster", "holder", cluster.lab, cpu="900m")
    holder.apply()
    holder.wait("admitted")
    work = Other(kind, "work", cluster.lab, "echo hello; exec sleep 9999", "450m")
    said = work.why_once(lambda said: said["position"] == 1)
    assert (said["kind"], said["state"], said["cause"]) == (kind, "Queued", "WaitingForQuota")
    assert [(each["kind"], each["name"]) for each in said["holders"]] == [("RayCluster", "holder")]
    listed = plugin("queued", "-n", cluster.lab, "--all-kinds", "-o", "json").stdout
    assert [(row["kind"], row["name"]) for row in json.loads(listed)["items"]] == [(kind, "work")]
    assert "add --all-kinds" in plugin("queued", "-n", cluster.lab).stderr

    delete(holder)
    assert plugin("wait", *work.target, "--for", "running", "--timeout", "120s").returncode == 0
    said = work.why_once(lambda said: said["workers"] == {"ready": 2, "desired": 2})
    assert (said["state"], said["cause"], said["requests"]["cpu"]) == ("Admitted", None, "900m")
    assert plugin("logs", *work.target).stdout == "hello\n"

    rival = ray_work("RayCluster", "rival", cluster.prod, cpu="300m")
    rival.apply()
    rival.wait("admitted")
    work.why_once(
        lambda said: (
            (said["state"], said["cause"], said["verdict"], said["workers"]["ready"])
            == PREEMPTED[kind]
        )
    )
    plugin("status", "-n", cluster.lab, "--all-kinds")


@pytest.mark.parametrize("kind", KINDS)
def test_it_fails(cluster, kind):
    work = Other(kind, "broken", cluster.lab, "echo no data; exit 3", "10m")
    said = work.why_once(lambda said: (said["state"], said["cause"]) == FAILED[kind])
    assert said["verdict"] == "change-job"
    assert "exited with code 3" in said["message"]
    assert wait_for(lambda: plugin("logs", *work.target).stdout == "no data\n")
