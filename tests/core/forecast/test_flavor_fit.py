import pytest

from tests.support import builders as b

TAINT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def check(plugin, saved):
    def call(obj, *surroundings):
        names = {each["metadata"]["name"] for each in surroundings}
        flavors = [b.flavor(name) for name in "ab" if name not in names]
        snapshot = saved(b.local_queue(default="true"), b.cohort("pool"), *flavors, *surroundings)
        return plugin("check", "-f", saved(obj), "--snapshot", snapshot, "-o", "json").items[0]

    return call


def cpus(a, b_=None):
    return [b.resource_group(a={"cpu": a}, **({} if b_ is None else {"b": {"cpu": b_}}))]


def asking(cpu, **pod):
    return b.ray(head=b.pod_template({"cpu": cpu}, **pod))


def flavors_of(item):
    return [each["flavors"]["cpu"] for each in item["podSets"]]


@pytest.mark.parametrize(("policy", "flavor"), [("MayStopSearch", "a"), ("TryNextFlavor", "b")])
def test_fungibility(check, policy, flavor):
    queue = b.cluster_queue(
        "cq", "pool", groups=cpus(1, 4), flavorFungibility={"whenCanBorrow": policy}
    )
    assert flavors_of(
        check(asking(2), queue, b.cluster_queue("lender", "pool", groups=cpus(8)))
    ) == [flavor]


def test_kueue_retries_with_the_heads_next_flavor(check):
    queue = b.cluster_queue(groups=cpus(4, 1))
    item = check(b.ray(groups=[b.group(replicas=4)]), queue)
    assert (item["fit"], flavors_of(item)) == ("now", ["b", "a"])


def test_a_pod_set_that_never_fits_is_not_hidden_by_one_that_waits(check):
    queue = b.cluster_queue("cq", "pool", groups=cpus(0))
    lender = b.cluster_queue("lender", "pool", groups=cpus(4), used={"a": {"cpu": 4}})
    assert check(b.ray(groups=[b.group(replicas=3)]), queue, lender)["fit"] == "wait"
    assert check(b.ray(groups=[b.group(replicas=4)]), queue, lender)["cause"] == "ExceedsMaxQuota"


def _affinity(*terms):
    terms = [{"matchExpressions": [{"key": k, "operator": "In", "values": [v]}]} for k, v in terms]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


@pytest.mark.parametrize(
    ("flavor", "pod", "cause"),
    [
        ({"nodeTaints": [TAINT]}, {}, "UntoleratedTaint"),
        ({"nodeTaints": [TAINT]}, {"tolerations": [{"operator": "Exists"}]}, None),
        ({"nodeTaints": [TAINT]}, {"tolerations": [TAINT | {"value": "no"}]}, "UntoleratedTaint"),
        ({"nodeTaints": [TAINT], "tolerations": [TAINT]}, {}, None),
        ({"nodeTaints": [TAINT | {"effect": "PreferNoSchedule"}]}, {}, None),
        ({"nodeLabels": {"gpu": "t4"}}, {"nodeSelector": {"gpu": "a100"}}, "NodeAffinityMismatch"),
        ({"nodeLabels": {"gpu": "t4"}}, {"nodeSelector": {"zone": "x"}}, None),
        ({"nodeLabels": {"gpu": "t4"}}, _affinity(("gpu", "a100")), "NodeAffinityMismatch"),
        ({"nodeLabels": {"gpu": "t4"}}, _affinity(("gpu", "a100"), ("zone", "x")), None),
    ],
)
def test_taints_and_affinity(check, flavor, pod, cause):
    item = check(asking(1, **pod), b.flavor("a", **flavor), b.cluster_queue(groups=cpus(4)))
    assert (item["fit"], item["cause"]) == ("never" if cause else "now", cause)


def test_pods_count_where_the_queue_covers_them(check):
    queue = b.cluster_queue(groups=[b.resource_group(a={"cpu": 100, "pods": 3})])
    assert [check(b.ray(groups=[b.group(replicas=n)]), queue)["fit"] for n in (2, 3)] == [
        "now",
        "never",
    ]


