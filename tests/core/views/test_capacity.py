"""Quota beside nodes: `capacity`, and what `check`, `why` and `doctor` make of it."""

import pytest

from tests.support import builders as b
from tests.support import scenes as s

POOL = {"pool": "a100"}
UNSCHEDULABLE = {
    "phase": "Pending",
    "conditions": [b.condition("PodScheduled", "False", "Unschedulable", "0/2 nodes")],
}


def cluster(quota=8):
    """Two nodes with 4 GPUs. Queued work takes 2 of one, and a notebook 3 of the other."""
    work, workload = s.running("train", "team", 2, minute=50)
    notebook = b.pod_template({b.GPU: 3}, nodeName="two") | {"status": {"phase": "Running"}}
    ended = notebook | {"status": {"phase": "Succeeded"}}
    return [
        *s.basics(),
        b.flavor("a100", nodeLabels=POOL),
        *s.team("team", quota),
        *(b.node(name, {b.GPU: 4}, POOL) for name in ("one", "two")),
        b.node("cordoned", {b.GPU: 8}, POOL, unschedulable=True),
        b.node("elsewhere", {b.GPU: 8}),
        work,
        workload,
        *(b.ray_pod(work, name, requests={b.GPU: 1}, nodeName="one") for name in "ab"),
        b.make("v1", "Pod", "notebook", "other", **notebook),
        b.make("v1", "Pod", "ended", "other", **ended),
    ]


def test_each_figure(plugin, saved):
    snapshot = saved(*cluster(), whole=True)
    [item] = plugin("capacity", "--flavor=a100", "--snapshot", snapshot, "-o", "json").items
    assert (item["nodes"], item["warning"], item["sharesNodesWith"]) == (2, None, ["t4"])
    assert item["resources"] == [
        {
            "name": b.GPU,
            "quota": "8",
            "allocatable": "8",
            "queued": "2",
            "other": "3",
            "free": "3",
            "largestPod": "2",
        }
    ]
    assert (
        "Pod other/notebook (3)" in plugin("capacity", "--resource=gpu", "--snapshot", snapshot).out
    )


def test_what_is_hidden_is_not_taken_for_nothing(plugin, saved):
    def without(kind):
        snapshot = saved(*(obj for obj in cluster() if obj["kind"] != kind))
        return plugin("capacity", "--flavor=a100", "--snapshot", snapshot, "-o", "json")

    assert without("Pod").items[0]["resources"][0]["free"] is None
    assert (without("Node").status, "no Node" in without("Node").err) == (1, True)


@pytest.mark.parametrize(("quota", "severity"), [(8, "ok"), (9, "warning")])
def test_doctor_warns_of_quota_with_no_nodes(plugin, saved, quota, severity):
    items = plugin("doctor", "--snapshot", saved(*cluster(quota), whole=True), "-o", "json").items
    assert [each["severity"] for each in items if each["check"] == "nodes"] == [severity]


@pytest.mark.parametrize(("gpus", "warns"), [(4, False), (5, True)])
def test_check_warns_of_a_pod_that_no_node_holds(plugin, saved, gpus, warns):
    job = s.cluster("mine", "team", 1)
    pod = b.cluster_spec(job)["workerGroupSpecs"][0]["template"]["spec"]
    pod["containers"][0]["resources"] = {"limits": {b.GPU: gpus}}
    ran = plugin(
        "check", "-f", saved(job), "--snapshot", saved(*cluster(), whole=True), "-o", "json"
    )
    [item] = ran.items
    assert (ran.status, item["fit"]) == (0, "now")
    assert any("No node could hold" in each["message"] for each in item["findings"]) == warns


@pytest.mark.parametrize(
    ("gpus", "is_promised", "cause", "verdict", "words"),
    [
        (5, False, "PodTooLarge", "change-job", "more than 4 nvidia.com/gpu"),
        (3, False, "PodsUnschedulable", "ask-admin", "Pod other/notebook (3)"),
        (5, True, "PodsUnschedulable", "wait", "An autoscaler is adding one"),
    ],
)
def test_why_a_pod_has_no_node(plugin, saved, gpus, is_promised, cause, verdict, words):
    work, workload = s.running("big", "team", 1, minute=50)
    pod = b.ray_pod(work, "c", requests={b.GPU: gpus}, status=UNSCHEDULABLE, nodeSelector=POOL)
    events = [b.event(pod, "TriggeredScaleUp", "pool 2->3", "Normal")] * is_promised
    snapshot = saved(*cluster(), work, workload, pod, *events, whole=True)
    answer = plugin("why", "big", "-n", "team", "--snapshot", snapshot, "-o", "json").data
    assert (answer["cause"], answer["verdict"], words in answer["message"]) == (
        cause,
        verdict,
        True,
    )
