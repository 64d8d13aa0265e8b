import codecs
import json

import pytest
import yaml

from raykueue.k8s.quantities import parse_nanos
from tests.support import builders as b
from tests.support.sandbox.store import RECORDINGS

JOB = yaml.safe_dump(
    b.ray("RayJob", groups=[b.group()], head=b.pod_template(labels={"rayNodeType": "head"}))
)


@pytest.fixture
def offline(plugin):
    return lambda *arguments: plugin("check", "--offline", "-o", "json", "-f", *arguments)


def errors(item):
    return [each for each in item["findings"] if each["severity"] == "error"]


def test_fit_is_now_for_exactly_the_probes_that_kueue_admitted(plugin, saved):
    folder = RECORDINGS / "trees-0.19"
    probes = [json.loads(line) for line in (folder / "probes.jsonl").read_text().splitlines()]
    assert len(probes) == 128
    for probe in probes:
        [item] = plugin(
            "check",
            "-f",
            saved(probe["manifest"]),
            "--snapshot",
            folder / "cluster.json",
            "-o",
            "json",
        ).items
        assert (item["fit"] == "now") is probe["admitted"]
        assert bool(errors(item)) is (item["fit"] == "never")
        if probe["admitted"]:
            assert {each["name"]: each["flavors"] for each in item["podSets"]} == probe["flavors"]


def test_kuberays_samples_are_charged_and_refused_as_by_kueue(offline, samples):
    def by_value(pod_sets):
        return [
            (p["name"], p["count"], {k: parse_nanos(v) for k, v in p["usage"].items()})
            for p in pod_sets or ()
        ]

    items = offline(samples / "kuberay-1.7").items
    found = {(item["file"].rpartition("/")[2], item["kind"], item["name"]): item for item in items}
    for expected in json.loads((RECORDINGS / "samples-0.19.json").read_text()):
        item = found[expected["file"], expected["kind"], expected["name"]]
        assert bool(errors(item)) is ("refused" in expected), item
        if "refused" not in expected:
            assert by_value(item["podSets"]) == by_value(expected.get("podSets")), item["file"]


@pytest.mark.parametrize(
    ("obj", "rule", "path"),
    [
        (b.ray(name="x" * 54), "kuberay", "metadata.name"),
        (b.ray("RayJob", name="x" * 48), "kuberay", "metadata.name"),
        (b.ray("RayCronJob", name="x" * 37), "kuberay", "metadata.name"),
        (b.generated(b.ray("RayJob"), "x" * 43), "kuberay", "metadata.generateName"),
        (b.ray(name="1st"), "kuberay", "metadata.name"),
        (b.ray() | {"kind": "Raycluster"}, "input", "kind"),
        (b.cluster_queue() | {"kind": "ClusterQeue"}, "input", "kind"),
        (b.ray(groups=[b.group(replicas=10**400)]), "input", "spec.workerGroupSpecs[0].replicas"),
        (b.ray(version="v2"), "input", "apiVersion"),
        (b.ray(groups=[b.group(replicas="2")]), "input", "spec.workerGroupSpecs[0].replicas"),
        (b.ray(workerGroupSpecs=b.group()), "input", "spec.workerGroupSpecs"),
        (b.ray(head={"spec": {}}), "kuberay", "spec.headGroupSpec.template.spec.containers"),
        (b.ray(groups=[b.group(), b.group()]), "kuberay", "spec.workerGroupSpecs[1].groupName"),
        (
            b.ray(groups=[b.group(minReplicas=3, maxReplicas=2)]),
            "kuberay",
            "spec.workerGroupSpecs[0].minReplicas",
        ),
        (
            b.borrowing_job() | {"spec": b.borrowing_job()["spec"] | {"suspend": True}},
            "kuberay",
            "spec.suspend",
        ),
        (b.ray(groups=[b.group("head")]), "kueue", "spec.workerGroupSpecs[0].groupName"),
        (
            b.ray("RayJob", groups=[b.group(f"g{n}") for n in range(17)]),
            "kueue",
            "spec.rayClusterSpec.workerGroupSpecs",
        ),
        (b.ray("RayJob", clusterSelector={"ray.io/cluster": "x"}), "kueue", "spec.clusterSelector"),
        (
            b.ray("RayCronJob", shutdownAfterJobFinishes=False),
            "kueue",
            "spec.jobTemplate.shutdownAfterJobFinishes",
        ),
        (b.ray(queue="Not_A_Name"), "input", f"metadata.labels[{b.QUEUE}]"),
        (
            b.ray(head=b.pod_template({"memory": "1GB"})),
            "input",
            "spec.headGroupSpec.template.spec.containers[0].resources.requests.memory",
        ),
    ],
)
def test_refusals(offline, saved, obj, rule, path):
    ran = offline(saved(obj))
    assert ran.status == 1
    assert {(each["rule"], each["path"]) for each in errors(ran.items[0])} == {(rule, path)}


