"""What `check` charges each kind, against the Workloads that a real Kueue makes of it."""

import copy
import itertools
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from raykueue.k8s import resources
from raykueue.k8s.objects import list_at, name_of
from raykueue.k8s.quantities import parse_nanos
from raykueue.kinds.registry import OTHER_ADAPTERS, OTHER_RESOURCES, RAY_ADAPTERS
from tests.support import builders as b
from tests.support.charges import CHARGES
from tests.support.sandbox import crds, kueue, store
from tests.support.sandbox.chart import ROOT
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.processes import wait_for

pytestmark = pytest.mark.skipif(
    not (kueue.BINARY and crds.TEST_DATA),
    reason="needs a Kueue controller in RAYKUEUE_TEST_KUEUE, and its CRDs in RAYKUEUE_TEST_DATA",
)

SOURCE = os.environ.get("RAYKUEUE_TEST_KUEUE_SOURCE")
RUNTIMES = resources.TRAINING_RUNTIMES, resources.CLUSTER_TRAINING_RUNTIMES
WORK = *OTHER_RESOURCES, resources.CRON_JOBS
SERIAL = itertools.count()


class KueueForEveryKind(kueue.Kueue):
    def _configuration(self, phase, verb, kinds):
        return super()._configuration(phase, verb, (*kinds, *OTHER_RESOURCES))


def is_any(kinds, obj):
    return isinstance(obj, dict) and any(kind.holds(obj) for kind in kinds)


def examples():
    """Kueue's example files, and the TrainJobs of its guide, which has no file for them."""
    if not SOURCE:
        return [pytest.param([], marks=pytest.mark.skip("needs RAYKUEUE_TEST_KUEUE_SOURCE"))]
    folder = Path(SOURCE, "site/static/examples")
    found = {}
    for path in sorted(folder.rglob("*.yaml")):
        objects = list(yaml.safe_load_all(path.read_text()))
        if work := [obj for obj in objects if is_any(WORK, obj)]:
            claims = [obj for obj in objects if is_any([resources.CLAIM_TEMPLATES], obj)]
            found[str(path.relative_to(folder))] = [*claims, *work]
    guide = Path(SOURCE, "site/content/en/docs/tasks/run/trainjobs.md").read_text()
    blocks = list(map(yaml.safe_load, re.findall(r"```yaml\n(apiVersion.*?)```", guide, re.DOTALL)))
    for runtime, job in itertools.pairwise(blocks):
        if is_any(RUNTIMES, runtime):
            found[f"trainjobs.md/{name_of(job)}"] = [runtime, job]
    return [pytest.param(objects, id=name) for name, objects in found.items()]


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        custom = [resource for resource in OTHER_RESOURCES if not resource.built_in]
        crds.install_schemaless(plane, *custom, *RUNTIMES)
        frameworks = sorted({adapter.framework for adapter in (*RAY_ADAPTERS, *OTHER_ADAPTERS)})
        mapping = {"name": "example.com/gpu", "deviceClassNames": ["gpu.example.com"]}
        KueueForEveryKind(
            plane,
            integrations={"frameworks": frameworks},
            resources={"deviceClassMappings": [mapping]},
        )
        plane.start_controller_manager(
            "deployment-controller", "replicaset-controller", "serviceaccount-controller"
        )
        quota = b.resource_group(standard={"cpu": 9999, "memory": "99Ti"})
        plane.apply(b.flavor(), b.cluster_queue(groups=[quota]))
        yield plane


def with_defaults(obj):
    """Return it with the defaults of its own CRD, which a schemaless one does not give."""
    obj = copy.deepcopy(obj)
    spec = obj["spec"]
    for job in list_at(spec, "replicatedJobs") + list_at(
        spec, "template", "spec", "replicatedJobs"
    ):
        job.setdefault("replicas", 1)
    if reference := spec.get("runtimeRef"):
        reference.setdefault("apiGroup", resources.TRAIN_JOBS.group)
        reference.setdefault("kind", resources.CLUSTER_TRAINING_RUNTIMES.kind)
    return obj


