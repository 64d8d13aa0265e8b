"""Mistakes in a manifest that the API server would refuse, and that we would otherwise misread."""

from collections.abc import Iterator

from kubectl_raykueue.sources.field_types import misspelt_kind
from raykueue import resources
from raykueue.faults import Fault
from raykueue.kueue.cohorts import is_cohort_member, read_member
from raykueue.kueue.labels import QUEUE_LABEL_PATH
from raykueue.kueue.pod_sets import read_bounds
from raykueue.objects import Obj, dig, int_at, labels_of
from raykueue.quantity import BadQuantity, resource_list_at
from raykueue.ray.kinds import ray_kind, worker_paths
from raykueue.selectors import DNS_SUBDOMAIN, MAX_LABEL_VALUE


def unreadable(obj: Obj) -> Fault | None:
    """Why nothing can be made of the object, or of it as the surroundings of others."""
    if fault := misspelt_kind(obj):
        return fault
    try:
        if is_cohort_member(obj):
            read_member(obj)
        elif resources.LIMIT_RANGES.holds(obj):
            read_bounds([obj], "Container")
            read_bounds([obj], "Pod")
        elif resources.RUNTIME_CLASSES.holds(obj):
            resource_list_at(obj, "overhead", "podFixed")
    except BadQuantity as error:
        return Fault(error.path, error.problem)
    return None


def ray_input_errors(obj: Obj) -> Iterator[Fault]:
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
