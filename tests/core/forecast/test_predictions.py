"""What `check`, `why`, `cohorts` and `simulate` say that Kueue will do."""

import pytest

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.store import RECORDINGS
from tests.support.scenes import LOWER, RECLAIM, names

ELASTIC = {"kueue.x-k8s.io/elastic-job": "true"}
# Team b runs 12 GPUs, of which 4 are team a's.
LENT = [*s.team("b", 8), *s.running("old", "b", 8), *s.running("new", "b", 4, minute=5)]


@pytest.fixture
def ask(plugin, saved):
    def call(command, *cluster, files=(), text=False, **config):
        arguments = [
            *command.split(),
            "--snapshot",
            saved(*s.basics(**config), *cluster, whole=True),
        ]
        arguments += ["-f", saved(*files)] if files else []
        ran = plugin(*arguments, *([] if text else ["-o", "json"]))
        return " ".join((ran.out + ran.err).split()) if text else ran.data

    return call


def after(answer):
    return {each["name"]: each["after"] for each in answer["items"]}


def test_check_names_whom_it_evicts(ask):
    [item] = ask(
        "check", *LENT, *s.team("a", 4, preemption=RECLAIM), files=[s.cluster("mine", "a", 4)]
    )["items"]
    victim = {
        "kind": "RayCluster",
        "namespace": "b",
        "name": "new",
        "reason": "InCohortReclamation",
    }
    assert (item["fit"], item["preempts"]) == ("now", [victim])


def test_check_says_what_would_start_now(ask):
    cluster = *s.team("a", 4), *s.running("old", "a", 2), b.local_queue("spot", "a", "spot")
    spot = b.cluster_queue("spot", groups=[b.resource_group(t4={b.GPU: 4})])
    [item] = ask("check", *cluster, spot, files=[s.cluster("mine", "a", 4)])["items"]
    assert (item["fit"], [each["message"] for each in item["alternatives"]]) == (
        "wait",
        ["with 2 workers instead of 4", "in queue spot"],
    )


def test_objects_are_submitted_together_in_order(ask):
    sweep = [s.cluster(f"run-{n}", "a", 1) for n in range(12)]
    items = ask("check", *s.team("a", 8), files=sweep)["items"]
    assert [each["fit"] for each in items] == ["now"] * 8 + ["wait"] * 4
    assert "8 start, 4 wait" in ask("check", *s.team("a", 8), files=sweep, text=True)


@pytest.mark.parametrize(
    ("gpus", "annotations", "fit", "stops"),
    [
        (4, None, "now", False),
        (6, None, "now", True),
        (6, ELASTIC, "now", False),
        (7, ELASTIC, "wait", False),
        (9, ELASTIC, "never", False),
    ],
)
def test_an_object_in_the_cluster_is_not_counted_against_itself(ask, gpus, annotations, fit, stops):
    cluster = (
        *s.team("a", 8),
        *s.running("mine", "a", 4, annotations=annotations),
        *s.running("other", "a", 2),
    )
    mine = s.cluster("mine", "a", gpus, annotations=annotations)
    for group in mine["spec"]["workerGroupSpecs"] if annotations else ():
        group["template"]["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/elastic-job"}]
    [item] = ask("check", *cluster, files=[mine])["items"]
    assert (item["fit"], any("would stop it" in it["message"] for it in item["findings"])) == (
        fit,
        stops,
    )


@pytest.mark.parametrize(("strategy", "fit"), [("StrictFIFO", "wait"), ("BestEffortFIFO", "now")])
def test_a_blocked_head_holds_up_only_a_strict_queue(ask, strategy, fit):
    cluster = (
        *s.team("a", 4, queueingStrategy=strategy),
        *s.running("old", "a", 2),
        *s.waiting("big", "a", 4),
    )
    assert ask("check", *cluster, files=[s.cluster("small", "a", 1)])["items"][0]["fit"] == fit


def test_with_workloads_hidden_the_answer_rests_on_quota_alone(plugin, saved):
    queue = s.queue("a", 4, preemption=LOWER, used={"a100": {b.GPU: 4}})
    snapshot = saved(*s.basics(), b.local_queue("main", "a", "a"), queue)
    [item] = plugin(
        "check",
        "-f",
        saved(s.cluster("mine", "a", 4, "high")),
        "--snapshot",
        snapshot,
        "-o",
        "json",
    ).items
    assert (item["fit"], item["preempts"]) == ("wait", [])
    assert "rests on quota alone" in item["message"]


