import difflib
import json
import shutil
import subprocess
import textwrap

import pytest

from tests.support import builders as b
from tests.support.sandbox.chart import ROOT

RAY = "apiVersion: ray.io/v1\nkind: RayCluster\nmetadata:\n  name: x\n"
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: x}\nspec:\n"
POLICY = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: x}\nspec:\n"
MONITOR = "apiVersion: monitoring.coreos.com/v1\nkind: ServiceMonitor\nmetadata: {name: x}\nspec:\n"

CASES = [
    (
        RAY,
        "labels:\n  a: é\n  rayNodeType: head\n  # next\n  b: c\n",
        "labels:\n  a: é\n  # next\n  b: c\n",
    ),
    (RAY, "labels:\n  rayNodeType: head\n", "labels:\n"),
    (RAY, "labels:\n  a: b\n  rayNodeType: head", "labels:\n  a: b\n"),
    (RAY, "labels:\n  'rayNodeType': head  # why\n", "labels:\n"),
    (RAY, "labels: {rayNodeType: head, a: b}\n", "labels: {a: b}\n"),
    (RAY, "labels: {a: \U0001f600, rayNodeType: head} # c\n", "labels: {a: \U0001f600} # c\n"),
    (RAY, "labels: {rayNodeType: head}\n", "labels: {}\n"),
    (RAY, "labels: &l\n  a: b\n  rayNodeType: head\n", "labels: &l\n  a: b\n"),
    (
        SERVICE,
        'selector:\n  "rayNodeType": head # c\n',
        'selector:\n  "ray.io/node-type": head # c\n',
    ),
    (
        SERVICE,
        "selector:\n  rayNodeType: head\n  ray.io/node-type: head\n",
        "selector:\n  ray.io/node-type: head\n",
    ),
    (
        POLICY,
        "ingress:\n- from:\n  - podSelector: {matchExpressions: [{key: rayNodeType}]}\n",
        "ingress:\n- from:\n  - podSelector: {matchExpressions: [{key: ray.io/node-type}]}\n",
    ),
    (
        MONITOR,
        "podTargetLabels:\n- rayNodeType\n- ray.io/node-type\n",
        "podTargetLabels:\n- ray.io/node-type\n",
    ),
]


@pytest.fixture
def fix(plugin):
    return lambda *arguments: plugin("check", "--offline", "--fix", "-f", *arguments)


@pytest.mark.parametrize(("head", "before", "after"), CASES)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-16-be", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")],
)
def test_only_the_key_changes(fix, tmp_path, head, before, after, encoding, newline):
    def saved(body):
        mark = "\ufeff" * encoding.endswith("be")
        return (mark + head + textwrap.indent(body, "  ")).replace("\n", newline).encode(encoding)

    (path := tmp_path / "x.yaml").write_bytes(saved(before))
    assert "legacy-labels" not in fix(path).out
    assert path.read_bytes() == saved(after)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("keys", [["a", "rayNodeType"], ["rayNodeType", "a"]])
def test_json_stays_json(fix, tmp_path, indent, keys):
    (path := tmp_path / "x.json").write_text(
        json.dumps(b.ray(labels=dict.fromkeys(keys, "v")), indent=indent)
    )
    fix(path)
    assert path.read_text() == json.dumps(b.ray(labels={"a": "v"}), indent=indent)


@pytest.mark.parametrize(
    "body",
    [
        "  labels: &l {rayNodeType: head}\n  annotations: *l\n",
        "  labels: &l {rayNodeType: head}\nspec: {headGroupSpec: {headService: {spec: "
        "{selector: *l}}}}\n",
        "  labels:\n    rayNodeType: &role head\n  annotations: {role: *role}\n",
    ],
)
def test_what_is_unsafe_is_reported_and_left_while_the_rest_is_mended(fix, tmp_path, body):
    text = f"{RAY}{body}---\n{SERVICE}  selector: {{%s: head}}\n"
    (path := tmp_path / "x.yaml").write_text(text % "rayNodeType")
    ran = fix(path)
    assert path.read_text() == text % "ray.io/node-type"
    assert ran.status == 1
    assert "left RayCluster x as it is" in ran.err


def test_modes_and_symlinks_survive(fix, tmp_path):
    (real := tmp_path / "real.txt").write_text(SERVICE + "  selector: {rayNodeType: head}\n")
    real.chmod(0o640)
    (link := tmp_path / "link.yaml").symlink_to(real)
    assert fix(link).status == 0
    assert "ray.io/node-type" in real.read_text()
    assert (link.is_symlink(), real.stat().st_mode & 0o777, len(list(tmp_path.iterdir()))) == (
        True,
        0o640,
        2,
    )