@pytest.mark.parametrize(
    ("resources", "fit", "usage"),
    [
        ({}, "never", {"cpu": "1", "example.com/mig": "2"}),
        ({"excludeResourcePrefixes": ["example.com/"]}, "now", {"cpu": "1"}),
        (
            {
                "transformations": [
                    {"input": "example.com/mig", "strategy": "Replace", "outputs": {"cpu": "500m"}}
                ]
            },
            "now",
            {"cpu": "2"},
        ),
    ],
)
def test_kueues_resource_settings(check, resources, fit, usage):
    obj = b.ray(head=b.pod_template({"cpu": 1, "example.com/mig": 2}))
    item = check(obj, b.cluster_queue(groups=cpus(4)), b.kueue_config(resources=resources))
    assert (item["fit"], item["podSets"][0]["usage"]) == (fit, usage)


def _container(cpu, key="requests", **fields):
    return {"name": "c", "resources": {key: {"cpu": cpu}}, **fields}


def _limit_range(**item):
    return b.make("v1", "LimitRange", "l", "team", spec={"limits": [{"type": "Container", **item}]})


@pytest.mark.parametrize(
    ("obj", "surroundings", "cpu"),
    [
        (asking(1, initContainers=[_container(3)]), [], ["3"]),
        (
            asking(1, initContainers=[_container(1, restartPolicy="Always"), _container(2)]),
            [],
            ["3"],
        ),
        (
            asking(2, initContainers=[_container(2), _container(1, restartPolicy="Always")]),
            [],
            ["3"],
        ),
        (asking(1, overhead={"cpu": "250m"}), [], ["1250m"]),
        (
            asking(1, runtimeClassName="kata"),
            [b.make("node.k8s.io/v1", "RuntimeClass", "kata", overhead={"podFixed": {"cpu": 1}})],
            ["2"],
        ),
        (asking(1, resources={"requests": {"cpu": 5}}), [], ["5"]),
        (b.ray(head={"spec": {"containers": [_container(2, "limits")]}}), [], ["2"]),
        (b.ray(head=b.pod_template({})), [_limit_range(default={"cpu": 3})], ["3"]),
        (
            b.ray(head={"spec": {"containers": [_container(2, "limits")]}}),
            [_limit_range(defaultRequest={"cpu": 1})],
            ["1"],
        ),
        (b.ray(groups=[b.group(replicas=2, numOfHosts=4)]), [], ["1", "8"]),
        (b.ray("RayJob"), [], ["1", "500m"]),
        (b.ray("RayJob", submissionMode="SidecarMode"), [], ["1500m"]),
        (b.ray("RayJob", submissionMode="HTTPMode"), [], ["1"]),
        (b.ray(cluster={"enableInTreeAutoscaling": True}), [], ["1500m"]),
        (
            b.ray(head=b.pod_template({"cpu": "100m"}), annotations={"ray.io/ft-enabled": "true"}),
            [],
            ["200m"],
        ),
    ],
)
def test_footprint(check, obj, surroundings, cpu):
    assert [each["usage"]["cpu"] for each in check(obj, *surroundings)["podSets"]] == cpu


def test_a_limit_range_can_rule_a_job_out(check):
    item = check(asking(3), b.cluster_queue(groups=cpus(8)), _limit_range(max={"cpu": 2}))
    assert (item["fit"], item["cause"]) == ("never", "InvalidResources")


@pytest.mark.parametrize(
    ("spec", "flavor", "words"),
    [
        ({"preemption": {"withinClusterQueue": "LowerPriority"}}, {}, "preemption"),
        ({"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}, {}, "budget"),
        ({}, {"topologyName": "racks"}, "topology"),
    ],
)
def test_what_is_not_modelled_is_said(check, spec, flavor, words):
    queue = b.cluster_queue(groups=cpus(4), used={"a": {"cpu": 4}}, **spec)
    queue["status"]["pendingWorkloads"] = 1
    item = check(asking(1), queue, b.flavor("a", **flavor))
    [finding] = item["findings"]
    assert (item["fit"], finding["severity"]) == ("wait", "warning")
    assert words in finding["message"]
