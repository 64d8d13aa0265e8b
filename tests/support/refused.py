"""Queues that Kueue refuses, each with the last step of the path to its fault."""

from tests.support import builders as b

ONE = b.resource_group(a={"cpu": 1})
TAINT = {"key": "a", "effect": "NoSchedule"}


def quota(**fields):
    return [b.resource_group(a={"cpu": {"nominalQuota": 1} | fields})]


def selecting(**term):
    return b.cluster_queue(namespaceSelector={"matchExpressions": [{"key": "a"} | term]})


def wide(groups, flavors, resources):
    return [
        b.resource_group(
            **{f"f{n}-{m}": {f"r{n}-{k}": 1 for k in range(resources)} for m in range(flavors)}
        )
        for n in range(groups)
    ]


REFUSED_QUEUES = [
    (b.cluster_queue(groups=[ONE, b.resource_group(b={"cpu": 1})]), "[0]"),
    (b.cluster_queue(groups=[ONE, b.resource_group(a={"memory": 1})]), "name"),
    (b.cluster_queue(groups=[ONE | {"coveredResources": ["memory"]}]), "resources"),
    (b.cluster_queue(groups=[b.resource_group(a={"a b": 1})]), "[0]"),
    (b.cluster_queue(groups=quota(nominalQuota=-1)), "nominalQuota"),
    (b.cluster_queue(groups=quota(lendingLimit=1)), "lendingLimit"),
    (b.cluster_queue("cq", "org", groups=quota(lendingLimit=2)), "lendingLimit"),
    (b.cluster_queue("cq", "org", groups=quota(borrowingLimit=-1)), "borrowingLimit"),
    (b.cluster_queue(groups=wide(5, 60, 1)), "resourceGroups"),
    (b.cluster_queue(groups=wide(5, 1, 60)), "resourceGroups"),
    (b.cluster_queue(groups=wide(1, 30, 20)), "[0]"),
    (b.cluster_queue(weight=-1), "weight"),
    (b.cluster_queue(preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}), "policy"),
    (b.cluster_queue(flavorFungibility={"preference": "BorrowingOverPreemption"}), "preference"),
    (
        b.cluster_queue(
            groups=[ONE],
            admissionChecksStrategy={"admissionChecks": [{"name": "c", "onFlavors": ["b"]}]},
        ),
        "[0]",
    ),
    (selecting(operator="Is"), "operator"),
    (selecting(operator="In"), "values"),
    (selecting(operator="Exists", values=["a"]), "values"),
    (b.cohort("org", groups=quota(borrowingLimit=1)), "borrowingLimit"),
    (b.cohort("org", weight="1n"), "weight"),
    (b.flavor(nodeLabels={"a": "b c"}), "a"),
    (b.flavor(topologyName="racks"), "topologyName"),
    (b.flavor(nodeTaints=[TAINT, TAINT]), "[1]"),
    (b.flavor(nodeTaints=[TAINT | {"effect": "Never"}]), "effect"),
    (b.flavor(tolerations=[{"value": "a"}]), "operator"),
    (b.flavor(tolerations=[TAINT | {"operator": "Exists", "value": "a"}]), "value"),
    (b.flavor(tolerations=[TAINT | {"tolerationSeconds": 1}]), "tolerationSeconds"),
]
