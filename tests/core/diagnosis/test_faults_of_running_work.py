"""Answers about work that has been admitted, on cases from a real node and from public reports."""

import copy

import pytest

from raykueue.diagnosis.admitted.output import read_output
from raykueue.state.chains import Chains
from raykueue.state.work import joined_work
from tests.support import builders as b
from tests.support.cases import find, hide, load
from tests.support.states import state_of

NOW = "2026-12-25T17:00:00Z"


@pytest.mark.parametrize(
    ("case", "work", "cause", "verdict", "words"),
    [
        (
            "real/handover.json",
            "prod/d3",
            "PodsUnschedulable",
            "wait",
            "RayJob interns/big, and are stopping",
        ),
        (
            "real/entrypoint-gpus.json",
            "research/entry",
            "RayDemandUnmet",
            "change-job",
            "4 GPU, and no pod of its cluster has more than 1",
        ),
        (
            "stockout-loop.yaml",
            "lab/demo",
            "EvictionLoop",
            "ask-admin",
            "another flavor, such as steady",
        ),
        (
            "slow-start-loop.yaml",
            "lab/demo",
            "EvictionLoop",
            "ask-admin",
            "waitForPodsReady.timeout",
        ),
        (
            "provisioning-retry-loop.yaml",
            "lab/demo",
            "EvictionLoop",
            "ask-admin",
            "at its largest size",
        ),
        (
            "topology-label-missing.yaml",
            "lab/demo",
            "TopologyUnavailable",
            "ask-admin",
            "the label example.com/island,",
        ),
        ("worker-on-dead-node.yaml", "lab/demo", "NodeLost", "ask-admin", "Node n2"),
        ("head-replaced-job-lost.yaml", "lab/demo", "HeadLost", "change-job", "demo-c-head"),
        (
            "serve-replica-unplaceable.yaml",
            "lab/demo",
            "RayDemandUnmet",
            "change-job",
            "Serve says: Deployment 'Model'",
        ),
        (
            "workers-cannot-reach-head.yaml",
            "lab/demo",
            "StartStalled",
            "ask-admin",
            "wait-gcs-ready",
        ),
    ],
)
def test_the_cause_and_a_snapshot_of_it(on, why, case, work, cause, verdict, words):
    snapshot = load(case)
    answer = why(snapshot, work)
    assert (answer["cause"], answer["verdict"]) == (cause, verdict)
    assert words in answer["message"]
    assert "It is running" not in answer["message"]
    shared = on(snapshot, "snapshot").data
    rows = on(shared, "status", "-A", "-o", "json").items
    [row] = [row for row in rows if f"{row['namespace']}/{row['name']}" == work]
    assert (row["cause"], row["verdict"]) == (cause, verdict)


@pytest.mark.parametrize(
    ("reason", "count", "is_ready"),
    [("PodsReadyTimeout", 2, False), ("Preempted", 11, False), ("PodsReadyTimeout", 11, True)],
)
def test_what_is_no_loop(why, reason, count, is_ready):
    snapshot = load("slow-start-loop.yaml")
    status = find(snapshot, "Workload")["status"]
    status["schedulingStats"]["evictions"] = [{"reason": reason, "count": count}]
    status["conditions"][2]["status"] = str(is_ready)
    assert why(snapshot)["cause"] is None


def test_a_loop_is_one_between_its_rounds_too(why):
    snapshot = load("slow-start-loop.yaml")
    status = find(snapshot, "Workload")["status"]
    del status["admission"]
    evicted = b.condition(
        "Evicted", "True", "PodsReadyTimeout", "Exceeded the PodsReady timeout", NOW
    )
    status["conditions"] = [status["conditions"][2], evicted]
    status["requeueState"]["requeueAt"] = "2026-12-25T18:00:00Z"
    answer = why(snapshot)
    assert (answer["state"], answer["cause"], answer["verdict"]) == (
        "Queued",
        "EvictionLoop",
        "ask-admin",
    )


def test_a_tenant_is_told_of_a_lost_node_and_of_a_handover(why):
    snapshot = load("worker-on-dead-node.yaml")
    hide(snapshot, "Node")
    assert why(snapshot)["cause"] == "NodeLost"
    snapshot = load("real/handover.json")
    hide(snapshot, "Node")
    assert why(snapshot, "prod/d3")["verdict"] == "wait"
    snapshot["raykueue"]["capturedAt"] = "2026-12-29T22:00:00Z"
    assert why(snapshot, "prod/d3")["verdict"] == "ask-admin"


