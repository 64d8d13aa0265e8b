"""The part of a report that says what waits in Ray, for what, and since when."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from raykueue.errors import RayUnanswered
from raykueue.k8s.objects import Obj, list_at
from raykueue.ray.runtime.dashboard_api import NAME, Amounts, Get, Listed, Time, listed
from raykueue.ray.runtime.logical_resources import Demand
from raykueue.ray.runtime.node_stats import Summary
from raykueue.ray.runtime.report import PlacementGroup, Shape
from raykueue.ray.runtime.selectors import Selector, is_readable
from raykueue.ray.runtime.status_text import StatusText
from raykueue.text import timestamp

MOST_ACTORS = 500
_MOST_GROUPS = 100
_MOST_TASKS = 100
# This is the most that the state API gives.
_MOST_NODES = 10_000
_LONGEST_WAIT = timedelta(days=3650)


class Node(Struct):
    resources_total: Amounts
    is_head_node: bool = False
    start_time_ms: Time | None = None
    labels: dict[str, str] | None = None


class _Pending(Struct, kw_only=True):
    required_resources: Amounts | None = None
    label_selector: dict[str, str] | None = None
    fallback_strategy: Any = None

    @property
    def selector(self) -> Selector:
        """It is empty where Ray may fall back on another."""
        has_fallback = list_at(self.fallback_strategy, "options") or list_at(self.fallback_strategy)
        return {} if has_fallback else _readable(self.label_selector)


class _Actor(_Pending):
    class_name: str


class _Task(_Pending):
    type: str = ""
    creation_time_ms: Time | None = None
    start_time_ms: Time | None = None


class _Bundle(Struct):
    unit_resources: Amounts
    label_selector: dict[str, str] | None = None


class _Group(Struct):
    bundles: list[_Bundle]


def live_nodes(get: Get) -> list[Node]:
    if not (nodes := listed(get, "nodes", Node, _MOST_NODES, "state = ALIVE").result):
        raise RayUnanswered("it lists no live node")
    return nodes


class Backlog:
    """What waits. Ray's list of tasks is costly to it, and is asked for only where it may tell."""

    def __init__(self, get: Get, status: StatusText) -> None:
        self._get = get
        self._status = status
        self._groups = _pending_groups(get, status.pending_groups)
        self._nodes = live_nodes(get)
        self._actors = listed(get, "actors", _Actor, MOST_ACTORS, "state = PENDING_CREATION").result

    def report(self, now: datetime, quiet: Summary | None, stalled_before: datetime | None) -> Obj:
        """`quiet` is given only if nothing computes."""
        tasks: list[_Task] = []
        stalled_since = None
        with suppress(RayUnanswered):
            if quiet or any(map(self._has_room_for, self._status.demands)):
                tasks = self._tasks("PENDING_NODE_ASSIGNMENT").result
            if quiet and quiet.head_clock:
                stalled_since = self._stalled_since(tasks, quiet.head_clock, now, stalled_before)
        demands = list(self._demands())
        selective = list(self._selective(tasks))
        shapes = [*demands, *selective, *(each for it in self._groups for each in it.bundles)]
        names = {name for shape in shapes for name in shape.resources}
        keys = {key for shape in shapes for key in shape.labels}
        nodes = _alike(
            (_only(names, node.resources_total), _only(keys, node.labels or {}))
            for node in self._nodes
        )
        return {
            "demands": list(map(_item, demands)),
            "selectiveDemands": list(map(_item, selective)),
            "placementGroups": [
                {"strategy": group.strategy, "bundles": list(map(_item, group.bundles))}
                for group in self._groups
            ],
            "nodes": list(map(_item, nodes)),
            "stalledSince": timestamp(stalled_since),
        }

    def _has_room_for(self, shape: Shape) -> bool:
        """What waits although there is room may be waiting for a label."""
        usage = self._status.usage
        return all(
            name in usage and size <= usage[name].total - usage[name].used
            for name, size in shape.resources.items()
        )

    def _tasks(self, state: str) -> Listed[_Task]:
        return listed(self._get, "tasks", _Task, _MOST_TASKS, f"state = {state}")

    def _stalled_since(
        self, pending: list[_Task], clock: float, now: datetime, before: datetime | None
    ) -> datetime | None:
        """Return since when something has waited while no task that runs has begun."""

        def by_our_clock(milliseconds: float) -> datetime:
            seconds = min(max(0, clock - milliseconds / 1000), _LONGEST_WAIT.total_seconds())
            return now - timedelta(seconds=seconds)

        running = self._tasks("RUNNING")
        if running.num_filtered > len(running.result):
            return None
        made = [by_our_clock(task.creation_time_ms) for task in pending if task.creation_time_ms]
        begun = [by_our_clock(task.start_time_ms) for task in running.result if task.start_time_ms]
        # A placement group is no task, so its wait can only be watched.
        return max([min(made, default=before or now), *begun])

    def _demands(self) -> Iterator[Shape]:
        classes = {
            _key(actor.required_resources or {}): actor.class_name
            for actor in self._actors
            if NAME.fullmatch(actor.class_name)
        }
        for shape in self._status.demands:
            yield shape._replace(actor=classes.get(_key(shape.resources), ""))

    def _selective(self, tasks: Iterable[_Task]) -> Iterator[Shape]:
        """The status has these too, but without their selectors."""
        waiting = [
            *((actor, actor.class_name) for actor in self._actors),
            *((task, "") for task in tasks if task.type == "NORMAL_TASK"),
        ]
        counts = Counter(
            (_key(each.required_resources or {}), _key(each.selector), name)
            for each, name in waiting
            if each.selector and all(map(NAME.fullmatch, each.required_resources or {}))
        )
        for (resources, selector, name), number in counts.items():
            actor = name if not name or NAME.fullmatch(name) else "?"
            yield Shape(dict(resources), number, actor, dict(selector))


