"""What `check` finds that would fail only after admission."""

import pytest
import yaml

from raykueue.ray.validation.start import validate_start
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox.chart import ROOT

CASES = ROOT / "tests/cases"


def pod(limits=None, requests=None, **spec):
    template = b.pod_template(requests or {}, **spec)
    template["spec"]["containers"][0]["resources"]["limits"] = limits or {}
    return template


def workers(limits=None, **fields):
    return b.group(template=pod(limits), **fields)


def faults(obj, default_limits=()):
    return [(fault.path[-1], fault.certain) for fault in validate_start(obj, default_limits)]


@pytest.mark.parametrize(
    ("case", "field"),
    [
        ("entrypoint-wants-gpu", "entrypointNumGpus"),
        ("num-gpus-fraction", "rayStartParams[num-gpus]"),
        ("half-a-gpu", "limits[nvidia.com/gpu]"),
        ("tpu-chips-exceed-topology", "limits[google.com/tpu]"),
    ],
)
def test_reported_cases(plugin, case, field):
    ran = plugin("check", "--offline", "-f", CASES / f"{case}.yaml", "-o", "json")
    [finding] = ran.items[-1]["findings"]
    assert (ran.status, finding["rule"], finding["path"].endswith(field)) == (1, "ray", True)


@pytest.mark.parametrize(
    ("group", "asks", "is_met"),
    [
        (workers({b.GPU: 2}), {"entrypointNumGpus": 2}, True),
        (workers({b.GPU: 2}, replicas=4), {"entrypointNumGpus": 2.5}, False),
        (workers({b.GPU: 2}, replicas=0), {"entrypointNumGpus": 1}, False),
        (workers({b.GPU: 2}, rayStartParams={"num-gpus": "0"}), {"entrypointNumGpus": 1}, False),
        (workers(rayStartParams={"num-gpus": "$GPUS"}), {"entrypointNumGpus": 1}, True),
        (workers(resources={"GPU": "1"}), {"entrypointNumGpus": 1}, True),
        (workers({"gpu.intel.com/i915": 1}), {"entrypointNumGpus": 1}, True),
        (workers({"cpu": "1500m"}), {"entrypointNumCpus": 2}, True),
        (workers({"cpu": "1500m"}), {"entrypointNumCpus": 3}, False),
        (workers(), {"entrypointNumCpus": 64}, True),
        (workers(), {"entrypointResources": '{"disk": 1}'}, False),
        (workers(), {"entrypointResources": '{"accelerator_type:A100": 1}'}, True),
        (
            workers(rayStartParams={"resources": '"{\\"disk\\": 1}"'}),
            {"entrypointResources": '{"disk": 1}'},
            True,
        ),
    ],
)
def test_an_entrypoint_has_to_fit_one_pod(group, asks, is_met):
    found = faults(b.ray("RayJob", groups=[group], **asks))
    assert found == ([] if is_met else [(*asks, True)])


def test_an_autoscaler_can_bring_the_pod():
    group = workers({b.GPU: 2}, replicas=0)
    autoscaled = {"enableInTreeAutoscaling": True}
    assert not faults(b.ray("RayJob", groups=[group], cluster=autoscaled, entrypointNumGpus=2))


@pytest.mark.parametrize(
    ("params", "found"),
    [
        (
            {"num-cpus": "2", "object-store-memory": "100_000_000", "resources": """'{"a": 1}'"""},
            [],
        ),
        ({"num-cpus": "1.5"}, [("num-cpus", True)]),
        ({"object-store-memory": "1Gi"}, [("object-store-memory", True)]),
        ({"object-store-memory": "1000"}, [("object-store-memory", True)]),
        ({"object-store-memory": "9000000000"}, [("object-store-memory", False)]),
        ({"resources": '{"a": 1}'}, [("resources", True)]),
        ({"num-gpus": "4"}, [("num-gpus", False)]),
    ],
)
def test_start_parameters(params, found):
    assert (
        faults(b.ray(groups=[workers({"memory": "2Gi", b.GPU: 1}, rayStartParams=params)])) == found
    )


