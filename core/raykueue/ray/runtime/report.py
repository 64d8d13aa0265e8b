"""A report is what one cluster's head said of itself. `replies.py` makes it, as a plain object."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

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

# A snapshot lists the reports among its objects, under this kind.
REPORT = {"apiVersion": "raykueue.io/v1", "kind": "RayReport"}


class Shape(NamedTuple):
    """Nodes, bundles, or tasks and actors that wait, which are alike in their resources."""

    resources: Demand
    number: int
    # The class of an actor that waits for just this, if there is one.
    actor: str = ""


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
    idle_since: datetime | None = None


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
    return RayReport(
        asked_at,
        usage={name: _use(obj, name) for name in map_at(obj, "usage")},
        demands=_shapes(obj, "demands"),
        pending_groups=[
            PlacementGroup(text_at(group, "strategy"), _shapes(group, "bundles"))
            for group in list_at(obj, "placementGroups")
        ],
        nodes=_shapes(obj, "nodes"),
        live_jobs=int_at(obj, "liveJobs"),
        idle_since=time_at(obj, "idleSince"),
    )


def _use(obj: Obj, name: str) -> Use:
    amounts = amounts_in(dig(obj, "usage", name))
    return Use(amounts.get("used", 0), amounts.get("total", 0))


def _shapes(holder: Obj, key: str) -> list[Shape]:
    return [
        Shape(
            amounts_in(dig(shape, "resources")),
            max(1, int_at(shape, "count")),
            text_at(shape, "actor"),
        )
        for shape in list_at(holder, key)
    ]
