"""Real Ray jobs go through their whole lives, and each answer is set beside what then happens."""

import copy

import pytest

from tests.e2e.cluster import Job, kubectl, plugin, ray_job
from tests.support import builders as b
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.timeout(1800)

RUNNING = ("Admitted", None, None)
# The job ends when the test says so.
UNTIL_TOLD = "bash -c 'until test -e /tmp/done; do sleep 1; done'"


def start(job):
    assert job.check()["fit"] == "now"
    job.apply()
    assert job.wait("running").returncode == 0
    job.until(jobStatus="RUNNING")
    assert job.standing() == RUNNING


def let_end(job):
    kubectl("exec", "-n", job.namespace, job.head(), "--", "touch", "/tmp/done")


def test_a_job_is_applied_again_outlives_an_upgrade_and_succeeds(cluster):
    job = ray_job("train", cluster.lab, UNTIL_TOLD, mode="K8sJobMode")
    start(job)
    assert b.queue_label(job.stored()) == "main"
    head = job.head()

    assert (job.check()["fit"], job.check()["findings"], job.simulate()["events"]) == (
        "now",
        [],
        [],
    )
    job.apply()
    cluster.helm("upgrade", monitor={"enabled": True}, podAnnotations={"upgraded": "yes"})
    assert (job.standing(), job.head(), job.status()["evictions"]) == (RUNNING, head, 0)

    let_end(job)
    ended = job.wait("finished")
    assert ended.returncode == 0
    assert job.stored()["status"]["jobStatus"] == "SUCCEEDED"
    wait_for(lambda: job.standing() == ("Finished", None, None))

    job.manifest["spec"]["entrypoint"] = "true"
    assert (job.check()["fit"], job.check()["cause"]) == ("never", "AlreadyEnded")
    assert job.simulate()["events"] == []
    assert "does not run it again" in job.apply().stderr
    assert "before this wait began" in job.wait("finished").stdout
    assert job.stored()["status"]["jobDeploymentStatus"] == "Complete"


def test_an_edit_of_a_container_restarts_the_job(cluster):
    job = ray_job("edited", cluster.lab, UNTIL_TOLD)
    start(job)
    head = job.head()
    edited = Job(copy.deepcopy(job.manifest))
    b.head_pod(edited.manifest)["containers"][0]["env"] = [{"name": "SEED", "value": "2"}]
    assert [event["type"] for event in edited.simulate()["events"]] == ["Evicted", "Admitted"]
    edited.apply()
    assert edited.wait("running").returncode == 0
    assert edited.head() not in ("", head)


def test_a_sweep_in_which_one_job_fails(cluster):
    labels = {"sweep": "lr"}
    fails = ray_job("fails", cluster.lab, "python -c \"{}['learning_rate']\"", labels=labels)
    passes = ray_job("passes", cluster.lab, "true", labels=labels)
    for job in (fails, passes):
        job.apply()
    ended = plugin("wait", "-l", "sweep=lr", "-n", cluster.lab, "--for=finished", "--timeout=9m")
    assert (ended.returncode, "1 of 2 finished, 1 will not be." in ended.stdout) == (1, True)
    assert [job.stored()["status"]["jobStatus"] for job in (fails, passes)] == [
        "FAILED",
        "SUCCEEDED",
    ]
    wait_for(lambda: fails.standing() == ("Failed", "JobFailed", "change-job"))
    assert fails.why()["message"].startswith("It has failed. KeyError: 'learning_rate'.")
    plugin("why", "fails", "-n", cluster.lab)


def test_an_entrypoint_that_no_pod_can_hold(cluster):
    job = ray_job("greedy", cluster.lab, "true", entrypointNumGpus=2)
    assert [finding["path"] for finding in job.check()["findings"]] == ["spec.entrypointNumGpus"]
    job.apply()
    assert "RayDemandUnmet" in job.wait("finished").stderr
    assert job.stored()["status"]["jobStatus"] == "PENDING"
    assert job.standing() == ("Admitted", "RayDemandUnmet", "change-job")


def test_a_borrower_is_preempted_and_starts_again(cluster):
    borrower = ray_job("borrower", cluster.lab, UNTIL_TOLD, cpu="900m")
    start(borrower)
    owner = ray_job("owner", cluster.prod, UNTIL_TOLD, cpu="200m")
    assert [victim["name"] for victim in owner.check()["preempts"]] == ["borrower"]
    start(owner)
    assert borrower.stored()["spec"]["suspend"] is True
    assert borrower.standing() == ("Queued", "WaitingForQuota", "wait")
    assert [step["by"]["name"] for step in borrower.why()["timeline"] if step["by"]] == ["owner"]
    assert "UID" not in plugin("why", "borrower", "-n", cluster.lab).stdout

    let_end(owner)
    assert owner.wait("finished").returncode == 0
    assert borrower.wait("admitted").returncode == 0
    wait_for(lambda: not borrower.stored()["spec"].get("suspend"))


def test_a_job_whose_head_is_killed(cluster):
    job = ray_job("beheaded", cluster.lab, UNTIL_TOLD, mode="K8sJobMode")
    start(job)
    kubectl("delete", "-n", job.namespace, job.head(), "--grace-period=1")
    wait_for(lambda: job.standing()[1] is not None)
    assert job.standing() == ("Admitted", "HeadLost", "wait")

    # KubeRay either gives up on it, or has it submitted again on the new head.
    if job.wait("running").returncode == 0:
        wait_for(lambda: job.stored()["status"].get("jobStatus") == "RUNNING", seconds=120)
        let_end(job)
        assert job.wait("finished").returncode == 0
    else:
        job.until(jobDeploymentStatus="Failed")
