"""Small clusters in which only GPUs count. A team has a namespace and both queues of its name."""

from tests.support import builders as b

PRIORITIES = {"low": 10, "high": 1000}
LOWER = {"withinClusterQueue": "LowerPriority"}
RECLAIM = {"reclaimWithinCohort": "Any"}


def basics(**config):
    classes = [
        b.make(b.KUEUE, "WorkloadPriorityClass", name, value=value)
        for name, value in PRIORITIES.items()
    ]
    frameworks = {"frameworks": ["batch/job", "ray.io/raycluster", "ray.io/rayjob"]}
    return [
        *classes,
        b.flavor("a100"),
        b.flavor("t4"),
        b.cohort("org"),
        b.kueue_config(integrations=frameworks, **config),
    ]


def queue(name, a100, t4=None, weight=None, **spec):
    quotas = {"a100": {b.GPU: a100}} | ({} if t4 is None else {"t4": {b.GPU: t4}})
    return b.cluster_queue(name, "org", weight, [b.resource_group(**quotas)], **spec)


def team(name, *quota, **spec):
    return [b.namespace(name), b.local_queue("main", name, name), queue(name, *quota, **spec)]


def gpu_pod(**spec):
    pod = b.pod_template({b.GPU: "1"}, **spec)
    pod["spec"]["containers"][0]["resources"]["limits"] = {b.GPU: "1"}
    return pod


def cluster(name, namespace, gpus, priority=None, queue="main", **options):
    return b.ray(
        name=name,
        namespace=namespace,
        queue=queue,
        head=b.pod_template({}),
        groups=[b.group(replicas=gpus, template=gpu_pod())],
        labels={b.PRIORITY: priority} if priority else None,
        **options,
    )


def waiting(name, namespace, gpus, priority=None, minute=0, status=None, **options):
    """A RayCluster and its Workload."""
    created = f"2026-01-01T00:{minute:02}:00Z"
    obj = b.with_metadata(
        cluster(name, namespace, gpus, priority, **options), creationTimestamp=created
    )
    pod_sets = [
        {"name": "head", "count": 1, "template": b.pod_template({})},
        {"name": "workers", "count": gpus, "template": gpu_pod()},
    ]
    workload = b.workload(
        obj,
        None,
        b.queue_label(obj),
        status,
        podSets=pod_sets,
        priority=PRIORITIES.get(priority, 0),
    )
    return [obj, b.with_metadata(workload, creationTimestamp=created, uid=f"{namespace}-{name}")]


def running(name, namespace, gpus, priority=None, minute=0, flavor="a100", **options):
    status = b.admitted(namespace, f"2026-01-01T00:{minute:02}:00Z")
    status["admission"]["podSetAssignments"] = [
        {"name": "head", "count": 1},
        {
            "name": "workers",
            "count": gpus,
            "flavors": {b.GPU: flavor},
            "resourceUsage": {b.GPU: gpus},
        },
    ]
    return waiting(name, namespace, gpus, priority, minute, status, **options)


def names(items):
    return [each["name"] for each in items]