@pytest.mark.parametrize(
    ("limit", "request_", "defaults", "is_refused"),
    [(1, 1, (), False), (None, 1, (), True), (None, 1, [b.GPU], False), (2, 1, (), True)],
)
def test_a_device_needs_an_equal_limit(limit, request_, defaults, is_refused):
    head = pod({b.GPU: limit} if limit else {}, {b.GPU: request_})
    assert bool(faults(b.ray(head=head), defaults)) == is_refused


@pytest.mark.parametrize(("hosts", "found"), [(2, []), (4, [("numOfHosts", True)])])
def test_hosts_share_a_tpu_slice(hosts, found):
    template = pod(
        {"google.com/tpu": 4}, nodeSelector={"cloud.google.com/gke-tpu-topology": "2x2x2"}
    )
    assert faults(b.ray(groups=[b.group(template=template, numOfHosts=hosts)])) == found


@pytest.mark.parametrize(
    ("folder", "mode", "certain"),
    [
        ("s3://bucket/code.zip", "HTTPMode", []),
        ("./src", "HTTPMode", [True]),
        ("./src", "K8sJobMode", [False]),
        ("/code/src", "K8sJobMode", []),
        ("/code/src", "SidecarMode", [False]),
    ],
)
def test_a_local_working_dir(folder, mode, certain):
    submitter = pod(restartPolicy="Never")
    submitter["spec"]["containers"][0]["volumeMounts"] = [{"name": "code", "mountPath": "/code"}]
    job = b.ray(
        "RayJob",
        submissionMode=mode,
        runtimeEnvYAML=f"working_dir: {folder}",
        submitterPodTemplate=submitter,
    )
    assert [is_certain for _, is_certain in faults(job)] == certain


@pytest.mark.parametrize(
    ("application", "is_refused"),
    [
        ({"deployments": [{"name": "m", "ray_actor_options": {"num_gpus": 4}}]}, False),
        ({"deployments": [{"name": "m", "ray_actor_options": {"num_gpus": 8}}]}, True),
        ({"deployments": [{"name": "m", "placement_group_bundles": [{"GPU": 4}] * 2}]}, False),
        ({"deployments": [{"name": "m", "placement_group_bundles": [{"GPU": 8}]}]}, True),
        ({"runtime_env": {"working_dir": "."}}, True),
        ({"deployments": "no list"}, False),
    ],
)
def test_a_serve_configuration(application, is_refused):
    config = yaml.safe_dump({"applications": [application]})
    service = b.ray("RayService", groups=[workers({b.GPU: 4})], serveConfigV2=config)
    assert bool(faults(service)) == is_refused


def test_merge_keys_are_followed_however_deep():
    lines = ["o0: &o0 {num_gpus: 8}"]
    lines += (f"o{n}: &o{n} {{<<: [*o{n - 1}, *o{n - 1}]}}" for n in range(1, 60))
    lines.append("applications: [{deployments: [{name: m, ray_actor_options: *o59}]}]")
    assert faults(b.ray("RayService", serveConfigV2="\n".join(lines))) == [("serveConfigV2", True)]


def test_a_queue_that_only_lends_has_nothing_to_take_back(plugin):
    assert plugin("check", "--offline", "--strict", "-f", CASES / "lend-only-pool.yaml").status == 0


def test_queued_work_of_another_kind_is_never_dropped_in_silence(plugin):
    flags = "--offline", "-f", CASES / "other-kind-dropped.yaml", "-o", "json"
    *_, other, ray = plugin("check", *flags).items
    assert (other["kind"], other["fit"]) == ("MPIJob", None)
    assert "leaves out MPIJob lab/ring" in ray["findings"][0]["message"]
    assert "MPIJob lab/ring" in plugin("simulate", *flags).data["notes"][0]


@pytest.mark.parametrize("command", ["check", "simulate"])
@pytest.mark.parametrize(("namespace", "status"), [("lab", 0), ("other", 1)])
def test_the_flag_has_to_agree_with_the_file(plugin, command, namespace, status):
    ran = plugin(command, "--offline", "-f", CASES / "lend-only-pool.yaml", "-n", namespace)
    assert (ran.status, "kubectl refuses" in ran.out + ran.err) == (status, bool(status))


