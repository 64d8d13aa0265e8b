"""Answers about work that is not Ray's."""

import json

import pytest

from tests.support import builders as b
from tests.support import other_kinds as k
from tests.support import scenes as s
from tests.support.sandbox.chart import ROOT

MIXED = ROOT / "tests/cases/real/mixed.json"
MADE = "2026-01-01T00:00:00Z"
POD = s.gpu_pod()
RUNNING = {"phase": "Running", "conditions": [b.condition("Ready")]}
UNPULLED = {
    "phase": "Pending",
    "containerStatuses": [
        {"name": "ray", "image": "x", "state": {"waiting": {"reason": "InvalidImageName"}}}
    ],
}


def crashed(at):
    ending = {"exitCode": 3, "finishedAt": at}
    return {
        "phase": "Failed",
        "containerStatuses": [{"name": "ray", "state": {"terminated": ending}}],
    }


@pytest.fixture
def mixed(plugin):
    return lambda *command: plugin(*command, "-n", "team-c", "--snapshot", MIXED)


@pytest.fixture
def why(plugin, saved):
    def ask(reference, *objects):
        path = saved(*s.basics(), *s.team("lab", 4), *objects, whole=True)
        ran = plugin("why", reference, "-n", "lab", "-o", "json", "--snapshot", path)
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    return ask


def made(obj, at=MADE):
    return b.with_metadata(
        obj, creationTimestamp=at, uid=f"{obj['kind']}-{obj['metadata']['name']}"
    )


def admitted(owner):
    status = b.admitted("lab", usage={b.GPU: 1})
    status["admission"]["podSetAssignments"][0]["flavors"] = {b.GPU: "a100"}
    return made(b.workload(owner, status=status, requests={b.GPU: "1"}))


def pod_with(name, labels, status, at=MADE, notes=None):
    spec = POD["spec"] | {"nodeName": "n"}
    return made(b.make("v1", "Pod", name, "lab", labels, notes, spec=spec, status=status), at)


@pytest.mark.parametrize(
    ("reference", "work", "cause"),
    [
        ("job/sweep", "Job sweep", "WaitingForQuota"),
        ("jobs.batch/toobig", "Job toobig", "ExceedsMaxQuota"),
        ("typo", "Job typo", "LocalQueueMissing"),
        ("workload/job-sweep-d292c", "Job sweep", "WaitingForQuota"),
        ("podgroup/half", "PodGroup half", "PodGroupIncomplete"),
        ("half-0", "PodGroup half", "PodGroupIncomplete"),
        ("pod/mpi-1", "PodGroup mpi", None),
        ("deploy/infer", "Deployment infer", None),
        ("pod/infer-54fcb48db8-6bm5j", "Deployment infer", None),
        ("wl/statefulset-notebook-dcc5e", "StatefulSet notebook", None),
        ("etl-snt52", "Job etl", None),
    ],
)
def test_work_is_found_by_any_of_its_parts(mixed, reference, work, cause):
    said = json.loads(mixed("why", reference, "-o", "json").out)
    assert (f"{said['kind']} {said['name']}", said["cause"]) == (work, cause)


def test_holders_are_named_as_their_owners_know_them(mixed):
    holders = json.loads(mixed("why", "cray", "-o", "json").out)["holders"]
    assert [(each["kind"], each["name"], each["amount"]) for each in holders[:4]] == [
        ("Deployment", "infer", "2"),
        ("PodGroup", "mpi", "2"),
        ("Job", "etl", "1"),
        ("StatefulSet", "notebook", "1"),
    ]


def test_a_list_has_ray_alone_and_says_what_it_leaves_out(mixed):
    assert mixed("status", "-o", "name").out == "rayjob.ray.io/cray\n"
    assert "8 Workloads of other kinds (5 admitted with 6 GPUs, 3 waiting)" in mixed("status").err
    assert "3 Workloads of other kinds (3 waiting)" in mixed("queued").err
    assert "--all-kinds" in mixed("status", "--state", "Admitted", "-o", "name").err


