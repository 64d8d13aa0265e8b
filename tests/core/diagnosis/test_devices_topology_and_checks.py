"""Answers on clusters with DRA, topology, admission checks, MultiKueue and other releases."""

import pytest

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.cases import CASES, find, load
from tests.support.random_features import claim_template

FOLDER = CASES / "every-kueue"
NO_QUOTA = (
    "couldn't assign flavors to pod set workers: insufficient unused quota for nvidia.com/gpu in "
    "flavor a100, 1 more needed"
)
KUEUE = b.kueue_deployment("kueue:v0.19.2")


def case(name):
    return load(FOLDER / name)


def tried(message):
    return {"conditions": [b.condition("QuotaReserved", "False", "Pending", message)]}


@pytest.mark.parametrize(
    ("name", "work", "cause", "verdict", "words"),
    [
        ("dra-waits-for-quota.yaml", "demo", "WaitingForQuota", "wait", "8 example.com/gpu"),
        ("dra-ext.json", "b", "WaitingForQuota", "wait", "2 whole-gpus"),
        ("dra-class-unmapped.yaml", "demo", "DeviceClassUnmapped", "ask-admin", "gpu.example.com"),
        ("zero-waiting.json", "b", "ResourceNotCovered", "change-job", "nvidia.com/gpu"),
        ("retention.json", "a", "Deactivated", "ask-admin", "the job with it, at 2026-12-25T17:10"),
        ("multikueue-no-taker.yaml", "demo", "AdmissionCheckPending", "ask-admin", "east, west"),
        ("kuberay14.json", "j", "ValidationFailed", "change-job", "RuntimeEnvYAML"),
        ("kuberay14.json", "j", "ValidationFailed", "change-job", "again at 2026-12-25T17:15"),
        ("kuberay11.json", "b", "PodCreationRefused", "ask-admin", "exceeded quota"),
    ],
)
def test_each_case_has_its_cause(why, name, work, cause, verdict, words):
    answer = why(case(name), f"lab/{work}")
    assert (answer["cause"], answer["verdict"]) == (cause, verdict)
    assert words in answer["message"]


@pytest.mark.parametrize(
    ("name", "fit", "victims"),
    [
        ("dra-ext", "wait", []),
        ("tas-replace", "now", ["a"]),
        ("tas-credits", "now", []),
        ("afs", "now", ["light-job"]),
    ],
)
def test_each_manifest_fits_as_it_would_in_kueue(on, name, fit, victims):
    manifest = FOLDER / f"{name}.manifest.yaml"
    [answer] = on(case(f"{name}.json"), "check", "-f", manifest, "-o", "json").items
    assert (answer["fit"], s.names(answer["preempts"])) == (fit, victims)


def test_no_never_rests_on_a_device_class_that_is_hidden(on):
    snapshot = case("dra-ext.json")
    snapshot["items"] = [obj for obj in snapshot["items"] if obj["kind"] != "Workload"]
    ran = on(snapshot, "check", "-f", FOLDER / "dra-ext.manifest.yaml", "-o", "json")
    assert (ran.status, ran.items[0]["fit"]) == (0, None)


