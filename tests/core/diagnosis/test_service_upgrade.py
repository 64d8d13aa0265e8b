"""A change to a queued RayService's pods: the warning before it, and the state after it."""

import copy

import pytest

from raykueue.rules import engine
from raykueue.rules.facts import Facts
from raykueue.rules.review import Review, RuleSettings
from raykueue.rules.settings import DEFAULT_MODES
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.states import state_of


def manifest(**spec):
    group = b.group(replicas=2, template=s.gpu_pod())
    return b.ray("RayService", "model", "a", "main", b.pod_template({}), [group], **spec)


def serving(**spec):
    """The service first, and then all else in the cluster."""
    service = b.with_metadata(manifest(**spec), uid="model")
    service["status"] = {"conditions": [b.condition("Ready")]}
    _, workload = s.running("model", "a", 2)
    queues = b.flavor("a100"), b.kueue_config(), *s.team("a", 8)
    return [service, b.owned_by(workload, service), *queues]


def new_image(service):
    b.head_pod(service)["containers"][0]["image"] = "team/model:2"


def new_config(service):
    service["spec"]["serveConfigV2"] = "applications: []"


STRATEGIES = pytest.mark.parametrize("spec", [{}, {"upgradeStrategy": {"type": "None"}}])
EDITS = pytest.mark.parametrize(("edit", "gets_stuck"), [(new_image, True), (new_config, False)])


@STRATEGIES
@EDITS
def test_check_and_simulate_foretell_it(plugin, saved, spec, edit, gets_stuck):
    edit(edited := manifest(**spec))
    flags = "-f", saved(edited), "--snapshot", saved(*serving(**spec), whole=True)
    [checked] = plugin("check", *flags, "-o", "json").items
    expected = ("never", "UpgradeStuck") if gets_stuck else ("now", None)
    assert (checked["fit"], checked["cause"]) == expected
    [simulated] = plugin("simulate", *flags, "-o", "json").items
    expected = ("Suspended", "UpgradeStuck") if gets_stuck else ("Admitted", None)
    assert (simulated["after"], simulated["cause"]) == expected


@STRATEGIES
@EDITS
def test_the_webhook_warns_and_lets_it_through(spec, edit, gets_stuck):
    objects = serving(**spec)
    edit(edited := copy.deepcopy(objects[0]))
    facts, settings = Facts(state_of(objects)), RuleSettings(DEFAULT_MODES)
    outcome = engine.admit(Review("RayService", "a", edited, objects[0], facts, settings))
    found = [(finding.severity, finding.topic) for finding in outcome.findings]
    assert found == [("warning", "upgrade")] * gets_stuck


def test_why_names_it_when_the_cluster_is_never_suspended(plugin, saved):
    service, _, *rest = serving(suspend=True, upgradeStrategy={"type": "None"})
    service["status"]["activeServiceStatus"] = {"rayClusterName": "model-old"}
    cluster = b.with_metadata(b.owned_by(s.cluster("model-old", "a", 2), service), uid="old")
    cluster["status"] = {"state": "ready"}
    pod = b.ray_pod(cluster, "model-old-0", requests={b.GPU: "1"})
    flags = "-n", "a", "--snapshot", saved(service, cluster, pod, *rest, whole=True), "-o", "json"
    said = plugin("why", "rayservice/model", *flags).data
    assert (said["cause"], bool(said["outsideQuota"])) == ("UpgradeStuck", True)
