import pytest

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox.store import RECORDINGS

EXAMPLE = "--snapshot", RECORDINGS / "example-0.19/cluster.json", "-n", "vision"


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["status", "-o", "jsonpath={.items[*].name}"], "label-sweep train-detector"),
        (["status", '-o=jsonpath={.items[?(@.state=="Queued")].position}'], "1"),
        (["status", r"-ojsonpath={.items[0].requests.nvidia\.com/gpu}"], "4"),
        (["status", "-ojsonpath={.items[0].requests['nvidia.com/gpu']} GPUs"], "4 GPUs"),
        (["status", "-ojsonpath={.items[0].workers}{.items[7].name}"], '{"ready":0,"desired":4}'),
        (
            ["status", r'-ojsonpath={range .items[*]}{.kind}{"\t}"}{.cause}{"\n"}{end}'],
            "RayCluster\t}WaitingForQuota\nRayJob\t}\n",
        ),
        (
            ["why", "label-sweep", "-ojsonpath={range .holders[:2]}{$.name}:{@.amount} {end}"],
            "label-sweep:14 label-sweep:6 ",
        ),
        (["why", "label-sweep", "-ocustom-columns=V:verdict"], "V\nwait\n"),
        (
            ["status", "-ocustom-columns=NAME:.name,WHY:{.cause},ON:.flavors[*]"],
            "NAME            WHY              ON\n"
            "label-sweep     WaitingForQuota  <none>\n"
            "train-detector  <none>           a100\n",
        ),
        (["queues", "--no-headers", "-ocustom-columns=N:.name,D:.default"], "vision-queue  true\n"),
    ],
)
def test_templates_print_as_kubectls_do(plugin, arguments, printed):
    assert plugin(*arguments, *EXAMPLE)[:2] == (0, printed)


@pytest.mark.parametrize(
    ("output", "error"),
    [
        ("jsonpath", "needs a template"),
        ("jsonpath={.name", "is not closed"),
        ("jsonpath={.items[}", "is not a path"),
        ("jsonpath={range .items[*]}", "no {end}"),
        ("jsonpath={end}", "no {range}"),
        (r'jsonpath={"\q"}', "not a quoted text"),
        ("custom-columns=NAME", "not HEADER:PATH"),
        ("go-template={{.}}", "is not one of"),
    ],
)
def test_a_wrong_template_is_refused_before_anything_is_read(plugin, output, error):
    result = plugin("status", "-o", output, "--snapshot", "missing")
    assert (result.status, error in result.err) == (2, True)


def test_a_value_cannot_forge_a_line(plugin, saved):
    snapshot = saved(s.cluster("job", "team", 1, queue="a\nb\x1b[2J"))
    result = plugin("status", "--snapshot", snapshot, "-ojsonpath={.items[*].localQueue}")
    assert result.out == r"a\nb\x1b[2J"


@pytest.fixture
def sorted_by(plugin, saved):
    sizes = {"a": (9, "2"), "b": (1, "30"), "c": (5, "500m")}
    clusters = [
        b.ray(
            name=name,
            groups=[b.group("cpu", 7), b.group("gpu", replicas)],
            labels={"example.com/size": size},
        )
        for name, (replicas, size) in sizes.items()
    ]
    return lambda path: plugin(
        "status", "-o", "json", "--sort-by", path, "--snapshot", saved(*clusters)
    )


@pytest.mark.parametrize(
    ("path", "order"),
    [
        (".spec.workerGroupSpecs[1].replicas", "bca"),
        (".spec.workerGroupSpecs[-1].replicas", "bca"),
        ('{.spec.workerGroupSpecs[?(@.groupName=="gpu")].replicas}', "bca"),
        ("$.workers.desired", "bca"),
        (r".metadata.labels.example\.com/size", "cab"),
        (".metadata.labels['example.com/size']", "cab"),
    ],
)
def test_sort_by_takes_the_paths_that_jsonpath_takes(sorted_by, path, order):
    assert "".join(row["name"] for row in sorted_by(path).items) == order


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        (".spec.workerGroupSpecs[", 2, "is not a path"),
        (".spec.workerGroupSpecs[*].replicas", 1, "has several values"),
        (".spec.nothing", 0, "no row has a value"),
    ],
)
def test_sort_by_never_leaves_a_list_unsorted_in_silence(sorted_by, path, status, said):
    ran = sorted_by(path)
    assert (ran.status, said in ran.err) == (status, True)
