"""What can still be said of deleted work where there is no history: what its Events say."""

from collections.abc import Iterable

from raykueue.causes import cause_named
from raykueue.history.records import DELETED, Moment, WorkRecord
from raykueue.k8s import resources
from raykueue.k8s.objects import NO_TIME, Obj, map_at, namespace_of, text_at
from raykueue.kinds.registry import adapter_named
from raykueue.kueue.messages import without_uids
from raykueue.kueue.workloads import ENDED, State
from raykueue.state.chains import last_seen
from raykueue.state.cluster_state import ClusterState
from raykueue.text import sentence

# By the reasons that Kueue, the Job controller and KubeRay give.
_STEPS = {
    "CreatedWorkload": "Queued",
    "Started": "Admitted",
    "Stopped": "Evicted",
    "Completed": State.FINISHED,
    **dict.fromkeys(
        ("BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy", "FailedIndexes"),
        State.FAILED,
    ),
    "MaxFailedIndexesExceeded": State.FAILED,
    "FinishedWorkload": "Ended",
}


def record_in_events(
    state: ClusterState, namespace: str, kind: str, name: str
) -> WorkRecord | None:
    """Return the newest work of that name that has left Events. An empty kind stands for any."""
    events = sorted(
        (
            (last_seen(event, state.taken_at), about, event)
            for event in state.objects(resources.EVENTS).values()
            if namespace_of(event) == namespace
            and (about := map_at(event, "involvedObject")).get("name") == name
            and _is_of_work(text_at(about, "kind"), kind)
        ),
        key=lambda dated: dated[0],
    )
    if not events:
        return None
    # A RayJob's submitter is a Job of the same name.
    of_ray = [about for _, about, _ in events if about["kind"].startswith("Ray")]
    subject = of_ray[-1] if of_ray else events[-1][1]
    timeline = tuple(
        Moment(None if at == NO_TIME else at, *step)
        for at, about, event in events
        if about == subject or text_at(about, "uid") == subject.get("uid")
        for step in _steps_in(event)
    )
    ending = next((step for step in reversed(timeline) if step.type in ENDED), None)
    return WorkRecord(
        text_at(subject, "uid"),
        subject["kind"],
        namespace,
        name,
        events[0][0],
        ending.type if ending else DELETED,
        message=ending.message if ending else "",
        finished_at=ending.at if ending else None,
        timeline=timeline,
    )


def _is_of_work(kind: str, wanted: str) -> bool:
    return kind.lower() == wanted.lower() if wanted else bool(adapter_named(kind))


def _steps_in(event: Obj) -> Iterable[tuple[str, str]]:
    reason, message = text_at(event, "reason"), without_uids(sentence(text_at(event, "message")))
    if reason in _STEPS:
        return [(_STEPS[reason], message if _STEPS[reason] in ("Evicted", *ENDED) else "")]
    if cause_named(reason) or event.get("type") == "Warning":
        return [(reason, message)]
    return []