def test_why_goes_through_every_flavor_and_says_what_must_end(ask):
    cluster = (
        *s.team("a", 8, 2),
        *s.running("x", "a", 2),
        *s.running("y", "a", 5),
        *s.waiting("mine", "a", 4),
    )
    answer = ask("why mine -n a", *cluster)
    assert [(each["flavor"], each["cause"]) for each in answer["byFlavor"]] == [
        ("a100", "WaitingForQuota"),
        ("t4", "ExceedsMaxQuota"),
    ]
    assert names(answer["mustEnd"]) == ["y"]


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({}, "has no preemption policy"),
        (LOWER, "may not take quota back from queues that borrow"),
        (
            {"reclaimWithinCohort": "LowerPriority"},
            "No work on borrowed quota has a priority lower",
        ),
    ],
)
def test_why_it_cannot_preempt(ask, policy, words):
    answer = ask(
        "why mine -n a", *LENT, *s.team("a", 4, preemption=policy), *s.waiting("mine", "a", 4)
    )
    assert words in answer["cannotPreempt"]


def test_why_names_the_victims_of_work_that_is_about_to_preempt(ask):
    answer = ask(
        "why mine -n a", *LENT, *s.team("a", 4, preemption=RECLAIM), *s.waiting("mine", "a", 4)
    )
    assert (answer["cause"], names(answer["preempts"])) == ("WaitingForPreemption", ["new"])


@pytest.mark.parametrize(
    ("policy", "rival", "takers", "threats"),
    [
        ({}, [], [], []),
        (RECLAIM, [], ["a"], []),
        (RECLAIM, s.waiting("theirs", "a", 4), ["a"], ["theirs"]),
    ],
)
def test_why_says_when_running_work_is_at_risk(ask, policy, rival, takers, threats):
    risk = ask("why new -n b", *LENT, *s.team("a", 4, preemption=policy), *rival)["risk"]
    assert risk["borrowed"] == [{"flavor": "a100", "name": b.GPU, "quantity": "4"}]
    assert (risk["reclaimableBy"], names(risk["threatenedBy"])) == (takers, threats)


def test_work_within_its_own_quota_is_at_no_risk(ask):
    assert ask("why old -n a", *s.team("a", 8), *s.running("old", "a", 8))["risk"] is None


@pytest.mark.parametrize(
    ("case", "cause", "verdict", "words"),
    [
        ("scale-up-never-fits", "ExceedsMaxQuota", "change-job", "never have more than 20"),
        (
            "sibling-head-reserves",
            "BlockedByQueueHead",
            "wait",
            "lab/head-of-line, which is first in line",
        ),
        ("unlisted-flavor", "ExceedsMaxQuota", "ask-admin", "8 idle nvidia.com/gpu on flavor big"),
    ],
)
def test_reported_cases(plugin, case, cause, verdict, words):
    answer = plugin(
        "why", "demo", "--snapshot", ROOT / f"tests/cases/{case}.yaml", "-o", "json"
    ).data
    assert (answer["cause"], answer["verdict"]) == (cause, verdict)
    assert words in answer["message"]


@pytest.mark.parametrize(
    ("before", "change", "starts", "evicts"),
    [
        ({}, [s.queue("a", 4, preemption=RECLAIM)], ["mine"], ["new"]),
        ({}, [s.queue("b", 8, stopPolicy="HoldAndDrain")], ["mine"], ["new", "old"]),
        ({}, [s.queue("b", 8, stopPolicy="Hold")], [], []),
        ({}, [s.queue("a", 8)], ["mine"], []),
        ({}, [s.queue("a", 12, preemption=RECLAIM), s.queue("b", 0)], ["mine"], ["new"]),
    ],
)
def test_cohorts_lists_what_a_change_starts_and_evicts(ask, before, change, starts, evicts):
    answer = ask(
        "cohorts", *LENT, *s.team("a", 4, **before), *s.waiting("mine", "a", 4), files=change
    )
    assert (names(answer["starts"]), names(answer["evicts"])) == (starts, evicts)


def test_cohorts_works_offline(plugin, saved):
    files = saved(*s.basics(), *s.team("a", 4), s.cluster("x", "a", 4), s.cluster("y", "a", 4))
    assert names(plugin("cohorts", "--offline", "-f", files, "-o", "json").data["starts"]) == ["x"]


def test_a_share_counts_as_it_would_be_with_the_next_workload_admitted(ask):
    cluster = (
        *s.team("a", 0),
        *s.team("b", 0),
        *s.team("c", 8),
        *s.running("small", "b", 1),
        *s.running("own", "c", 7),
    )
    rivals = *s.waiting("large", "a", 6), *s.waiting("next", "b", 1, minute=30)
    items = {
        each["name"]: each for each in ask("cohorts", *cluster, *rivals, fairSharing={})["items"]
    }
    assert any("serves b next" in each for each in items["org"]["notes"])
    assert (items["org"]["pendingGpus"], items["org"]["oldestWaitSeconds"]) == (7, 3600)
    assert (items["b"]["pendingGpus"], items["b"]["oldestWaitSeconds"]) == (1, 1800)


