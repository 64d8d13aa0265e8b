"""What hangs, waits and idles inside Ray, from the recorded replies of four releases."""

import json
import random
from datetime import timedelta

import pytest

from raykueue.errors import RayUnanswered
from raykueue.ray.runtime.demands import unmet_demand
from raykueue.ray.runtime.replies import report_from
from raykueue.ray.runtime.report import PlacementGroup, RayReport, Shape
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.ray_replies import (
    RELEASES,
    Replies,
    recorded_at,
    replies,
    report,
    running_cluster,
)
from tests.support.states import KINDS

HANGS = {
    "task": "A task asks for 2 GPU, and no pod of its cluster has more than 1.",
    "actor": "Actor Trainer asks for 1 nvme, and no pod of its cluster has any.",
    "serve-replica": "A replica of Serve deployment Model asks for 2 GPU, and no pod",
    "strict-pack": "A placement group (STRICT_PACK) of 2 bundles of 1 GPU has to fit on one pod. "
    "It asks for 2 GPU, and no pod of its cluster has more than 1.",
    "strict-spread": "A placement group (STRICT_SPREAD) of 3 bundles of 1 CPU needs a pod for each "
    "bundle, and its cluster can have only 2 pods",
    "two-groups": "A placement group (PACK) of 3 bundles of 1 GPU asks for 3 GPU. Its cluster can "
    "have 2 at most, and its largest pod has 1.",
}
BUSY = ["driver", "backlog", "group-waits-its-turn", "detached-actor", "serve-scaled-to-zero"]
IDLE = ["fresh", "after-a-job", "housekeeper", "detached-actor-ended", "serve-no-application"]
every_release = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture
def ask(plugin, tmp_path):
    """It runs a command `later` after a head gave the replies of a scene."""

    def run(*command, scene, release=RELEASES[-1], work=None, more=(), later=timedelta()):
        cluster, workload = work or running_cluster()
        now = timestamp(recorded_at(scene or "fresh", release) + later)
        reports = [report(cluster, scene, release) | {"askedAt": now}] if scene else []
        kinds = [kind for kind in KINDS if scene or kind != "RayReport"]
        objects = [*s.basics(), *s.team("lab", 2), cluster, workload, *reports, *more]
        header = {"format": 1, "capturedAt": now, "kinds": kinds}
        path = tmp_path / "cluster.json"
        path.write_text(json.dumps({"kind": "List", "raykueue": header, "items": objects}))
        return plugin(*command, "-n", "lab", "--snapshot", path)

    return run


@every_release
@pytest.mark.parametrize("scene", HANGS)
def test_each_kind_of_hang_is_named(ask, scene, release):
    answer = ask("why", "nb", "-o", "json", scene=scene, release=release).data
    assert (answer["cause"], answer["verdict"]) == ("RayDemandUnmet", "change-job")
    assert answer["message"].startswith(HANGS[scene])
    assert ask("idle", "-o", "json", scene=scene, release=release).items == []


@every_release
@pytest.mark.parametrize("scene", BUSY)
def test_work_that_lives_or_waits_its_turn_is_left_alone(ask, scene, release):
    given = {"scene": scene, "release": release, "later": timedelta(days=1)}
    answer = ask("why", "nb", "-o", "json", **given).data
    assert (answer["cause"], answer["ray"]["unanswered"]) == (None, None)
    assert f"Ray uses {2 if scene == 'backlog' else 0} of its 2 GPUs." in answer["message"]
    assert ask("idle", "-o", "json", **given).items == []


@every_release
@pytest.mark.parametrize("scene", IDLE)
def test_idleness_begins_when_the_last_thing_ended(ask, scene, release):
    given = {"scene": scene, "release": release, "later": timedelta(hours=3)}
    [item] = ask("idle", "-o", "json", **given).items
    assert item["gpuHours"] == pytest.approx(6, abs=0.04)
    assert ask("idle", "--longer-than", "4h", "-o", "json", **given).items == []
    assert ask("why", "nb", "-o", "json", **given).data["cause"] == "RayIdle"
    if scene == "detached-actor-ended":
        assert item["idleSince"] >= timestamp(recorded_at("detached-actor", release))


def test_a_short_pause_is_no_cause(ask):
    answer = ask("why", "nb", "-o", "json", scene="after-a-job", later=timedelta(minutes=5)).data
    assert answer["cause"] is None
    assert "It has had no job, driver or actor for 5m." in answer["message"]


def test_idle_names_who_waits_for_that_quota(ask):
    more = [
        *s.waiting("next", "lab", 1),
        *s.waiting("too-large", "lab", 50),
        *s.team("other", 0),
        *s.waiting("borrower", "other", 2),
    ]
    [item] = ask("idle", "-o", "json", scene="fresh", more=more).items
    assert sorted(s.names(item["waiting"])) == ["borrower", "next"]
    assert item["next"].endswith("""--type=merge -p '{"spec":{"active":false}}'""")


def test_a_cluster_that_a_job_is_on_its_way_to_is_not_idle(ask):
    job = b.borrowing_job("coming", "lab")
    job["spec"]["clusterSelector"] = {"ray.io/cluster": "nb"}
    assert ask("idle", "-o", "json", scene="fresh", more=[job]).items == []


