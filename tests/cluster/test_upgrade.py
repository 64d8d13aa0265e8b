"""`helm upgrade` from the released chart, and on AKS."""

import json
import re
import shutil

import pytest

from raykueue.k8s import installation, resources
from raykueue.rules.settings import DEFAULT_MODES, parse_modes
from tests.support import builders as b
from tests.support.sandbox import chart, released
from tests.support.sandbox.deployment import Deployment, steady_writes
from tests.support.sandbox.forwarder import Forwarder

pytestmark = pytest.mark.skipif(not released.is_in_history(), reason="this clone has no history")


@pytest.fixture
def helm(own_plane, tmp_path):
    released.unpack(tmp_path)
    shutil.copytree(chart.CHART, tmp_path / "new")
    own_plane.apply(b.namespace("team"), b.local_queue(default="true"))

    def call(verb, folder, *flags, **options):
        where = f"--namespace={installation.NAMESPACE}", "--create-namespace"
        return own_plane.run("helm", verb, "raykueue", tmp_path / folder, *where, *flags, **options)

    yield call
    own_plane.run("helm", "uninstall", "raykueue", f"--namespace={installation.NAMESPACE}")


def test_from_the_release_under_a_stream_of_writes(own_plane, helm, tmp_path):
    with Forwarder() as service:
        # No Service leads anywhere here, so both charts are given the forwarder's address.
        for path in tmp_path.glob("**/_helpers.tpl"):
            url = f"  url: https://127.0.0.1:{service.port}"
            path.write_text(re.sub("(?s)  service:.*?path: ", url, path.read_text()))
        helm("install", "manifests/chart")
        deployment = Deployment(own_plane, service)
        deployment.scale_up(2, released.command(tmp_path, "raykueue_webhook"))
        deployment.wait_until_called()
        before = deployment.secret()
        with steady_writes(own_plane):
            monitor = "--set=monitor.enabled=true,monitor.history.storageClass=disk"
            helm("upgrade", "new", "--reuse-values", monitor)
            for _ in range(2):
                deployment.scale_up()
                deployment.stop_oldest()
        # The monitor's key pair is added beside them.
        assert before.items() <= deployment.secret().items()
        late = own_plane.api.get(resources.MUTATING_WEBHOOKS, None, installation.LATE_CONFIGURATION)
        assert all(hook["clientConfig"]["caBundle"] for hook in late["webhooks"])
        assert deployment.serves_other_than(b"")
        deployment.installation.start_monitor().ready().process.kill()
        for replica in deployment.replicas:
            replica.process.kill()


def test_an_installation_keeps_its_modes_and_enforces_one_rule_at_a_time(own_plane, helm, tmp_path):
    def enforced():
        where = installation.NAMESPACE, installation.SETTINGS_CONFIG_MAP
        text = own_plane.api.get(resources.CONFIG_MAPS, *where)["data"]["RAYKUEUE_MODE"]
        modes = DEFAULT_MODES | parse_modes([text])
        return {rule for rule, mode in modes.items() if mode == "enforce"}

    released.unpack(latest := tmp_path / "latest", released.LATEST)
    helm("install", "latest/manifests/chart", "-f", latest / "manifests/warn-values.yaml")
    helm("upgrade", "new", "--reuse-values", "--set=modes.default-queue=enforce")
    assert enforced() == {"default-queue"}
    helm("upgrade", "new", "--reuse-values", "--set=modes.time-limit=enforce")
    assert enforced() == {"default-queue", "time-limit"}
    helm("upgrade", "new", "--reset-values")
    assert enforced() == DEFAULT_MODES.keys() - {"dashboard-auth"}


def enforce(plane):
    """What AKS's admissions enforcer does, by Azure/AKS#4002 and the AKS FAQ."""
    kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
    term = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
    for obj in json.loads(plane.kubectl("get", kinds, "-o", "json").stdout)["items"]:
        if obj["metadata"]["annotations"].get("admissions.enforcer/disabled") != "true":
            for hook in obj["webhooks"]:
                hook["namespaceSelector"]["matchExpressions"].append(term)
            plane.kubectl("replace", "--field-manager=admissionsenforcer", objects=[obj])


def test_on_aks_only_the_upgrade_from_the_release_needs_force(own_plane, helm):
    helm("install", "manifests/chart")
    enforce(own_plane)
    assert 'conflict with "admissionsenforcer"' in helm("upgrade", "new", check=False).stderr
    assert "--force-conflicts" in (chart.ROOT / "docs/install.md").read_text()
    helm("upgrade", "new", "--force-conflicts")
    enforce(own_plane)
    helm("upgrade", "new", "--set=namespaceSelector.matchLabels.ray=yes")


def test_on_aks_a_new_installation_needs_none(own_plane, helm):
    helm("install", "new")
    enforce(own_plane)
    assert "deployed" in helm("upgrade", "new").stdout