def in_a_new_namespace(plane, objects):
    namespace = f"case-{next(SERIAL)}"
    objects = copy.deepcopy(objects)
    for place, obj in enumerate(objects):
        metadata = obj["metadata"]
        metadata.setdefault("name", f"{metadata.pop('generateName', '')}{place}")
        if not resources.CLUSTER_TRAINING_RUNTIMES.holds(obj):
            metadata["namespace"] = namespace
    queues = set(re.findall(f'"{b.QUEUE}": "(.*?)"', json.dumps(objects)))
    plane.apply(b.namespace(namespace), *(b.local_queue(name, namespace) for name in queues))
    return namespace, objects


def amounts(quantities):
    return sorted((name, parse_nanos(str(size))) for name, size in quantities.items())


def charged_by_kueue(workload):
    status = workload.get("status", {})
    given = [
        (each["name"], each.get("resourceUsage", {}))
        for each in list_at(status, "admission", "podSetAssignments")
    ]
    asked = [
        (each["name"], each.get("resources", {})) for each in list_at(status, "resourceRequests")
    ]
    counts = {each["name"]: each["count"] for each in workload["spec"]["podSets"]}
    return sorted((counts[name], amounts(sizes)) for name, sizes in given or asked)


def compare(plane, plugin, saved, objects):
    namespace, objects = in_a_new_namespace(plane, objects)
    arguments = "-f", saved(*objects), "-o", "json", f"--kubeconfig={plane.kubeconfig}"
    items = [item for item in plugin("check", *arguments).items if item["podSets"]]
    ours = [
        sorted((each["count"], amounts(each["usage"])) for each in item["podSets"])
        for item in items
        for _ in range(item["workloads"])
    ]
    assert ours
    plane.apply(*map(with_defaults, objects))
    for cron_job in filter(resources.CRON_JOBS.holds, objects):
        plane.kubectl(
            "create", "job", "run", f"--from=cronjob/{name_of(cron_job)}", "-n", namespace
        )

    def workloads():
        return store.every(plane, resources.WORKLOADS, namespace)

    def charges():
        # Kueue does not try a replica that is like one that has failed, and writes no status on it.
        return {repr(each) for each in map(charged_by_kueue, workloads()) if each}

    wanted = set(map(repr, ours))
    wait_for(lambda: len(workloads()) >= len(ours) and len(charges()) >= len(wanted))
    assert (len(workloads()), charges()) == (len(ours), wanted)
    # Applied again, it is the work that is there, and so nothing is stopped or added.
    outcome = plugin("simulate", *arguments).data
    moves = {event["type"] for event in outcome["events"] if event["namespace"] == namespace}
    assert moves <= {"Admitted"}
    before = {item["before"] for item in outcome["items"] if item["namespace"] == namespace}
    assert before <= {"Queued", "Admitted"}


@pytest.mark.parametrize("objects", examples())
def test_kueues_examples_are_charged_as_it_charges_them(plane, plugin, saved, objects):
    compare(plane, plugin, saved, objects)


@pytest.mark.parametrize("case", CHARGES)
def test_our_own_cases_are_too(plane, plugin, saved, case):
    compare(plane, plugin, saved, CHARGES[case].objects)


@pytest.mark.parametrize("has_gate", [True, False])
def test_an_elastic_cluster_is_applied_again_only_with_its_gate(plane, plugin, saved, has_gate):
    starter = yaml.safe_load((ROOT / "manifests/starters/autoscaling.yaml").read_text())
    if not has_gate:
        del starter["spec"]["workerGroupSpecs"][0]["template"]["spec"]["schedulingGates"]
    _, [cluster] = in_a_new_namespace(plane, [starter])
    plane.apply(cluster)
    arguments = "-f", saved(cluster), "-o", "json", f"--kubeconfig={plane.kubeconfig}"
    [item] = plugin("check", *arguments).items
    is_foretold = any(finding["rule"] == "kueue" for finding in item["findings"])
    is_refused = "ElasticJobSchedulingGate" in plane.apply(cluster, check=False).stderr
    assert is_foretold == is_refused == (not has_gate)
