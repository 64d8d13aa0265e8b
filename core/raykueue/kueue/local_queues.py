"""LocalQueues, and which of a namespace's is its default."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from raykueue.k8s.objects import (
    Condition,
    Obj,
    condition,
    int_at,
    labels_of,
    name_of,
    namespace_of,
    paths_in,
    read_condition,
    text_at,
)
from raykueue.k8s.quantities import NANO, BadQuantity, amount_at, resource_list_at
from raykueue.kueue.cohorts import FlavorResource, weight_of
from raykueue.kueue.labels import is_marked_default

_CONSUMED = ("status", "fairSharing", "admissionFairSharingStatus", "consumedResources")


class QueueMark(NamedTuple):
    """All that the webhook keeps of a LocalQueue."""

    is_default: bool
    cluster_queue: str


def mark_of(local_queue: Obj) -> QueueMark:
    return QueueMark(is_marked_default(local_queue), text_at(local_queue, "spec", "clusterQueue"))


class NamespaceQueues(Struct, frozen=True):
    names: frozenset[str] = frozenset()
    marked_default: tuple[str, ...] = ()
    # The keys are the names of the LocalQueues.
    cluster_queues: Mapping[str, str] = {}

    @classmethod
    def of(cls, marks: Mapping[str, QueueMark]) -> "NamespaceQueues":
        defaults = sorted(name for name, mark in marks.items() if mark.is_default)
        targets = {name: mark.cluster_queue for name, mark in marks.items()}
        return cls(frozenset(marks), tuple(defaults), targets)

    @property
    def default(self) -> str | None:
        if self.marked_default:
            return self.marked_default[0] if len(self.marked_default) == 1 else None
        return "default" if "default" in self.names else None


class LocalQueue(Struct, frozen=True):
    namespace: str
    name: str
    labels: Mapping[str, str]
    cluster_queue: str
    marked_default: bool
    stopped: bool
    drains: bool
    weight_nanos: int
    # The rest is as Kueue last reported it.
    active: bool
    inactive: Condition | None
    pending: int
    admitted: int
    reserved: Mapping[FlavorResource, int]
    # What admission fair sharing counts as its past usage, in billionths.
    consumed: Mapping[str, int]
    # Why its weight and its usage could not be read, if that is so.
    fault: str


def read_local_queue(obj: Obj) -> LocalQueue:
    try:
        weight = weight_of(obj)
        reserved = reserved_quota(obj)
        fault = ""
        consumed = resource_list_at(obj, *_CONSUMED)
    except BadQuantity as error:
        weight = NANO
        reserved = {}
        consumed = {}
        fault = str(error)
    return LocalQueue(
        namespace=namespace_of(obj),
        name=name_of(obj),
        labels=labels_of(obj),
        cluster_queue=text_at(obj, "spec", "clusterQueue"),
        marked_default=is_marked_default(obj),
        stopped=is_stopped(obj),
        drains=is_draining(obj),
        weight_nanos=weight,
        active=bool(condition(obj, "Active")),
        inactive=read_condition(obj, "Active", "False"),
        pending=int_at(obj, "status", "pendingWorkloads"),
        admitted=int_at(obj, "status", "admittedWorkloads"),
        reserved=reserved,
        consumed=consumed,
        fault=fault,
    )


def is_stopped(queue: Obj) -> bool:
    return text_at(queue, "spec", "stopPolicy") in ("Hold", "HoldAndDrain")


def is_draining(queue: Obj) -> bool:
    return text_at(queue, "spec", "stopPolicy") == "HoldAndDrain"


def reserved_quota(queue: Obj) -> dict[FlavorResource, int]:
    """Return what a queue of either kind reports as reserved, which counts against quota."""
    reserved = {}
    for flavor in paths_in(queue, ("status", "flavorsReservation")):
        for entry in paths_in(queue, (*flavor, "resources")):
            key = FlavorResource(text_at(queue, *flavor, "name"), text_at(queue, *entry, "name"))
            reserved[key] = amount_at(queue, (*entry, "total"), key.resource) or 0
    return reserved
