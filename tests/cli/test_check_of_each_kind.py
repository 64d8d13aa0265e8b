"""`check` and `simulate` of work that is not Ray's."""

import copy
import json

import pytest

from raykueue.k8s.objects import LAST_APPLIED
from raykueue.kinds.registry import OTHER_ADAPTERS, RAY_ADAPTERS
from tests.support import builders as b
from tests.support import other_kinds as o
from tests.support import training as t
from tests.support.charges import CHARGES, ONE, TWO, cron_job

EVERY_FRAMEWORK = sorted({adapter.framework for adapter in (*RAY_ADAPTERS, *OTHER_ADAPTERS)})
GPU = b.pod_template()
GPU["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": "2"}
UID = "00000000-0000-0000-0000-00000000000"


def cluster(cpus=100, frameworks=EVERY_FRAMEWORK, queue=None, **settings):
    quota = b.resource_group(standard={"cpu": cpus, "nvidia.com/gpu": 8})
    return [
        b.namespace("team"),
        b.flavor(),
        b.cluster_queue(groups=[quota], **queue or {}),
        b.local_queue(),
        b.kueue_config(integrations={"frameworks": frameworks}, **settings),
    ]


@pytest.fixture
def ask(plugin, saved):
    def call(command, objects, there, *flags):
        files = [word for obj in objects for word in ("-f", saved(obj))]
        return plugin(
            command, *files, "--snapshot", saved(*there, whole=True), "-n", "team", *flags
        )

    return call


@pytest.fixture
def check(ask):
    return lambda objects, there=None, *flags: (
        ask("check", objects, there or cluster(), "-o", "json", *flags).items
    )


def names(item):
    return [finding["name"] for finding in item["findings"]]


def holder(owner, cpus, name=None, count=1, **spec):
    status = b.admitted(usage={"cpu": str(cpus * count)})
    status["admission"]["podSetAssignments"][0]["count"] = count
    return b.workload(owner, name, "main", status, {"cpu": str(cpus)}, count, **spec)


def stored(obj, number=0, **status):
    return b.with_metadata(copy.deepcopy(obj), uid=f"{UID}{number}") | {"status": status}


def running_deployment(replicas):
    [deployment] = o.deployment("web", "team", TWO, replicas)
    found = [stored(deployment, readyReplicas=replicas)]
    labels = {"pod-template-hash": "abc", "kueue.x-k8s.io/managed": "true"}
    replica_set = stored(b.make("apps/v1", "ReplicaSet", "web-abc", "team"), 1)
    for index in range(replicas):
        pod = stored(*o.pod(f"web-abc-{index}", "team", TWO, labels=labels), 2 + index)
        found += b.owned_by(pod, replica_set), holder(pod, 2)
    return found


@pytest.mark.parametrize("case", CHARGES)
def test_each_kind_is_charged(check, case):
    objects, pod_sets, workloads = CHARGES[case]
    [item] = check(objects)
    charged = sorted((each["count"], int(each["usage"]["cpu"])) for each in item["podSets"])
    assert (charged, item["workloads"], item["fit"], names(item)) == (
        pod_sets,
        workloads,
        "now",
        [],
    )


@pytest.mark.parametrize(
    ("replicas", "fit", "starting"),
    [(3, "now", 3), (5, "wait", 3), (6, "never", 3), (2**31 - 1, "never", 3)],
)
def test_it_says_how_many_replicas_start(check, replicas, fit, starting):
    there = [*cluster(10), holder(stored(*o.job("other", "team", ONE)), 4)]
    [item] = check(o.deployment("web", "team", TWO, replicas), there)
    assert (item["fit"], item["replicas"]) == (fit, {"starting": starting, "wanted": replicas})


def test_replicas_that_are_not_tried_are_not_said_to_start(check):
    [item] = check(o.deployment("web", "team", ONE, 900), cluster(1000))
    assert item["fit"] is None


def test_a_job_is_admitted_in_part(check):
    [job] = o.job("job", "team", TWO, 9)
    job["metadata"]["annotations"] = {"kueue.x-k8s.io/job-min-parallelism": "2"}
    [item] = check([job], cluster(10))
    assert "with 5 of its 9 pods" in item["message"]
    job["spec"]["parallelism"] = 2
    assert names(*check([job])) == ["kueue/job-min-parallelism"]


def test_a_cron_job_takes_no_room_until_it_runs(check):
    [job] = o.job("job", "team", TWO)
    assert [item["fit"] for item in check([cron_job(job), job], cluster(2))] == ["now", "now"]


