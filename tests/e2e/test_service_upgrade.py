"""Which changes a queued RayService survives, beside what `check` and the webhook say of them."""

import copy
import json

import pytest

from tests.e2e.cluster import Job, kubectl, ray_work
from tests.support import builders as b
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(1200)
MODEL = """
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
class Model:
    def __call__(self, request):
        return "hello"

app = Model.bind()
"""
CONFIG = "applications:\n  - {name: model, import_path: 'model:app', route_prefix: /}\n"


@pytest.fixture
def service(cluster):
    code = b.make("v1", "ConfigMap", "code", cluster.lab, data={"model.py": MODEL})
    kubectl("apply", "-f", "-", stdin=json.dumps(code))
    work = ray_work("RayService", "blue", cluster.lab, serveConfigV2=CONFIG)
    pod = b.head_pod(work.manifest)
    pod["volumes"] = [{"name": "code", "configMap": {"name": "code"}}]
    pod["containers"][0] |= {
        "env": [{"name": "PYTHONPATH", "value": "/code"}],
        "volumeMounts": [{"name": "code", "mountPath": "/code"}],
    }
    work.apply()
    assert work.wait("running").returncode == 0
    return work


def with_another_variable(service, name):
    manifest = b.with_metadata(copy.deepcopy(service.manifest), name=name)
    b.head_pod(manifest)["containers"][0]["env"].append({"name": "VERSION", "value": "2"})
    return Job(manifest)


def test_a_new_name_upgrades_it_and_a_changed_pod_does_not(service):
    service.manifest["spec"]["serveConfigV2"] += "# The same cluster takes this.\n"
    assert service.check()["fit"] == "now"
    assert "Workload" not in service.apply().stderr

    green = with_another_variable(service, "green")
    green.apply()
    assert green.wait("running").returncode == 0
    assert green.standing() == service.standing() == ("Admitted", None, None)
    kubectl("delete", "-f", "-", stdin=json.dumps(green.manifest))

    edited = with_another_variable(service, service.name)
    assert (edited.check()["fit"], edited.check()["cause"]) == ("never", "UpgradeStuck")
    assert "under another name" in edited.apply().stderr
    wait_for(lambda: service.status()["cause"] == "UpgradeStuck", seconds=60)
    assert service.status()["outsideQuota"]
