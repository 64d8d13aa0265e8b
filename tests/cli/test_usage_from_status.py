"""`usage` counts all that a Workload's status shows, and marks what that leaves open."""

import csv
import json
import random
from datetime import timedelta

import pytest

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.cases import CASES
from tests.support.lives import Life, at
from tests.support.ray_replies import recorded_at, report, running_cluster
from tests.support.states import NOW

SET_UP = [*s.basics(), *s.team("a", 4), *s.team("b", 4)]


@pytest.fixture
def ask(plugin, saved):
    """Return a function that runs a command at minute 60."""

    def call(lives, *command, set_up=SET_UP):
        objects = (obj for life in lives for obj in life.objects)
        return plugin(*command, "-A", "--snapshot", saved(*set_up, *objects, whole=True))

    return call


def twice(**options):
    return Life(**options).ran(0, 10).ran(15, 35)


def marks(row):
    return {key[:-5]: it for key, it in row.items() if key.endswith("Bound") and it}


def test_a_real_workload_that_was_preempted_twice(plugin):
    [row] = plugin("usage", "--snapshot", CASES / "real/twice-preempted.json", "-o", "json").items
    seconds = row["gpuHours"] * 3600, row["lostGpuHours"] * 3600
    assert (seconds, marks(row)) == (pytest.approx((264, 264), abs=0.01), {})


@pytest.mark.parametrize(
    ("life", "minutes", "lost"),
    [
        (twice(), 30, 30),
        (twice().admit(40), 50, 30),
        (twice().admit(40).evict(55), 50, 50),
        (twice().admit(40).finish(50), 40, 30),
        (twice().ran(40, 45).admit(50), 45, 35),
        (twice(limit=35).admit(40).reach_limit(45), 35, 30),
        (twice(limit=35).admit(40).reach_limit(45).release(48), 35, 30),
        (Life(limit=35).admit(5).reach_limit(40).release(42), 35, 0),
        (Life(limit=35).admit(5).evict(6).reach_limit_while_stopping(40), 35, 35),
        (Life(limit=35).admit(5).evict(6).reach_limit_while_stopping(40).release(40), 35, 35),
    ],
)
def test_every_run_is_counted_and_none_is_marked(ask, life, minutes, lost):
    [row] = ask([life], "usage", "-o", "json").items
    figures = row["gpuHours"], row["lostGpuHours"], row["borrowedGpuHours"]
    assert (figures, marks(row)) == (pytest.approx((minutes / 10, lost / 10, minutes / 30)), {})


def test_a_trace_has_the_runs_before_a_limit_was_reached(ask):
    life = twice(limit=35).admit(40).reach_limit(45).release(48)
    [row] = csv.DictReader(ask([life], "status", "-o", "csv").out.splitlines())
    assert (row["duration"], row["earlier"], row["estimate"]) == ("2100", "1800", "")


def with_status(life, **status):
    life.status |= status
    return life


@pytest.mark.parametrize(
    ("life", "hours", "bound"),
    [
        (Life().admit(0).scale_down(0), 6, "atMost"),
        (
            with_status(Life().admit(0), reclaimablePods=[{"name": "workers", "count": 5}]),
            6,
            "atMost",
        ),
        (twice().scale_down(3), 1.5, "estimate"),
        (
            with_status(twice(), admissionChecks=[{"name": "nodes", "state": "Pending"}]),
            3,
            "atLeast",
        ),
        (twice(limit=35).admit(40).reach_limit(45).release(45).resume().admit(50), 1.5, "atLeast"),
    ],
)
def test_what_the_status_leaves_open_is_marked(ask, life, hours, bound):
    rows = ask([life, Life("plain", "b", 1).admit(0)], "usage", "-o", "json").items
    found = {row["name"]: (row["gpuHours"], row["gpuHoursBound"]) for row in rows}
    assert found == {"a": (hours, bound), "b": (1, None)}


