"""What a node has without its spec saying so, by each way in which a demand is learnt of."""

import json

import pytest

from raykueue.ray.runtime.demands import unmet_demand
from raykueue.ray.runtime.replies import report_from
from raykueue.ray.runtime.report import PlacementGroup, RayReport, Shape, read_report
from raykueue.ray.validation.start import validate_start
from raykueue.text import timestamp
from tests.support import builders as b
from tests.support.cases import find, load
from tests.support.ray_replies import RELEASES, recorded_at, replies, running_cluster

IMPLICIT = "node:__internal_implicit_resource_chat:Model"
HEAD = "node:__internal_head__"
GROUP_ID = "4482dec0faaf5ead891ff1659a9501000000"
TPU = {"google.com/tpu": 4}


def job_with(limits, container=(), **spec):
    template = b.pod_template({}, **spec)
    template["spec"]["containers"][0] |= {"resources": {"limits": limits}, **dict(container)}
    job = b.ray("RayJob", groups=[b.group(template=template, maxReplicas=4)])
    b.cluster_spec(job)["enableInTreeAutoscaling"] = True
    return job


def visible(value):
    return {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": value}]}


@pytest.mark.parametrize(
    ("job", "demand", "is_met"),
    [
        (job_with({b.GPU: 1}), {"GPU": 1, IMPLICIT: 1}, True),
        (job_with({b.GPU: 1}), {"GPU": 2, IMPLICIT: 0.5}, False),
        (job_with({}), {HEAD: 0.001}, True),
        (job_with({b.GPU: 1}), {HEAD: 0.001, "GPU": 1}, False),
        (job_with({b.GPU: 1}), {"node:203.0.113.4": 1, "GPU": 1}, True),
        (job_with({}), {"node:203.0.113.4": 2}, False),
        (job_with({b.GPU: 1}), {"accelerator_type:A100": 0.001, "GPU": 1}, True),
        (job_with({}), {"object_store_memory": 2**40, "memory": 2**40}, True),
        (job_with({"memory": "1Gi"}), {"team:vision": 1}, False),
        (job_with({}), {f"CPU_group_0_{GROUP_ID}": 1, f"bundle_group_{GROUP_ID}": 0.001}, True),
        (job_with({}), {"worker_group_1": 1}, False),
        (job_with(TPU), {"TPU-v4-16-head": 1}, True),
        (job_with(TPU), {"TPU": 4, "workers-0": 1}, True),
        (job_with(TPU), {"TPU": 8, "workers-0": 1}, False),
        (job_with(TPU), {"GPU": 1}, False),
        (job_with({b.GPU: 1}), {"TPU-v4-16-head": 1}, False),
        (job_with({"aws.amazon.com/neuron": 1}), {"neuron_cores": 2}, True),
        (job_with({"furiosa.ai/rngd": 1}), {"FURIOSA": 1}, True),
        (job_with({}, visible("all")), {"GPU": 1}, True),
        (job_with({}, visible("void")), {"GPU": 1}, False),
        (job_with({}, {"securityContext": {"privileged": True}}), {"GPU": 1}, True),
        (job_with({}, runtimeClassName="nvidia"), {"GPU": 1}, True),
    ],
)
def test_a_demand_is_judged_alike_from_the_spec_and_from_the_head(job, demand, is_met):
    job["spec"]["entrypointResources"] = json.dumps(demand)
    assert (not list(validate_start(job, ()))) is is_met
    waiting, head = [Shape(demand, 1)], [Shape({}, 1)]
    for report in (
        RayReport(None, demands=waiting, nodes=head),
        RayReport(None, pending_groups=[PlacementGroup("PACK", waiting)], nodes=head),
    ):
        assert (unmet_demand(job, report) is None) is is_met


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", [IMPLICIT, IMPLICIT + "x" * 100, f"{IMPLICIT} two"])
@pytest.mark.parametrize("gpus", [1, 2])
def test_a_replica_with_a_limit_for_each_node_is_blamed_only_for_its_size(release, name, gpus):
    path, at = "/api/cluster_status?format=1", recorded_at("serve-replica", release)
    said = replies("serve-replica", release)
    assert b"'GPU': 2.0" in said[path]
    said[path] = said[path].replace(b"'GPU': 2.0", f"'GPU': {gpus}.0, '{name}': 0.5".encode())
    report = read_report(report_from(said.__getitem__, at) | {"askedAt": timestamp(at)})
    unmet = unmet_demand(running_cluster()[0], report)
    assert "asks for 2 GPU, and no pod" in unmet if gpus == 2 else unmet is None


def test_a_replica_that_waits_its_turn_raises_no_alarm(on, why):
    snapshot = load("serve-max-replicas-per-node.yaml")
    assert why(snapshot, "lab/demo")["cause"] is None
    assert "RayDemandUnmet" not in on(snapshot, "doctor").out
    waited = on(snapshot, "wait", "rayjob/demo", "-n", "lab", "--for=finished", "--timeout=0")
    assert "RayDemandUnmet" not in waited.out + waited.err


@pytest.mark.parametrize(("gpus", "cause"), [(2, "RayDemandUnmet"), (16, "StartStalled")])
def test_what_the_head_has_found_outranks_the_spec(why, gpus, cause):
    snapshot = load("serve-max-replicas-per-node.yaml")
    job, report = find(snapshot, "RayJob"), find(snapshot, "RayReport")
    job["spec"]["entrypointNumGpus"] = 4
    job["status"]["jobStatus"] = "PENDING"
    report |= {"usage": {"GPU": {"used": 0, "total": gpus}}, "demands": [], "nodes": []}
    assert why(snapshot, "lab/demo")["cause"] == cause


@pytest.mark.parametrize(("old_gpus", "is_unmet"), [(8, False), (1, True)])
def test_during_an_upgrade_the_old_replicas_are_set_beside_the_old_pods(why, old_gpus, is_unmet):
    snapshot = load("serve-replica-unplaceable.yaml")
    status, cluster = find(snapshot, "RayService")["status"], find(snapshot, "RayCluster")
    side = status.get("pendingServiceStatus") or status["activeServiceStatus"]
    status["activeServiceStatus"] = side | {"rayClusterName": cluster["metadata"]["name"]}
    status["pendingServiceStatus"] = {"rayClusterName": "next"}
    container = cluster["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]
    container["resources"] = {"limits": {b.GPU: old_gpus}}
    assert (why(snapshot, "lab/demo")["cause"] == "RayDemandUnmet") is is_unmet
