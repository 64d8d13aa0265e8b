"""Label selectors that no pod meets, deadlocks, and reports that have stopped, in real replies."""

import json
from datetime import timedelta

import pytest

from raykueue.ray.runtime.demands import unmet_selector
from raykueue.ray.runtime.report import RayReport, Shape, read_report
from raykueue.state.chains import Chains
from raykueue.watch.goals import Goal, why_unreachable
from tests.support import builders as b
from tests.support import ray_replies
from tests.support.sampled import Sampled

STATUS = "/api/cluster_status?format=1"


@pytest.mark.parametrize(
    ("scene", "said"),
    [
        ("task-selector", "A task has the label selector zone=in(b,c), and no pod"),
        ("actor-selector", "Actor Trainer has the label selector zone=b, and no pod"),
        ("bundle-selector", "A bundle of a placement group has the label selector zone=b, and no"),
    ],
)
def test_a_selector_that_no_pod_meets_is_named(scene, said):
    row = Sampled(scene).look([90])
    assert (row.cause, row.explanation.message[: len(said)]) == ("RayDemandUnmet", said)


def test_a_selector_with_a_fallback_is_not_blamed():
    assert Sampled("actor-selector-gpu").look([90]).cause is None


@pytest.mark.parametrize(
    ("selector", "group", "is_unmet"),
    [
        ({"zone": "a"}, None, False),
        ({"zone": "!b"}, None, False),
        ({"rack": "!in(a, b)"}, None, False),
        ({"zone": "!a"}, None, True),
        ({"zone": "a", "rack": "1"}, None, True),
        ({"zone": "b"}, {"labels": {"zone": "b"}}, False),
        ({"zone": "b"}, {"labels": {"zone": "c"}}, True),
        ({"zone": "b"}, {"labels": {"zone": "b"}, "maxReplicas": 0}, True),
        ({"zone": "b"}, {"rayStartParams": {"labels": "$LABELS"}}, False),
        ({"ray.io/accelerator-type": "H100"}, {}, False),
        ({"ray.io/accelerator-type": "H100"}, None, True),
    ],
)
def test_the_labels_of_pods_that_may_yet_come_count(selector, group, is_unmet):
    cluster, _ = ray_replies.running_cluster()
    if group is not None:
        cluster["spec"]["enableInTreeAutoscaling"] = True
        cluster["spec"]["workerGroupSpecs"].append(b.group("more", 0, maxReplicas=1) | group)
    report = RayReport(
        None,
        selective_demands=[Shape({}, 1, labels=selector)],
        nodes=[Shape({}, 2, labels={"zone": "a"})],
    )
    assert bool(unmet_selector(cluster, report)) == is_unmet


def test_the_pod_with_the_labels_has_to_have_the_resources_too():
    report = RayReport(
        None,
        selective_demands=[Shape({"GPU": 1}, 1, labels={"zone": "a"})],
        nodes=[Shape({}, 1, labels={"zone": "a"}), Shape({"GPU": 1}, 1)],
    )
    unmet = unmet_selector(ray_replies.running_cluster()[0], report)
    assert unmet.endswith("no pod with such labels has 1 GPU")


def waited(minutes):
    job = Sampled("deadlock")
    job.now = ray_replies.recorded_at("deadlock") + timedelta(minutes=minutes - 1)
    return job


def test_a_long_wait_while_nothing_computes_looks_like_a_deadlock_and_fails_no_wait():
    assert waited(5).look().cause is None
    job = waited(15)
    row = job.look()
    assert (row.cause, "It looks like a deadlock" in row.explanation.message) == (
        "RayDeadlock",
        True,
    )
    assert why_unreachable(Goal.RUNNING, Chains(job.state).of(row.work), row) is None


@pytest.mark.parametrize(("loads", "fields"), [([40], {}), ([0], {"cpu": 50}), ([-1], {})])
def test_there_is_no_deadlock_unless_all_is_seen_to_be_quiet(loads, fields):
    assert waited(15).look([0], loads, **fields).cause is None


def test_a_pause_between_two_steps_is_no_deadlock():
    job = waited(15)
    job.look([90])
    assert job.look(times=9).cause is None
    assert job.look(times=2).cause == "RayDeadlock"


def test_a_backlog_whose_tasks_begin_is_no_deadlock():
    job = waited(15)
    [path] = (path for path in ray_replies.replies("deadlock") if path.endswith("RUNNING"))
    begun = {"result": [{"start_time_ms": job.now.timestamp() * 1000}]}
    assert job.look(more={path: json.dumps({"data": {"result": begun}}).encode()}).cause is None


def test_a_cluster_that_can_grow_has_no_deadlock():
    job = waited(15)
    job.cluster["spec"]["enableInTreeAutoscaling"] = True
    assert job.look().cause == "RayDeadlock"
    job.cluster["spec"]["workerGroupSpecs"][0]["maxReplicas"] = 2
    assert job.look().cause is None


def test_a_status_that_has_stopped_changing_is_not_health():
    job = Sampled("backlog")
    stopped = {STATUS: ray_replies.replies("backlog")[STATUS]}
    assert not job.look([90], times=5, more=stopped).in_ray.failure
    assert "stopped writing" in job.look([90], times=2, more=stopped).in_ray.failure
    assert not job.look([90]).in_ray.failure


def test_a_head_whose_clock_is_behind_still_shows_its_hang():
    job = Sampled("task-selector")
    job.skew = -timedelta(hours=5)
    assert job.look().cause == "RayDemandUnmet"


@pytest.mark.parametrize("release", ["2.9.3", "2.58.2"])
@pytest.mark.parametrize(
    ("scene", "load", "memory"),
    [("quiet", 0, 0), ("gpu-busy-outside-ray", 90, 30000), ("gpu-unreadable", None, 300)],
)
def test_each_release_reports_its_gpus(release, scene, load, memory):
    report = read_report(ray_replies.report(ray_replies.running_cluster()[0], scene, release))
    assert report.idle_since
    assert {
        (node.hostname, node.is_current(report.asked_at), gpu.utilization, gpu.memory / 2**20)
        for node in report.node_stats
        for gpu in node.gpus
    } == {(name, True, load, memory) for name in ("nb-head", "nb-worker")}


def test_a_reply_that_was_made_for_an_earlier_caller_is_asked_for_again():
    job = Sampled("backlog")
    now = job.now.timestamp()
    bodies = [ray_replies.summary(ray_replies.node("nb-head", at, 90)) for at in (now, now - 900)]

    class Cached(ray_replies.Replies):
        def __missing__(self, path):
            return bodies.pop() if path == ray_replies.SUMMARY else super().__missing__(path)

    said = Cached(ray_replies.replies("driver"))
    [node] = read_report(ray_replies.report_of(job.cluster, said, job.now)).node_stats
    assert node.is_current(job.now)
