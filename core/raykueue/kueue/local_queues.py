"""LocalQueues, and which of a namespace's is its default."""

from collections.abc import Mapping
from dataclasses import dataclass

from raykueue.objects import Obj, condition, int_at, list_at, name_of, namespace_of, text_at
from raykueue.quantity import nanos_at, to_amount

# Quota is kept for each pair of flavor and resource.
Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class NamespaceQueues:
    names: frozenset[str] = frozenset()
    marked_default: tuple[str, ...] = ()

    @classmethod
    def of(cls, is_marked: Mapping[str, bool]) -> "NamespaceQueues":
        return cls(frozenset(is_marked), tuple(sorted(filter(is_marked.get, is_marked))))

    @property
    def default(self) -> str | None:
        if self.marked_default:
            return self.marked_default[0] if len(self.marked_default) == 1 else None
        return "default" if "default" in self.names else None


@dataclass(frozen=True, slots=True)
class LocalQueue:
    obj: Obj

    @property
    def name(self) -> str:
        return name_of(self.obj)

    @property
    def namespace(self) -> str:
        return namespace_of(self.obj)

    @property
    def cluster_queue(self) -> str:
        return text_at(self.obj, "spec", "clusterQueue")

    @property
    def stopped(self) -> bool:
        return is_stopped(self.obj)

    @property
    def inactive_reason(self) -> str:
        return text_at(condition(self.obj, "Active", "False"), "reason")

    def reported(self, counter: str) -> int:
        return int_at(self.obj, "status", counter)


def is_stopped(queue: Obj) -> bool:
    return text_at(queue, "spec", "stopPolicy") in ("Hold", "HoldAndDrain")


def reserved_quota(queue: Obj) -> dict[Pair, int]:
    """What a queue of either kind reports as reserved, which is what counts against quota."""
    reserved = {}
    for f, flavor in enumerate(list_at(queue, "status", "flavorsReservation")):
        for r, entry in enumerate(list_at(flavor, "resources")):
            resource = text_at(entry, "name")
            total = nanos_at(queue, "status", "flavorsReservation", f, "resources", r, "total")
            reserved[text_at(flavor, "name"), resource] = to_amount(resource, total or 0)
    return reserved
