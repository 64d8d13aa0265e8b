"""What is trimmed from a watch or a snapshot changes no answer, and takes the secrets with it."""

import json
import subprocess

import msgspec
import pytest

from kubectl_raykueue.printing.work import row_item
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.why import why
from raykueue.k8s import resources
from raykueue.reads.fields import FIELDS
from raykueue.reads.trimming import parsed_as, shareable, trim_for_monitor, trim_for_watch
from raykueue.state.work import joined_work
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox import released
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.store import RECORDINGS, recording
from tests.support.states import state_of

RECORDED = ["example-0.19", "stuck-0.19", "stuck-0.11", "running-0.19"]
CASES = ROOT / "tests/cases"
CLUSTERS = [
    *(RECORDINGS / name / "cluster.json" for name in RECORDED),
    *(path for path in sorted(CASES.glob("*.*")) if "kind: List" in path.read_text()),
    *sorted(CASES.glob("*.json")),
]


def kept_objects(name):
    return [obj for obj in recording(name) if obj["kind"] in FIELDS]


@pytest.mark.parametrize("name", RECORDED)
def test_lean_objects_give_the_same_answers(name):
    def answers(objects):
        diagnoser = Diagnoser(state_of(objects))
        every = (why(diagnoser, each) for each in joined_work(diagnoser.state, None))
        return [(row_item(it.diagnosis), it.message, it.step, it.notes) for it in every]

    trimmed = list(map(trim_for_watch, kept_objects(name)))
    assert answers(trimmed) == answers(recording(name))
    assert len(json.dumps(trimmed)) < len(json.dumps(recording(name)))


def test_the_monitor_knows_which_job_to_ask_ray_about_and_a_snapshot_does_not():
    job = {"kind": "RayJob", "metadata": {"name": "a"}, "status": {"jobId": "a-x1y2z"}}
    assert trim_for_monitor(job)["status"] == {"jobId": "a-x1y2z"}
    assert "x1y2z" not in json.dumps(shareable(job, with_messages=False))


def lean_item_of_a_list(obj):
    [resource] = [each for each in resources.EVERY if each.kind == obj["kind"]]
    return trim_for_watch(
        msgspec.json.decode(json.dumps(obj), type=parsed_as(trim_for_watch, resource))
    )


@pytest.mark.parametrize("name", RECORDED)
def test_a_list_a_watch_and_a_snapshot_keep_the_same_fields(name):
    for obj in kept_objects(name):
        assert lean_item_of_a_list(obj) == trim_for_watch(obj) == trim_for_monitor(obj)
        assert shareable(trim_for_watch(obj), with_messages=True) == shareable(
            obj, with_messages=True
        )


@pytest.mark.parametrize(
    ("spec", "kept"),
    [
        ("text", None),
        ({"rayClusterSpec": [], "entrypoint": "x"}, {}),
        (
            {"rayClusterSpec": {"workerGroupSpecs": {"a": 1}, "suspend": True}},
            {"rayClusterSpec": {"suspend": True}},
        ),
    ],
)
def test_a_field_of_the_wrong_type_reads_as_absent(spec, kept):
    assert lean_item_of_a_list({"kind": "RayJob", "spec": spec})["spec"] == kept


@pytest.fixture
def snapshot(plugin, tmp_path):
    def take(source, *flags):
        ran = plugin("snapshot", "--snapshot", source, *flags)
        assert ran.status == 0, ran.err
        (path := tmp_path / "snapshot.json").write_text(ran.out)
        return path

    return take


