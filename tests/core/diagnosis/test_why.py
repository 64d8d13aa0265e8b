import json
import shlex

import pytest

from raykueue.k8s.quantities import parse_nanos
from raykueue.kueue.messages import cause_in
from tests.support import builders as b
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.store import RECORDINGS, recording

STUCK = ["stuck-0.19", "stuck-0.11"]
CLUSTER_WIDE = [
    "ClusterQueue",
    "Cohort",
    "ResourceFlavor",
    "Namespace",
    "ConfigMap",
    "WorkloadPriorityClass",
]
BROADER = {"ClusterQueueStopped", "FlavorMissing", "CohortCycle"}
LONG_AGO = "2020-01-01T00:00:00Z"


def expectations(name):
    every = json.loads((RECORDINGS / name / "expected.json").read_text())
    return [{"cause": "JobFailed" if each["state"] == "Failed" else None} | each for each in every]


def ask(plugin, snapshot, expected):
    reference = f"{expected['kind']}/{expected['name']}"
    return plugin(
        "why", reference, "-n", expected["namespace"], "--snapshot", snapshot, "-o", "json"
    ).data


@pytest.mark.parametrize("name", STUCK)
def test_every_recorded_answer(plugin, name):
    snapshot = RECORDINGS / name / "cluster.json"
    rows = plugin("status", "-A", "--snapshot", snapshot, "-o", "json").items
    assert len(rows) == len(expectations(name))
    for expected in expectations(name):
        answer = ask(plugin, snapshot, expected)
        assert {key: answer[key] for key in rows[0]} in rows
        for key, value in expected.pop("shortfall", {}).items():
            found = answer["shortfall"][key]
            assert found == value if key == "resource" else parse_nanos(found) == parse_nanos(value)
        assert {key: answer[key] for key in expected} == expected
        assert not answer["cause"] or shlex.split(answer["next"])[0] == "kubectl"


@pytest.mark.parametrize("name", STUCK)
@pytest.mark.parametrize(
    "hidden",
    [
        CLUSTER_WIDE,
        [*CLUSTER_WIDE, "LocalQueue"],
        *([kind] for kind in [*CLUSTER_WIDE, "LocalQueue"]),
    ],
    ids="+".join,
)
def test_with_kinds_hidden_a_cause_is_never_wrong(plugin, saved, name, hidden):
    objects = [obj for obj in recording(name) if obj["kind"] not in hidden]
    ran = plugin("status", "-A", "--snapshot", saved(*objects), "-o", "json")
    rows = {(row["kind"], row["namespace"], row["name"]): row for row in ran.items}
    has_message = {
        (obj["metadata"]["namespace"], obj["metadata"]["ownerReferences"][0]["name"])
        for obj in objects
        if obj["kind"] == "Workload" and obj.get("status", {}).get("conditions")
    }
    for expected in expectations(name):
        row, cause = (
            rows[expected["kind"], expected["namespace"], expected["name"]],
            expected.get("cause"),
        )
        allowed = {cause, "ClusterQueueInactive"} if cause in BROADER else {cause}
        if (
            expected["namespace"],
            expected["name"],
        ) not in has_message and cause != "SuspendedByUser":
            allowed.add(None)
        assert row["cause"] in allowed, expected
        assert row["state"] == expected["state"]


def test_without_workloads_nothing_is_known(plugin, saved):
    snapshot = saved(*(obj for obj in recording("stuck-0.19") if obj["kind"] != "Workload"))
    ran = plugin("status", "-A", "--snapshot", snapshot, "-o", "json")
    assert {(row["state"], row["cause"]) for row in ran.items} == {
        ("Unknown", None),
        ("Unknown", "JobFailed"),
    }
    assert "Workloads" in ran.err
    assert plugin("queued", "-A", "--snapshot", snapshot).status == 1


def test_others_are_named(plugin):
    snapshot = RECORDINGS / "stuck-0.19" / "cluster.json"
    out = plugin("why", "distill-7", "-n", "games", "--snapshot", snapshot).out
    assert "Held by:      RayJob games/rollout-4 (4)" in out
    assert "Ahead:        RayCluster games/distill-5, RayCluster games/sweep-6" in out


@pytest.fixture
def why(plugin, saved):
    def call(obj, *others, queue=None, config=None):
        queue = queue or b.cluster_queue(groups=[b.resource_group(standard={"cpu": 4})])
        cluster = [
            b.namespace("team"),
            b.local_queue(),
            queue,
            b.flavor(),
            config or b.kueue_config(),
        ]
        bystander = b.workload(b.ray(name="gone", namespace="elsewhere"))
        bystander = b.with_metadata(bystander, creationTimestamp="2026-01-01T00:00:00Z")
        snapshot = saved(obj, *others, *cluster, bystander)
        return plugin("why", "work", "-n", "team", "--snapshot", snapshot, "-o", "json").data

    return call


