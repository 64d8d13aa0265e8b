"""A report is what one cluster's head said of itself. `replies.py` makes it, as a plain object."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec import Struct

from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    dig,
    int_at,
    list_at,
    map_at,
    namespaced_name,
    text_at,
    time_at,
)
from raykueue.ray.runtime.logical_resources import Demand, amounts_in
from raykueue.ray.runtime.node_stats import NodeStats

# A snapshot lists the reports among its objects, under this kind.
REPORT = {"apiVersion": "raykueue.io/v1", "kind": "RayReport"}
# The first autoscaler writes its status every five seconds, and it stays when that has stopped.
STATUS_FRESH_FOR = timedelta(minutes=5)
STATUS_STOPPED = "its autoscaler has stopped writing its status"


class Alive(StrEnum):
    """What keeps a cluster that has reserved nothing from being idle."""

    DRIVER = "Driver"
    JOB = "Job"
    ACTOR = "Actor"
    APPLICATION = "ServeApplication"
    HOOK = "ActivityHook"


class Shape(NamedTuple):
    """Nodes, bundles, or tasks and actors that wait, which are alike in their resources."""

    resources: Demand
    number: int
    # The class of an actor that waits for just this, if there is one.
    actor: str = ""
    # A node's labels, or the selector of what waits.
    labels: Mapping[str, str] = {}


class PlacementGroup(NamedTuple):
    strategy: str
    bundles: Sequence[Shape]


class Use(NamedTuple):
    used: float
    total: float


class RayReport(NamedTuple):
    asked_at: datetime
    # This says why there is no answer. All that follows is then empty, and means nothing.
    failure: str = ""
    usage: Mapping[str, Use] = {}
    demands: Sequence[Shape] = ()
    pending_groups: Sequence[PlacementGroup] = ()
    # The nodes and the jobs are asked for only while something waits.
    nodes: Sequence[Shape] = ()
    live_jobs: int = 0
    # Those of the demands that have a label selector, as far as they were looked for.
    selective_demands: Sequence[Shape] = ()
    # Since then, something has waited and no task that runs has begun.
    stalled_since: datetime | None = None
    alive: Alive | None = None
    idle_since: datetime | None = None
    # The same by the head's own clock. It changes whenever anything has run.
    last_activity: object = None
    node_stats: Sequence[NodeStats] = ()
    # This says why there are none.
    unsampled: str = ""
    # The time in the status, and when by our clock that last changed.
    status_written: str = ""
    status_changed_at: datetime | None = None


class RayAnswers(Struct, frozen=True, dict=True):
    """What the heads that were asked have said so far."""

    said: Sequence[Obj] = ()
    # These are from a snapshot whose maker did not ask every head.
    is_partial: bool = False

    @cached_property
    def reports(self) -> Mapping[tuple[str, str], RayReport]:
        """By the namespace and name of each RayCluster."""
        return {namespaced_name(obj): read_report(obj) for obj in self.said}


def read_report(obj: Obj) -> RayReport:
    asked_at = time_at(obj, "askedAt") or NO_TIME
    if not map_at(obj, "usage"):
        return RayReport(asked_at, text_at(obj, "failure") or "its report is empty")
    node_stats, unsampled = _node_stats(obj)
    changed_at = time_at(obj, "statusChangedAt") or asked_at
    report = RayReport(
        asked_at,
        node_stats=node_stats,
        status_written=text_at(obj, "statusWritten"),
        status_changed_at=changed_at,
    )
    if asked_at - changed_at > STATUS_FRESH_FOR:
        return report._replace(failure=STATUS_STOPPED)
    return report._replace(
        usage={name: _use(obj, name) for name in map_at(obj, "usage")},
        demands=_shapes(obj, "demands"),
        pending_groups=[
            PlacementGroup(text_at(group, "strategy"), _shapes(group, "bundles"))
            for group in list_at(obj, "placementGroups")
        ],
        nodes=_shapes(obj, "nodes"),
        live_jobs=int_at(obj, "liveJobs"),
        idle_since=time_at(obj, "idleSince"),
        selective_demands=_shapes(obj, "selectiveDemands"),
        stalled_since=time_at(obj, "stalledSince"),
        alive=next((alive for alive in Alive if alive == obj.get("alive")), None),
        last_activity=obj.get("lastActivity"),
        unsampled=unsampled,
    )


def _node_stats(obj: Obj) -> tuple[list[NodeStats], str]:
    if "nodeStats" not in obj:
        return [], text_at(obj, "unsampled") or "its head was not asked what its nodes use"
    try:
        return msgspec.convert(obj["nodeStats"], list[NodeStats]), ""
    except msgspec.ValidationError:
        return [], "its nodes' figures cannot be read"


def _use(obj: Obj, name: str) -> Use:
    amounts = amounts_in(dig(obj, "usage", name))
    return Use(amounts.get("used", 0), amounts.get("total", 0))


def _shapes(holder: Obj, key: str) -> list[Shape]:
    return [
        Shape(
            amounts_in(dig(shape, "resources")),
            max(1, int_at(shape, "count")),
            text_at(shape, "actor"),
            {key: str(value) for key, value in map_at(shape, "labels").items()},
        )
        for shape in list_at(holder, key)
    ]
