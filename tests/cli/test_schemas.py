"""The schemas that `check` has without a cluster, beside upstream's CRDs."""

import pytest
import yaml

from kubectl_raykueue.manifests.schemas import known_schema
from tests.support import builders as b

# Kubernetes fills these in, or checks them elsewhere.
ENVELOPE = {"apiVersion", "kind", "metadata", "status"}


def differences(ours, theirs, path):
    for key in ("type", "enum", "minItems", "maxItems", "x-kubernetes-list-map-keys"):
        own, other = (
            set(it) if isinstance(it, list) else it for it in (ours.get(key), theirs.get(key))
        )
        # One of the values of that field is the empty one, which the notation cannot hold.
        if own != other and not path.endswith("priorityClassSource"):
            yield f"{path}: {key}"
    if "properties" in ours:
        own, fields = ours["properties"], theirs["properties"]
        unknown = (own.keys() ^ fields.keys()) - (set() if "." in path else ENVELOPE)
        yield from (f"{path}.{name}" for name in unknown)
        required = {name for name in theirs.get("required", ()) if "default" not in fields[name]}
        yield from (f"{path}.{name}: required" for name in required ^ set(ours["required"]))
        for name in own.keys() & fields.keys():
            yield from differences(own[name], fields[name], f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        yield from differences(ours[key], theirs[key], path) if key in ours else ()


@pytest.mark.parametrize("release", ["kuberay-1.7", "kueue-0.19"])
def test_they_agree_with_upstreams_crds(samples, release):
    found, compared = [], 0
    for path in (samples.parent / "crds" / release).iterdir():
        spec = yaml.load(path.read_bytes(), yaml.CSafeLoader)["spec"]
        for version in spec["versions"]:
            if ours := known_schema(spec["group"], version["name"], kind := spec["names"]["kind"]):
                theirs, compared = version["schema"]["openAPIV3Schema"], compared + 1
                found += differences(ours, theirs, f"{kind}/{version['name']}")
    assert compared > 6
    assert not found, "\n".join(found)


def old(obj):
    return obj | {"apiVersion": "kueue.x-k8s.io/v1beta1"}


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (b.cluster_queue(cohort="a"), 'in this API version it is "cohortName"'),
        (old(b.cluster_queue(parent="a")), 'in this API version it is "cohort"'),
        (b.cluster_queue(admissionChecks=["a"]), '"admissionChecksStrategy"'),
        (b.cluster_queue(flavorFungibility={"whenCanBorrow": "Borrow"}), 'it is "MayStopSearch"'),
        (b.cohort("a") | {"spec": {"parent": "b"}}, 'it is "parentName"'),
        (b.cluster_queue(reclaimWithinCohort="Any"), 'it belongs under "preemption"'),
        (b.cluster_queue(queueingStrategy="strictFIFO"), 'did you mean "StrictFIFO"'),
        (b.ray(groups=[b.group(replica=2)]), 'did you mean "replicas"'),
        (b.ray(groups=[b.group(replicas="2")]), '"2" is not a whole number; remove the quotes'),
        (b.ray(groups=[b.group(numOfHosts=2)], version="v1alpha1"), 'no field "numOfHosts"'),
        (b.ray(labels={"a": "b c"}), '"b c" must be'),
        (b.cohort("a", groups=[b.resource_group(a={"cpu": 0.5})]), 'in quotes, as "0.5"'),
        (b.local_queue() | {"apiVersion": "kueue.k8s.io/v1beta2"}, "use kueue.x-k8s.io/v1beta2"),
        (b.ray() | {"apiVersion": None}, "kubectl refuses an object without one"),
    ],
)
def test_an_error_says_what_was_meant(plugin, saved, obj, words):
    ran = plugin("check", "--offline", "-f", saved(obj))
    assert (ran.status, words in ran.out) == (1, True), ran.out