def test_each_output_has_the_mark_in_the_row(ask):
    lives = [Life().admit(0).scale_down(2)]
    assert ask(lives, "usage", "--no-headers").out.split()[:3] == ["a", "1", "<=6.0"]
    assert ">&lt;=6.0</td>" in ask(lives, "usage", "-o", "html").out
    [row] = csv.DictReader(ask(lives, "usage", "-o", "csv").out.splitlines())
    keys = "gpuHours", "gpuHoursBound", "leastGpuHours", "mostGpuHours"
    assert [row[key] for key in keys] == ["6.0", "atMost", "2.0", "6.0"]
    trace = ask(lives, "status", "-o", "csv")
    [row] = csv.DictReader(trace.out.splitlines())
    assert (row["gpu"], "not exact" in trace.err) == ("6", True)


def test_each_scale_up_counts_and_one_that_is_gone_is_missed(ask):
    first = Life(gpus=2).admit(0).finish(30, "WorkloadSliceReplaced")
    second = Life(gpus=4).admit(30)
    second.job = first.job
    replaces = {"kueue.x-k8s.io/workload-slice-replacement-for": "a/raycluster-job"}
    second.workload = b.with_metadata(
        b.owned_by(second.workload, first.job),
        name="larger",
        uid="larger",
        creationTimestamp=at(30),
        annotations=replaces,
    )
    for lives, figures in (([first, second], (1, 3, None)), ([second], (1, 2, "atLeast"))):
        [row] = ask(lives, "usage", "-o", "json").items
        assert (row["jobs"], row["gpuHours"], row["gpuHoursBound"]) == figures
    traced = csv.DictReader(ask([first, second], "status", "-o", "csv").out.splitlines())
    assert [(row["gpu"], row["duration"]) for row in traced] == [("2", "1800"), ("4", "1800")]


def claiming(quota):
    """Return a cluster that has held six devices for an hour, and its ClusterQueue."""
    life = Life().admit(0)
    pod = b.pod_template({}, resourceClaims=[{"name": "g", "resourceClaimTemplateName": "one"}])
    life.spec["podSets"][1]["template"] = pod
    given = {"flavors": {quota: "a100"}, "resourceUsage": {quota: 6}}
    life.status["admission"]["podSetAssignments"][1] |= given
    queue = b.cluster_queue("a", groups=[b.resource_group(a100={quota: 12})])
    return life, [b.flavor("a100"), b.namespace("a"), b.local_queue("main", "a", "a"), queue]


def mapped(quota, device_class, **more):
    mapping = {"name": quota, "deviceClassNames": [device_class], **more}
    return [b.kueue_config(resources={"deviceClassMappings": [mapping]})]


def replaced_by(quota, factor):
    change = {"input": b.GPU, "strategy": "Replace", "outputs": {quota: factor}}
    return [b.kueue_config(resources={"transformations": [change]})]


CARDS = b.make("resource.k8s.io/v1", "DeviceClass", "cards", spec={"extendedResourceName": b.GPU})


@pytest.mark.parametrize(
    ("quota", "config", "hours", "bound"),
    [
        ("whole-gpus", mapped("whole-gpus", "gpu.nvidia.com"), 6, None),
        ("big", mapped("big", "gpu.amd.com"), 6, None),
        ("big", mapped("big", "h100.example.com"), 6, None),
        ("big", [*mapped("big", "cards"), CARDS], 6, None),
        ("big", mapped("big", "cards"), 0, "atLeast"),
        ("gpu.memory", mapped("gpu.memory", "gpu.nvidia.com", sources=[{}]), 0, "atLeast"),
        ("links", mapped("links", "rdma.example.com"), 0, None),
        ("links", mapped("links", "compute-domain-default-channel.nvidia.com"), 0, None),
        ("whole-gpus", [], 6, None),
        ("big", [], 0, "atLeast"),
        ("big", replaced_by("big", 1), 6, None),
        ("big", replaced_by("big", 3), 0, "atLeast"),
    ],
)
def test_gpus_under_an_admins_name(ask, quota, config, hours, bound):
    life, set_up = claiming(quota)
    [row] = ask([life], "usage", "-o", "json", set_up=[*set_up, *config]).items
    assert (row["gpuHours"], row["gpuHoursBound"]) == (hours, bound)
    assert row["ownQuotaUsed"] == (0.5 if hours else None)


