import random

import pytest

from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.fair_sharing import share_of
from tests.support import builders as b
from tests.support.random_trees import random_tree
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.store import RECORDINGS, recording
from tests.support.states import state_of

EXAMPLE = ["--snapshot", RECORDINGS / "example-0.19" / "cluster.json"]


def gpus(nominal, **limits):
    return [b.resource_group(a100={b.GPU: {"nominalQuota": nominal, **limits}})]


@pytest.mark.parametrize(("name", "count"), [("trees-0.19", 122), ("trees-0.11", 54)])
def test_trees_and_shares_equal_kueues(plugin, saved, name, count):
    objects, expected = recording(name), {}
    for obj in objects:
        if obj["kind"] in ("Cohort", "ClusterQueue"):
            parents = (
                obj["spec"].get(key) for key in ("parent", "parentName", "cohort", "cohortName")
            )
            share = obj["status"].pop("fairSharing")["weightedShare"]
            expected[obj["kind"], obj["metadata"]["name"]] = (
                next(filter(None, parents), None),
                share,
            )
    items = plugin("cohorts", "--snapshot", saved(*objects), "-o", "json").items
    assert len(expected) == count
    assert expected == {
        (each["kind"], each["name"]): (each["parent"], each["weightedShare"])
        for each in items
        if not each["implicit"]
    }


@pytest.mark.parametrize("seed", range(30))
def test_quota_properties(seed):
    chance = random.Random(seed)
    objects = random_tree(chance, 6, 12, load=True)

    def figures(snapshot):
        return [
            (
                n.kind,
                n.name,
                n.subtree,
                n.usage,
                list(map(n.headroom, n.flavor_resources)),
                n.maximum,
                share_of(n),
            )
            for n in snapshot.walk()
        ]

    snapshot = Snapshot(state_of(objects))
    assert figures(snapshot) == figures(Snapshot(state_of(chance.sample(objects, len(objects)))))
    for node in snapshot.walk():
        assert all(0 <= node.available(key) <= node.maximum[key] for key in node.flavor_resources)
        assert share_of(node).weighted == 0 or any(map(node.borrowed, node.flavor_resources))
    for root in snapshot.roots:
        for key in root.flavor_resources:
            nodes = list(root.walk())
            kept = sum(node.local.get(key, 0) for node in nodes[1:])
            assert root.subtree[key] + kept == sum(node.quota(key).nominal for node in nodes)


@pytest.mark.parametrize("name", ["example-0.19", "trees-0.19", "stuck-0.19"])
def test_the_tree_fits_100_columns_with_its_bars(plugin, monkeypatch, name):
    monkeypatch.setattr("kubectl_raykueue.printing.cohorts.is_terminal", lambda: True)
    out = plugin("cohorts", "--snapshot", RECORDINGS / name / "cluster.json").out
    assert "█" in out
    assert max(map(len, out.splitlines())) <= 100


def test_misleading_numbers_are_put_in_words(plugin, saved):
    busy = [
        b.cluster_queue(name, "pool", weight, gpus(1), {"a100": {b.GPU: 2}})
        for name, weight in (("a", 0), ("b", 1))
    ]
    objects = [*busy, b.cluster_queue("idle", "pool", 1, gpus(8)), b.cohort("top", weight=5)]
    out = " ".join(
        plugin("cohorts", "--snapshot", saved(*objects, b.kueue_config(fairSharing={}))).out.split()
    )
    for words in (
        "pool is implicit",
        "its share is infinite",
        "top has a weight with no effect",
    ):
        assert words in out
    assert (
        "Fair sharing is off"
        in plugin("cohorts", "--snapshot", saved(*objects, b.kueue_config())).out
    )


def test_a_cycle_is_drawn_as_one(plugin, saved):
    snapshot = saved(
        b.cohort("a", "b"),
        b.cohort("b", "a"),
        b.cohort("c", "c"),
        b.cluster_queue("q", "b", 1, gpus(1)),
    )
    out = plugin("cohorts", "--snapshot", snapshot).out
    assert "a -> b -> a" in out
    assert "c -> c" in out
    [queue] = plugin("cohorts", "q", "--snapshot", snapshot, "-o", "json").items
    assert (queue["weightedShare"], queue["resources"][0]["available"]) == (None, None)


