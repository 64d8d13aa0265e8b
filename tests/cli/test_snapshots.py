"""No snapshot is misread in silence, and one gives the same answer on any day."""

import copy
import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.support import builders as b
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.store import RECORDINGS, recording

OBJECTS = recording("stuck-0.19")
EXAMPLE = RECORDINGS / "example-0.19" / "cluster.json"


@pytest.fixture
def status(plugin, tmp_path):
    def call(text):
        (path := tmp_path / "snapshot").write_text(text)
        return plugin("status", "-A", "-o", "json", "--snapshot", path)

    return call


def as_list(objects, **more):
    return {"apiVersion": "v1", "items": objects, "kind": "List", **more}


CLEAN = json.dumps(as_list(OBJECTS))


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_lists_that_were_appended_to_one_file(status, dump):
    parts = [as_list(OBJECTS[:50]), as_list([]), OBJECTS[50], as_list(OBJECTS[51:])]
    assert status("".join(map(dump, parts))).items == status(CLEAN).items


@pytest.mark.parametrize("replacement", ['"uid": "REDACTED"', '"uid": ""', '"was": "uid"'])
def test_uids_that_were_redacted(status, replacement):
    def essence(ran):
        return [(row["name"], row["state"], row["workload"], row["cause"]) for row in ran.items]

    ran = status(re.sub(r'"uid": "[^"]*"', replacement, CLEAN))
    assert essence(ran) == essence(status(CLEAN))
    assert "owners go by name" in ran.err


def test_uids_that_only_the_owner_references_kept(status):
    objects = copy.deepcopy(OBJECTS)
    for obj in objects:
        del obj["metadata"]["uid"]
    states = [row["state"] for row in status(json.dumps(as_list(objects))).items]
    assert states == [row["state"] for row in status(CLEAN).items]


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r'"(count|replicas|m..Replicas|priority|pendingWorkloads)": (\d+)', r'"\1": "\2"'),
        (r'"(active|suspend|controller)": (true|false)', r'"\1": "\2"'),
        (r'"status": "True"', '"status": true'),
    ],
)
def test_values_that_were_quoted_or_unquoted(status, pattern, replacement):
    text, changes = re.subn(pattern, replacement, CLEAN)
    assert changes
    assert status(text).items == status(CLEAN).items


@pytest.mark.parametrize(
    ("pattern", "replacement", "said"),
    [
        (r'"count": 1', '"count": "one"', "count: 'one' is not a whole number"),
        (r'"kind": "Workload"', '"kind": "workload"', 'did you mean "Workload"'),
        (r'"nominalQuota": "\w+"', '"nominalQuota": "many"', "'many' is not a quantity"),
        (r'"kind": "List"', '"kind": "List", "raykueue": {"format": 2}', "its format is 2"),
        (
            r'"kind": "List"',
            '"kind": "List", "raykueue": {"format": 1, "capturedAt": "noon"}',
            "noon",
        ),
    ],
)
def test_what_cannot_be_read_is_named(status, pattern, replacement, said):
    ran = status(re.sub(pattern, replacement, CLEAN))
    assert (ran.status, ran.out) == (1, "")
    assert said in ran.err


@pytest.mark.parametrize(("kinds", "cause"), [(["Cohort"], "ExceedsMaxQuota"), ([], None)])
def test_the_header_tells_none_from_unread(status, kinds, cause):
    text = (ROOT / "tests/cases/implicit-cohort.yaml").read_text()
    [row] = status(f"{text}raykueue: {{format: 1, kinds: {kinds}}}\n").items
    assert row["cause"] == cause


@pytest.mark.parametrize(
    ("header", "age", "cause"),
    [
        ({}, "0s", "AwaitingKueue"),
        ({"capturedAt": "2020-01-01T03:00:00Z"}, "3h", "KueueNotRunning"),
    ],
)
def test_the_time_is_the_snapshots_own(plugin, tmp_path, header, age, cause):
    obj = b.with_metadata(
        b.ray(queue="main", suspend=True), creationTimestamp="2020-01-01T00:00:00Z"
    )
    data = as_list([obj, b.kueue_config()], raykueue={"format": 1, "kinds": ["Workload"], **header})
    (path := tmp_path / "s.json").write_text(json.dumps(data))
    assert plugin("status", "--snapshot", path).out.split()[-2:] == [age, cause]


@pytest.mark.parametrize("name", ["example-0.19", "stuck-0.19", "stuck-0.11"])
@pytest.mark.parametrize("command", ["status -A", "queues -A", "cohorts", "doctor", "version"])
def test_a_snapshot_with_no_header_says_the_same_once_rewritten(plugin, tmp_path, name, command):
    old = RECORDINGS / name / "cluster.json"
    (new := tmp_path / "new.yaml").write_text(
        plugin("snapshot", "-o", "yaml", "--snapshot", old).out
    )
    before, after = (
        plugin(*command.split(), "-o", "json", "--snapshot", each) for each in (old, new)
    )
    assert after.data == before.data


@pytest.mark.parametrize(
    "call",
    [
        "run(['status', '--help'])",
        "complete(['status', '--so']), complete(['status', '--context', ''])",
        "run(['check', '--offline', '-f', 'manifests/examples/raycluster.yaml'])",
        f"[run([each, '--snapshot', '{EXAMPLE}']) for each in ('status', 'doctor', 'snapshot')]",
    ],
)
def test_kubernetes_is_imported_only_to_contact_a_cluster(call):
    script = (
        "import sys; from kubectl_raykueue.main import run; "
        f"from kubectl_raykueue.cli.completion import complete; {call}; "
        "sys.exit('kubernetes' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_names_that_yaml_could_take_for_something_else_survive(plugin, saved, status):
    names = ["0o17", "1-2", "12e3", "1e3", "n", "no", "y"]
    snapshot = saved(*(b.ray(name=each) for each in names), whole=True)
    rows = status(plugin("snapshot", "--snapshot", snapshot, "-o", "yaml").out).items
    assert [each["name"] for each in rows] == names


@pytest.mark.parametrize(
    ("objects", "error"),
    [
        ([], "there is no object in"),
        (
            [b.cohort("c") | {"kind": "\uff23\uff4f\uff48\uff4f\uff52\uff54"}],
            'did you mean "Cohort"',
        ),
    ],
)
def test_simulate_passes_over_no_input_in_silence(plugin, saved, objects, error):
    result = plugin("simulate", "--snapshot", EXAMPLE, "-f", saved(*objects))
    assert (result.status, error in result.err) == (1, True)