@pytest.mark.parametrize(
    ("template", "fit", "charged"),
    [
        (claim_template("gpus", "a", 2), "now", "4"),
        (claim_template("gpus", "a", 3), "never", "6"),
        (claim_template("gpus", "a", 1, "unmapped"), "never", None),
        (claim_template("other", "a", 1), "never", None),
    ],
)
def test_claims_are_charged_through_the_mappings(plugin, saved, template, fit, charged):
    mappings = {"deviceClassMappings": [{"name": b.GPU, "deviceClassNames": ["claimed"]}]}
    pod = b.pod_template({}, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpus"}])
    job = b.ray(namespace="a", queue="main", head=b.pod_template({}), groups=[b.group("w", 2, pod)])
    snapshot = saved(*s.basics(resources=mappings), *s.team("a", 4), template, whole=True)
    [answer] = plugin("check", "-f", saved(job), "--snapshot", snapshot, "-o", "json").items
    assert (answer["fit"], answer["podSets"][1]["usage"].get(b.GPU)) == (fit, charged)


@pytest.mark.parametrize(
    ("name", "severity", "words"),
    [
        ("multikueue-autoscaler", "error", "MultiKueue does not support Ray's autoscaler"),
        ("provisioning-skips-resource", "warning", "asks for no node for pod set w"),
        ("scale-from-zero-wrong-flavor", "warning", "the group can never grow"),
    ],
)
def test_check_knows_the_pitfalls(plugin, name, severity, words):
    *_, answer = plugin("check", "--offline", "-f", FOLDER / f"{name}.yaml", "-o", "json").items
    found = [finding for finding in answer["findings"] if words in finding["message"]]
    assert [finding["severity"] for finding in found] == [severity]


def test_a_time_limit_starts_at_admission(on, why):
    assert why(case("provreq.json"), "lab/b")["expectedStart"] is None
    assert "awaits an admission check" in on(case("provreq.json"), "why", "b", "-n", "lab").out


@pytest.mark.parametrize(("attempt", "is_last"), [(1, False), (4, True)])
def test_it_follows_the_provisioning_request(why, attempt, is_last):
    snapshot = case("provreq.json")
    parameters = {"kind": "ProvisioningRequestConfig", "name": "dws"}
    find(snapshot, "AdmissionCheck")["spec"]["parameters"] = parameters
    status = {"conditions": [b.condition("Provisioned", "False", "Stockout", "no A100s")]}
    name = f"wl-a-dws-{attempt}"
    request = b.make("autoscaling.x-k8s.io/v1", "ProvisioningRequest", name, "lab", status=status)
    snapshot["items"] += [
        b.owned_by(request, find(snapshot, "Workload", "wl-a")),
        b.make(b.KUEUE, "ProvisioningRequestConfig", "dws", spec={}),
    ]
    message = why(snapshot, "lab/a")["message"]
    assert f"attempt {attempt} of 4, and is not Provisioned (Stockout): no A100s." in message
    assert ("Kueue deactivates" in message) == is_last


def test_it_names_the_clusters_that_are_not_connected(why):
    snapshot = case("multikueue-no-taker.yaml")
    up, down = b.condition("Active"), b.condition("Active", "False", "BadKubeConfig")
    snapshot["items"] += [
        b.make(b.KUEUE, "MultiKueueConfig", "fleet", spec={"clusters": ["east", "west"]}),
        b.make(b.KUEUE, "MultiKueueCluster", "east", status={"conditions": [up]}),
        b.make(b.KUEUE, "MultiKueueCluster", "west", status={"conditions": [down]}),
    ]
    assert "not connected to cluster west (BadKubeConfig)." in why(snapshot)["message"]


def test_a_parent_and_its_variant_are_charged_once(on):
    [queue] = on(case("concurrent.json"), "cohorts", "--resource", "gpu", "-o", "json").items
    assert [quota["used"] for quota in queue["resources"]] == ["4"]


def test_old_kuberay_has_its_workers_counted(why):
    assert why(case("kuberay11.json"), "lab/a")["workers"] == {"ready": 3, "desired": 3}


def test_pods_that_have_ended_give_their_quota_back(plugin, saved):
    job, workload = s.running("half-done", "a", 4)
    workload["status"]["reclaimablePods"] = [{"name": "workers", "count": 3}]
    snapshot = saved(*s.basics(), *s.team("a", 4), job, workload, whole=True)
    *_, queue = plugin("cohorts", "--snapshot", snapshot, "-o", "json").items
    assert [quota["used"] for quota in queue["resources"]] == ["1"]


def test_kueues_current_word_overrules_the_model(plugin, saved):
    work = s.waiting("fits", "a", 2, status=tried(NO_QUOTA))
    snapshot = "--snapshot", saved(KUEUE, *s.basics(), *s.team("a", 4), *work, whole=True)
    answer = plugin("why", "fits", "-n", "a", *snapshot, "-o", "json").data
    assert answer["cause"] == "WaitingForQuota"
    assert "model differs" in answer["message"]
    assert "raykueue snapshot" in answer["message"]
    [found] = (
        row for row in plugin("doctor", *snapshot, "-o", "json").items if row["check"] == "model"
    )
    assert found["severity"] == "warning"
    assert "a/fits has WaitingForQuota, not a start" in found["message"]


@pytest.mark.parametrize(("seen", "cause"), [([KUEUE], "AwaitingKueue"), ([], "KueueNotRunning")])
def test_kueue_is_blamed_only_with_evidence(plugin, saved, seen, cause):
    snapshot = saved(*seen, *s.basics(), *s.team("a", 4), *s.waiting("fits", "a", 2), whole=True)
    assert (
        plugin("why", "fits", "-n", "a", "--snapshot", snapshot, "-o", "json").data["cause"]
        == cause
    )


@pytest.mark.parametrize(
    ("image", "args", "words"),
    [
        ("kueue:v0.12.3", [], "This is approximate"),
        ("kueue@sha256:" + "0" * 64, [], "so v0.19.2 is assumed"),
        ("kueue:v0.19.2", ["--feature-gates=PriorityBoost=true"], "PriorityBoost is set"),
    ],
)
def test_what_was_assumed_travels_with_the_answer(plugin, saved, image, args, words):
    work = *s.running("first", "a", 4), *s.waiting("next", "a", 2)
    objects = b.kueue_deployment(image, args=args), *s.basics(), *s.team("a", 4), *work
    where = "-n", "a", "--snapshot", saved(*objects, whole=True)
    for command in (
        ["status"],
        ["queued"],
        ["why", "next"],
        ["cohorts", "-f", saved(s.queue("a", 8))],
    ):
        ran = plugin(*command, *where)
        assert words in " ".join(f"{ran.out} {ran.err}".split()), command
    [row] = plugin("queued", *where, "-o", "json").items
    assert any(words in assumption for assumption in row["assumptions"])