def pending(message):
    return {"conditions": [b.condition("QuotaReserved", "False", "Pending", message)]}


def test_a_stale_message_is_overruled(why):
    obj = b.ray(queue="main")
    stale = b.workload(obj, status=pending("LocalQueue main doesn't exist"), requests={"cpu": 5})
    assert why(obj, stale)["cause"] == "ExceedsMaxQuota"


@pytest.mark.parametrize(("cpu", "cause"), [(1, None), (5, "ExceedsMaxQuota")])
def test_an_unrecognised_message_is_passed_through(why, cpu, cause):
    obj = b.ray(queue="main")
    answer = why(obj, b.workload(obj, status=pending("the moon is wrong"), requests={"cpu": cpu}))
    assert answer["cause"] == cause
    assert "the moon is wrong" in answer["message"]


@pytest.mark.parametrize(
    ("evicted", "cause"), [("True", "QueueChangeIgnored"), ("False", "AwaitingKueue")]
)
def test_a_label_changed_after_an_eviction(why, evicted, cause):
    obj = b.ray(queue="other")
    status = {"conditions": [b.condition("Evicted", evicted)]}
    assert why(obj, b.workload(obj, status=status))["cause"] == cause


def test_requeue_backoff(why):
    obj = b.ray(queue="main")
    status = {"requeueState": {"count": 2, "requeueAt": "2999-01-01T00:00:00Z"}}
    answer = why(obj, b.workload(obj, status=status))
    assert (answer["cause"], answer["verdict"]) == ("RequeueBackoff", "wait")
    assert "2999-01-01" in answer["message"]


@pytest.mark.parametrize(
    ("config", "created", "cause"),
    [
        (
            {"managedJobsNamespaceSelector": {"matchLabels": {"a": "b"}}},
            LONG_AGO,
            "NamespaceNotManaged",
        ),
        ({"integrations": {"frameworks": ["batch/job"]}}, LONG_AGO, "KindNotManaged"),
        ({}, LONG_AGO, "KueueNotRunning"),
        ({}, "2999-01-01T00:00:00Z", "AwaitingKueue"),
        ({"apiVersion": "unreadable"}, LONG_AGO, "NoWorkload"),
    ],
)
def test_suspended_with_no_workload(why, config, created, cause):
    obj = b.with_metadata(b.ray(queue="main", suspend=True), creationTimestamp=created)
    assert why(obj, config=b.kueue_config(**config))["cause"] == cause


def test_kueues_deployment_shows_that_it_is_down(why):
    obj = b.ray(queue="main")
    down = b.make("apps/v1", "Deployment", "kueue-controller-manager", "kueue-system", status={})
    assert why(obj, b.workload(obj), down)["cause"] == "KueueNotRunning"


def test_kuberays_refusal(why):
    obj = b.ray("RayJob") | {
        "status": {"jobDeploymentStatus": "ValidationFailed", "message": "too long"}
    }
    answer = why(obj)
    assert (answer["cause"], answer["verdict"]) == ("ValidationFailed", "change-job")
    assert "too long" in answer["message"]


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (
            {"conditions": [b.condition("PodScheduled", "False", "Unschedulable", "0/3 nodes")]},
            "PodsUnschedulable",
        ),
        (
            {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]},
            "ImagePullFailed",
        ),
        ({"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]}, None),
    ],
)
def test_admitted_with_pods_in_trouble(why, status, cause):
    job = b.ray("RayJob", queue="main")
    child = b.owned_by(b.ray(name="work-abcde"), job)
    pod = b.make("v1", "Pod", "head", "team", {"ray.io/cluster": "work-abcde"}, status=status)
    answer = why(job, child, b.workload(job, status=b.admitted()), pod)
    assert (answer["state"], answer["cause"]) == ("Admitted", cause)


def test_an_elastic_scale_up_waits_only_for_the_difference(why):
    obj = b.ray(queue="main")
    queue = b.cluster_queue(
        groups=[b.resource_group(standard={"cpu": 4})], used={"standard": {"cpu": 3}}
    )
    running = b.workload(obj, "old", status=b.admitted(usage={"cpu": "2"}), count=2)
    replaces = {"kueue.x-k8s.io/workload-slice-replacement-for": "team/old"}
    scale_up = b.with_metadata(b.workload(obj, "new", count=4), annotations=replaces)
    answer = why(obj, running, scale_up, queue=queue)
    assert (answer["state"], answer["position"], answer["requests"]) == (
        "Admitted",
        1,
        {"cpu": "2"},
    )
    assert (answer["shortfall"]["requested"], answer["shortfall"]["available"]) == ("2", "1")