@pytest.mark.parametrize("command", ["check", "cohorts", "simulate"])
def test_quota_and_jobs_that_the_nodes_cannot_hold(plugin, saved, command):
    cluster = saved(*s.basics(), *s.team("a", 8), b.node("n", {b.GPU: 8}), whole=True)

    def said(*objects):
        return " ".join(plugin(command, "-f", saved(*objects), "--snapshot", cluster).out.split())

    assert "autoscaler" not in said(s.queue("a", 6), s.cluster("fits", "a", 6))
    printed = said(s.queue("a", 16), s.cluster("wide", "a", 12))
    assert "has quota for 16 nvidia.com/gpu, and only 8" in printed
    assert "could hold only 8 of the 12 pods of workers" in printed


def with_image(image):
    template = b.pod_template()
    template["spec"]["containers"][0]["image"] = image
    return template


@pytest.mark.parametrize(
    ("image", "is_a_name"),
    [
        ("ray", True),
        ("localhost:5000/team/ray_ml:2.58.2-py311", True),
        ("[::1]:5000/ray", True),
        ("Registry.example/ray@sha256:" + "a" * 64, True),
        ("<your-image>", False),
        ("${IMAGE}", False),
        ("team/Ray:2", False),
        ("ray:", False),
        ("ray:2.58.2 ", False),
        ("a" * 100_000, False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_image_has_to_be_a_name(image, is_a_name):
    assert faults(b.ray(head=with_image(image))) == ([] if is_a_name else [("image", True)])


@pytest.mark.parametrize(
    ("head", "worker", "can_join"),
    [
        ("rayproject/ray:2.58.2", "docker.io/rayproject/ray-ml:2.58.2-gpu", True),
        ("rayproject/ray:2.58.2-py311", "rayproject/ray:2.58.2-py311-cu128", True),
        ("rayproject/ray:2.58.2", "team/trainer:1.0.0", True),
        ("rayproject/ray:nightly", "rayproject/ray:2.46.0", True),
        ("rayproject/ray:2.58.2", "rayproject/ray:2.58.1", False),
        ("rayproject/ray:2.58.2-py311", "rayproject/ray:2.58.2-py312", False),
    ],
)
def test_workers_need_the_heads_versions(head, worker, can_join):
    obj = b.ray(head=with_image(head), groups=[b.group(template=with_image(worker))])
    assert faults(obj) == ([] if can_join else [("image", True)])


@pytest.mark.parametrize(
    ("policy", "mode", "is_refused"),
    [
        ({}, "K8sJobMode", True),
        ({"restartPolicy": "Always"}, "K8sJobMode", True),
        ({"restartPolicy": "Never"}, "K8sJobMode", False),
        ({"restartPolicy": "OnFailure"}, "K8sJobMode", False),
        ({}, "HTTPMode", False),
    ],
)
def test_a_submitter_needs_a_jobs_restart_policy(policy, mode, is_refused):
    job = b.ray("RayJob", submissionMode=mode, submitterPodTemplate=b.pod_template(**policy))
    assert faults(job) == ([("restartPolicy", True)] if is_refused else [])


@pytest.mark.parametrize(
    ("taken", "size", "count", "warning"),
    [
        ((1, 1), 3, 2, None),
        ((1, 1), 4, 1, "needs 4 nvidia.com/gpu, and no node has more than 3 free"),
        ((1, 2), 2, 3, "have room for only 2 pods of workers"),
        ((0, 4), 4, 1, None),
    ],
)
def test_pods_that_fit_no_node_as_they_are_filled_now(plugin, saved, taken, size, count, warning):
    objects = [*s.basics(), *s.team("a", 8)]
    for name, gpus in zip("mn", taken, strict=True):
        body = b.pod_template({b.GPU: str(gpus)}, nodeName=name)
        other = b.make("v1", "Pod", f"on-{name}", "other", status={"phase": "Running"}, **body)
        objects += [b.node(name, {b.GPU: 4}), other]
    job = s.cluster("new", "a", count)
    job["spec"]["workerGroupSpecs"] = [workers({b.GPU: size}, replicas=count)]
    flags = "-f", saved(job), "--snapshot", saved(*objects, whole=True), "-o", "json"
    [checked] = plugin("check", *flags).items
    said = [finding["message"] for finding in checked["findings"] if finding["rule"] == "fit"]
    assert (checked["fit"], [warning in each for each in said]) == ("now", [True] * bool(warning))
