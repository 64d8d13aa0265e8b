"""`check` as a gate: set-ups that are valid and wrong, wrapped work, releases, and CI."""

import json
import shlex

import pytest
import yaml

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox.chart import ROOT

CASES = ROOT / "tests/cases"
SAFE = {"preemption": s.RECLAIM}


@pytest.fixture
def offline(plugin):
    return lambda *arguments: plugin("check", "--offline", "-o", "json", "-f", *arguments)


def messages(ran, severity):
    every = (each for item in ran.items for each in item["findings"])
    return [each["message"] for each in every if each["severity"] == severity]


@pytest.mark.parametrize(
    ("case", "severity", "words", "fit"),
    [
        ("flavor-typo", "error", 'inactive; did you mean "std-flavor"', None),
        ("same-name-twice", "warning", "also defines ClusterQueue pool", None),
        ("placeholder-count", "error", "$WORKERS", None),
        ("min-above-replicas", "warning", "KubeRay starts 8 workers", "now"),
        ("cohort-doubled", "warning", "adds to theirs", None),
        ("token-old-ray", "error", "rayVersion 2.52.0", None),
        ("appwrapper", "error", "101 cpu", "never"),
        ("appwrapper", "warning", "legacy label", "never"),
        ("files/missing-separator", "warning", "are repeated", None),
        ("files/misspelt-field", "error", 'did you mean "workerGroupSpecs"', None),
        ("files/no-break-spaces", "error", "not a plain one", None),
        ("files/numeric-namespace", "error", "2024 is not text", None),
        ("files/label-read-as-number", "error", "is not text", None),
        ("files/wrong-api-version", "error", '"v1" has no RayCluster', None),
    ],
)
def test_cases(offline, case, severity, words, fit):
    ran = offline(CASES / f"{case}.yaml")
    assert any(words in each for each in messages(ran, severity))
    assert next(filter(None, (item["fit"] for item in ran.items)), None) == fit
    assert ran.status == bool(messages(ran, "error"))


def test_five_queues_get_five_errors(offline):
    assert len(messages(offline(CASES / "queues-kueue-refuses.yaml"), "error")) == 5


@pytest.mark.parametrize(
    ("case", "cpu"),
    [
        ("merge-key-last", "2"),
        ("helm-large-number", "8"),
        ("joined-files-with-marks", "8"),
        ("windows-1252-comment", "8"),
    ],
)
def test_files_that_kubectl_takes(offline, case, cpu):
    ran = offline(CASES / "files" / f"{case}.yaml", "--strict")
    assert (ran.status, ran.items[-1]["podSets"][1]["usage"]["cpu"]) == (0, cpu)


CHECKED = {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}
WRONG = {
    'no ResourceFlavor "h100"': [b.cluster_queue(groups=[b.resource_group(h100={b.GPU: 1})])],
    'no ClusterQueue "nowhere"': [b.local_queue(cluster_queue="nowhere")],
    'no AdmissionCheck "budget"': [s.queue("a", 1, **CHECKED)],
    'no Topology "racks"': [b.flavor("t4", topologyName="racks", nodeLabels={"a": "b"})],
    "sum of its children's": [
        b.cohort("org", groups=[b.resource_group(a100={b.GPU: 2})]),
        s.queue("a", 2),
    ],
    "lists and may borrow": [
        b.cohort("org", groups=[b.resource_group(t4={"cpu": 2})]),
        s.queue("a", 2),
    ],
    "which it cannot borrow": [s.queue("a", 0), s.queue("b", 0, 8, **SAFE)],
    "cannot take it back": [s.queue("a", 2), s.queue("b", 2, **SAFE)],
    "outside quota; set replicas": [
        *s.team("team", 8),
        b.ray(queue="main", groups=[b.group(minReplicas=2)]),
    ],
    "keeps 2 GPUs for 3600 seconds": [
        *s.team("team", 8),
        s.cluster("a", "team", 2, kind="RayJob", ttlSecondsAfterFinished=3600),
    ],
}


@pytest.mark.parametrize("words", WRONG)
def test_three_commands_find_the_same_faults(plugin, saved, words):
    given, base = WRONG[words], [b.flavor("a100"), b.flavor("t4"), b.kueue_config()]
    proposed = "-f", saved(*given), "--snapshot", saved(*base, whole=True)
    assert words in plugin("check", *proposed).out
    assert words in plugin("cohorts", *proposed).err
    assert words in plugin(
        "doctor", "-o", "json", "--snapshot", saved(*base, *given, whole=True)
    ).out.replace('\\"', '"')