def test_diff_changes_nothing_and_applies_as_a_patch(fix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = SERVICE + "  selector: {rayNodeType: head}"
    (path := tmp_path / "x.yaml").write_text(text)
    ran = fix("x.yaml", "--diff")
    assert (ran.status, path.read_text()) == (1, text)
    subprocess.run(["git", "apply", "-p0"], input=ran.out, text=True, check=True)
    assert path.read_text() == text.replace("rayNodeType", "ray.io/node-type")


def test_kuberays_old_samples(plugin, fix, samples, tmp_path):
    folder = shutil.copytree(
        samples / "kuberay-0.3", tmp_path / "old", copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    before = {path: path.read_text() for path in folder.iterdir()}
    assert "legacy-labels" in plugin("check", "--offline", "-f", folder).out
    assert "rayNodeType" not in fix(folder).out
    after = {path: path.read_text() for path in before}
    assert sum(before[path] != after[path] for path in before) == 5
    for path in before:
        diff = list(difflib.ndiff(before[path].splitlines(), after[path].splitlines()))
        removed = [line for line in diff if line.startswith("- ")]
        assert all("rayNodeType:" in line for line in removed)
        assert not any(line.startswith("+ ") for line in diff)
    assert "migrated" not in fix(folder).err
    assert after == {path: path.read_text() for path in before}


FILES = ROOT / "tests/cases/files"


def labelled(value="head", namespace="team"):
    return b.ray(namespace=namespace, head=b.pod_template(labels={"rayNodeType": value}))


def service(value="head", namespace="team"):
    return b.make("v1", "Service", "s", namespace, spec={"selector": {"rayNodeType": value}})


@pytest.mark.parametrize("case", ["fix-custom-value", "fix-service-of-deployment"])
def test_a_label_and_its_selector_are_left_together(fix, tmp_path, case):
    (path := tmp_path / "x.yaml").write_bytes(before := (FILES / f"{case}.yaml").read_bytes())
    ran = fix(path, "--mode=legacy-labels=off")
    assert (ran.status, path.read_bytes(), "left Service" in ran.err) == (1, before, True)


def test_a_disruption_budget_changes_with_its_label(fix, tmp_path):
    path = shutil.copyfile(FILES / "fix-disruption-budget.yaml", tmp_path / "x.yaml")
    assert (fix(path).status, "rayNodeType" in path.read_text()) == (0, False)
    assert "matchLabels: {ray.io/node-type: head}" in path.read_text()


RELABELING = {
    "podMetricsEndpoints": [
        {"relabelings": [{"sourceLabels": ["__meta_kubernetes_pod_label_rayNodeType"]}]}
    ]
}


@pytest.mark.parametrize(
    ("objects", "is_left"),
    [
        ([labelled(), service()], [False, False]),
        ([labelled("master")], [False]),
        ([labelled("worker"), service("worker")], [True, True]),
        (
            [labelled("master"), service("master"), labelled(), service()],
            [True, True, False, False],
        ),
        ([labelled("worker", "other"), service("worker")], [False, False]),
        (
            [labelled(), b.make("monitoring.coreos.com/v1", "PodMonitor", "m", spec=RELABELING)],
            [True, True],
        ),
        (
            [labelled(), b.job(template=b.pod_template(nodeSelector={"rayNodeType": "a"}))],
            [False, True],
        ),
    ],
)
def test_what_is_tied_across_files(fix, saved, tmp_path, objects, is_left):
    paths = [saved(each) for each in objects]
    fix(tmp_path)
    assert ["rayNodeType" in each.read_text() for each in paths] == is_left


def test_a_label_stays_while_a_file_that_may_select_it_is_unreadable(fix, saved, tmp_path):
    path = saved(labelled())
    (tmp_path / "service.yaml").write_text("spec: {{ .Values.spec }}: [")
    assert (fix(tmp_path).status, "rayNodeType" in path.read_text()) == (1, True)


def test_bytes_that_are_not_utf_8_survive_and_a_long_diff_applies(fix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one = RAY + "  labels:\n    rayNodeType: head # why\n    a: b\n"
    (path := tmp_path / "x.yaml").write_text(
        "\ufeff" + "---\n\ufeff".join([one, one + "\n" * 9, one])
    )
    patch = fix(path.name, "--diff").out
    subprocess.run(["git", "apply", "-p0"], input=patch, text=True, check=True)
    assert "rayNodeType" not in path.read_text()
    path.write_bytes(b"# R\xe9glages\n" + one.encode())
    fix(path)
    assert path.read_bytes() == b"# R\xe9glages\n" + RAY.encode() + b"  labels:\n    a: b\n"