@pytest.mark.parametrize(("in_ray", "cause"), [("RUNNING", "RayDemandUnmet"), ("PENDING", None)])
def test_a_job_on_a_shared_cluster_is_blamed_only_if_it_runs_alone(ask, in_ray, cause):
    job = b.borrowing_job("guest", "lab")
    job["spec"]["clusterSelector"] = {"ray.io/cluster": "nb"}
    job["status"] = {"jobDeploymentStatus": "Running", "jobStatus": in_ray}
    answer = ask("why", "guest", "-o", "json", scene="task", more=[job]).data
    assert (answer["cause"], "asks for 2 GPU" in answer["message"]) == (cause, True)


def test_no_report_is_neither_health_nor_idleness(ask):
    assert "is not known, as the snapshot has no report" in " ".join(
        ask("why", "nb", scene=None).out.split()
    )
    assert ask("idle", scene=None).status == 1
    assert "not checked: Ray could not be asked" in ask("doctor", scene=None).out


def test_only_status_with_the_flag_uses_reports(ask):
    causes = [
        ask("status", *flags, "-o", "json", scene="task").items[0]["cause"]
        for flags in ([], ["--ray"])
    ]
    assert causes == [None, "RayDemandUnmet"]
    assert "inside-ray: RayCluster lab/nb (RayDemandUnmet)" in ask("doctor", scene="task").out


def autoscaled(most, gpus="1"):
    cluster, workload = running_cluster()
    cluster["spec"]["enableInTreeAutoscaling"] = True
    large = s.gpu_pod()
    large["spec"]["containers"][0]["resources"]["limits"] = {b.GPU: gpus, "cpu": "2"}
    cluster["spec"]["workerGroupSpecs"].append(b.group("more", 0, large, maxReplicas=most))
    return cluster, workload


@pytest.mark.parametrize(
    ("scene", "most", "gpus", "cause"),
    [
        ("task", 1, "2", None),
        ("task", 0, "2", "RayDemandUnmet"),
        ("task", 9, "1", "RayDemandUnmet"),
        ("strict-spread", 1, "1", None),
        ("strict-spread", 0, "1", "RayDemandUnmet"),
        ("two-groups", 1, "1", None),
    ],
)
def test_the_groups_that_the_autoscaler_may_add_count(ask, scene, most, gpus, cause):
    answer = ask("why", "nb", "-o", "json", scene=scene, work=autoscaled(most, gpus))
    assert answer.data["cause"] == cause


def test_quota_that_is_in_the_autoscalers_way_is_named(ask):
    cluster, workload = autoscaled(4)
    scale_up = b.owned_by(s.waiting("bigger", "lab", 1)[1], cluster)
    given = {"scene": "backlog", "work": (cluster, workload), "more": [scale_up]}
    answer = ask("why", "nb", "-o", "json", **given).data
    assert answer["cause"] == "WaitingForQuota"
    assert "its autoscaler wants the pods that Kueue holds back" in answer["message"]


def test_workers_that_have_yet_to_join_count():
    cluster, _ = running_cluster()
    group = PlacementGroup("PACK", [Shape({"GPU": 1}, 2)])
    only_head = RayReport(None, pending_groups=[group], nodes=[Shape({"GPU": 1}, 1)])
    assert unmet_demand(cluster, only_head) is None


def placed(bundles, free, *, is_spread):
    if not bundles:
        return True
    for index, node in enumerate(free):
        if all(node.get(name, 0) >= size for name, size in bundles[0].items()):
            left = {} if is_spread else {key: node[key] - bundles[0].get(key, 0) for key in node}
            if placed(bundles[1:], [*free[:index], left, *free[index + 1 :]], is_spread=is_spread):
                return True
    return False


def test_no_placement_group_that_can_be_placed_is_blamed():
    rng = random.Random(24)
    cluster, _ = running_cluster()
    verdicts = []
    for _ in range(1500):
        nodes = [{"CPU": rng.randint(1, 4), "GPU": rng.randint(0, 2)} for _ in range(3)]
        shapes = [
            Shape({name: rng.choice([0.5, 1, 2])}, rng.randint(1, 3))
            for name in rng.choices(["CPU", "GPU"], k=rng.randint(1, 2))
        ]
        strategy = rng.choice(["PACK", "SPREAD", "STRICT_SPREAD"])
        said = RayReport(
            None,
            pending_groups=[PlacementGroup(strategy, shapes)],
            nodes=[Shape(node, 1) for node in nodes],
        )
        bundles = [shape.resources for shape in shapes for _ in range(shape.number)]
        fits = placed(bundles, nodes, is_spread=strategy == "STRICT_SPREAD")
        verdicts.append((fits, unmet_demand(cluster, said) is None))
    assert (True, False) not in verdicts
    assert verdicts.count((False, False)) > 20 * verdicts.count((False, True))


@pytest.mark.parametrize("body", [b"", b"<html>", b"null", b"[]", b"{}", b"[" * 100_000])
def test_a_reply_of_another_form_is_never_idleness(body):
    recorded = replies("serve-no-application")
    for path in recorded:
        if body == b"[]" and path == "/api/jobs/":
            continue
        with pytest.raises(RayUnanswered):
            report_from(Replies(recorded | {path: body}).__getitem__, recorded_at("fresh"))


def test_a_status_that_the_autoscaler_left_long_ago_is_not_believed():
    later = recorded_at("task", "2.41.0") + timedelta(hours=1)
    said = replies("task", "2.41.0")
    driver = {"is_active": "ACTIVE", "timestamp": later.timestamp()}
    said["/api/component_activities"] = json.dumps({"driver": driver}).encode()
    with pytest.raises(RayUnanswered, match="stopped writing"):
        report_from(said.__getitem__, later)