def test_a_pod_that_starts_ray_itself_may_have_anything(on, why):
    snapshot = load("real/entrypoint-gpus.json")
    b.head_pod(find(snapshot, "RayJob"))["containers"][0]["args"] = [
        "ray start --num-gpus=4 SECRET"
    ]
    shared = on(snapshot, "snapshot")
    assert [why(each, "research/entry")["cause"] for each in (snapshot, shared.data)] == [
        None,
        None,
    ]
    assert "SECRET" not in shared.out


def test_pods_that_nobody_is_stopping_are_no_handover(why):
    snapshot = load("real/handover.json")
    snapshot["items"].remove(find(snapshot, "Workload", "big"))
    assert why(snapshot, "prod/d3")["verdict"] == "ask-admin"


def test_a_job_that_was_submitted_again_on_its_new_head_runs(why):
    snapshot = load("head-replaced-job-lost.yaml")
    find(snapshot, "RayJob")["status"]["rayJobInfo"] = {"startTime": "2026-12-25T10:01:00Z"}
    assert "It is running, with only 1 of its 2 workers ready." in why(snapshot)["message"]


def healthy_job():
    snapshot = load("head-replaced-job-lost.yaml")
    find(snapshot, "Pod", "head")["metadata"]["creationTimestamp"] = "2026-12-25T07:00:00Z"
    return snapshot


@pytest.mark.parametrize("is_replaced", [False, True])
def test_pods_that_exit_with_their_head_are_not_blamed(why, is_replaced):
    snapshot = healthy_job()
    exited = {"name": "ray", "state": {"terminated": {"exitCode": 1}}}
    find(snapshot, "Pod", "w-1")["status"]["containerStatuses"] = [exited]
    assert why(snapshot)["cause"] == "PodCrashing"
    field = "creationTimestamp" if is_replaced else "deletionTimestamp"
    find(snapshot, "Pod", "head")["metadata"][field] = NOW
    assert (why(snapshot)["cause"], why(snapshot)["verdict"]) == ("HeadLost", "wait")


@pytest.mark.parametrize(
    ("deployment", "in_ray", "retries", "words"),
    [
        ("Running", "FAILED", 0, "will not be finished. JobFailed: It has failed in Ray."),
        ("Running", "FAILED", 1, "timed out"),
        ("Complete", "STOPPED", 1, "will not be finished. JobFailed: It was stopped in Ray."),
    ],
)
def test_a_job_that_has_ended_in_ray(on, why, deployment, in_ray, retries, words):
    snapshot = healthy_job()
    job = find(snapshot, "RayJob")
    job["status"] |= {"jobDeploymentStatus": deployment, "jobStatus": in_ray}
    job["spec"]["backoffLimit"] = retries
    assert why(snapshot)["cause"] == "JobFailed"
    assert words in on(snapshot, "wait", "demo", "--for=finished").err


@pytest.mark.parametrize(
    ("reason", "message", "restarts", "minute", "gives_up"),
    [
        ("CrashLoopBackOff", "", 1, 0, False),
        ("CrashLoopBackOff", "", 5, 0, True),
        ("ImagePullBackOff", "503 Service Unavailable", 0, 58, False),
        ("ImagePullBackOff", "503 Service Unavailable", 0, 0, True),
        ("ErrImagePull", "ray:9: not found", 0, 58, True),
        ("CreateContainerConfigError", 'secret "a" not found', 0, 58, False),
        ("CreateContainerConfigError", 'secret "a" not found', 0, 0, True),
    ],
)
def test_wait_gives_the_kubelet_time_to_retry(on, reason, message, restarts, minute, gives_up):
    snapshot = healthy_job()
    find(snapshot, "RayJob")["status"] = {"jobDeploymentStatus": "Initializing"}
    pod = find(snapshot, "Pod", "w-1")
    pod["metadata"]["creationTimestamp"] = f"2026-12-25T16:{minute:02}:00Z"
    state = {"waiting": {"reason": reason, "message": message}}
    pod["status"]["containerStatuses"] = [{"name": "ray", "restartCount": restarts, "state": state}]
    said = on(snapshot, "wait", "demo", "--for=running").err
    assert ("will not be running" if gives_up else "timed out") in said


@pytest.mark.parametrize("is_ready", [True, False])
def test_a_job_that_kuberay_calls_running_runs_only_with_its_head(is_ready):
    objects = healthy_job()
    find(objects, "RayJob", "demo")["status"]["jobStatus"] = ""
    head = find(objects, "Pod", "head")
    head["status"]["conditions"] = [b.condition("Ready", str(is_ready))]
    state = state_of(objects["items"])
    [work] = joined_work(state, "lab")
    assert Chains(state).of(work).is_running == is_ready