@pytest.mark.parametrize("obj", [b.ray("RayCronJob"), b.ray(cluster={"networkPolicy": {}})])
def test_a_feature_gate_is_only_a_warning(offline, saved, obj):
    ran = offline(saved(obj))
    assert ran.status == 0
    assert "feature gate" in ran.items[0]["findings"][0]["message"]


@pytest.mark.parametrize(("cpu", "fit", "status"), [(2, "now", 0), (1, "never", 1)])
def test_queues_in_the_input_count(offline, saved, cpu, fit, status):
    queue = b.cluster_queue(groups=[b.resource_group(standard={"cpu": cpu})])
    ran = offline(saved(b.ray(groups=[b.group()]), b.local_queue(default="true"), queue))
    assert (ran.status, ran.items[0]["localQueue"], ran.items[0]["fit"]) == (status, "main", fit)
    assert ran.items[2]["defaults"][0]["path"] == "spec.fairSharing.weight"


def test_offline_does_not_guess_at_a_cohort_that_it_was_not_given(offline, saved):
    queue = b.cluster_queue("cq", "elsewhere", groups=[b.resource_group(standard={"cpu": 0})])
    ran = offline(saved(b.ray(), b.local_queue(default="true"), queue))
    assert (ran.status, ran.items[0]["fit"]) == (0, None)


def test_missing_start_params_warn(offline, saved):
    ran = offline(saved(b.ray(groups=[b.group(rayStartParams=None)])))
    [finding] = ran.items[0]["findings"]
    assert (ran.status, finding["path"]) == (0, "spec.workerGroupSpecs[0].rayStartParams")


def test_the_login_proxy_is_counted(offline, saved):
    [item] = offline(saved(b.ray()), "--mode", "dashboard-auth=enforce").items
    assert item["podSets"][0]["usage"] == {"cpu": "1100m", "memory": "128Mi"}


@pytest.mark.parametrize(
    ("auth", "warnings"), [({}, 2), ({"authOptions": {"mode": "token"}, "rayVersion": "2.52.0"}, 0)]
)
def test_an_open_dashboard_warns(offline, saved, auth, warnings):
    obj = b.ray(cluster=auth)
    obj["spec"]["headGroupSpec"]["serviceType"] = "NodePort"
    backend = {"service": {"name": "work-head-svc", "port": {"number": 8265}}}
    ingress = b.make(
        "networking.k8s.io/v1", "Ingress", "open", "team", spec={"defaultBackend": backend}
    )
    findings = offline(saved(obj, ingress)).items[0]["findings"]
    assert [each["rule"] for each in findings] == ["dashboard-auth"] * warnings


def _merged():
    return JOB.replace("rayNodeType: head", "<<: *shared").replace(
        "  name: work\n", "  name: work\n  annotations: &shared {rayNodeType: head}\n"
    )


_DATA = yaml.safe_load(JOB)
_EMOJI = b.with_metadata(_DATA, annotations={"mood": "\U0001f600"})
SAVED_FORMS = {
    "crlf": JOB.replace("\n", "\r\n").encode(),
    "bom": codecs.BOM_UTF8 + JOB.encode(),
    "utf-16": JOB.replace("\n", "\r\n").encode("utf-16"),
    "empty documents": f"---\n# nothing\n---\n{JOB}...\n---\n".encode(),
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [_DATA]}).encode(),
    "json": json.dumps(_DATA, indent="\t").encode(),
    "json stream": (json.dumps(b.namespace("x")) + json.dumps(_DATA)).encode(),
    "json with surrogates": json.dumps(_EMOJI).encode(),
    "merge key": _merged().encode(),
    "null labels": JOB.replace("  name: work\n", "  name: work\n  labels: null\n").encode(),
    "unrelated": (
        f"apiVersion: v1\nkind: ConfigMap\ndata: {{1: =, day: 2026-13-45}}\n---\n{JOB}"
    ).encode(),
    "an anchor given twice": JOB.replace("requests:", "requests: &size").encode(),
    "tags": (
        f"apiVersion: v1\nkind: Secret\ndata: !vault {{a: !ref [b], c: <<}}\n---\n{JOB}"
    ).encode(),
    "y for true": JOB.replace("Finishes: true", "Finishes: y").encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(offline, tmp_path, form):
    (path := tmp_path / "job.yaml").write_bytes(SAVED_FORMS[form])
    [item] = offline(path).items
    assert [each["path"] for each in item["findings"]] == [
        "spec.rayClusterSpec.headGroupSpec.template.metadata.labels.rayNodeType"
    ]
    assert [each["usage"]["cpu"] for each in item["podSets"]] == ["1", "1", "500m"]


