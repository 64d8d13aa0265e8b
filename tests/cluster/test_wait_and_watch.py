"""`wait` and `--watch` on a real API server. The tests play Kueue's and KubeRay's parts."""

import re
import signal

import pytest

from tests.support import builders as b
from tests.support.sandbox import store
from tests.support.sandbox.forwarder import Forwarder
from tests.support.sandbox.processes import SCRIPTS


@pytest.fixture
def plane(own_plane):
    return own_plane


def submit(plane, ns, name="work", **options):
    job = store.create(plane, b.ray("RayJob", name, ns, "main", **options))
    return job, store.create(plane, b.workload(job))


def start(plane, ns, *arguments, port=None):
    kubeconfig = plane.write_kubeconfig(plane.tokens["admin"], port)
    return plane.spawn(
        SCRIPTS / "kubectl-raykueue", *arguments, "-n", ns, "--kubeconfig", kubeconfig
    )


def until(process, words, times=1):
    process.wait_until(lambda: process.log.count(words) >= times, words)


def set_status(plane, obj, **status):
    store.patch(plane, obj, {"status": status}, "/status")


@pytest.fixture
def queue(plane, ns):
    """It is stopped, so that work waits for a reason which can pass."""
    quota = [b.resource_group(standard={"cpu": 8})]
    plane.apply(b.flavor(), b.cluster_queue(ns, groups=quota))
    return store.create(plane, b.local_queue("main", ns, ns, stopPolicy="Hold"))


def admit(plane, workload):
    now = workload["metadata"]["creationTimestamp"]
    set_status(plane, workload, **b.admitted(workload["metadata"]["namespace"], now))


def test_wait_follows_work_to_its_end(plane, ns, queue):
    job, workload = submit(plane, ns)
    goals = ("admitted", "running", "finished")
    waits = [start(plane, ns, "wait", "rayjob/work", f"--for={goal}") for goal in goals]
    for each in waits:
        until(each, "LocalQueueStopped")
    admit(plane, workload)
    assert waits[0].popen.wait(60) == 0
    until(waits[1], "is Admitted")
    set_status(plane, job, jobDeploymentStatus="Running", jobStatus="RUNNING")
    assert waits[1].popen.wait(60) == 0
    until(waits[2], "KubeRay: Running")
    set_status(plane, job, jobDeploymentStatus="Complete", jobStatus="SUCCEEDED")
    assert waits[2].popen.wait(60) == 0
    assert [
        line.split()[3].rstrip(":") for line in waits[2].log.splitlines() if "rayjob/" in line
    ] == [
        "Queued",
        "Admitted",
        "Admitted",
        "finished",
    ]


def test_wait_for_a_sweep_follows_all_of_it(plane, ns, queue):
    jobs = [submit(plane, ns, name, labels={"sweep": "lr"})[0] for name in ("a", "b")]
    submit(plane, ns, "other")
    wait, hasty = (
        start(plane, ns, "wait", "-l", "sweep=lr", "--for=finished", *flags)
        for flags in ([], ["--fail-fast"])
    )
    for process in (wait, hasty):
        until(process, "LocalQueueStopped", 2)
    set_status(plane, jobs[0], jobDeploymentStatus="Failed", message="exit code 3")
    assert hasty.popen.wait(60) == 1
    assert "0 of 2 finished, 1 will not be, 1 not yet." in hasty.log
    until(wait, "rayjob/a will not be finished. JobFailed: It has failed. exit code 3")
    set_status(plane, jobs[1], jobDeploymentStatus="Complete")
    assert wait.popen.wait(60) == 1
    assert "1 of 2 finished, 1 will not be." in wait.log
    assert "other" not in wait.log