def test_status_and_a_replay_count_the_same_gpus(ask, plugin, saved, tmp_path):
    life, set_up = claiming("big")
    set_up += mapped("big", "gpu.nvidia.com")
    table = ask([life], "status", set_up=set_up).out.splitlines()
    assert table[1][table[0].index("GPU")] == "6"
    (trace := tmp_path / "trace.csv").write_text(
        ask([life], "status", "-o", "csv", set_up=set_up).out
    )
    where = "--snapshot", saved(*set_up, whole=True)
    [queue] = plugin("simulate", "--trace", trace, *where, "-o", "json").data["queues"]
    assert queue["gpuHours"]["used"] == 6


def random_life(chance, name):
    """Return a job, and for each minute that it held GPUs, how many and whether they were lost."""
    size, limit = chance.randint(1, 5), chance.choice([None, chance.randint(5, 30)])
    life, held, now = Life(name, gpus=size, limit=limit), {}, chance.randrange(10)
    while now < 60:
        life.admit(now)
        end = min(60, now + chance.randint(1, 15), now + (limit or 60) - len(held))
        reason = chance.choice(["Preempted", "Preempted", "PodsReadyTimeout", "Succeeded"])
        if end < 60 and len(held) + end - now == limit:
            reason = "Deactivated"
        held |= dict.fromkeys(range(now, end), (size, end < 60 and reason == "Preempted"))
        if end == 60:
            break
        if reason == "Deactivated":
            return life.reach_limit(end).release(min(60, end + 1)), held
        if reason == "Succeeded":
            return life.finish(end), held
        life.evict(end, reason).release(end)
        now = end + chance.randint(1, 10)
    return life, held


@pytest.mark.parametrize("seed", range(150))
def test_no_figure_claims_more_than_is_true(ask, seed):
    chance = random.Random(seed)
    lives = [random_life(chance, f"job{n}") for n in range(chance.randint(1, 3))]
    since, until = chance.choice([(0, 60), (chance.randrange(25), chance.randint(30, 60))])
    flags = "--since", at(since), "--until", at(until), "-o", "json"
    rows = ask([life for life, _ in lives], "usage", *flags).items
    minutes = [[held[it] for _, held in lives if it in held] for it in range(since, until)]
    sizes = [sum(size for size, _ in minute) for minute in minutes]
    truths = {
        "gpuHours": sum(sizes),
        "borrowedGpuHours": sum(max(0, size - 4) for size in sizes),
        "lostGpuHours": sum(size for minute in minutes for size, lost in minute if lost),
    }
    assert rows or not any(sizes)
    for row in rows:
        for key, truth in truths.items():
            over = round(row[key] * 60) - truth
            holds = {None: over == 0, "atLeast": over <= 0, "atMost": over >= 0, "estimate": True}
            assert holds[row[f"{key}Bound"]], (key, truth, json.dumps(row))
        if (since, until) == (0, 60):
            assert row["gpuHoursBound"] is None
        elif row["gpuHoursBound"]:
            assert row["leastGpuHours"] - 1e-5 <= sum(sizes) / 60 <= row["mostGpuHours"] + 1e-5


@pytest.mark.parametrize(("workers", "hours", "bound"), [(2, 6, None), (1, 3, "atLeast")])
def test_idle_counts_an_admins_gpus_and_marks_a_scale_down(plugin, saved, workers, hours, bound):
    cluster, workload = running_cluster()
    given = {"flavors": {"big": "a100"}, "resourceUsage": {"big": 2}}
    workload["status"]["admission"]["podSetAssignments"][1] |= given
    workload["spec"]["podSets"][1]["count"] = workers
    now = (recorded_at("fresh") + timedelta(hours=3)).isoformat()
    said = report(cluster, "fresh") | {"askedAt": now}
    path = saved(
        *s.team("lab", 2), *mapped("big", "gpu.nvidia.com"), cluster, workload, said, whole=True
    )
    path.write_text(path.read_text().replace(f'"capturedAt": "{NOW}"', f'"capturedAt": "{now}"'))
    [item] = plugin("idle", "-A", "--snapshot", path, "-o", "json").items
    assert (item["gpuHours"], item["gpuHoursBound"]) == (pytest.approx(hours, abs=0.04), bound)