def test_wait_says_that_a_job_had_ended_before(on):
    snapshot = healthy_job()
    ending = {
        "jobDeploymentStatus": "Complete",
        "jobStatus": "SUCCEEDED",
        "endTime": "2026-12-25T14:00:00Z",
    }
    find(snapshot, "RayJob")["status"] |= ending
    ran = on(snapshot, "wait", "demo", "--for=finished")
    assert ran.status == 0
    assert "It ended at 2026-12-25T14:00:00Z, 3h before this wait began" in ran.out


@pytest.mark.parametrize(
    ("case", "name", "line"),
    [
        ("real/traceback-flattened.json", "raises", "KeyError: 'learning_rate'"),
        (
            "real/badenv-wall.json",
            "badenv",
            "ERROR: No matching distribution found for torchh==9.9",
        ),
    ],
)
def test_a_failure_leads_with_the_line_that_matters(on, why, case, name, line):
    answer = why(load(case), f"research/{name}")
    assert answer["message"].startswith(f"It has failed. {line}.")
    assert (len(answer["message"]) < 200, answer["output"][-1].strip()) == (True, line)
    printed = on(load(case), "why", name, "-n", "research").out
    assert (f"{line}\n" in printed, "earlier lines" in printed, "x1b" in printed) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("", ""),
        ("\x1b[31mexit code 3\x1b[0m", "exit code 3."),
        ("Failed:\r\nValueError: bad\r\nwandb: synced\r\n", "ValueError: bad. Failed."),
        ("Exit code 137\nepoch 1\nepoch 2", "Exit code 137. Its last line was: epoch 2."),
        ("x" * 5000, "x" * 400 + "..."),
    ],
)
def test_the_summary_of_an_output(text, summary):
    assert read_output(text).summary == summary


def test_a_complaint_that_was_put_right_is_not_shown(on, why):
    snapshot = load("real/stale-kueue-says.json")
    assert why(snapshot, "research/lr-4")["kueueMessage"] is None
    assert "inactive" not in on(snapshot, "why", "lr-4", "-n", "research").out
    queues = (obj for obj in snapshot["items"] if obj["kind"] == "LocalQueue")
    for queue in queues:
        queue["spec"]["stopPolicy"] = "Hold"
    assert why(snapshot, "research/lr-4")["kueueMessage"] == "LocalQueue main is inactive"


def test_a_preemption_names_the_preemptor(why):
    snapshot = load("real/handover.json")
    victim, preemptor = (find(snapshot, "Workload", name) for name in ("big", "d3"))
    victim["status"]["admission"] = copy.deepcopy(preemptor["status"]["admission"])
    message = why(snapshot, "interns/big")["message"]
    assert (
        "Preempted to accommodate RayJob prod/d3 due to reclamation within the cohort." in message
    )


def test_a_scale_up_is_no_second_admission(why):
    snapshot = healthy_job()
    old = find(snapshot, "Workload")
    new = copy.deepcopy(old)
    replaces = {"kueue.x-k8s.io/workload-slice-replacement-for": "lab/wl-demo"}
    new["metadata"] |= {"name": "wl-2", "uid": "wl-2", "annotations": replaces}
    old["status"]["conditions"].append(
        b.condition("Finished", reason="WorkloadSliceReplaced", at=NOW)
    )
    snapshot["items"] += [new, b.event(new, "Admitted", "", "Normal", NOW)]
    assert [step["type"] for step in why(snapshot)["timeline"]] == [
        "Submitted",
        "Admitted",
        "Scaled",
    ]


@pytest.mark.parametrize("command", [["cohorts"], ["queues", "-A"]])
def test_pending_work_and_its_gpus_are_counted_together(on, command):
    snapshot = load("real/pending-zero.json")
    for obj in snapshot["items"]:
        if obj["kind"].endswith("Queue"):
            obj["status"]["pendingWorkloads"] = 0
    rows = on(snapshot, *command, "-o", "json").items
    [row] = [row for row in rows if "research" in (row["name"], row.get("namespace"))]
    assert (row["pending"], row["pendingGpus"]) == (7, 14)


def test_only_a_service_that_exists_is_offered(on):
    snapshot = load("real/dashboard-svc-missing.json")
    question = "dashboard", "good", "-n", "research"
    assert "service/good-hmphs-head-svc 8265:8265" in on(snapshot, *question).out
    snapshot["items"].remove(find(snapshot, "Service"))
    assert "port-forward" not in on(snapshot, *question).out
