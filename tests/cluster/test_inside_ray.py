"""The plugin and the monitor ask heads through a real API server, with real rights."""

import base64
import json

import pytest

from raykueue.k8s import resources
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox import store
from tests.support.sandbox.heads import plane_with_heads
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import SCRIPTS, wait_for

TIMEOUT = "raykueue.io/idle-timeout"
ASKING = "--set=monitor.enabled=true,monitor.askRay=true,monitor.askRayEvery=1s"


@pytest.fixture(scope="module")
def heads():
    with plane_with_heads() as heads:
        heads.plane.apply(*(each for each in s.basics() if each["kind"] == "ResourceFlavor"))
        yield heads


@pytest.fixture
def team(heads, unique):
    heads.plane.apply(*s.team(unique, 8))
    return unique


def why(heads, team, *flags):
    return heads.plane.plugin_json("why", "nb", "-n", team, *flags)


def tenant(heads, team, *rules):
    reading = {
        "apiGroups": ["ray.io", "kueue.x-k8s.io", ""],
        "resources": [
            "rayclusters",
            "rayjobs",
            "rayservices",
            "workloads",
            "localqueues",
            "pods",
            "events",
        ],
        "verbs": ["get", "list"],
    }
    more = [{"apiGroups": [""], "resources": [name], "verbs": ["get"]} for name in rules]
    role = b.make("rbac.authorization.k8s.io/v1", "Role", "own", team, rules=[reading, *more])
    binding = b.make("rbac.authorization.k8s.io/v1", "RoleBinding", "own", team)
    binding["roleRef"] = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "own"}
    heads.plane.apply(role, binding | {"subjects": [{"kind": "User", "name": "ada"}]})
    return "--as=ada"


@pytest.mark.parametrize("right", ["services/proxy", "pods/proxy"])
def test_either_proxy_will_do_and_the_head_learns_nothing_of_the_user(heads, team, right):
    head = heads.start("nb", team, "task")
    assert why(heads, team, tenant(heads, team, right))["cause"] == "RayDemandUnmet"
    sent = {name.lower() for request in head.requests for name in request.headers}
    assert not any(name.startswith(("authorization", "impersonate")) for name in sent)


def test_a_missing_right_is_named(heads, team):
    heads.start("nb", team, "fresh")
    answer = why(heads, team, tenant(heads, team))
    assert f"takes the right to get services/proxy in namespace {team}" in answer["message"]
    assert answer["ray"]["idleSince"] is None


def test_a_plain_status_asks_no_head(heads, team):
    head = heads.start("nb", team, "task")
    assert heads.plane.plugin_json("status", "-n", team)["items"][0]["ray"] is None
    assert head.requests == []


def test_a_token_is_used_by_whoever_may_read_it(heads, team):
    source = {"secretKeyRef": {"name": "nb", "key": "auth_token"}}
    head = heads.start("nb", team, "task", env=[{"name": "RAY_AUTH_TOKEN", "valueFrom": source}])
    data = {"auth_token": base64.b64encode(b"s3cret\n").decode()}
    store.create(heads.plane, b.make("v1", "Secret", "nb", team, data=data))

    def log_in(request):
        is_known = request.headers["X-Ray-Authorization"] == "Bearer s3cret"
        return head.play(request) if is_known else request.reply(401, b"Unauthorized")

    head.answer = log_in
    assert why(heads, team)["cause"] == "RayDemandUnmet"
    refused = why(heads, team, tenant(heads, team, "services/proxy"))
    assert "takes the right to get Secret nb" in refused["ray"]["unanswered"]


def redirect(request):
    request.reply(302, headers={"Location": "/elsewhere"})


def flood(request):
    request.reply(200)
    while True:
        request.wfile.write(b" " * 2**20)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (redirect, "with HTTP 302"),
        (flood, "larger than 16 MiB"),
        (lambda request: request.reply(200, b"\x1b[2J"), "not in a form"),
        (lambda request: request.reply(500, b"\x1b[2J"), "with HTTP 500"),
        (None, "did not answer in 3 s"),
    ],
)
def test_a_head_that_misbehaves_is_unanswered(heads, team, answer, reason):
    head = heads.start("nb", team, "fresh")
    head.answer = answer or heads.keep_silent
    heads.start("sound", team, "fresh")
    listed = heads.plane.plugin_json("idle", "-n", team, "--request-timeout=3s")
    assert s.names(listed["items"]) == ["sound"]
    assert reason in listed["unanswered"][0]["reason"]
    assert len(head.requests) == 1


def test_a_snapshot_carries_the_numbers_and_no_names_from_ray(heads, team, tmp_path):
    heads.start("nb", team, "actor")
    path = tmp_path / "saved.json"
    path.write_text(heads.plane.kubectl("raykueue", "snapshot", "-n", team).stdout)
    assert "Trainer" not in path.read_text()
    assert why(heads, team, "--snapshot", path)["message"].startswith("An actor asks for 1 nvme")