def test_findings_carry_their_line(offline, tmp_path):
    text = f"# first\n---\n{JOB}"
    (path := tmp_path / "job.yaml").write_text(text)
    line = offline(path).items[0]["findings"][0]["line"]
    assert text.splitlines()[line - 1].strip() == "rayNodeType: head"


_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(1200))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (b"a: 1\nb: [\nc: }", 3, "not valid YAML"),
        (b"kind: RayJob\nmetadata:\n  name: {{ .Release.Name }}\n", 3, "not rendered"),
        (b"{{- if .Values.on }}\nkind: RayJob\n{{- end }}\n", 1, "not rendered"),
        ("a: 1".encode("utf-16-le"), 1, "no byte-order mark"),
        ("a: 1".encode("utf-16")[:-1], None, "not valid utf-16"),
        (b"a: 1\n--- b: 2\n", 2, "only a comment after ---"),
        (b"a:\n\tb: 2\n", 2, "indented with a tab"),
        (_CHAIN.encode(), 100, "100 levels"),
        (b"- a list\n", 1, "not a Kubernetes object"),
        (b"[" * 100_000, 1, "100 levels"),
        (_BOMB.encode(), 18, "aliases expand"),
        (b"a: &a [*a]", 1, "its own anchor"),
        (b"#" * (32 * 2**20 + 1), None, "32 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_and_the_others_are_still_checked(
    offline, tmp_path, content, line, words
):
    (tmp_path / "a.yaml").write_bytes(content)
    (tmp_path / "b.yml").write_text(yaml.safe_dump(b.ray()))
    ran = offline(tmp_path)
    broken, sound = ran.items
    assert (ran.status, broken["file"], broken["findings"][0]["line"]) == (
        1,
        str(tmp_path / "a.yaml"),
        line,
    )
    assert words in broken["findings"][0]["message"]
    assert sound["podSets"]


def test_subfolders_need_recursive_and_are_not_skipped_silently(offline, tmp_path):
    (tmp_path / "deep").mkdir()
    for folder in (tmp_path, tmp_path / "deep"):
        (folder / "job.yaml").write_text(JOB)
    assert "-R" in offline(tmp_path).err
    assert len(offline(tmp_path, "-R").items) == 2


@pytest.mark.parametrize(
    ("annotation", "flags", "status"),
    [
        (None, (), 1),
        (None, ("--waive", "fair-sharing-weight/zero"), 0),
        (None, ("--waive", "setup/no-reclaim,fair-sharing-weight"), 0),
        ("fair-sharing-weight/zero", (), 0),
        ("setup/no-reclaim", (), 1),
    ],
)
def test_a_finding_can_be_waived_by_its_name(plugin, saved, annotation, flags, status):
    notes = {"raykueue.io/waive": annotation} if annotation else None
    file = saved(b.cohort("spare", weight=0, annotations=notes))
    assert plugin("check", "--offline", "--strict", "-f", file, *flags).status == status


def test_what_would_be_refused_cannot_be_waived(plugin, saved):
    file = saved(
        b.cohort("bad", weight=-1, annotations={"raykueue.io/waive": "fair-sharing-weight"})
    )
    assert (
        plugin("check", "--offline", "-f", file, "--waive", "fair-sharing-weight,kueue").status == 1
    )


def test_the_files_of_helm_and_kustomize_are_no_manifests(plugin, tmp_path):
    files = {
        "kustomization.yaml": "resources: [cohort.yaml]",
        "cohort.yaml": json.dumps(b.cohort("org", weight=1)),
        "chart/Chart.yaml": "apiVersion: v2\nname: team",
        "chart/values.yaml": "gpus: 4",
        "chart/templates/queue.yaml": "{{- if .Values.gpus }}",
        "prod-values.yaml": "gpus: 8",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    ran = plugin("check", "--offline", "--strict", "-R", "-f", tmp_path)
    assert (ran.status, ran.out.splitlines()[-1]) == (0, "1 object: 0 errors, 0 warnings.")
    assert ran.err == "notice: a Helm chart is left out; check what `helm template` prints of it\n"