def test_a_group_is_completed_by_its_pods_in_the_cluster(check):
    first, second = o.pod_group("mpi", "team", TWO, 2, labels={"kueue.x-k8s.io/managed": "true"})
    [item] = check([second])
    assert (item["fit"], item["cause"]) == ("never", "PodGroupIncomplete")
    [item] = check([second], [*cluster(), stored(first)])
    assert (item["fit"], item["podGroup"], item["podSets"][0]["count"]) == ("now", "mpi", 2)


def test_offline_the_rest_of_a_group_may_be_elsewhere(plugin, saved):
    ran = plugin(
        "check", "--offline", "-f", saved(o.pod_group("mpi", "team", TWO, 2)[0]), "-o", "json"
    )
    assert (ran.status, ran.items[0]["fit"], ran.items[0]["cause"]) == (
        0,
        None,
        "PodGroupIncomplete",
    )


def test_a_train_job_is_never_charged_without_its_runtime(check):
    runtime, job = CHARGES["train job with its own size"].objects
    [item] = check([job])
    assert (item["podSets"], item["fit"]) == (None, None)
    assert "cannot be charged" in item["message"]
    assert check([job], [*cluster(), runtime])[0]["fit"] == "now"


_URGENT = b.pod_template({"cpu": "1"}, priorityClassName="urgent")
_RUNTIME = t.runtime("torch", None, {}, t.replicated_job("node", _URGENT, role="trainer"))


