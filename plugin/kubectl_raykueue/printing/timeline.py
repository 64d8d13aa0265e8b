"""A job's steps, and what has overtaken it, as data and as text."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubectl_raykueue.printing.terminal import say_wrapped
from raykueue.causes import Cause
from raykueue.history.records import CAUSE, Moment, Overtaking
from raykueue.k8s.objects import Obj
from raykueue.kueue.messages import naming_preemptor, preemptor_in
from raykueue.kueue.workloads import ANOTHERS_WORK
from raykueue.text import counted, listed, timestamp

_MOST_STEPS = 30
_OTHERS = "other namespaces"
_REPEATED_ANYWAY = ("Scaled", "Restarted", "PodLost", "NodeLost", CAUSE)


def timeline_items(timeline: Sequence[Moment]) -> list[Obj]:
    return [
        {
            "at": timestamp(step.at),
            "type": step.type,
            "by": step.by._asdict() if step.by and step.by != ANOTHERS_WORK else None,
            "message": step.message or None,
        }
        | ({"cause": step.cause} if step.cause else {})
        for step in timeline
    ]


def print_timeline(timeline: Sequence[Moment]) -> None:
    for index, line in enumerate(_lines(timeline)):
        say_wrapped(f"{'' if index else 'History:':<14}", line, " " * 36)


def _lines(timeline: Sequence[Moment]) -> Iterator[str]:
    hidden = max(0, len(timeline) - _MOST_STEPS)
    seen = {step.type for step in timeline[:hidden]}
    if hidden:
        yield f"{counted(hidden, 'earlier step')}; -o json lists them all."
    for step in timeline[hidden:]:
        is_again = step.type in seen and step.type not in _REPEATED_ANYWAY
        if is_again and step.type == "Admitted" and "Evicted" not in seen:
            # Kueue admits each pod of a Deployment by itself.
            step, is_again = replace(step, message="one more of its pods"), False
        text = f"{step.type} again" if is_again else step.type
        if step.type == CAUSE and step.cause == Cause.DEACTIVATED and step.message:
            # A time limit, an idle timeout and an admin all give that one cause.
            text = f"{step.cause}: {step.message}"
        elif step.cause:
            text = step.cause if step.type == CAUSE else f"{text}: {step.cause}"
        elif step.by:
            text += f" by {step.by}"
        elif preemptor_in(step.message):
            text += f" by work that is gone or hidden: {naming_preemptor(step.message, None)}"
        elif step.message:
            text += f": {step.message}"
        yield f"{timestamp(step.at) or 'Then':<22}{text}"
        seen.add(step.type)


def overtaken_item(overtaken: Overtaking) -> Obj:
    return {
        "jobs": overtaken.jobs,
        "mostGpus": overtaken.most_gpus,
        "by": [
            {"namespace": namespace or None, "submittedBy": user or None, "jobs": jobs}
            for namespace, user, jobs in overtaken.by
        ],
        "latest": [job._asdict() for job in overtaken.latest],
    }


def overtaken_in_words(overtaken: Overtaking) -> str:
    size = f", of up to {counted(overtaken.most_gpus, 'GPU')}," if overtaken.most_gpus else ""
    teams = (
        f"{jobs} {f'by {user} in {namespace}' if user else f'in {namespace or _OTHERS}'}"
        for namespace, user, jobs in overtaken.by
    )
    is_named = overtaken.latest and all(team.namespace for team in overtaken.by)
    latest = f" The latest was {overtaken.latest[0]}." if is_named else ""
    return (
        f"{counted(overtaken.jobs, 'job')}{size} came to its ClusterQueue after it and started "
        f"before it: {listed(teams)}.{latest}"
    )
