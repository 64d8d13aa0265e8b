"""Cohort trees made up from a seed."""

from tests.support import builders as b

CPU_FLAVORS = ("spot", "on-demand")
GPU_FLAVORS = ("t4", "a100")
PRIORITIES = {"low": 10, "normal": 100, "high": 1000}
LEVELS = ("example.com/block", "example.com/rack", "kubernetes.io/hostname")


def random_tree(random, cohorts, queues, prefix="", load=False):
    """Cohorts, then ClusterQueues. With `load`, the queues report usage."""
    names = [f"{prefix}c{n}" for n in range(cohorts)]
    objects = []
    for n, name in enumerate(names):
        parent = random.choice(names[:n]) if n else None
        groups = _groups(random, limits=bool(parent)) if random.random() < 0.4 else ()
        objects.append(b.cohort(name, parent, _weight(random), groups))
    for n in range(queues):
        parent = random.choice([*names, *names, f"{prefix}implicit", None])
        groups = _groups(random, limits=bool(parent))
        used = {
            flavor["name"]: {each["name"]: random.randrange(8) for each in flavor["resources"]}
            for group in groups
            for flavor in group["flavors"]
        }
        fungibility = {
            "whenCanBorrow": ("MayStopSearch", "TryNextFlavor")[n % 2],
            "whenCanPreempt": ("MayStopSearch", "TryNextFlavor")[n // 2 % 2],
        }
        objects.append(
            b.cluster_queue(
                f"{prefix}q{n}",
                parent,
                _weight(random),
                groups,
                used if load else None,
                flavorFungibility=fungibility,
            )
        )
    return objects


def _weight(random):
    return random.choice([None, 0, 1, 2, 3, "500m", "700m", "1500m"])


def _groups(random, limits):
    def quota():
        fields = {"nominalQuota": random.randrange(12)}
        if limits and random.random() < 0.3:
            fields["borrowingLimit"] = random.randrange(8)
        if limits and random.random() < 0.3:
            fields["lendingLimit"] = random.randint(0, fields["nominalQuota"])
        return fields

    def group(flavors, *resources):
        chosen = random.sample(flavors, random.choice([1, 2, 2]))
        return b.resource_group(**{name: {each: quota() for each in resources} for name in chosen})

    return [group(CPU_FLAVORS, "cpu", "memory"), group(GPU_FLAVORS, b.GPU)]


def busy_tree(random, prefix, topology=False):
    """A small tree with every scheduling policy drawn at random, and all that it needs."""
    flavors = [f"{prefix}{name}" for name in ("a", "b")[: random.choice([1, 2, 2])]]
    splits = not topology and random.random() < 0.3
    cohorts = [f"{prefix}c{n}" for n in range(random.randint(1, 4))]
    objects = (
        _nodes(random, prefix, flavors)
        if topology
        else [b.flavor(name) for name in [*flavors, f"{prefix}cpu"]]
    )

    def groups(limits):
        def gpus():
            fields = {"nominalQuota": random.choice([0, 2, 4, 4, 6, 8])}
            if limits and random.random() < 0.25:
                fields["borrowingLimit"] = random.randrange(8)
            if limits and random.random() < 0.25:
                fields["lendingLimit"] = random.randint(0, fields["nominalQuota"])
            return {b.GPU: fields}

        cpus = {"cpu": random.choice([8, 16, 40])}
        if splits:
            return [
                b.resource_group(**{f"{prefix}cpu": cpus}),
                b.resource_group(**{name: gpus() for name in flavors}),
            ]
        return [b.resource_group(**{name: cpus | gpus() for name in flavors})]

    for n, name in enumerate(cohorts):
        parent = random.choice(cohorts[:n]) if n else None
        objects.append(
            b.cohort(name, parent, _weight(random), groups(n) if random.random() < 0.3 else ())
        )
    for n in range(random.randint(2, 5)):
        name, parent = f"{prefix}q{n}", random.choice(cohorts)
        objects.append(
            b.cluster_queue(name, parent, _weight(random), groups(True), **_policies(random))
        )
        objects += [b.namespace(name), b.local_queue("q", name, name)]
    return objects


def crowded_cohort(random):
    """Many alike queues that reclaim, as most clusters have them, and a few that differ."""
    flavors = ["a", "b", "c"][: random.choice([1, 1, 2, 3])]
    objects = [*map(b.flavor, flavors), b.cohort("all"), b.cohort("some", "all")]
    cpus, is_odd = random.choice([12, 1000, 1000]), random.choice([0, 0.3])
    for n in range(random.randint(5, 9)):
        name, parent, weight = f"q{n}", "all", 1
        gpus = {"nominalQuota": random.choice([0, 2, 4, 6]) // len(flavors) + 1}
        usual = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
        policies = _policies(random) if random.random() < is_odd else {"preemption": usual}
        if random.random() < is_odd:
            parent, weight = random.choice(["all", "some"]), _weight(random)
            gpus[random.choice(["lendingLimit", "borrowingLimit"])] = random.randint(0, 1)
        groups = [b.resource_group(**{each: {"cpu": cpus, b.GPU: gpus} for each in flavors})]
        objects.append(b.cluster_queue(name, parent, weight, groups, **policies))
        objects += [b.namespace(name), b.local_queue("q", name, name)]
    return objects


def _policies(random):
    preemption = {
        "withinClusterQueue": random.choice(
            ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]
        ),
        "reclaimWithinCohort": random.choice(["Never", "LowerPriority", "Any", "Any"]),
    }
    if preemption["reclaimWithinCohort"] != "Never" and random.random() < 0.4:
        threshold = {"maxPriorityThreshold": 10} if random.random() < 0.5 else {}
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority", **threshold}
    fungibility = {
        key: random.choice(["MayStopSearch", "TryNextFlavor"])
        for key in ("whenCanBorrow", "whenCanPreempt")
    }
    if set(fungibility.values()) == {"TryNextFlavor"}:
        fungibility["preference"] = random.choice(
            ["BorrowingOverPreemption", "PreemptionOverBorrowing"]
        )
    strategy = "StrictFIFO" if random.random() < 0.2 else "BestEffortFIFO"
    return {
        "preemption": preemption,
        "flavorFungibility": fungibility,
        "queueingStrategy": strategy,
    }


def _nodes(random, prefix, flavors):
    levels = [{"nodeLabel": each} for each in LEVELS]
    objects = [b.make(b.KUEUE, "Topology", f"{prefix}site", spec={"levels": levels})]
    for flavor in flavors:
        objects.append(b.flavor(flavor, nodeLabels={"pool": flavor}, topologyName=f"{prefix}site"))
        for n in range(random.randint(3, 7)):
            values = (f"b{n // 4}", f"r{n // 2}", name := f"{flavor}-n{n}")
            labels = {"pool": flavor, **dict(zip(LEVELS, values, strict=True))}
            objects.append(b.node(name, {"cpu": 16, b.GPU: random.choice([2, 4, 4])}, labels))
    return objects


def random_work(random, name, tree):
    """A RayCluster or a Job, for one of the queues of a `busy_tree`."""
    namespace = random.choice([each for each in tree if each["kind"] == "Namespace"])["metadata"][
        "name"
    ]
    labels = {b.PRIORITY: random.choice(list(PRIORITIES))}
    pod = b.pod_template({"cpu": "2", b.GPU: str(random.choice([1, 1, 2]))})
    container = pod["spec"]["containers"][0]
    container["resources"]["limits"] = container["resources"]["requests"]
    if any(each["kind"] == "Topology" for each in tree) and random.random() < 0.8:
        kind = random.choice(["required", "preferred", "unconstrained"])
        value = "true" if kind == "unconstrained" else random.choice(LEVELS)
        pod["metadata"] = {"annotations": {f"kueue.x-k8s.io/podset-{kind}-topology": value}}
    count = random.randint(1, 4)
    if random.random() < 0.7:
        return b.ray(
            name=name,
            namespace=namespace,
            queue="q",
            groups=[b.group(replicas=count, template=pod)],
            labels=labels,
        )
    fewer = (
        {"kueue.x-k8s.io/job-min-parallelism": "1"} if count > 1 and random.random() < 0.2 else None
    )
    return b.job(name, namespace, "q", pod, count, labels, fewer)
