"""Cohort trees made up from a seed."""

from tests import builders as b

CPU_FLAVORS = ("spot", "on-demand")
GPU_FLAVORS = ("t4", "a100")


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
