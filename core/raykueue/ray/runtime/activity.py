"""The part of a report that says what is alive in a cluster that has reserved nothing."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from raykueue.errors import RayUnanswered
from raykueue.k8s.objects import Obj
from raykueue.ray.runtime.dashboard_api import Data, Get, Time, decoded, listed
from raykueue.ray.runtime.report import Alive
from raykueue.ray.runtime.waiting import MOST_ACTORS, live_nodes
from raykueue.text import timestamp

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
# A smaller difference is left alone, so that a time does not move from one report to the next.
_SKEW_STEP_SECONDS = 60


class _Actor(Struct):
    class_name: str
    state: str
    is_detached: bool | None = None


class _Job(Struct):
    status: str
    start_time: Time | None = None
    end_time: Time | None = None


class _Activity(Struct):
    is_active: str
    timestamp: Time | None = None
    last_activity_at: Time | None = None


class _Applications(Struct):
    applications: dict[str, msgspec.Raw]


class _PastActor(Struct, rename="camel"):
    end_time: Time | None = None


class _PastActors(Struct):
    actors: dict[str, _PastActor]


class Activity:
    def __init__(self, get: Get) -> None:
        self._get = get
        # Beside `driver`, it has whatever RAY_CLUSTER_ACTIVITY_HOOK reports, such as a notebook.
        self._components = decoded(get, "/api/component_activities", dict[str, _Activity])
        if "driver" not in self._components:
            raise RayUnanswered("it cannot tell whether a driver is alive")
        self.head_clock = self._components["driver"].timestamp
        self._jobs: list[_Job] = []

    def alive(self) -> Alive | None:
        # The list of jobs shows a driver only within the job that started it, which may be over.
        states = {name: component.is_active for name, component in self._components.items()}
        if states["driver"] == "ACTIVE":
            return Alive.DRIVER
        if "ACTIVE" in states.values():
            return Alive.HOOK
        if states["driver"] != "INACTIVE":
            raise RayUnanswered("it cannot tell whether a driver is alive")
        if set(states.values()) != {"INACTIVE"}:
            raise RayUnanswered("its activity hook has failed")
        self._jobs = _jobs(self._get)
        if any(job.status not in JOB_ENDINGS for job in self._jobs):
            return Alive.JOB
        return _live_actors(self._get)

    def idleness(self, now: datetime, head_started_at: float | None) -> Obj:
        """Return when the last thing ended, by the head's clock and by ours."""
        nodes = [] if head_started_at else live_nodes(self._get)
        in_milliseconds = [
            *(node.start_time_ms for node in nodes if node.is_head_node),
            *(job.end_time or job.start_time for job in self._jobs),
            *_ends_of_detached_actors(self._get),
        ]
        times = [
            head_started_at,
            *(component.last_activity_at for component in self._components.values()),
            *(time / 1000 for time in in_milliseconds if time),
        ]
        if not any(times):
            raise RayUnanswered("it does not say when it started")
        last = max(filter(None, times))
        behind = now.timestamp() - (self.head_clock or now.timestamp())
        skew = round(behind / _SKEW_STEP_SECONDS) * _SKEW_STEP_SECONDS
        since = datetime.fromtimestamp(max(0, min(last + skew, now.timestamp())), UTC)
        return {"idleSince": timestamp(since), "lastActivity": last}


def live_jobs(get: Get) -> int:
    return sum(job.status not in JOB_ENDINGS for job in _jobs(get))


def _jobs(get: Get) -> list[_Job]:
    return decoded(get, "/api/jobs/", list[_Job])


def _live_actors(get: Get) -> Alive | None:
    found = listed(get, "actors", _Actor, MOST_ACTORS, "state != DEAD")
    actors = found.result
    if found.num_after_truncation < found.total:
        # Ray cuts a long list before it applies `!=`, but after it applies `=`.
        actors = [
            actor
            for state in _LIVE_ACTOR_STATES
            for actor in listed(get, "actors", _Actor, MOST_ACTORS, f"state = {state}").result
        ]
    classes = {
        actor.class_name
        for actor in actors
        if not (actor.is_detached and actor.class_name in _HOUSEKEEPERS)
    }
    if classes.difference(_SERVE_SYSTEM) or len(actors) >= MOST_ACTORS:
        return Alive.ACTOR
    # An application that has scaled to zero has no actor.
    if classes and decoded(get, "/api/serve/applications/", _Applications).applications:
        return Alive.APPLICATION
    return None


def _ends_of_detached_actors(get: Get) -> list[float | None]:
    """Such an actor can end by itself, long after its job. Only a costly list has the times."""
    filters = "state = DEAD", f"class_name != {_SUPERVISOR}"
    dead = listed(get, "actors", _Actor, MOST_ACTORS, *filters).result
    if len(dead) < MOST_ACTORS and not any(actor.is_detached for actor in dead):
        return []
    actors = decoded(get, "/logical/actors?nocache=1", Data[_PastActors]).data.actors
    return [actor.end_time for actor in actors.values()]
