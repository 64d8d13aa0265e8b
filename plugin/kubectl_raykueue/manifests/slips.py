"""Slips in a manifest that the API server would refuse, and that we would otherwise misread."""

from collections.abc import Iterator

from raykueue import resources
from raykueue.faults import Fault
from raykueue.kueue.holders import is_holder, read_holder
from raykueue.kueue.labels import QUEUE_LABEL_PATH
from raykueue.kueue.pod_sets import read_bounds
from raykueue.objects import Obj, dig, group_of, int_at, kind_of, labels_of, version_of
from raykueue.quantity import BadQuantity, resource_list_at
from raykueue.ray.kinds import KINDS, ray_kind, worker_paths
from raykueue.selectors import DNS_SUBDOMAIN, MAX_LABEL_VALUE
from raykueue.text import nearest

_KNOWN = {
    each.kind.lower(): each
    for each in (
        *(kind.resource for kind in KINDS.values()),
        resources.COHORTS,
        resources.CLUSTER_QUEUES,
        resources.LOCAL_QUEUES,
        resources.FLAVORS,
    )
}
_TYPO_LIKENESS = 0.8


def unreadable(obj: Obj) -> Fault | None:
    """Why nothing can be made of the object, or of it as the surroundings of others."""
    meant = _KNOWN.get(nearest(kind_of(obj).lower(), _KNOWN, _TYPO_LIKENESS) or "")
    if meant and group_of(obj) == meant.group:
        if kind_of(obj) != meant.kind:
            return Fault(
                ("kind",), f'there is no kind "{kind_of(obj)}"; did you mean "{meant.kind}"?'
            )
        if version_of(obj) not in meant.versions:
            return Fault(("apiVersion",), f"use {meant.api_version()}")
    try:
        if is_holder(obj):
            read_holder(obj)
        elif resources.LIMIT_RANGES.holds(obj):
            read_bounds([obj], "Container")
            read_bounds([obj], "Pod")
        elif resources.RUNTIME_CLASSES.holds(obj):
            resource_list_at(obj, "overhead", "podFixed")
    except BadQuantity as error:
        return Fault(error.path, error.problem)
    return None


def ray_slips(obj: Obj) -> Iterator[Fault]:
    groups = (*ray_kind(obj).cluster, "workerGroupSpecs")
    if not isinstance(dig(obj, *groups), list | None):
        yield Fault(groups, "it must be a list; start each group with a dash")
    for group in worker_paths(obj):
        for field in ("replicas", "minReplicas", "maxReplicas", "numOfHosts"):
            if dig(obj, *group, field) not in (None, int_at(obj, *group, field)):
                yield Fault((*group, field), "it must be a whole number, without quotes")
    for key, value in labels_of(obj).items():
        if not isinstance(value, str | None):
            yield Fault(("metadata", "labels", key), "a label's value must be a string; quote it")
    queue = dig(obj, *QUEUE_LABEL_PATH)
    if (
        queue
        and isinstance(queue, str)
        and (len(queue) > MAX_LABEL_VALUE or not DNS_SUBDOMAIN.fullmatch(queue))
    ):
        yield Fault(
            QUEUE_LABEL_PATH,
            "a queue's name has at most 63 lower-case letters, digits, dashes and dots",
        )
