"""`check` blames an input for its own fault alone, and takes no kind for another of its name."""

import pytest

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.cases import CASES


def findings(ran):
    return [(item["kind"], each["path"]) for item in ran.items for each in item["findings"]]


def test_a_refused_queue_is_not_said_to_be_missing(plugin):
    case = CASES / "refused-queue-said-missing.yaml"
    ran = plugin("check", "--offline", "-f", case, "-o", "json")
    assert (ran.status, findings(ran)) == (1, [("ClusterQueue", "spec.fairSharing.enable")])


def set_up():
    def quota(*flavors):
        return [b.resource_group(**{name: {"cpu": 64, "memory": "1Ti"} for name in flavors})]

    labels = {"kueue.x-k8s.io/queue-name": "main", "kueue.x-k8s.io/priority-class": "high"}
    return [
        b.make(b.KUEUE, "WorkloadPriorityClass", "high", value=10),
        b.flavor("spot"),
        b.flavor("spot2"),
        b.cohort("labs", weight="1"),
        b.cohort("labs2", weight="1"),
        b.cluster_queue("cq", "labs", "1", quota("spot"), preemption=s.RECLAIM),
        b.cluster_queue("cq2", "labs2", "1", quota("spot2"), preemption=s.RECLAIM),
        b.local_queue("main", default="true"),
        b.local_queue("main2", cluster_queue="cq2"),
        b.ray(labels=labels),
    ]


@pytest.mark.parametrize("is_offline", [True, False])
@pytest.mark.parametrize(
    "kind", ["WorkloadPriorityClass", "ResourceFlavor", "Cohort", "ClusterQueue", "LocalQueue"]
)
def test_only_the_field_is_blamed_and_work_that_rests_on_it_gets_no_fit(
    plugin, saved, kind, is_offline
):
    empty = saved(b.namespace("team"), whole=True)
    source = ["--offline"] if is_offline else ["--snapshot", empty]
    objects = set_up()
    sound = plugin("check", *source, "-f", saved(*objects), "-o", "json")
    assert (findings(sound), sound.items[-1]["fit"]) == ([], "now")
    next(obj for obj in objects if obj["kind"] == kind)["colour"] = "red"
    ran = plugin("check", *source, "-f", saved(*objects), "-o", "json")
    assert (findings(ran), ran.items[-1]["fit"]) == ([(kind, "colour")], None)
    assert ran.items[-1]["message"].startswith(f"Its fit depends on {kind} ")


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("serving.knative.dev/v1", "Service"),
        ("batch.volcano.sh/v1alpha1", "Job"),
        ("cluster.x-k8s.io/v1beta1", "Cluster"),
        ("scheduling.k8s.io/v1alpha1", "Workload"),
        ("carto.run/v1alpha1", "Workload"),
        ("kai.scheduler/v1alpha1", "Topology"),
        ("template.openshift.io/v1", "Template"),
        ("monitoring.coreos.com/v1", "Probe"),
        ("longhorn.io/v1beta2", "Node"),
        ("example.com/v1", "Pod"),
        ("example.com/v1", "ClusterQueue"),
        ("example.com/v1", "Cohort"),
        ("example.com/v1", "RayJob"),
    ],
)
def test_another_groups_kind_is_not_taken_for_its_namesake(plugin, saved, api_version, kind):
    other = b.make(api_version, kind, "cq", "team", spec={"priority": "top", "suspend": "later"})
    for command in ("check", "simulate"):
        ran = plugin(command, "--offline", "-f", saved(*set_up(), other), "-o", "json")
        assert ran.status == 0, ran
    assert plugin("status", "-A", "--snapshot", saved(other, whole=True)).status == 0


def test_a_pod_is_checked_as_a_pod(plugin, saved):
    pod = b.make("v1", "Pod", "client", "team", spec={"containers": [{"name": "a", "imag": "b"}]})
    ran = plugin("check", "--offline", "-f", saved(pod), "-o", "json")
    assert findings(ran) == [("Pod", "spec.containers[0].imag")]


@pytest.mark.parametrize("kind", ["ClusterRole", "ClusterRoleBinding"])
def test_a_kind_with_no_namespaces_may_name_any(plugin, saved, kind):
    obj = b.make("rbac.authorization.k8s.io/v1", kind, "reader", "other")
    assert plugin("check", "--offline", "-n", "team", "-f", saved(obj)).status == 0


@pytest.mark.parametrize(("release", "status"), [("0.19", 1), ("0.20", 0)])
def test_a_field_that_a_later_kueue_may_have_is_no_error(plugin, saved, release, status):
    file = saved(b.flavor(colour="red"))
    ran = plugin("check", "--offline", f"--kueue-version={release}", "-f", file, "-o", "json")
    assert (ran.status, findings(ran)) == (status, [("ResourceFlavor", "spec.colour")])
