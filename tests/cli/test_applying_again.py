"""`check` and `simulate` of work that is in the cluster already."""

import copy
import json

import pytest
import yaml

from raykueue.k8s.applying import applied_over
from raykueue.kueue.pod_set_edits import Difference
from raykueue.rules.review import Review
from raykueue.rules.work import kuberay_spec
from raykueue.state.updates import difference_made
from tests.support import builders as b
from tests.support.sandbox.chart import ROOT
from tests.support.states import state_of

CASES = ROOT / "tests/cases"
ELASTIC = {"kueue.x-k8s.io/elastic-job": "true"}


@pytest.fixture
def cluster():
    return yaml.safe_load((CASES / "reapply-rayjob.yaml").read_text())


@pytest.fixture
def live(cluster):
    return cluster["items"][3]


@pytest.fixture
def manifest():
    return yaml.safe_load((CASES / "reapply-rayjob.manifest.yaml").read_text())


@pytest.fixture
def applied(plugin, saved, tmp_path, cluster):
    def call(manifest):
        (path := tmp_path / "cluster.json").write_text(json.dumps(cluster))
        flags = "-f", saved(manifest), "--snapshot", path, "-o", "json"
        [item] = plugin("check", *flags).items
        return item, [event["type"] for event in plugin("simulate", *flags).data["events"]]

    return call


def test_the_same_job_is_left_alone(applied, manifest):
    item, events = applied(manifest)
    assert (item["fit"], item["findings"], events) == ("now", [], [])


def test_it_keeps_the_queue_that_the_webhook_gave_it(applied, manifest):
    del manifest["metadata"]["labels"]
    item, events = applied(manifest)
    assert (item["localQueue"], item["findings"], item["defaults"], events) == ("main", [], [], [])


def test_an_autoscaled_job_is_left_alone_at_any_size(applied, cluster, live, manifest):
    for job in (live, manifest):
        job["metadata"]["annotations"] = ELASTIC
        b.cluster_spec(job)["enableInTreeAutoscaling"] = True
    cluster["items"][4]["spec"]["podSets"][1]["count"] = 3
    assert applied(manifest)[1] == []


def test_a_new_image_restarts_even_an_elastic_job(applied, live, manifest):
    for job in (live, manifest):
        job["metadata"]["annotations"] = ELASTIC
    b.head_pod(manifest)["containers"][0]["image"] = "newer"
    assert applied(manifest)[1] == ["Evicted", "Admitted"]


@pytest.mark.parametrize(
    "key",
    [
        "kueue.x-k8s.io/queue-name",
        "kueue.x-k8s.io/max-exec-time-seconds",
        "kueue.x-k8s.io/priority-class",
    ],
)
def test_what_kueue_lets_nobody_change_in_running_work(applied, manifest, key):
    manifest["metadata"]["labels"][key] = "600"
    item, events = applied(manifest)
    refused = [finding["path"] for finding in item["findings"] if finding["rule"] == "kueue"]
    assert (refused, events) == ([f"metadata.labels[{key}]"], [])


def test_a_snapshot_says_what_it_could_not_compare(applied, manifest):
    b.head_pod(manifest)["containers"][0]["env"] = [{"name": "SEED", "value": "2"}]
    item, events = applied(manifest)
    assert ("such as env" in item["findings"][0]["message"], events) == (True, [])


@pytest.mark.parametrize(
    ("stored", "written", "difference"),
    [
        ({}, {"env": [{"name": "SEED", "value": "2"}]}, Difference.PODS),
        ({"args": ["a"]}, {}, Difference.PODS),
        ({}, {"securityContext": {"runAsUser": 0}}, Difference.PODS),
        (
            {"ports": [{"containerPort": 1, "protocol": "TCP"}]},
            {"ports": [{"containerPort": 1}]},
            Difference.NONE,
        ),
        ({}, {"env": [], "tty": False}, Difference.NONE),
        ({}, {"resources": {"requests": {"cpu": "1000m"}}}, Difference.NONE),
    ],
)
def test_kueue_compares_whole_containers(cluster, live, manifest, stored, written, difference):
    b.head_pod(live)["containers"][0] |= stored
    b.head_pod(manifest)["containers"][0] |= written
    b.head_pod(manifest)["nodeSelector"] = {"not": "compared"}
    state = state_of(cluster["items"])
    assert difference_made(state, manifest, state.workloads[0]) == difference


@pytest.mark.parametrize(("ending", "word"), [("Complete", "succeeded"), ("Failed", "failed")])
def test_a_job_that_has_ended_does_not_run_again(applied, cluster, live, manifest, ending, word):
    live["status"] = {"jobDeploymentStatus": ending, "endTime": "2026-12-25T08:00:00Z"}
    del cluster["items"][4]
    item, events = applied(manifest)
    assert (item["fit"], item["cause"], events) == ("never", "AlreadyEnded", [])
    assert f"It {word} at 2026-12-25T08:00:00Z" in item["message"]
    assert [finding["severity"] for finding in item["findings"]] == ["warning"]


@pytest.mark.parametrize(
    ("part", "change", "warns"),
    [
        ("spec", {"entrypoint": "true"}, True),
        ("spec", {}, True),
        ("metadata", {"finalizers": []}, False),
    ],
)
def test_the_webhook_warns_whoever_applies_it(live, part, change, warns):
    live["status"] = {"jobDeploymentStatus": "Complete"}
    live["metadata"]["finalizers"] = ["ray.io/rayjob-finalizer"]
    new = copy.deepcopy(live)
    new[part] |= change
    findings = list(kuberay_spec.validate(Review("RayJob", "lab", new, live, None, None)))
    assert ["does not run it again" in finding.message for finding in findings] == [True] * warns


def test_an_apply_removes_only_what_the_last_one_set():
    live = {"spec": {"mine": 1, "theirs": 2, "nulled": 3, "list": [{"a": 1}]}}
    written = {"spec": {"nulled": None, "list": [{"b": 1}]}}
    merged = applied_over(live, written, {"spec": {"mine": 1}})
    assert merged == {"spec": {"theirs": 2, "list": [{"b": 1}]}}