@pytest.mark.parametrize("cluster", CLUSTERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_snapshot_gives_the_answers_of_its_cluster(plugin, snapshot, cluster):
    def rows(path):
        return plugin("status", "-A", "-o", "json", "--snapshot", path).items

    expected = rows(cluster)
    assert rows(snapshot(cluster, "--with-messages")) == expected
    without_text = [row | {"message": None} for row in rows(snapshot(cluster))]
    assert without_text == [row | {"message": None} for row in expected]


def test_no_secret_leaves_by_way_of_a_status_an_event_or_another_team(snapshot):
    assert "LEAK_" not in snapshot(CASES / "leak.json", "-n", "lab").read_text()
    assert "LEAK_" not in snapshot(CASES / "leak.json").read_text()


def test_messages_are_kept_on_request_and_never_those_of_another_team(snapshot):
    text = snapshot(CASES / "leak.json", "-n", "lab", "--with-messages").read_text()
    assert ("LEAK_RUNTIMEENV" in text, "LEAK_OTHER_TEAM_LOG" in text) == (True, False)
    assert "LEAK_OTHER_TEAM_LOG" in snapshot(CASES / "leak.json", "--with-messages").read_text()


def test_the_messages_of_kueue_and_of_the_scheduler_stay(snapshot):
    text = snapshot(RECORDINGS / "running-0.19/cluster.json").read_text()
    assert "nodes are available" in text
    assert "Quota reserved in ClusterQueue" in text


def test_objects_that_bear_on_no_answer_are_left_out(plugin, saved):
    job = b.ray("RayJob")
    others = [
        b.owned_by(b.ray(), job),
        b.make("v1", "Pod", "head", "team", {"ray.io/cluster": "work"}),
        b.event(b.make("v1", "Pod", "s3cret", "team"), "Failed", "s3cret"),
        b.make("v1", "Pod", "s3cret", "team"),
        b.make("v1", "ConfigMap", "s3cret", "team"),
    ]
    ran = plugin("snapshot", "--snapshot", saved(job, *others))
    assert "s3cret" not in ran.out
    assert sorted(each["kind"] for each in ran.items) == ["Pod", "RayCluster", "RayJob"]


def test_texts_that_hold_a_document_are_trimmed_too(plugin, saved):
    applied = {"metadata": {"annotations": {"a": "s3cret"}}, "spec": {"fairSharing": {"weight": 2}}}
    notes = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(applied)}
    objects = [
        b.cohort("org", weight=2, annotations=notes),
        b.kueue_config(multiKueue={"origin": "s3cret"}, fairSharing={}),
        b.kueue_deployment("kueue:v0.19.2", args=["--token=s3cret", "--feature-gates=A=true"]),
    ]
    text = plugin("snapshot", "--snapshot", saved(*objects)).out
    assert "s3cret" not in text
    assert all(each in text for each in ('weight\\":2', "fairSharing: {}", "gates=A=true"))


@pytest.mark.parametrize(("value", "cause"), [("1", "ValidationFailed"), ("0", None)])
def test_what_kuberay_refuses_in_a_dropped_field_is_kept_as_a_fact(
    plugin, saved, snapshot, value, cause
):
    cluster = b.ray()
    b.head_pod(cluster)["containers"][0]["env"] = [
        {"name": "RAY_enable_autoscaler_v2", "value": value}
    ]
    path = snapshot(snapshot(saved(cluster, whole=True)))
    assert "RAY_enable" not in path.read_text()
    assert plugin("status", "-o", "json", "--snapshot", path).items[0]["cause"] == cause


def test_a_legacy_label_in_a_dropped_field_is_still_found(plugin, saved, snapshot):
    cluster, legacy = b.ray(), {"fieldRef": {"fieldPath": "metadata.labels['rayNodeType']"}}
    b.head_pod(cluster)["containers"][0]["env"] = [
        {"name": "TOKEN", "value": "s3cret"},
        {"name": "ROLE", "valueFrom": legacy},
    ]
    path = snapshot(saved(cluster, whole=True))
    assert "s3cret" not in path.read_text()
    assert "env[1].valueFrom.fieldRef.fieldPath" in plugin("doctor", "--snapshot", path).out


def test_a_snapshot_of_one_namespace_knows_that_another_teams_work_is_stuck(
    plugin, saved, snapshot
):
    stuck, workload = s.running("private-run", "a", 4)
    waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": "no private-key"}}
    status = {"phase": "Pending", "containerStatuses": [{"name": "ray", "state": waiting}]}
    whole = saved(
        *(*s.basics(), *s.team("a", 4), b.local_queue("main", "b", "a")),
        *(stuck, workload, b.ray_pod(stuck, "private-pod", status=status)),
        *s.waiting("mine", "b", 1),
        whole=True,
    )
    path = snapshot(whole, "-n", "b", "--with-messages")
    assert "private-key" not in path.read_text()
    for each in (whole, path):
        [row] = plugin("status", "-n", "b", "-o", "json", "--snapshot", each).items
        assert (row["cause"], row["verdict"]) == ("WaitingForQuota", "ask-admin")


@pytest.mark.skipif(not released.is_in_history(released.LATEST), reason="needs git's history")
def test_a_snapshot_that_the_last_release_wrote_still_opens(plugin, tmp_path):
    cluster = RECORDINGS / "running-0.19/cluster.json"
    released.unpack(tmp_path, released.LATEST)
    command = [*released.command(tmp_path, "kubectl_raykueue"), "snapshot", "--snapshot", cluster]
    (old := tmp_path / "old.json").write_bytes(
        subprocess.check_output([*command, "--with-messages"])
    )
    before, after = (
        plugin("status", "-A", "-o", "json", "--snapshot", it) for it in (cluster, old)
    )
    # That release did not keep preRunningDeadlineSeconds.
    unknown = {"timeLimit": None}
    assert [row | unknown for row in after.items] == [row | unknown for row in before.items]