def test_logs_come_from_ray_as_text_until_the_job_ends(heads, team):
    head = heads.start("nb", team, "fresh")
    job = {"submission_id": "one", "status": "RUNNING", "start_time": 1}
    written = ["\x1b[32mstep\t1\x1b[0m\n\x1b]0;title\x07\nhalf"]

    def jobs_api(request):
        bodies = {"/api/jobs/": [job], "/api/jobs/one": job}
        body = bodies.get(request.target, {"logs": "".join(written)})
        request.reply(200, json.dumps(body).encode())

    head.answer = jobs_api
    logs = heads.plane.spawn(SCRIPTS / "kubectl-raykueue", "logs", "nb", "-n", team, "-f")
    logs.wait_until(lambda: "step\t1\n" in logs.log, "the first line")
    written.append(" a line\n")
    job["status"] = "SUCCEEDED"
    assert logs.popen.wait(30) == 0
    assert logs.log.splitlines()[1:] == ["step\t1", "\\x1b]0;title\\x07", "half a line"]


def test_logs_say_why_there_are_none(heads, team):
    plane = heads.plane
    cluster, workload = s.waiting("queued", team, 1)
    store.create(plane, b.owned_by(workload, store.create(plane, cluster)))
    status = {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED", "jobId": "done-x"}
    store.create(
        plane, b.ray("RayJob", "done", team, submissionMode="HTTPMode") | {"status": status}
    )
    for name, said in (
        ("queued", "With -f, this command waits"),
        ("done", "job-driver-done-x.log"),
    ):
        result = plane.kubectl("raykueue", "logs", name, "-n", team, check=False)
        assert (result.returncode, said in result.stderr) == (1, True)


def reasons(plane, namespace):
    events = store.every(plane, resources.EVENTS, namespace)
    return {(event["involvedObject"]["name"], event["reason"], event["type"]) for event in events}


def total(monitor, name, namespace):
    metrics = monitor.metrics().items()
    own = (
        value
        for series, value in metrics
        if f'namespace="{namespace}"' in series and series.startswith(f"raykueue_{name}{{")
    )
    return sum(own)


def started_monitor(plane, values):
    installation = Installation(plane, values)
    installation.objects = [each for each in installation.objects if "webhooks" not in each]
    return installation.apply().start_monitor("--stuck-after=1s").ready()


def test_the_monitor_reports_and_by_default_reclaims_nothing(heads, team):
    plane = heads.plane
    plane.kubectl("annotate", "clusterqueue", team, f"{TIMEOUT}=1m")
    hung = heads.start("nb", team, "task")
    heads.start("idle", team, "fresh")
    monitor = started_monitor(plane, ASKING)
    try:
        expected = {("nb", "RayDemandUnmet", "Warning"), ("idle", "RayIdle", "Warning")}
        wait_for(lambda: reasons(plane, team) == expected)
        wait_for(lambda: total(monitor, "ray_idle_resource_seconds_total", team) > 2)
        assert total(monitor, "ray_hung_work", team) == 1
        told = why(heads, team, tenant(heads, team))
        assert (told["cause"], bool(told["reportedAt"])) == ("RayDemandUnmet", True)

        hung.answer = lambda request: request.reply(500)
        asked = len(hung.requests)
        wait_for(lambda: len(hung.requests) > asked + 3)
        assert total(monitor, "ray_unanswered_work", team) == 1
        assert reasons(plane, team) == expected
        hung.scene, hung.answer = "backlog", None
        wait_for(lambda: ("nb", "RayDemandUnmet", "Normal") in reasons(plane, team))
    finally:
        monitor.process.kill()


def test_only_a_cluster_that_stays_idle_after_its_warning_is_reclaimed(heads, team):
    plane = heads.plane
    free = f"{team}-free"
    plane.apply(b.cohort("org", annotations={TIMEOUT: "1m"}), *s.team(free, 8))
    plane.kubectl("annotate", "clusterqueue", free, f"{TIMEOUT}=none")
    named = {
        name: heads.start(name, namespace, "fresh")
        for name, namespace in (("nb", team), ("wakes", team), ("mute", team), ("exempt", free))
    }
    monitor = started_monitor(plane, f"{ASKING},monitor.reclaimIdle=true")
    try:
        warned = {(name, "IdleTimeoutApproaching", "Warning") for name in ("nb", "wakes", "mute")}
        wait_for(lambda: warned <= reasons(plane, team))
        assert store.read(plane, named["nb"].workload)["spec"].get("active") is not False
        named["wakes"].scene = "driver"
        named["mute"].answer = lambda request: request.reply(500)
        wait_for(
            lambda: ("nb", "IdleQuotaReclaimed", "Warning") in reasons(plane, team), seconds=90
        )
        asked = len(named["wakes"].requests)
        wait_for(lambda: len(named["wakes"].requests) > asked + 6)
    finally:
        monitor.process.kill()
    stopped = [
        name
        for name, head in named.items()
        if store.read(plane, head.workload)["spec"].get("active") is False
    ]
    assert stopped == ["nb"]
    assert ("wakes", "IdleTimeoutApproaching", "Normal") in reasons(plane, team)
    answer = why(heads, team)
    assert "took its quota back" in answer["message"]
    assert answer["next"].endswith("""'{"spec":{"active":true}}'""")

    for active in (True, False):
        store.patch(plane, named["nb"].workload, {"spec": {"active": active}})
    assert "took its quota back" not in why(heads, team)["message"]