def test_a_childs_workload_counts_for_its_parent(why):
    job = b.ray("RayJob")
    child = b.owned_by(b.ray(name="work-abcde", queue="main"), job)
    assert why(job, child, b.workload(child, status=b.admitted()))["state"] == "Admitted"


def test_a_head_that_can_never_start_needs_an_admin(why):
    head, obj = b.ray(name="huge", queue="main"), b.ray(queue="main")
    never = pending(
        "couldn't assign flavors to pod set head: resource x unavailable in ClusterQueue"
    )
    queue = b.cluster_queue(
        groups=[b.resource_group(standard={"cpu": 4})], queueingStrategy="StrictFIFO"
    )
    answer = why(
        obj, head, b.workload(head, status=never, priority=9), b.workload(obj), queue=queue
    )
    assert (answer["cause"], answer["blockedBy"], answer["verdict"]) == (
        "BlockedByQueueHead",
        "huge",
        "ask-admin",
    )


def test_a_hostile_name_stays_one_word_of_the_next_step(plugin, saved):
    obj = b.ray(name="x; rm -rf $HOME", suspend=True)
    snapshot = saved(obj, b.workload(b.ray(name="other")))
    answer = plugin("why", obj["metadata"]["name"], "--snapshot", snapshot, "-o", "json").data
    assert shlex.split(answer["next"])[2] == "raycluster/x; rm -rf $HOME"


_WAITS = "insufficient unused quota for cpu in flavor {}, 1 more needed"
_EXCEEDS = "insufficient quota for memory in flavor {}, request > maximum capacity (2 > 1)"


@pytest.mark.parametrize(
    ("reasons", "cause"),
    [
        (f"{_EXCEEDS.format('a')}, {_WAITS.format('a')}", "ExceedsMaxQuota"),
        (f"{_EXCEEDS.format('a')}, {_WAITS.format('b')}", "WaitingForQuota"),
        (
            f"{_WAITS.format('b')}, untolerated taint {{x y NoSchedule <nil>}} in flavor a",
            "WaitingForQuota",
        ),
        (
            f"{_WAITS.format('a')}; couldn't assign flavors to pod set w: {_EXCEEDS.format('a')}",
            "ExceedsMaxQuota",
        ),
        (f"{_WAITS.format('a')}. Pending the preemption of 1 workload(s)", "WaitingForPreemption"),
        ('topology "racks" allows to fit only 1 out of 4 pod(s)', "TopologyUnavailable"),
    ],
)
def test_messages_with_several_reasons(reasons, cause):
    assert cause_in(f"couldn't assign flavors to pod set head: {reasons}") == cause


@pytest.mark.parametrize(
    ("reason", "message", "cause"),
    [
        (
            "PendingEvaluation",
            "Workload is pending evaluation in the scheduling queue",
            "AwaitingKueue",
        ),
        (
            "ExceedsMaxQuota",
            "Bypassed scheduling evaluation because an equivalent workload recently failed",
            "ExceedsMaxQuota",
        ),
    ],
)
def test_the_reasons_of_kueue_0_20(plugin, saved, why, reason, message, cause):
    obj = b.ray(queue="main")
    status = {"conditions": [b.condition("QuotaReserved", "False", reason, message)]}
    objects = obj, b.workload(obj, status=status)
    if reason == "PendingEvaluation":
        assert why(*objects)["cause"] == cause
    else:
        assert (
            plugin("why", "work", "--snapshot", saved(*objects), "-o", "json").data["cause"]
            == cause
        )


def test_a_deactivated_workload_holds_no_quota(plugin):
    """Kueue's cache has dropped it, though its admission is still in its status."""
    snapshot = "--snapshot", ROOT / "tests/cases/deactivated-holder.json", "-o", "json"
    mine, old = (plugin("why", name, "-n", "a", *snapshot).data for name in ("mine", "old"))
    assert (mine["cause"], mine["holders"], mine["mustEnd"]) == ("AwaitingKueue", [], [])
    assert old["outsideQuota"][b.GPU] == "4"
    [queue] = [item for item in plugin("cohorts", *snapshot).items if item["name"] == "a"]
    assert {quota["used"] for quota in queue["resources"]} == {"0"}