@pytest.mark.parametrize(
    "objects",
    [
        o.deployment("web", "team", _URGENT),
        o.pod_group("mpi", "team", _URGENT, 2),
        [
            t.pytorch_job(
                "torch", "team", ONE, 1, runPolicy={"schedulingPolicy": {"priorityClass": "urgent"}}
            )
        ],
        [_RUNTIME, t.train_job("train", "team", _RUNTIME)],
        [t.app_wrapper("aw", "team", *o.job("job", "team", _URGENT))],
    ],
    ids=lambda objects: objects[-1]["kind"],
)
def test_its_priority_class_is_found_where_kueue_finds_it(check, objects):
    there = cluster(2, queue={"preemption": {"withinClusterQueue": "LowerPriority"}})
    there.append(holder(stored(*o.job("other", "team", ONE)), 2))
    assert check(objects, there)[0]["cause"] == "PriorityClassMissing"
    urgent = b.make("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=9)
    [item] = check(objects, [*there, urgent])
    assert [victim["name"] for victim in item["preempts"]] == ["other"]


def test_a_kind_that_kueue_does_not_list_says_so(check):
    [item] = check([t.pytorch_job("torch", "team", ONE, 1)], cluster(frameworks=["batch/job"]))
    assert (item["fit"], item["cause"]) == (None, "KindNotManaged")


def test_a_kind_with_no_adapter_is_left_out(check):
    custom = b.make("example.com/v1", "Job", "job", "team", {b.QUEUE: "main"}, spec={"pod": ONE})
    [item] = check([custom])
    assert "left out" in item["message"]


def daemon_set(template):
    return b.make("apps/v1", "DaemonSet", "agent", "team", spec={"template": template})


def unqueued(template):
    [job] = o.job("job", "team", template, queue=None)
    return [
        job,
        cron_job(job),
        daemon_set(template),
        *o.pod("pod", "team", template, queue=None),
        *o.deployment("web", "team", template, queue=None),
        b.make("kubeflow.org/v1", "Notebook", "lab", "team", spec={"template": template}),
    ]


def test_gpus_outside_quota_are_warned_of(check):
    assert list(map(names, check(unqueued(GPU)))) == [["setup/outside-quota"]] * 6


def test_ordinary_objects_are_passed_over(check):
    runtime = t.runtime("torch", None, {}, t.replicated_job("node", GPU))
    assert check([*unqueued(ONE), runtime, *o.deployment("idle", "team", GPU, 0, queue=None)]) == []


@pytest.mark.parametrize(
    "there",
    [[*cluster(), b.local_queue("default")], cluster(manageJobsWithoutQueueName=True)],
    ids=["default queue", "manageJobsWithoutQueueName"],
)
def test_what_kueue_catches_is_not_outside_quota(check, there):
    items = check(unqueued(GPU), there)
    assert len(items) == 6
    assert "setup/outside-quota" not in [name for item in items for name in names(item)]


def test_a_default_queue_catches_no_daemon_set_without_the_pod_integration(check):
    there = [*cluster(frameworks=["batch/job"]), b.local_queue("default")]
    assert names(*check([daemon_set(GPU)], there)) == ["setup/outside-quota"]


def test_a_wrapped_kind_that_kueue_cannot_see_into_is_outside_quota(check):
    wrapper = t.app_wrapper(
        "aw", "team", *o.job("job", "team", ONE), t.leader_worker_set("lws", "team", GPU, 1, 2)
    )
    assert names(*check([wrapper])) == ["setup/outside-quota"]


def test_kueue_charges_an_app_wrapper_nothing_for_the_login_sidecar(plugin, saved):
    wrapper = saved(t.app_wrapper("aw", "team", b.ray()))
    [item] = plugin(
        "check", "--offline", "--mode=dashboard-auth=enforce", "-f", wrapper, "-o", "json"
    ).items
    assert item["podSets"][0]["usage"] == {"cpu": "1"}
    assert "dashboard-auth" in [change["rule"] for change in item["defaults"]]


@pytest.mark.parametrize(("replicas", "after", "events"), [(2, 2, 0), (3, 3, 1), (4, 3, 1)])
def test_a_deployment_is_not_counted_against_itself(ask, replicas, after, events):
    there = [*cluster(6), *running_deployment(2)]
    outcome = ask("simulate", o.deployment("web", "team", TWO, replicas), there, "-o", "json").data
    assert outcome["items"][0]["replicas"] == {"starting": after, "wanted": replicas}
    assert len(outcome["events"]) == events


@pytest.mark.parametrize(("replicas", "fit"), [(2, "wait"), (1, "now"), (0, "now")])
def test_a_scale_down_makes_room(check, replicas, fit):
    objects = [*o.deployment("web", "team", TWO, replicas), *o.job("job", "team", TWO)]
    assert check(objects, [*cluster(4), *running_deployment(2)])[1]["fit"] == fit


def test_a_deployment_is_deleted_with_all_its_replicas(ask):
    there = [*cluster(4), *running_deployment(2)]
    ran = ask("simulate", o.job("job", "team", TWO, 2), there, "--delete=deploy/web", "-o", "json")
    assert [item["after"] for item in ran.items] == ["Admitted", None]


def test_a_job_that_is_there_is_kept_or_has_to_be_deleted(check):
    [job] = o.job("job", "team", TWO)
    there = [*cluster(2), stored(job), holder(stored(job), 2)]
    assert [(item["fit"], names(item)) for item in check([job], there)] == [("now", [])]
    [item] = check(o.job("job", "team", ONE), there)
    assert "if you delete it first" in item["findings"][0]["message"]
    [item] = check([job], [*cluster(), stored(job, conditions=[b.condition("Complete")])])
    assert item["cause"] == "AlreadyEnded"


def test_kueue_refuses_to_resize_a_stateful_set(check):
    there = [*cluster(), stored(*o.stateful_set("db", "team", TWO, 2))]
    assert names(*check(o.stateful_set("db", "team", TWO, 3), there)) == ["kueue/replicas"]


def test_a_start_is_expected_from_a_holders_deadline(check):
    job = stored(
        *o.job("other", "team", TWO, activeDeadlineSeconds=7200), startTime="2026-01-01T00:00:00Z"
    )
    [item] = check(o.pod("pod", "team", TWO), [*cluster(2), job, holder(job, 2)])
    assert item["expectedStart"]["at"] == "2026-01-01T02:00:00Z"


def test_an_elastic_cluster_needs_its_gate_to_be_applied_again(check):
    elastic = b.ray(
        queue="main", groups=[b.group()], annotations={"kueue.x-k8s.io/elastic-job": "true"}
    )
    assert names(*check([elastic])) == []
    assert names(*check([elastic], [*cluster(), stored(elastic)])) == ["kueue/schedulingGates"]


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [({}, True), ({"imagePullPolicy": "Always"}, True), ({"args": ["--new"]}, False)],
    ids=["its manifest", "its export", "new arguments"],
)
def test_the_servers_defaults_are_no_change(check, change, is_kept):
    [written] = copy.deepcopy(o.deployment("web", "team", TWO))
    live, *rest = running_deployment(1)
    live["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(written)}
    live["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = "Always"
    written["spec"]["template"]["spec"]["containers"][0] |= change
    [item] = check([written], [*cluster(2), live, *rest])
    assert (item["fit"], item["findings"]) == ("now" if is_kept else "wait", [])
