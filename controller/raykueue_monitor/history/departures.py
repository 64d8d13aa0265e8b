"""The last versions of deleted objects. A job can fail and be cleaned up between two states."""

from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, uid_of
from raykueue.k8s.resources import Resource
from raykueue.kinds.registry import OTHER_RESOURCES
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key, Listing, Read
from raykueue.state.mishaps import last_pod_stopped_at
from raykueue.state.other_work import all_work
from raykueue.state.work import Work

OF_WORK = frozenset({*resources.QUEUEABLE, *OTHER_RESOURCES, resources.WORKLOADS})


class Departure(NamedTuple):
    resource: Resource
    obj: Obj
    at: datetime
    # It may have gone some time before that was seen. Its pods' Events can then tell when.
    is_late: bool = False
    stopped_at: datetime | None = None


class Departures:
    def __init__(self) -> None:
        self._versions = deque[tuple[Resource, Key, Obj | None, datetime, bool]]()
        self._latest: dict[tuple[Resource, Key], Obj] = {}

    def note(self, resource: Resource, key: Key, obj: Obj | None, *, is_late: bool) -> None:
        self._versions.append((resource, key, obj, datetime.now(UTC), is_late))

    def take(self) -> list[Departure]:
        gone = []
        while self._versions:
            resource, key, obj, at, is_late = self._versions.popleft()
            if obj:
                self._latest[resource, key] = obj
            elif last := self._latest.pop((resource, key), None):
                gone.append(Departure(resource, last, at, is_late))
        return gone


def with_departed(state: ClusterState, gone: list[Departure]) -> ClusterState:
    """Return the state as it would be if those objects were still there."""
    if not gone:
        return state
    objects: dict[Read, list[Obj]] = {}
    for each in gone:
        objects.setdefault(Read(each.resource, name="departed"), []).append(each.obj)
    listings = {read: Listing(own) for read, own in objects.items()}
    return replace(state, listings={**state.listings, **listings}, _derived={})


def uids_of(work: Work) -> set[str]:
    """Return those of the objects whose departure is of this work."""
    return {uid_of(work.subject), *(workload.uid for workload in work.workloads)}


def dated(state: ClusterState, gone: list[Departure]) -> list[Departure]:
    """Add when the pods of those that were seen late stopped, given a state that has them all."""
    if not (late := {uid_of(each.obj) for each in gone if each.is_late}):
        return gone
    chains = Chains(state)
    stops: dict[str, datetime | None] = {}
    for work in all_work(state, None):
        if own := late & uids_of(work):
            stops |= dict.fromkeys(own, last_pod_stopped_at(chains, work))
    return [each._replace(stopped_at=stops.get(uid_of(each.obj))) for each in gone]
