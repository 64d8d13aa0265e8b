"""A queue's policy for other kinds than Ray's, with Kueue's own webhooks and controller."""

import pytest

from raykueue.k8s import resources
from raykueue.k8s.objects import annotation, condition, dig, label, name_of, uid_of
from tests.support import builders as b
from tests.support import other_kinds as k
from tests.support.policies import LIMIT, POLICY, WHO, metadata
from tests.support.sandbox import crds, kueue, store
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.skipif(
    not (kueue.BINARY and crds.TEST_DATA),
    reason="needs a Kueue controller in RAYKUEUE_TEST_KUEUE, and its CRDs in RAYKUEUE_TEST_DATA",
)

POD, URGENT = b.pod_template({"cpu": "1"}), {b.PRIORITY: "urgent"}
KINDS = resources.JOBS, resources.PODS, resources.DEPLOYMENTS, resources.STATEFUL_SETS


class KueueOfOtherKinds(kueue.Kueue):
    def _configuration(self, phase, verb, kinds):
        return super()._configuration(phase, verb, dict.fromkeys((*kinds, *KINDS)))


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        frameworks = ["batch/job", "pod", "deployment", "statefulset"]
        KueueOfOtherKinds(plane, integrations={"frameworks": frameworks})
        makers = "deployment", "replicaset", "statefulset", "job", "garbage-collector"
        plane.start_controller_manager(*(f"{name}-controller" for name in makers))
        Installation(plane).apply().start_webhook().ready()
        plane.apply(b.flavor("any"), b.make(b.KUEUE, "WorkloadPriorityClass", "urgent", value=1000))
        yield plane


@pytest.fixture
def team(plane, request):
    """A namespace whose queue is named `default`, and has no policy yet."""
    name = request.node.name[5:45].replace("_", "-").strip("-")
    queue = b.cluster_queue(name, groups=[b.resource_group(any={"cpu": 99})])
    plane.apply(b.namespace(name), queue, local := b.local_queue("default", name, name))
    wait_for(lambda: condition(store.read(plane, local), "Active"))
    return name


def dry_run(plane, objects):
    return plane.kubectl("create", "--dry-run=server", "-o=json", objects=objects, check=False)


def set_policy(plane, team):
    store.patch(plane, b.cluster_queue(team), metadata(annotations=POLICY))
    wait_for(lambda: LIMIT in dry_run(plane, k.job("probe", team, POD, queue=None)).stdout)


def admitted(plane, team, count):
    def found():
        workloads = store.every(plane, resources.WORKLOADS, team)
        is_settled = len(workloads) == count and all(condition(it, "Admitted") for it in workloads)
        return is_settled and workloads

    wait_for(found)
    return found()


def limits(workloads):
    return [dig(workload, "spec", "maximumExecutionTimeSeconds") for workload in workloads]


def started_pods(plane, team):
    pods = store.every(plane, resources.PODS, team)
    return [pod for pod in pods if not dig(pod, "spec", "schedulingGates")]


def test_work_that_kueue_gives_the_default_queue(plane, team):
    set_policy(plane, team)
    for make in (k.job, k.pod, k.deployment, k.stateful_set):
        refusal = dry_run(plane, make("work", team, POD, queue=None, labels=URGENT)).stderr
        assert 'does not allow the priority class "urgent"' in refusal
    job = store.create(plane, *k.job("job", team, POD, queue=None))
    assert (b.queue_label(job), annotation(job, WHO)) == ("default", "admin")
    plane.apply(*k.pod_group("group", team, POD, 2, queue=None))
    assert limits(admitted(plane, team, 2)) == [3600, 3600]
    wait_for(lambda: len(started_pods(plane, team)) == 3)
    assert sorted(label(pod, LIMIT) for pod in started_pods(plane, team)) == ["", "3600", "3600"]


def test_a_group_from_before_the_policy_keeps_its_workload(plane, team):
    first, second = k.pod_group("group", team, POD, 2, queue=None, labels=URGENT)
    plane.apply(first, second)
    [workload] = admitted(plane, team, 1)
    wait_for(lambda: len(started_pods(plane, team)) == 2)
    set_policy(plane, team)
    store.patch(plane, first, {"status": {"phase": "Failed"}}, "/status")
    spare = store.create(plane, b.with_metadata(first, name="a-spare"))
    wait_for(lambda: "a-spare" in map(name_of, started_pods(plane, team)))
    assert not label(spare, LIMIT)
    assert list(map(uid_of, admitted(plane, team, 1))) == [uid_of(workload)]


def test_what_serves_is_never_limited_and_goes_on(plane, team):
    options = {"queue": None, "labels": URGENT}
    plane.apply(*k.deployment("web", team, POD, **options))
    plane.apply(*k.stateful_set("book", team, POD, count=0, **options))
    wait_for(lambda: len(started_pods(plane, team)) == 1)
    set_policy(plane, team)
    plane.kubectl("scale", "deployment/web", "--replicas=2", "-n", team)
    plane.kubectl("scale", "statefulset/book", "--replicas=1", "-n", team)
    assert limits(admitted(plane, team, 3)) == [None] * 3
    wait_for(lambda: len(started_pods(plane, team)) == 3)
    plane.kubectl("rollout", "restart", "deployment/web", "-n", team)
    wait_for(lambda: len(started_pods(plane, team)) == 4)
    assert not any(label(pod, LIMIT) for pod in started_pods(plane, team))
    plane.kubectl("delete", "deployment/web", "--cascade=foreground", "--timeout=60s", "-n", team)