def test_all_kinds_fill_the_places_in_line(mixed):
    rows = mixed("queued", "--all-kinds", "-o", "json").items
    places = [(row["name"], row["position"]) for row in rows]
    assert places == [("toobig", 1), ("sweep", 2), ("cray", 3), ("typo", None)]
    names = mixed("status", "--all-kinds", "--state", "Admitted", "-o", "name").out.split()
    assert names == [
        *("job.batch/etl", "deployment.apps/infer", "pod/mpi-0", "pod/mpi-1"),
        "statefulset.apps/notebook",
    ]


def test_a_snapshot_keeps_their_answers_and_no_unqueued_work(plugin, mixed, tmp_path):
    (path := tmp_path / "again.json").write_text(plugin("snapshot", "--snapshot", MIXED).out)
    again = plugin("status", "--all-kinds", "-n", "team-c", "-o", "json", "--snapshot", path)
    unsigned = [
        row | {"submittedBy": None} for row in mixed("status", "--all-kinds", "-o", "json").items
    ]
    assert again.items == unsigned
    kept = {(obj["kind"], obj["metadata"]["name"]) for obj in json.loads(path.read_text())["items"]}
    assert kept.isdisjoint({("Job", "noqueue"), ("Deployment", "raykueue-webhook")})
    assert "9999" not in json.dumps(
        [obj.get("spec") for obj in json.loads(path.read_text())["items"]]
    )


@pytest.mark.parametrize(
    ("version", "kind", "label"),
    [
        ("batch/v1", "Job", "batch.kubernetes.io/job-name"),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", "jobset.sigs.k8s.io/jobset-name"),
        ("kubeflow.org/v1", "PyTorchJob", "training.kubeflow.org/job-name"),
        ("trainer.kubeflow.org/v1alpha1", "TrainJob", "jobset.sigs.k8s.io/jobset-name"),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/name"),
        ("workload.codeflare.dev/v1beta2", "AppWrapper", "workload.codeflare.dev/appwrapper"),
    ],
)
@pytest.mark.parametrize("is_read", [True, False])
def test_each_adapter_finds_its_pods(why, version, kind, label, is_read):
    obj = made(b.make(version, kind, "train", "lab", {b.QUEUE: "main"}, spec={}))
    pods = pod_with("ours", {label: "train"}, UNPULLED), pod_with("a", {label: "other"}, RUNNING)
    said = why(f"{kind.lower()}/train", *([obj] if is_read else []), admitted(obj), *pods)
    assert (said["kind"], said["cause"]) == (kind, "ImagePullFailed")
    assert said["next"] == "kubectl describe pod/ours -n lab"


@pytest.mark.parametrize("reference", ["proxy/a", "proxies/a", "proxy.example.com/a", "a"])
def test_a_custom_kind_is_answered_from_its_workload(why, reference):
    obj = made(b.make("example.com/v1", "Proxy", "a", "lab"))
    pod = pod_with("p", {}, UNPULLED, notes={"kueue.x-k8s.io/workload": "proxy-a"})
    assert why(reference, admitted(obj), pod)["cause"] == "ImagePullFailed"
    # Its pods may only be marked in a way that is not known.
    assert why(reference, admitted(obj))["cause"] is None


def test_a_pod_that_has_been_replaced_is_not_blamed(why):
    [job] = map(made, k.job("etl", "lab", POD))
    labels = {"batch.kubernetes.io/job-name": "etl"}
    first = pod_with("first", labels, crashed("2026-01-01T00:10:00Z"))
    second = pod_with("second", labels, RUNNING, "2026-01-01T00:10:10Z")
    assert why("job/etl", job, admitted(job), first)["cause"] == "PodCrashing"
    assert why("job/etl", job, admitted(job), first, second)["cause"] is None


def test_a_cron_job_is_answered_by_its_newest_run(why):
    cron = made(b.make("batch/v1", "CronJob", "nightly", "lab"))
    runs = [
        b.owned_by(made(k.job(name, "lab", POD)[0], at), cron)
        for name, at in (("nightly-2", "2026-01-01T00:30:00Z"), ("nightly-1", MADE))
    ]
    assert why("cronjob/nightly", *runs, *map(admitted, runs))["name"] == "nightly-2"


