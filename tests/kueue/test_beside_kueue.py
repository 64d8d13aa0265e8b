"""raykueue's predictions against what a real Kueue controller then does."""

import json
import os
import random
import re
import subprocess
from collections import Counter

import pytest

from kubectl_raykueue.main import run
from raykueue.k8s import resources
from raykueue.k8s.objects import condition, dig, owner_uids
from raykueue.k8s.quantities import parse_nanos
from raykueue.k8s.selectors import NAMESPACE_NAME_LABEL
from tests.support import builders as b
from tests.support.random_trees import random_tree
from tests.support.refused import REFUSED_QUEUES, TOPOLOGY_REQUESTS
from tests.support.sandbox import crds, kueue, store
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.skipif(
    not (kueue.BINARY and crds.TEST_DATA),
    reason="needs a Kueue controller in RAYKUEUE_TEST_KUEUE, and its CRDs in RAYKUEUE_TEST_DATA",
)

SEEDS = int(os.environ.get("RAYKUEUE_TEST_SEEDS", "4"))
SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        left_out = ["kube-system", "kueue-system", "unmanaged"]
        selector = {
            "matchExpressions": [
                {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": left_out}
            ]
        }
        kueue.Kueue(plane, visibility=True, managedJobsNamespaceSelector=selector)
        plane.start_controller_manager("garbage-collector-controller")
        installation = Installation(plane, "--set=monitor.enabled=true").apply()
        installation.start_webhook().ready()
        plane.monitor = installation.start_monitor().ready()
        plane.apply(
            b.flavor("on-demand"),
            b.flavor("spot", nodeLabels={"pool": "spot"}, nodeTaints=[SPOT]),
            *(b.flavor(name, nodeLabels={"gpu": name}) for name in ("t4", "a100")),
        )
        yield plane


@pytest.fixture
def ask(plane, capsys, tmp_path):
    def call(*arguments, file=None):
        if file:
            (tmp_path / "input.json").write_text(json.dumps(file))
            arguments = (*arguments, "-f", str(tmp_path / "input.json"))
        capsys.readouterr()
        run([*arguments, "-o", "json", f"--kubeconfig={plane.kubeconfig}"])
        return json.loads(capsys.readouterr().out)

    return call


def workload_of(plane, obj):
    workloads = store.every(plane, resources.WORKLOADS, obj["metadata"]["namespace"])
    return next((each for each in workloads if obj["metadata"]["uid"] in owner_uids(each)), {})


def make_queue(plane, name, cpu, namespaces=(), **spec):
    plane.apply(
        b.cluster_queue(
            name, groups=[b.resource_group(**{"on-demand": {"cpu": cpu, "memory": "99Gi"}})], **spec
        )
    )
    for namespace in (name, *namespaces):
        plane.apply(
            b.namespace(namespace),
            b.local_queue("default", namespace, name),
            b.local_queue("main", namespace, name, default="true"),
        )
        wait_for(lambda: condition(store.read(plane, b.local_queue("main", namespace)), "Active"))  # noqa: B023


@pytest.mark.parametrize("kind", b.RAY_KINDS)
def test_unlabelled_work_is_suspended_at_once_and_then_admitted_or_queued(plane, ask, kind):
    make_queue(plane, namespace := kind.lower(), "1500m")
    for name, state in (("first", "Admitted"), ("second", "Queued")):
        obj = store.create(plane, b.ray(kind, name, namespace))
        assert b.queue_label(obj) == "main"
        assert (b.cluster_spec(obj) if kind == "RayService" else obj["spec"])["suspend"] is True
        wait_for(lambda: ask("why", name, "-n", namespace)["state"] == state)  # noqa: B023
    plane.kubectl("replace", objects=[b.ray(kind, "second", namespace)])
    wait_for(lambda: ask("why", "second", "-n", namespace)["cause"] == "WaitingForQuota")
    assert json.dumps(store.read(plane, obj)["spec"]).count('"suspend": true') == 1


def test_an_unmanaged_namespace_is_left_alone(plane):
    make_queue(plane, "unmanaged", 9)
    for kind in b.RAY_KINDS:
        obj = store.create(plane, b.ray(kind, namespace="unmanaged"))
        assert b.queue_label(obj) is None
        assert "suspend" not in json.dumps(obj["spec"])


def test_kueues_denial_comes_with_our_warning(plane, ask):
    make_queue(plane, "refusals", 9)
    job = b.ray("RayJob", namespace="refusals", shutdownAfterJobFinishes=False)
    result = plane.apply(job, check=False)
    assert "vrayjob.kb.io" in result.stderr
    assert "raykueue chose queue main" in result.stderr
    assert ask("check", file=job)["items"][0]["findings"][0]["rule"] == "kueue"


def test_the_label_gets_no_cluster_refused_for_its_missing_start_params(plane):
    make_queue(plane, "params", 9)
    obj = b.ray(namespace="params")
    del obj["spec"]["headGroupSpec"]["rayStartParams"]
    labelled = b.with_metadata(obj, name="labelled", labels={b.QUEUE: "main"})
    assert 'rayStartParams: Invalid value: "null"' in plane.apply(labelled, check=False).stderr
    assert not plane.apply(obj).stderr


def test_footprints_equal_kueues(plane, ask):
    make_queue(plane, "footprints", 999)
    limits = [
        {"type": "Container", "defaultRequest": {"memory": "64Mi"}, "default": {"memory": "8Gi"}}
    ]
    plane.apply(b.make("v1", "LimitRange", "l", "footprints", spec={"limits": limits}))
    plane.apply(
        b.make(
            "node.k8s.io/v1",
            "RuntimeClass",
            "kata",
            handler="kata",
            overhead={"podFixed": {"cpu": "250m"}},
        )
    )
    sidecar = {
        "name": "s",
        "restartPolicy": "Always",
        "resources": {"limits": {"cpu": 1, "memory": "1Gi"}},
    }
    starter = {"name": "i", "resources": {"requests": {"cpu": 3}}}
    unsized = {key: value for key, value in b.group("Unsized").items() if key != "replicas"}
    elastic = {"kueue.x-k8s.io/elastic-job": "true"}
    for n, options in enumerate(
        [
            {"head": b.pod_template(initContainers=[sidecar, starter], runtimeClassName="kata")},
            {"groups": [b.group(replicas=2, numOfHosts=3), unsized]},
            {
                "kind": "RayJob",
                "submissionMode": "SidecarMode",
                "annotations": {"ray.io/ft-enabled": "true"},
            },
            {"cluster": {"enableInTreeAutoscaling": True}, "annotations": elastic},
        ]
    ):
        obj = b.ray(name=f"work-{n}", namespace="footprints", **options)
        [predicted] = ask("check", file=obj)["items"]
        assert_admitted_as(plane, store.create(plane, obj), predicted)


def assert_admitted_as(plane, obj, predicted):
    def by_value(usage):
        return {name: parse_nanos(quantity) for name, quantity in usage.items()}

    assignments = wait_for(
        lambda: dig(workload_of(plane, obj), "status", "admission", "podSetAssignments"),
        f"{predicted}",
        20,
    )
    assert [
        (each["name"], each["count"], each["flavors"], by_value(each["resourceUsage"]))
        for each in assignments
    ] == [
        (each["name"], each["count"], each["flavors"], by_value(each["usage"]))
        for each in predicted["podSets"]
    ]


def test_a_tenant_gets_positions_from_the_visibility_api(plane, ask):
    make_queue(plane, "shared", 1, namespaces=["neighbour"], queueingStrategy="StrictFIFO")
    plane.apply(b.make(b.KUEUE, "WorkloadPriorityClass", "urgent", value=9))
    running = store.create(plane, b.ray(name="running", namespace="shared"))
    wait_for(lambda: condition(workload_of(plane, running), "Admitted"))
    store.create(plane, b.ray(name="mine", namespace="shared"))
    store.create(
        plane,
        b.ray(
            name="theirs", namespace="neighbour", labels={"kueue.x-k8s.io/priority-class": "urgent"}
        ),
    )
    rule = {
        "apiGroups": ["ray.io", resources.KUEUE_GROUP, resources.QUEUE_VISIBILITY.group],
        "resources": ["*"],
        "verbs": ["get", "list"],
    }
    plane.apply(b.make("rbac.authorization.k8s.io/v1", "Role", "tenant", "shared", rules=[rule]))
    plane.kubectl(
        "create", "rolebinding", "tenant", "-n", "shared", "--role=tenant", "--user=tenant"
    )
    wait_for(lambda: ask("why", "mine", "-n", "shared", "--as=tenant")["position"] == 2)
    assert ask("why", "mine", "-n", "shared")["blockedBy"] == "theirs"


def test_each_next_step_can_be_pasted_and_works(plane, ask):
    def paste(cause):
        answer = wait_for(
            lambda: (said := ask("why", "work", "-n", "steps"))["cause"] == cause and said
        )
        subprocess.run(answer["next"], shell=True, env=plane.env(), check=True)

    make_queue(plane, "steps", 9)
    store.patch(plane, b.local_queue("main", "steps"), {"spec": {"stopPolicy": "Hold"}})
    store.patch(plane, b.cluster_queue("steps"), {"spec": {"stopPolicy": "Hold"}})
    obj = store.create(plane, b.ray(namespace="steps", queue="mian"))
    store.patch(plane, wait_for(lambda: workload_of(plane, obj)), {"spec": {"active": False}})
    for cause in (
        "Deactivated",
        "LocalQueueMissing",
        "QueueChangeIgnored",
        "LocalQueueStopped",
        "ClusterQueueStopped",
    ):
        paste(cause)
    wait_for(lambda: ask("why", "work", "-n", "steps")["state"] == "Admitted")


def test_the_preemptor_is_named(plane, ask):
    make_queue(plane, "preemption", 1, preemption={"withinClusterQueue": "LowerPriority"})
    plane.apply(b.make(b.KUEUE, "WorkloadPriorityClass", "high", value=9))
    victim = store.create(plane, b.ray(name="victim", namespace="preemption"))
    wait_for(lambda: condition(workload_of(plane, victim), "Admitted"))
    store.create(
        plane,
        b.ray(
            name="bully", namespace="preemption", labels={"kueue.x-k8s.io/priority-class": "high"}
        ),
    )
    answer = wait_for(
        lambda: (
            (said := ask("why", "victim", "-n", "preemption"))["cause"] == "WaitingForQuota"
            and said
        )
    )
    assert answer["preemptedBy"] == "bully"


def random_work(chance, name, namespace):
    def template(**requests):
        spec = {"tolerations": [SPOT]} if chance.random() < 0.7 else {}
        if chance.random() < 0.2:
            spec["nodeSelector"] = {"gpu": chance.choice(["t4", "a100"])}
        return b.pod_template(
            {"cpu": chance.randint(1, 3), "memory": chance.randint(1, 3), **requests}, **spec
        )

    groups = [
        b.group(
            f"g{n}",
            chance.randint(1, 4),
            template(**({b.GPU: chance.randint(1, 2)} if chance.random() < 0.6 else {})),
        )
        for n in range(chance.randint(0, 2))
    ]
    kind = chance.choice(b.RAY_KINDS)
    mode = {"submissionMode": "HTTPMode"} if kind == "RayJob" else {}
    return b.ray(kind, name, namespace, head=template(), groups=groups, **mode)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_check_why_and_cohorts_agree_with_kueue_on_a_random_tree(plane, ask, seed, record_property):
    chance, prefix = random.Random(seed), f"s{seed}-"
    tree = random_tree(chance, cohorts=3, queues=5, prefix=prefix)
    queues = [obj for obj in tree if obj["kind"] == "ClusterQueue"]
    feeds = {f"{prefix}n{n}": queues[n % len(queues)] for n in range(8)}
    plane.apply(*tree)
    for namespace, queue in feeds.items():
        store.create(plane, b.namespace(namespace))
        store.create(
            plane, b.local_queue("main", namespace, queue["metadata"]["name"], default="true")
        )
    wait_for(
        lambda: all(
            condition(store.read(plane, b.local_queue("main", name)), "Active") for name in feeds
        )
    )

    reserving, outcomes = Counter(), Counter()
    for n in range(25):
        namespace = chance.choice(list(feeds))
        obj, queue = random_work(chance, f"work-{n}", namespace), feeds[namespace]
        [predicted] = ask("check", file=obj)["items"]
        outcomes[predicted["fit"]] += 1
        obj = store.create(plane, obj)
        if predicted["fit"] == "now":
            assert_admitted_as(plane, obj, predicted)
            reserving[queue["metadata"]["name"]] += 1
        else:
            settle(plane, queue, reserving, pending=1)
            wait_for(lambda: condition(workload_of(plane, obj), "QuotaReserved", "False"))  # noqa: B023
            answer = ask("why", f"work-{n}", "-n", namespace)
            assert (answer["state"], answer["cause"]) == ("Queued", predicted["cause"])
            assert (answer["verdict"] == "wait") is (predicted["fit"] == "wait")
            store.delete(plane, obj)
        settle(plane, queue, reserving, pending=0)

    def shares_agree():
        nodes = [
            each
            for each in ask("cohorts")["items"]
            if each["name"].startswith(prefix) and not each["implicit"]
        ]
        return all(each["weightedShare"] == each["reportedShare"] for each in nodes) and nodes

    assert len(wait_for(shares_agree, "Kueue's shares to equal ours", 20)) == len(tree)
    assert len(outcomes) > 1
    record_property("outcomes", dict(outcomes))


def settle(plane, queue, reserving, pending):
    def is_settled():
        status = store.read(plane, queue)["status"]
        counts = status.get("reservingWorkloads", 0), status.get("pendingWorkloads", 0)
        return counts == (reserving[queue["metadata"]["name"]], pending)

    wait_for(is_settled, "the ClusterQueue's status", 30)


def test_kueue_refuses_what_check_says_that_it_does(plane):
    for obj, _ in REFUSED_QUEUES:
        said = plane.kubectl("create", "--dry-run=server", objects=[obj], check=False).stderr
        assert re.search("kb.io|is invalid|weight", said), obj
    for obj, words in TOPOLOGY_REQUESTS:
        said = plane.kubectl("create", "--dry-run=server", objects=[obj], check=False).stderr
        assert ("denied" in said) == bool(words), (said, obj)


def test_the_monitor_follows_a_preemption_from_another_namespace(plane):
    make_queue(plane, "watched", 1, ["rival"], preemption={"withinClusterQueue": "LowerPriority"})
    plane.apply(b.make(b.KUEUE, "WorkloadPriorityClass", "rush", value=100))
    victim = store.create(plane, b.ray(name="victim", namespace="watched"))
    wait_for(lambda: condition(workload_of(plane, victim), "Admitted"))
    store.create(plane, b.ray(name="winner", namespace="rival", labels={b.PRIORITY: "rush"}))

    def told():
        found = store.every(
            plane, resources.EVENTS, "watched", fieldSelector="reason=WaitingForQuota"
        )
        return next((each["message"] for each in found), None)

    assert "preempted by work of another namespace, in ClusterQueue watched" in wait_for(told)
    series = (
        'raykueue_evictions_total{cluster_queue="watched",namespace="watched",reason="Preempted"}'
    )
    assert plane.monitor.metrics()[series] == 1
    store.delete(plane, victim)

    def logged(event):
        lines = (it for it in plane.monitor.events() if it.get("namespace") == "watched")
        return [it for it in lines if (it.get("event"), it.get("name")) == (event, "victim")]

    [line] = wait_for(lambda: logged("ended"))
    assert [run["preempted"] for run in logged("ran")] == [True]
    assert (line["outcome"], line["evictions"], line["duration"] is None) == ("Deleted", 1, False)
    assert plane.monitor.metrics()["raykueue_monitor_failures_total"] == 0