def test_wait_does_not_go_by_the_workload_from_before_an_edit(plane, ns):
    quota = [b.resource_group(standard={"cpu": 8})]
    plane.apply(b.flavor(), b.cluster_queue(ns, groups=quota), b.local_queue("main", ns, ns))
    cluster = store.create(
        plane, b.ray("RayCluster", "work", ns, "main", head=b.pod_template({"cpu": "9"}))
    )
    workload = store.create(plane, b.workload(cluster, requests={"cpu": "9"}))
    store.patch(plane, cluster, {"spec": {"headGroupSpec": {"template": b.pod_template()}}})
    wait = start(plane, ns, "wait", "work", "--for=admitted")
    until(wait, "was edited")
    store.patch(plane, workload, {"spec": b.workload(cluster)["spec"]})
    admit(plane, workload)
    assert wait.popen.wait(60) == 0


def test_wait_fails_at_once_on_what_cannot_start_or_is_not_there(plane, ns):
    submit(plane, ns)
    for arguments, words in (
        (["work"], "LocalQueueMissing"),
        (["absent"], "not found"),
        (["-l", "a=b"], "nothing to wait for"),
    ):
        result = plane.kubectl(
            "raykueue", "wait", *arguments, "--for=admitted", "-n", ns, check=False
        )
        assert (result.returncode, words in result.stderr) == (1, True)


@pytest.mark.parametrize("timeout", ["0", "5s"])
def test_wait_times_out(plane, ns, queue, timeout):
    submit(plane, ns)
    wait = start(plane, ns, "wait", "work", "--for=admitted", "--timeout", timeout)
    assert wait.popen.wait(60) == 1
    assert "timed out waiting for it to be admitted" in wait.log


@pytest.mark.parametrize(("ending", "status"), [(None, 1), ("Failed", 1), ("Complete", 0)])
def test_wait_for_work_that_is_deleted(plane, ns, queue, ending, status):
    job, _ = submit(plane, ns)
    wait = start(plane, ns, "wait", "work", "--for=finished")
    until(wait, "LocalQueueStopped")
    if ending:
        set_status(plane, job, jobDeploymentStatus=ending)
    store.delete(plane, job)
    assert wait.popen.wait(60) == status
    assert ending or "was deleted" in wait.log


def test_wait_catches_up_on_what_happened_while_its_connection_was_down(plane, ns, queue):
    job, _ = submit(plane, ns)
    with Forwarder(plane.port) as link:
        wait = start(plane, ns, "wait", "work", "--for=finished", port=link.port)
        until(wait, "LocalQueueStopped")
        link.backends.clear()
        link.cut()
        until(wait, "stale")
        set_status(plane, job, jobDeploymentStatus="Complete")
        store.delete(plane, job)
        link.backends.append(plane.port)
        assert wait.popen.wait(60) == 0


def test_watch_says_when_it_is_stale_and_goes_on(plane, ns, queue):
    _, workload = submit(plane, ns)
    watch = start(plane, ns, "status", "--watch")
    until(watch, "ADDED")
    plane.api_server.popen.send_signal(signal.SIGSTOP)
    try:
        until(watch, "what is shown is stale")
    finally:
        plane.api_server.popen.send_signal(signal.SIGCONT)
    until(watch, "up to date")
    admit(plane, workload)
    until(watch, "Admitted")
    watch.kill()


def test_watch_has_times_aligned_columns_and_the_preemptor(plane, ns, queue):
    _, workload = submit(plane, ns)
    _, urgent = submit(plane, ns, "urgent")
    admit(plane, workload)
    watch = start(plane, ns, "status", "work", "--watch")
    until(watch, "ADDED")
    said = f"Preempted to accommodate a workload (UID: {urgent['metadata']['uid']})"
    evicted = b.condition("Evicted", reason="Preempted", message=said)
    set_status(plane, workload, conditions=[*b.admitted()["conditions"], evicted])
    until(watch, f"{ns}/rayjob/urgent")
    watch.kill()
    header, *rows = (line for line in watch.log.splitlines() if not line.startswith("notice"))
    starts = [[each.start() for each in re.finditer(r"\S+", line)] for line in (header, *rows)]
    assert starts == [starts[0]] * 3
    assert all(re.fullmatch(r"\d\d:\d\d:\d\d", row.split()[1]) for row in rows)