def test_a_job_that_is_too_large_is_not_told_to_make_an_edit_that_is_refused(why):
    [job] = map(made, k.job("etl", "lab", POD, suspend=True))
    said = why("job/etl", job, made(b.workload(job, requests={b.GPU: "9"})))
    assert (said["cause"], said["next"]) == (
        "ExceedsMaxQuota",
        "kubectl delete job.batch/etl -n lab",
    )


def test_a_jobs_deadline_is_not_multiplied_by_its_retries(why):
    [job] = map(made, k.job("etl", "lab", POD, activeDeadlineSeconds=7200, backoffLimit=6))
    job["status"] = {"startTime": MADE, "ready": 1}
    holder = admitted(job)
    assert why("job/etl", job, holder)["timeLimit"] == {
        "seconds": 7200,
        "endsAt": "2026-01-01T02:00:00Z",
    }
    start = why("raycluster/next", job, holder, *s.waiting("next", "lab", 4))["expectedStart"]
    assert (start["at"], start["kind"]) == ("2026-01-01T02:00:00Z", "bound")


def test_work_behind_a_stuck_job_is_told_so(why):
    [job] = map(made, k.job("etl", "lab", POD))
    pod = pod_with("p", {"batch.kubernetes.io/job-name": "etl"}, UNPULLED)
    said = why("raycluster/next", job, admitted(job), pod, *s.waiting("next", "lab", 4))
    assert (said["verdict"], said["next"]) == ("ask-admin", "kubectl raykueue why job/etl -n lab")


def test_a_deployment_that_is_scaled_to_nothing_is_not_waited_for(why):
    [deployment] = map(made, k.deployment("infer", "lab", POD, 0))
    said = why("deploy/infer", deployment)
    assert (said["state"], said["cause"]) == ("Suspended", "SuspendedByUser")


@pytest.mark.parametrize(("waits", "status"), [(False, 0), (True, 1)])
def test_wait_is_for_every_replica(plugin, tmp_path, waits, status):
    cluster = json.loads(MIXED.read_text())
    [last] = [each for each in cluster["items"] if "-wh6m5-" in each["metadata"]["name"]]
    last["status"] = {} if waits else last["status"]
    (path := tmp_path / "cluster.json").write_text(json.dumps(cluster))
    ran = plugin("wait", "deploy/infer", "-n", "team-c", "--for=admitted", "--snapshot", path)
    assert ran.status == status


