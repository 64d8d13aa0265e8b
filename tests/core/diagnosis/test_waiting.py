"""What waiting work really waits for: the limit that binds, and the work on its nodes."""

import pytest

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.state.work import joined_work
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.cases import find, load
from tests.support.states import state_of

HOST = "kubernetes.io/hostname"
TOPOLOGY = b.make(
    b.KUEUE, "Topology", "dc", spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOST}]}
)


def scene(*objects):
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def node(name, rack="r0", pool="gpu", **spec):
    return b.node(name, {b.GPU: 4}, {HOST: name, "rack": rack, "pool": pool}, **spec)


def team(name, cohort=None, spec=None, **quotas):
    group = b.resource_group(**{flavor: {b.GPU: quota} for flavor, quota in quotas.items()})
    queue = b.cluster_queue(name, cohort, groups=[group], **(spec or {}))
    return [b.namespace(name), b.local_queue("main", name, name), queue]


def in_one_rack(name, gpus, minute=0):
    cluster, workload = s.waiting(name, "lab", gpus, minute=minute)
    workload["spec"]["podSets"] = workload["spec"]["podSets"][1:]
    workload["spec"]["podSets"][0]["topologyRequest"] = {"required": "rack"}
    return [cluster, workload]


def hog(name, host, gpus, limit=None):
    """Work of a flavor with no topology, in another cohort tree."""
    cluster, workload = s.running(name, "other", gpus, flavor="plain")
    if limit:
        workload["spec"]["maximumExecutionTimeSeconds"] = limit
    pod = b.ray_pod(cluster, f"{name}-0", requests={b.GPU: str(gpus)}, nodeName=host)
    return [cluster, workload, pod]


def stray(name, host, gpus, owner=None):
    body = b.pod_template({b.GPU: str(gpus)}, nodeName=host)
    pod = b.make("v1", "Pod", name, "other", status={"phase": "Running"}, **body)
    return b.owned_by(pod, b.make("apps/v1", owner, name, "other")) if owner else pod


def racks(*objects, nodes=None, lab=None):
    """Two nodes of 4 GPUs in one rack, and one in another. Two flavors have them all."""
    return scene(
        b.kueue_config(),
        TOPOLOGY,
        b.flavor("plain", nodeLabels={"pool": "gpu"}),
        b.flavor("tas", nodeLabels={"pool": "gpu"}, topologyName="dc"),
        *(lab or team("lab", tas=100)),
        *team("other", plain=100),
        *(nodes or [node("n0"), node("n1"), node("n2", "r1")]),
        *objects,
    )


def test_it_waits_for_another_flavors_work_and_only_for_what_is_in_its_way(why):
    work = *hog("near", "n0", 3, limit=600), *hog("far", "n2", 4, limit=60)
    answer = why(racks(*work, *in_one_rack("demo", 6)))
    assert (answer["cause"], answer["verdict"]) == ("TopologyUnavailable", "wait")
    assert "have room for 5 now" in answer["message"]
    assert "RayCluster other/near (3)." in answer["message"]
    assert [(it["name"], it["amount"]) for it in answer["holders"]] == [("near", "3")]
    assert s.names(answer["mustEnd"]) == ["near"]
    assert answer["expectedStart"]["at"] == "2026-01-01T00:10:00Z"


def test_no_start_is_given_behind_work_with_no_end(why):
    answer = why(racks(*hog("near", "n0", 3), *in_one_rack("demo", 6)))
    assert (answer["verdict"], answer["expectedStart"]) == ("wait", None)


def test_a_tenant_is_not_told_whose_work_is_on_the_nodes():
    state = state_of(racks(*hog("near", "n0", 3), *in_one_rack("demo", 6))["items"])
    [work] = joined_work(state, "lab")
    message = Diagnoser(state, is_discreet=True).diagnose(work).explanation.message
    assert "work of other flavors" in message
    assert "near" not in message


@pytest.mark.parametrize(
    ("others", "nodes", "gpus", "verdict", "words"),
    [
        (hog("near", "n0", 3), None, 9, "change-job", "room for 8 even with no work"),
        ([stray("agent", "n0", 1, "DaemonSet")], None, 8, "change-job", "room for 7 even with"),
        ([stray("web", "n0", 3)], None, 6, "ask-admin", "Pod other/web (3)"),
        ([], [node("n0"), node("n1", unschedulable=True)], 6, "ask-admin", "n1 (cordoned)"),
        ([], [node("n0", pool="cpu")], 1, "ask-admin", "Flavor tas has no node"),
    ],
)
def test_someone_has_to_act_where_no_end_of_queued_work_helps(
    why, others, nodes, gpus, verdict, words
):
    answer = why(racks(*others, *in_one_rack("demo", gpus), nodes=nodes))
    assert (answer["cause"], answer["verdict"]) == ("TopologyUnavailable", verdict)
    assert words in answer["message"]
    assert (answer["holders"], answer["expectedStart"]) == ([], None)