def test_a_chain_5000_deep(plugin, saved):
    chain = [b.cohort(f"c{n}", f"c{n - 1}" if n else None, groups=gpus(1)) for n in range(5000)]
    snapshot = saved(*chain, b.cluster_queue("leaf", "c4999", groups=gpus(0)))
    [leaf] = plugin("cohorts", "leaf", "--snapshot", snapshot, "-o", "json").items
    assert leaf["resources"][0]["maximum"] == "5k"
    assert max(map(len, plugin("cohorts", "--snapshot", snapshot).out.splitlines())) <= 100


def test_filters_and_names(plugin):
    items = plugin(
        "cohorts", "research", "--resource", "gpu", "--flavor", "a100", "-o", "json", *EXAMPLE
    ).items
    assert [each["name"] for each in items] == ["research", "language", "vision"]
    assert {each["name"] for item in items for each in item["resources"]} == {b.GPU}
    assert (items[2]["percentOfSiblings"], items[2]["percentOverall"]) == (75, 50)
    assert 'did you mean "research"' in plugin("cohorts", "reserch", *EXAMPLE).err
    assert 'did you mean "a100"' in plugin("cohorts", "--flavor", "a10", *EXAMPLE).err


def test_what_if_gives_defaults_changes_and_what_would_fit(plugin):
    data = plugin(
        "cohorts", "-f", ROOT / "manifests/examples/new-team.yaml", "-o", "json", *EXAMPLE
    ).data
    changes = {each["name"]: each for each in data["changes"]}
    assert (changes["grasping"]["before"], changes["grasping"]["after"]["weight"]) == (None, "2")
    assert (
        changes["vision"]["before"]["weightedShare"],
        changes["vision"]["after"]["weightedShare"],
    ) == (67, 56)
    assert [(each["name"], each["after"]) for each in data["fits"]] == [("label-sweep", "now")]
    assert data["overLimit"] == []


def test_what_if_keeps_usage_and_names_queues_over_their_limit(plugin, saved):
    proposed = saved(b.cluster_queue("vision", "research", 3, gpus(8, borrowingLimit=1)))
    out = plugin("cohorts", "-f", proposed, "--resource", "gpu", *EXAMPLE).out
    assert "ClusterQueue vision uses 14 nvidia.com/gpu on a100, with room for 9" in out


def test_what_if_keeps_a_weight_that_apply_would_keep(plugin, saved):
    text = '{"spec": {"fairSharing": {"weight": 4}}}'
    applied = {"kubectl.kubernetes.io/last-applied-configuration": text}
    snapshot = saved(b.cohort("kept", weight=4), b.cohort("reset", weight=4, annotations=applied))
    proposed = saved(b.cohort("kept"), b.cohort("reset"))
    items = plugin(
        "cohorts", "-f", proposed, "--default-weight=2", "--snapshot", snapshot, "-o", "json"
    ).items
    assert [each["weight"] for each in items] == ["4", "2"]


def test_what_if_fails_on_a_change_that_would_be_denied(plugin, saved):
    ran = plugin("cohorts", "-f", saved(b.cohort("company", "research")), *EXAMPLE)
    assert ran.status == 1
    assert "company -> research -> company" in ran.err


def test_a_bad_quantity_names_file_object_and_field(plugin, saved):
    broken = saved(b.cluster_queue("q", groups=gpus("1K")))
    for arguments in (["-f", broken, *EXAMPLE], ["--snapshot", broken]):
        ran = plugin("cohorts", *arguments)
        assert ran.status == 1
        for part in (str(broken), "ClusterQueue q", "flavors[0].resources[0].nominalQuota", "'1K'"):
            assert part in ran.err


def test_queues(plugin):
    stuck = ["--snapshot", RECORDINGS / "stuck-0.19" / "cluster.json"]
    rows = {each["namespace"]: each for each in plugin("queues", "-A", "-o", "json", *stuck).items}
    protein = rows["protein"]
    assert (protein["default"], protein["active"], protein["pending"], protein["admitted"]) == (
        True,
        True,
        2,
        1,
    )
    assert {"flavor": "standard", "name": b.GPU, "quantity": "1"} in protein["available"]
    assert (rows["delta"]["active"], rows["delta"]["cause"]) == (False, "FlavorMissing")
    assert "1 gpu" in plugin("queues", "-n", "protein", *stuck).out
