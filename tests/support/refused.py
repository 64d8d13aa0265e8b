"""What Kueue refuses, each with the last step of the path to its fault, or words of its message."""

import json

from raykueue.kueue import topologies as t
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


def placed(*groups, head=None):
    """Each group is its count of pods and their annotations."""

    def template(annotations):
        return b.pod_template() | {"metadata": {"annotations": annotations or {}}}

    workers = [b.group(f"g{n}", pods, template(notes)) for n, (pods, notes) in enumerate(groups)]
    return b.ray(namespace="default", queue="main", head=template(head), groups=workers)


def layers(*pairs):
    return {t.LAYERS: json.dumps([{"topology": level, "size": size} for level, size in pairs])}


RACK = {t.REQUIRED: "rack"}
PAIRED = RACK | {t.GROUP: "pair"}
SLICED = {t.SLICE_LEVEL: "rack", t.SLICE_SIZE: "2"}
# Kueue accepts those that have no words.
TOPOLOGY_REQUESTS = [
    (placed((4, RACK | SLICED)), None),
    (placed((5, SLICED)), None),
    (placed((4, PAIRED), head=PAIRED), None),
    (placed((4, {t.UNCONSTRAINED: "True"})), None),
    (placed((8, layers(("block", 4), ("rack", 2)))), None),
    (placed((4, RACK | {t.PREFERRED: "rack"})), "remove it, or remove"),
    (placed((4, {t.REQUIRED: "a rack"})), "at most 63"),
    (placed((4, {t.UNCONSTRAINED: "yes"})), '"true" or "false"'),
    (placed((4, {t.SLICE_LEVEL: "rack"})), f"add {t.SLICE_SIZE}"),
    (placed((4, {t.SLICE_SIZE: "2"})), f"add {t.SLICE_LEVEL}"),
    (placed((4, SLICED | {t.SLICE_SIZE: "0"})), "positive integer"),
    (placed((1, SLICED)), "which has 1 pod"),
    (placed((4, PAIRED)), "exactly two groups, not 1"),
    (placed((4, PAIRED), (2, PAIRED)), "exactly 1 pod"),
    (placed((4, PAIRED | {t.REQUIRED: "block"}), head=PAIRED), "the same"),
    (placed((4, {t.GROUP: "pair"}), head={t.GROUP: "pair"}), "the same"),
    (placed((4, PAIRED | SLICED), head=PAIRED), "or the slices"),
    (placed((4, RACK | {t.GROUP: "7"}), head=RACK | {t.GROUP: "7"}), "not a number"),
    (placed((4, {t.LAYERS: "rack"})), "JSON list"),
    (placed((4, layers(("rack", 0)))), "JSON list"),
    (placed((4, layers(("rack", 2)) | SLICED)), "remove it, or remove"),
    (placed((4, layers(("rack", 2), ("rack", 1)))), "only once"),
    (placed((8, layers(("block", 4), ("rack", 3)))), "divide"),
    (placed((2, layers(("rack", 4)))), "which has 2 pods"),
]