def test_simulate_gives_events_in_order_and_each_state_before_and_after(ask):
    job = b.job("etl", "a", template=s.gpu_pod(), count=4)
    answer = ask("simulate", *LENT, *s.team("a", 4, preemption=RECLAIM), files=[job])
    assert [(each["type"], each["name"]) for each in answer["events"]] == [
        ("Preempted", "new"),
        ("Admitted", "etl"),
    ]
    assert [
        (each["name"], each["before"], each["after"], each["evictions"]) for each in answer["items"]
    ] == [
        ("etl", None, "Admitted", 0),
        ("new", "Admitted", "Queued", 1),
        ("old", "Admitted", "Admitted", 0),
    ]
    assert answer["settled"]


@pytest.mark.parametrize(
    "target", ["raycluster/new", "rayclusters.ray.io/new", "workload/raycluster-new"]
)
def test_deleting_work_lets_the_next_start(ask, target):
    answer = ask(
        f"simulate -n b --delete {target}", *LENT, *s.team("a", 4), *s.waiting("mine", "a", 4)
    )
    assert after(answer) == {"mine": "Admitted", "new": None, "old": "Admitted"}


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("raycluster/nwe", 'did you mean "raycluster/new"'),
        ("new", "takes KIND/NAME"),
        ("cq/c", 'ClusterQueue "c" not found'),
    ],
)
def test_what_cannot_be_deleted_is_named(ask, target, words):
    assert words in ask(f"simulate -n b --delete {target}", *LENT, text=True)


def test_a_preemption_loop_is_named(plugin):
    answer = plugin(
        "simulate", "--snapshot", RECORDINGS / "cycles-0.19/loop.json", "-o", "json"
    ).data
    # Kueue's loop also took in w3 at times, by the timing of its threads.
    assert (answer["settled"], sorted(names(answer["loop"]))) == (False, ["w11", "w16", "w6"])


def test_block_admission_admits_one_at_a_time(ask):
    files = [s.cluster("x", "a", 1), s.cluster("y", "a", 1)]
    answer = ask(
        "simulate",
        *s.team("a", 4),
        files=files,
        waitForPodsReady={"timeout": "5m", "blockAdmission": True},
    )
    assert [(each["after"], each["cause"]) for each in answer["items"]] == [
        ("Admitted", None),
        ("Queued", "WaitingForPodsReady"),
    ]


def test_an_admission_check_applies_only_on_its_flavors(ask):
    check = b.make(
        b.KUEUE, "AdmissionCheck", "provision", status={"conditions": [b.condition("Active")]}
    )
    strategy = {"admissionChecks": [{"name": "provision", "onFlavors": ["t4"]}]}
    cluster = check, *s.team("a", 1, 1, admissionChecksStrategy=strategy)
    answer = ask("simulate", *cluster, files=[s.cluster("x", "a", 1), s.cluster("y", "a", 1)])
    assert after(answer) == {"x": "Admitted", "y": "Reserved"}


def test_admission_fair_sharing_serves_the_local_queue_that_used_least(ask):
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    used = {"fairSharing": {"admissionFairSharingStatus": {"consumedResources": {b.GPU: "3"}}}}
    queues = (
        b.local_queue("main", "a", "a") | {"status": used},
        b.local_queue("light", "a", "a"),
        s.queue("a", 1, admissionScope=scope),
    )
    work = *s.waiting("early", "a", 1), *s.waiting("late", "a", 1, minute=9, queue="light")
    settings = {"usageHalfLifeTime": "1h", "usageSamplingInterval": "5m"}
    assert after(ask("simulate", *queues, *work, admissionFairSharing=settings)) == {
        "early": "Queued",
        "late": "Admitted",
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"annotations": {"kueue.x-k8s.io/admission-gated-by": "example.com/budget"}},
            "AdmissionGated",
        ),
        ({"status": {"conditions": [b.condition("QuotaReserved", "False", "OnHold")]}}, "OnHold"),
    ],
)
def test_work_that_is_gated_or_on_hold_is_not_in_line(ask, change, cause):
    obj, workload = s.waiting("first", "a", 1, status=change.get("status"))
    workload = b.with_metadata(workload, annotations=change.get("annotations", {}))
    cluster = (
        *s.team("a", 1, queueingStrategy="StrictFIFO"),
        obj,
        workload,
        *s.waiting("second", "a", 1, minute=1),
    )
    assert [(each["after"], each["cause"]) for each in ask("simulate", *cluster)["items"]] == [
        ("Queued", cause),
        ("Admitted", None),
    ]
