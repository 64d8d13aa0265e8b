"""DRA, slices, groups and transformations, to add to a `busy_tree` and to its work."""

from tests.support import builders as b
from tests.support.random_trees import LEVELS

DRA = "resource.k8s.io/v1"
# A DeviceClass provides this, and Kueue charges it as a GPU.
EXTENDED = "example.com/accelerator"
# Kueue charges this as one GPU, and nodes count it apart.
PARTITION = "example.com/partition"
CREDITS = "example.com/credits"
RESOURCES = {
    "deviceClassMappings": [{"name": b.GPU, "deviceClassNames": ["claimed", "extended"]}],
    "transformations": [
        {"input": PARTITION, "strategy": "Replace", "outputs": {b.GPU: "1"}},
        {"input": "cpu", "strategy": "Retain", "outputs": {CREDITS: "2"}},
    ],
}
DEVICE_CLASSES = [
    b.make(DRA, "DeviceClass", "claimed", spec={}),
    b.make(DRA, "DeviceClass", "extended", spec={"extendedResourceName": EXTENDED}),
]


def claim_template(name, namespace, count, device_class="claimed"):
    request = {"name": "gpu", "exactly": {"deviceClassName": device_class, "count": count}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    return b.make(DRA, "ResourceClaimTemplate", name, namespace, spec=spec)


def with_features(random, tree, prefix):
    """Each queue gets credits, on a flavor with no topology."""
    added = []
    for obj in tree:
        if obj["kind"] == "ClusterQueue":
            credits = {f"{prefix}credits": {CREDITS: random.choice([30, 60, 200])}}
            obj["spec"]["resourceGroups"].append(b.resource_group(**credits))
        elif obj["kind"] == "Node":
            obj["status"]["allocatable"][PARTITION] = random.choice(["0", "2", "4"])
        elif obj["kind"] == "Namespace":
            added += (claim_template(f"gpus-{n}", obj["metadata"]["name"], n) for n in (1, 2))
    return [b.flavor(f"{prefix}credits"), *tree, *added]


def vary(random, job, *, topology):
    """Change how a job of `random_work` asks for its GPUs, and where it wants its pods."""
    workers = job["spec"] if job["kind"] == "Job" else job["spec"]["workerGroupSpecs"][0]
    pod = workers["template"]
    requests = pod["spec"]["containers"][0]["resources"]["requests"]
    ways = [b.GPU, b.GPU, PARTITION] if topology else [b.GPU, PARTITION, EXTENDED, "claim"]
    gpus = requests.pop(b.GPU)
    if (way := random.choice(ways)) == "claim":
        claim = {"name": "gpu", "resourceClaimTemplateName": f"gpus-{gpus}"}
        pod["spec"]["resourceClaims"] = [claim]
        pod["spec"]["containers"][0]["resources"]["claims"] = [{"name": "gpu"}]
    else:
        requests[way] = gpus
    if topology and job["kind"] == "RayCluster":
        _place(random, job["spec"]["headGroupSpec"]["template"], workers)
    return job


def _place(random, head, workers):
    prefix = "kueue.x-k8s.io/podset-"
    depth = random.randrange(len(LEVELS))
    level = {f"{prefix}{random.choice(['required', 'preferred'])}-topology": LEVELS[depth]}
    if random.random() < 0.5:
        head["metadata"] = {"annotations": level | {f"{prefix}group-name": "all"}}
        workers["template"]["metadata"] = head["metadata"]
        return
    size = random.choice([1, 2, 2, 3])
    workers["replicas"] = size * random.randint(1, 2)
    slices = {
        f"{prefix}slice-required-topology": random.choice(LEVELS[depth:]),
        f"{prefix}slice-size": str(size),
    }
    workers["template"]["metadata"] = {"annotations": slices | random.choice([level, level, {}])}