def test_it_waits_while_the_nodes_of_any_flavor_could_hold_it(why):
    small = b.flavor("small", nodeLabels={"rack": "r1"}, topologyName="dc")
    lab = team("lab", small=100, tas=100)
    answer = why(racks(small, *hog("near", "n0", 3), *in_one_rack("demo", 6), lab=lab))
    assert (answer["verdict"], s.names(answer["mustEnd"])) == ("wait", ["near"])
    assert "flavor tas" in answer["message"]


def test_it_waits_if_the_nodes_could_hold_its_fewest_pods(why):
    cluster, workload = in_one_rack("demo", 9)
    workload["spec"]["podSets"][0]["minCount"] = 6
    assert why(racks(*hog("near", "n0", 3), cluster, workload))["verdict"] == "wait"


def test_time_does_not_help_behind_a_head_that_the_nodes_cannot_hold(why):
    lab = team("lab", spec={"queueingStrategy": "StrictFIFO"}, tas=100)
    answer = why(racks(*in_one_rack("big", 9), *in_one_rack("demo", 1, minute=1), lab=lab))
    assert (answer["cause"], answer["verdict"]) == ("BlockedByQueueHead", "ask-admin")


def limited(nominal, **limits):
    return {"nominalQuota": nominal, **limits}


def both_at_work(lab, other):
    return scene(
        *s.basics(),
        *s.team("lab", lab),
        *s.team("other", other),
        *s.running("ours", "lab", 4),
        *s.running("theirs", "other", 2),
        *s.waiting("demo", "lab", 2),
    )


@pytest.mark.parametrize(
    ("lab", "other", "limit", "holders"),
    [
        (limited(4, borrowingLimit=0), 8, "its borrowingLimit of 0", ["ours"]),
        (4, limited(8, lendingLimit=0), "lendingLimit of ClusterQueue other", ["ours"]),
        (limited(4, borrowingLimit=4), 2, None, ["ours", "theirs"]),
    ],
)
def test_the_limit_that_binds_is_named_and_decides_who_holds(why, lab, other, limit, holders):
    answer = why(both_at_work(lab, other))
    assert limit in answer["message"] if limit else "Limit" not in answer["message"]
    assert s.names(answer["holders"]) == holders


def test_a_cohorts_borrowing_limit_is_named(why):
    quota = b.resource_group(a100={b.GPU: limited(0, borrowingLimit=1)})
    answer = why(
        scene(
            *s.basics(),
            b.cohort("unit", "org", groups=[quota]),
            *team("lab", "unit", a100=4),
            *s.team("other", 8),
            *s.waiting("demo", "lab", 6),
        )
    )
    assert answer["cause"] == "ExceedsMaxQuota"
    assert "Cohort unit's borrowingLimit of 1, though Cohort org has 7 more" in answer["message"]


@pytest.mark.parametrize(
    ("spare", "taken", "offer"),
    [
        ({"nodeLabels": {"pool": "spare"}}, 1, "has 3 idle nvidia.com/gpu on flavor spare"),
        ({"nodeLabels": {"pool": "spare"}}, 3, None),
        ({"nodeLabels": {"pool": "gpu"}}, 0, None),
        ({"nodeLabels": {"pool": "spare"}, "topologyName": "dc"}, 0, None),
    ],
)
def test_another_flavor_is_offered_only_if_its_nodes_have_the_room(why, spare, taken, offer):
    message = why(
        racks(
            b.cohort("org"),
            b.flavor("spare", **spare),
            *team("lender", "org", spare=20),
            stray("web", "n1", taken),
            *s.waiting("demo", "lab", 2),
            nodes=[node("n0"), node("n1", pool="spare")],
            lab=team("lab", "org", plain=1),
        )
    )["message"]
    assert offer in message if offer else "flavor spare" not in message


def test_the_head_that_takes_the_workers_flavor_is_named(why):
    snapshot = load("head-takes-workers-flavor.json")
    answer = why(snapshot)
    assert "head takes 8 nvidia.com/gpu of flavor big" in answer["message"]
    assert "borrow" not in answer["message"] + answer["cannotPreempt"]
    # The advice works.
    assert "list small before big" in answer["message"]
    find(snapshot, "ClusterQueue")["spec"]["resourceGroups"][0]["flavors"].reverse()
    find(snapshot, "Workload", "demo").pop("status")
    assert s.names(why(snapshot)["preempts"]) == ["old"]


def test_an_upgrade_is_told_that_the_old_version_holds_its_gpus(why):
    answer = why(load("upgrade-no-room.json"))
    assert "RayCluster demo-a, still serves, and holds the 16 nvidia.com/gpu" in answer["message"]
    assert answer["next"] == "kubectl delete raycluster/demo-a -n lab"


def test_the_old_version_is_kept_where_its_end_would_not_do(why):
    too_large, in_steps = load("upgrade-no-room.json"), load("upgrade-no-room.json")
    pod = find(too_large, "Pod", "demo-b-w-1")
    too_large["items"].append(b.with_metadata(pod, name="demo-b-w-2", uid="third"))
    strategy = {"type": "NewClusterWithIncrementalUpgrade"}
    find(in_steps, "RayService")["spec"]["upgradeStrategy"] = strategy
    for snapshot in (too_large, in_steps):
        assert "delete" not in why(snapshot)["next"]
