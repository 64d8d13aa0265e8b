"""The last versions of deleted objects. A job can fail and be cleaned up between two states."""

from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.k8s.resources import Resource
from raykueue.kinds.registry import OTHER_RESOURCES
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key, Listing, Read

OF_WORK = frozenset({*resources.QUEUEABLE, *OTHER_RESOURCES, resources.WORKLOADS})


class Departure(NamedTuple):
    resource: Resource
    obj: Obj
    at: datetime


class Departures:
    def __init__(self) -> None:
        self._versions = deque[tuple[Resource, Key, Obj | None, datetime]]()
        self._latest: dict[tuple[Resource, Key], Obj] = {}

    def note(self, resource: Resource, key: Key, obj: Obj | None) -> None:
        if resource in OF_WORK:
            self._versions.append((resource, key, obj, datetime.now(UTC)))

    def take(self) -> list[Departure]:
        gone = []
        while self._versions:
            resource, key, obj, at = self._versions.popleft()
            if obj:
                self._latest[resource, key] = obj
            elif last := self._latest.pop((resource, key), None):
                gone.append(Departure(resource, last, at))
        return gone


def with_departed(state: ClusterState, gone: list[Departure]) -> ClusterState:
    """Return the state as it would be if those objects were still there."""
    if not gone:
        return state
    objects: dict[Read, list[Obj]] = {}
    for resource, obj, _ in gone:
        objects.setdefault(Read(resource, name="departed"), []).append(obj)
    listings = {read: Listing(own) for read, own in objects.items()}
    return replace(state, listings={**state.listings, **listings}, _derived={})