def test_work_does_not_start_in_a_queue_whose_check_is_missing(plugin, saved):
    snapshot = saved(*s.basics(), *s.team("team", 8, **CHECKED), whole=True)
    [item] = plugin(
        "check", "-f", saved(s.cluster("a", "team", 1)), "--snapshot", snapshot, "-o", "json"
    ).items
    assert (item["fit"], item["cause"]) == ("wait", "ClusterQueueInactive")


@pytest.mark.parametrize(("limit", "fit"), [(1, "never"), (2, None)])
def test_offline_says_never_where_no_cohort_could_help(offline, saved, limit, fit):
    queue = s.queue("team", {"nominalQuota": 1, "borrowingLimit": limit})
    ran = offline(saved(s.cluster("a", "team", 3), b.local_queue(cluster_queue="team"), queue))
    assert ran.items[0]["fit"] == fit


def test_a_cron_jobs_run_inherits_only_its_queue(offline, saved):
    elastic = {"kueue.x-k8s.io/elastic-job": "true"}
    job = s.cluster("a", "team", 1, "absent", kind="RayCronJob", submissionMode="HTTPMode")
    [item, *_] = offline(saved(job, *s.basics(), *s.team("team", 1))).items
    assert (item["localQueue"], item["fit"]) == ("main", "now")
    assert "its runs do not inherit this" in [each["message"] for each in item["findings"]]
    job = b.ray("RayCronJob", annotations=elastic, cluster={"enableInTreeAutoscaling": True})
    assert any("add the annotation" in each for each in messages(offline(saved(job)), "error"))


def test_an_app_wrapper_is_charged_as_kueue_charges_it(offline, saved):
    inner = b.ray("RayJob", groups=[b.group(replicas=2, numOfHosts=4)])
    declared = {"template": b.job(), "podSets": [{"path": "template.spec.template", "replicas": 3}]}
    spec = {"components": [{"template": inner}, declared]}
    wrapper = b.make("workload.codeflare.dev/v1beta2", "AppWrapper", "aw", spec=spec)
    [item] = offline(saved(wrapper)).items
    assert [(each["name"], each["count"]) for each in item["podSets"]] == [
        ("aw-0", 1),
        ("aw-1", 2),
        ("aw-2", 3),
    ]


@pytest.mark.parametrize(
    ("version", "fit", "cause"), [("0.16", "now", None), ("v0.17.0", None, "KindNotManaged")]
)
def test_an_older_kueue_queues_a_ray_service_through_its_cluster(
    plugin, saved, version, fit, cause
):
    service, snapshot = (
        s.cluster("a", "team", 1, kind="RayService"),
        saved(*s.basics(), *s.team("team", 1), whole=True),
    )
    [item] = plugin(
        "check",
        "-f",
        saved(service),
        "--snapshot",
        snapshot,
        "--kueue-version",
        version,
        "-o",
        "json",
    ).items
    assert (item["fit"], item["cause"], bool(item["findings"])) == (fit, cause, bool(cause))


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 0),
        (["--kueue-version=0.17"], 1),
        (["--kueue-version=0.17", "--feature-gates=ElasticJobsViaWorkloadSlices=true"], 0),
        (["--kueue-version=latest"], 2),
        (["--feature-gates=on"], 2),
    ],
)
def test_the_release_and_the_gates_can_be_given(offline, saved, flags, status):
    elastic = b.ray(
        annotations={"kueue.x-k8s.io/elastic-job": "true"}, enableInTreeAutoscaling=True
    )
    assert offline(saved(elastic), *flags).status == status


def test_an_api_version_that_the_release_lacks(offline, saved):
    assert "use kueue.x-k8s.io/v1beta1" in offline(saved(b.flavor()), "--kueue-version=0.14").out


def test_strict_fails_on_a_warning(offline):
    path = CASES / "cohort-doubled.yaml"
    assert (offline(path).status, offline(path, "--strict").status) == (0, 1)


def test_sarif(plugin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "a b#.yaml").write_bytes((CASES / "files/misspelt-field.yaml").read_bytes())
    ran = plugin("check", "--offline", "-f", path, "-o", "sarif")
    [run] = json.loads(ran.out)["runs"]
    [result] = run["results"]
    assert (ran.status, result["level"], result["ruleId"]) == (
        1,
        "error",
        run["tool"]["driver"]["rules"][0]["id"],
    )
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b%23.yaml"},
        "region": {"startLine": 17},
    }


def test_the_starters_pass_the_pre_commit_hook_strictly(plugin):
    hook = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[0]
    files = sorted((ROOT / "manifests/starters").iterdir())
    ran = plugin(*shlex.split(hook["entry"])[1:], "--strict", "-o", "json", *files)
    assert (ran.status, [each["fit"] for each in ran.items if each["fit"]]) == (0, ["now"] * 4)