def _pending_groups(get: Get, in_status: list[PlacementGroup]) -> list[PlacementGroup]:
    """The second autoscaler shows one group of each strategy. The list has no strategies."""
    if not in_status:
        return []
    strategies = {group.strategy for group in in_status}
    strategy = min(strategies) if len(strategies) == 1 else ""
    groups = {_bundles_key(group.bundles): group for group in in_status}
    for group in listed(get, "placement_groups", _Group, _MOST_GROUPS, "state = PENDING").result:
        bundles = _alike(
            (bundle.unit_resources, _readable(bundle.label_selector)) for bundle in group.bundles
        )
        if all(NAME.fullmatch(name) for shape in bundles for name in shape.resources):
            key = _bundles_key(bundles)
            if key not in groups:
                groups[key] = PlacementGroup(strategy, bundles)
            elif any(shape.labels for shape in bundles):
                groups[key] = groups[key]._replace(bundles=bundles)
    return list(groups.values())


def _bundles_key(bundles: Iterable[Shape]) -> object:
    counts = Counter[object]()
    for shape in bundles:
        counts[_key(shape.resources)] += shape.number
    return frozenset(counts.items())


def _readable(selector: Selector | None) -> Selector:
    return selector if selector and is_readable(selector) else {}


def _only(keys: set[str], values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key in keys}


def _key(values: Demand | Selector) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted((name, value) for name, value in values.items() if value))


def _alike(every: Iterable[tuple[Demand, Selector]]) -> list[Shape]:
    counts = Counter((_key(resources), _key(labels)) for resources, labels in every)
    return [
        Shape(dict(resources), number, labels=dict(labels))
        for (resources, labels), number in counts.items()
    ]


def _item(shape: Shape) -> Obj:
    more = {"actor": shape.actor, "labels": shape.labels}
    item = {"resources": shape.resources, "count": shape.number}
    return item | {key: value for key, value in more.items() if value}
