"""The questions to a head's dashboard, and the report that is made of the replies.

Only the jobs API is a stable one. The rest has had this form from Ray 2.9 to 2.58, and a reply of
any other form is a failure, never an empty answer. Of a reply's text, only names are kept.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Annotated, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct

from raykueue.errors import RayUnanswered
from raykueue.k8s.objects import Obj
from raykueue.ray.runtime.logical_resources import Demand
from raykueue.ray.runtime.report import PlacementGroup, Shape
from raykueue.ray.runtime.status_text import read_status_text
from raykueue.text import timestamp

T = TypeVar("T")
# It takes a path of the dashboard, and gives the body of the reply.
Get = Callable[[str], bytes]

_MOST_ACTORS = 500
_MOST_GROUPS = 100
# This is the most that the state API gives.
_MOST_NODES = 10_000
_LIVE_ACTOR_STATES = ("ALIVE", "PENDING_CREATION", "RESTARTING", "DEPENDENCIES_UNREADY")
# Ray's libraries leave these behind for good, to keep statistics for the next job.
_HOUSEKEEPERS = (
    "_StatsActor",
    "_MemActor",
    "AutoscalingRequester",
    "_AutoscalingCoordinatorActor",
    "ActorLocationTracker",
    "TrainStateActor",
    "TelemetryAgent",
    "_TelemetryAgent",
)
# These stay when Serve's last application has been deleted.
_SERVE_SYSTEM = ("ServeController", "ProxyActor", "HAProxyManager")
_SUPERVISOR = "JobSupervisor"
JOB_ENDINGS = ("SUCCEEDED", "FAILED", "STOPPED")
# The first autoscaler writes its status every five seconds, and it stays when that has stopped.
_STATUS_FRESH_SECONDS = 300
_NAME = re.compile(r"[\w.:/-]{1,100}")

_Time = Annotated[float, Meta(ge=0, le=1e14)]
_Amounts = dict[str, Annotated[float, Meta(ge=0, le=1e30)]]


class _Data(Struct, Generic[T]):
    data: T


class _Status(Struct, Generic[T], rename="camel"):
    cluster_status: T


class _Written(Struct):
    time: _Time | None = None


class _List(Struct, Generic[T]):
    result: list[T]
    total: int = 0
    num_after_truncation: int = 0


class _Result(Struct, Generic[T]):
    result: _List[T]


class _Node(Struct):
    resources_total: _Amounts
    is_head_node: bool = False
    start_time_ms: _Time | None = None


class _Actor(Struct):
    class_name: str
    state: str
    is_detached: bool | None = None
    required_resources: _Amounts | None = None


class _Bundle(Struct):
    unit_resources: _Amounts


class _Group(Struct):
    bundles: list[_Bundle]


class _Job(Struct):
    status: str
    start_time: _Time | None = None
    end_time: _Time | None = None


class _Activity(Struct):
    is_active: str
    last_activity_at: _Time | None = None


class _Activities(Struct):
    driver: _Activity


class _Applications(Struct):
    applications: dict[str, msgspec.Raw]


class _PastActor(Struct, rename="camel"):
    end_time: _Time | None = None


class _PastActors(Struct):
    actors: dict[str, _PastActor]


def report_from(get: Get, now: datetime) -> Obj:
    """Return the report, or raise RayUnanswered.

    A busy cluster with no backlog costs one request.
    """
    text = decoded(get, "/api/cluster_status?format=1", _Data[_Status[str]]).data.cluster_status
    status = read_status_text(text)
    report: Obj = {"usage": {name: use._asdict() for name, use in status.usage.items()}}
    if status.demands or status.pending_groups:
        _require_fresh_status(get, now)
        groups = _pending_groups(get, status.pending_groups)
        shapes = [*status.demands, *(shape for group in groups for shape in group.bundles)]
        named = {name for shape in shapes for name in shape.resources}
        nodes = _alike(
            {name: size for name, size in node.resources_total.items() if name in named}
            for node in _nodes(get)
        )
        return report | {
            "demands": _demands(get, status.demands),
            "placementGroups": [
                {"strategy": group.strategy, "bundles": list(map(_item, group.bundles))}
                for group in groups
            ],
            "nodes": list(map(_item, nodes)),
            "liveJobs": sum(job.status not in JOB_ENDINGS for job in _jobs(get)),
        }
    if status.is_busy:
        return report
    since = _idle_since(get)
    # A head whose clock is ahead of ours has only just become idle.
    return report | {
        "idleSince": since and timestamp(datetime.fromtimestamp(min(since, now.timestamp()), UTC))
    }


def decoded(get: Get, path: str, form: type[T]) -> T:
    try:
        return msgspec.json.decode(get(path), type=form, strict=False)
    except (ValueError, RecursionError):
        name = path.partition("?")[0]
        raise RayUnanswered(
            f"its reply to {name} is not in a form that Ray is known to use"
        ) from None


def _listed(get: Get, kind: str, form: type[T], limit: int, *filters: str) -> _List[T]:
    """Each filter is a field, a predicate and a value, with spaces between them."""
    query = [("limit", str(limit)), ("detail", "1")]
    for words in filters:
        query += zip(
            ("filter_keys", "filter_predicates", "filter_values"), words.split(), strict=True
        )
    path = f"/api/v0/{kind}?{urlencode(query)}"
    return decoded(get, path, _Data[_Result[form]]).data.result  # type: ignore[valid-type]


def _require_fresh_status(get: Get, now: datetime) -> None:
    written = decoded(get, "/api/cluster_status", _Data[_Status[_Written | None]]).data
    at = written.cluster_status and written.cluster_status.time
    if at and now.timestamp() - at > _STATUS_FRESH_SECONDS:
        raise RayUnanswered("its autoscaler has stopped writing its status")


def _nodes(get: Get) -> list[_Node]:
    if not (nodes := _listed(get, "nodes", _Node, _MOST_NODES, "state = ALIVE").result):
        raise RayUnanswered("it lists no live node")
    return nodes


def _jobs(get: Get) -> list[_Job]:
    return decoded(get, "/api/jobs/", list[_Job])


def _demands(get: Get, shapes: Iterable[Shape]) -> list[Obj]:
    actors = _listed(get, "actors", _Actor, _MOST_ACTORS, "state = PENDING_CREATION").result
    classes = {
        _key(actor.required_resources or {}): actor.class_name
        for actor in actors
        if _NAME.fullmatch(actor.class_name)
    }
    return [_item(shape) | {"actor": classes.get(_key(shape.resources))} for shape in shapes]


def _pending_groups(get: Get, in_status: list[PlacementGroup]) -> list[PlacementGroup]:
    """The second autoscaler shows one group of each strategy. The list has no strategies."""
    if not in_status:
        return []
    strategies = {group.strategy for group in in_status}
    strategy = min(strategies) if len(strategies) == 1 else ""
    groups = {_bundles_key(group.bundles): group for group in in_status}
    for group in _listed(get, "placement_groups", _Group, _MOST_GROUPS, "state = PENDING").result:
        bundles = _alike(bundle.unit_resources for bundle in group.bundles)
        if all(_NAME.fullmatch(name) for shape in bundles for name in shape.resources):
            groups.setdefault(_bundles_key(bundles), PlacementGroup(strategy, bundles))
    return list(groups.values())


def _bundles_key(bundles: Iterable[Shape]) -> object:
    return frozenset((_key(shape.resources), shape.number) for shape in bundles)


def _idle_since(get: Get) -> float | None:
    """Return the time at which the last thing ended, or None while anything is alive."""
    # The list of jobs shows a driver only as part of the job that started it, which may have ended.
    drivers = decoded(get, "/api/component_activities", _Activities).driver
    if drivers.is_active == "ACTIVE":
        return None
    if drivers.is_active != "INACTIVE":
        raise RayUnanswered("it cannot tell whether a driver is alive")
    jobs = _jobs(get)
    if any(job.status not in JOB_ENDINGS for job in jobs) or _has_live_actors(get):
        return None
    in_milliseconds = [
        *(node.start_time_ms for node in _nodes(get) if node.is_head_node),
        *(job.end_time or job.start_time for job in jobs),
        *_ends_of_detached_actors(get),
    ]
    times = [drivers.last_activity_at, *(time / 1000 for time in in_milliseconds if time)]
    if not any(times):
        raise RayUnanswered("it does not say when it started")
    return max(filter(None, times))


def _has_live_actors(get: Get) -> bool:
    found = _listed(get, "actors", _Actor, _MOST_ACTORS, "state != DEAD")
    actors = found.result
    if found.num_after_truncation < found.total:
        # Ray cuts a long list before it applies `!=`, but after it applies `=`.
        actors = [
            actor
            for state in _LIVE_ACTOR_STATES
            for actor in _listed(get, "actors", _Actor, _MOST_ACTORS, f"state = {state}").result
        ]
    classes = {
        actor.class_name
        for actor in actors
        if not (actor.is_detached and actor.class_name in _HOUSEKEEPERS)
    }
    if classes.difference(_SERVE_SYSTEM) or len(actors) >= _MOST_ACTORS:
        return True
    # An application that has scaled to zero has no actor.
    return bool(classes and decoded(get, "/api/serve/applications/", _Applications).applications)


def _ends_of_detached_actors(get: Get) -> list[float | None]:
    """Such an actor can end by itself, long after its job. Only a costly list has the times."""
    filters = "state = DEAD", f"class_name != {_SUPERVISOR}"
    dead = _listed(get, "actors", _Actor, _MOST_ACTORS, *filters).result
    if len(dead) < _MOST_ACTORS and not any(actor.is_detached for actor in dead):
        return []
    actors = decoded(get, "/logical/actors", _Data[_PastActors]).data.actors
    return [actor.end_time for actor in actors.values()]


def _key(resources: Demand) -> tuple[tuple[str, float], ...]:
    return tuple(sorted((name, size) for name, size in resources.items() if size))


def _alike(every: Iterable[Demand]) -> list[Shape]:
    return [Shape(dict(key), number) for key, number in Counter(map(_key, every)).items()]


def _item(shape: Shape) -> Obj:
    return {"resources": shape.resources, "count": shape.number}