def test_an_index_that_has_failed_for_good_is_not_forgotten(why):
    [job] = map(made, k.job("sweep", "lab", POD, 2, completionMode="Indexed"))
    job["status"] = {"failedIndexes": "1", "ready": 1}

    def of_index(index, status, at):
        labels = {"job-name": "sweep", "job-completion-index": index}
        labels = {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
        return pod_with(f"sweep-{index}", labels, status, at)

    pods = (
        of_index("1", crashed("2026-01-01T00:10:00Z"), MADE),
        of_index("2", RUNNING, "2026-01-01T00:10:10Z"),
    )
    said = why("job/sweep", job, admitted(job), *pods)
    assert (said["state"], said["cause"]) == ("Admitted", "PodCrashing")
    assert said["message"].startswith("Index 1 has failed for good")
    assert "sweep-1" in said["message"]


@pytest.mark.parametrize(
    ("replicas", "condition", "standing"),
    [
        (2, b.condition("Finished", reason="OutOfSync"), ("Failed", "WorkloadOutOfSync")),
        (0, b.condition("QuotaReserved", "False", "OnHold"), ("Suspended", "SuspendedByUser")),
    ],
)
def test_a_stateful_set_that_has_been_scaled(why, replicas, condition, standing):
    [notebook] = map(made, k.stateful_set("notebook", "lab", POD, replicas))
    workload = made(b.workload(notebook, status={"conditions": [condition]}))
    said = why("sts/notebook", notebook, workload)
    assert (said["state"], said["cause"]) == standing


def replica(name, at=MADE, status=RUNNING):
    """A pod of the Deployment `infer`, and its admitted Workload."""
    labels = {"kueue.x-k8s.io/managed": "true", "pod-template-hash": "abc", b.QUEUE: "main"}
    pod = pod_with(f"infer-abc-{name}", labels, status, at)
    pod = b.owned_by(pod, made(b.make("apps/v1", "ReplicaSet", "infer-abc", "lab")))
    workload = admitted(pod)
    workload["spec"]["podSets"] = [{"name": "main", "count": 1, "template": {"spec": POD["spec"]}}]
    return [pod, made(b.with_metadata(workload, name=f"pod-infer-abc-{name}-12345"), at)]


def test_a_deployment_remembers_the_pods_that_were_preempted(plugin, saved, why):
    [infer] = map(made, k.deployment("infer", "lab", POD))
    gone, of_another = (
        b.event(b.make(b.KUEUE, "Workload", name, "lab"), "EvictedDueToPreempted", name, "Normal")
        for name in ("pod-infer-abc-old-12345", "pod-infer-two-abc-old-12345")
    )
    objects = infer, *replica("new", "2026-01-01T00:10:01Z"), gone, of_another
    history = why("deploy/infer", *objects)["timeline"]
    assert [each["message"] for each in history if each["type"] == "Evicted"] == [gone["message"]]
    path = saved(*s.basics(), *s.team("lab", 4), *objects, whole=True)
    [row] = plugin("usage", "-n", "lab", "-o", "json", "--snapshot", path).items
    assert row["gpuHoursBound"] == "atLeast"


@pytest.mark.parametrize(
    ("quota", "strategy", "fit"),
    [
        (2, {}, "wait"),
        (3, {}, "now"),
        (2, {"type": "Recreate"}, "now"),
        (2, {"rollingUpdate": {"maxUnavailable": 1}}, "now"),
        (2, {"rollingUpdate": {"maxUnavailable": "50%"}}, "now"),
        (2, {"rollingUpdate": {"maxUnavailable": "49%"}}, "wait"),
        (2, {"rollingUpdate": {"maxSurge": 0}}, "now"),
    ],
)
def test_a_rolling_update_may_need_quota_for_one_more_pod(plugin, saved, quota, strategy, fit):
    [infer] = map(made, k.deployment("infer", "lab", POD, 2))
    config = b.kueue_config(integrations={"frameworks": ["pod", "deployment"]})
    queues = b.flavor("a100"), config, *s.team("lab", quota)
    path = saved(*queues, infer, *replica("a"), *replica("b"), whole=True)
    newer = s.gpu_pod()
    newer["spec"]["containers"][0]["image"] = "team/infer:2"
    [edited] = k.deployment("infer", "lab", newer, 2)
    edited["spec"]["strategy"] = strategy
    [checked] = plugin("check", "-f", saved(edited), "--snapshot", path, "-o", "json").items
    assert checked["fit"] == fit


def test_plain_pods_that_are_preempted_do_not_wait_for_quota(plugin, saved):
    pod = pod_with("solo", {"kueue.x-k8s.io/managed": "true", b.QUEUE: "main"}, RUNNING)
    queues = s.team("lab", 1, preemption={"withinClusterQueue": "LowerPriority"})
    path = saved(*s.basics(), *queues, pod, admitted(pod), whole=True)
    urgent = saved(s.cluster("urgent", "lab", 1, "high"))
    rows = plugin("simulate", "-f", urgent, "--snapshot", path, "-o", "json").items
    assert {row["name"]: row["after"] for row in rows} == {"solo": None, "urgent": "Admitted"}


def test_a_group_that_reached_its_time_limit_is_not_told_to_make_more_pods(why):
    [pod, _] = map(made, k.pod_group("mpi", "lab", POD, 2))
    stopped = b.condition("Evicted", reason="DeactivatedDueToMaximumExecutionTimeExceeded")
    workload = made(b.workload(pod, "mpi", status={"conditions": [stopped]}, active=False))
    workload["metadata"]["ownerReferences"][0].pop("controller")
    assert why("podgroup/mpi", pod, workload)["cause"] == "Deactivated"


@pytest.mark.parametrize(("pool", "step"), [("gpu", "uncordon node/n"), ("cpu", "describe pod")])
def test_a_cordon_is_not_blamed_on_the_pods_selector(why, pool, step):
    [job] = map(made, k.job("etl", "lab", POD))
    unplaced = b.condition("PodScheduled", "False", "Unschedulable", "0/1 nodes are available")
    status = {"phase": "Pending", "conditions": [unplaced]}
    pod = pod_with("p", {"batch.kubernetes.io/job-name": "etl"}, status)
    pod["spec"] = POD["spec"] | {"nodeSelector": {"pool": "gpu"}}
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    node = b.node("n", {b.GPU: 4}, {"pool": pool}, unschedulable=True, taints=[taint])
    assert why("job/etl", job, admitted(job), pod, node)["next"].startswith(f"kubectl {step}")


def test_a_pod_that_was_evicted_while_gated_is_never_promised_a_start(why):
    [infer] = map(made, k.deployment("infer", "lab", POD))
    pod, workload = replica("a", status={"phase": "Pending"})
    pod["spec"] = POD["spec"] | {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    workload["status"] = {"conditions": [b.condition("Requeued", "False", "Preempted")]}
    said = why("deploy/infer", infer, pod, workload)
    assert (said["cause"], said["verdict"], said["position"]) == ("OnHold", "change-job", None)
    assert said["next"] == "kubectl delete pod/infer-abc-a -n lab"


@pytest.mark.parametrize(
    ("ran_at", "status", "is_told"),
    [(None, 1, True), (MADE, 0, True), ("2026-01-01T00:20:00Z", 0, False)],
)
def test_a_cron_job_whose_latest_run_was_denied(plugin, saved, ran_at, status, is_told):
    cron = made(b.make("batch/v1", "CronJob", "nightly", "lab"))
    runs = [b.owned_by(made(k.job("run", "lab", POD)[0], ran_at), cron)] if ran_at else []
    denial = b.event(cron, "FailedCreate", "class urgent is not allowed")
    path = saved(*s.basics(), *s.team("lab", 4), *runs, *map(admitted, runs), denial, whole=True)
    ran = plugin("why", "cronjob/nightly", "-n", "lab", "--snapshot", path)
    assert (ran.status, denial["message"] in ran.err) == (status, is_told)


def test_a_job_that_has_given_up_is_not_said_to_wait(why):
    [job] = map(made, k.job("etl", "lab", POD))
    job["status"] = {"conditions": [b.condition("FailureTarget", reason="BackoffLimitExceeded")]}
    assert why("job/etl", job, made(b.workload(job)))["cause"] == "JobFailed"


def test_a_job_between_two_pods_is_not_said_to_run(why):
    [job] = map(made, k.job("etl", "lab", POD))
    workload = admitted(job)
    workload["status"]["conditions"].append(b.condition("PodsReady"))
    assert "It is running" not in why("job/etl", job, workload)["message"]


def test_a_job_that_gave_up_on_a_dead_node_and_was_admitted_again(why):
    [job] = map(made, k.job("etl", "lab", POD))
    endings = [
        b.condition(kind, reason="BackoffLimitExceeded", at=f"2026-01-01T00:{minute}:00Z")
        for kind, minute in (("FailureTarget", 11), ("Failed", 50))
    ]
    job["status"] = {"conditions": endings}
    workload = made(b.workload(job, status=b.admitted("lab", "2026-01-01T00:49:59Z")))
    lost = b.event(b.make("v1", "Pod", "etl-abcde", "lab"), "NodeNotReady", "Node is not ready")
    said = why("job/etl", job, workload, lost)
    assert (said["cause"], said["verdict"]) == ("NodeLost", "submit-again")
