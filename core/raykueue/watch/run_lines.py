"""The monitor logs a line for each run, and `usage` reads those back."""

from raykueue.k8s.objects import Obj, int_at, map_at, text_at, time_at
from raykueue.state.runs import Held, Run
from raykueue.text import timestamp

RAN = "ran"
ENDED = "ended"


def line_of(run: Run) -> Obj:
    return {
        "job": run.job,
        "namespace": run.namespace,
        "clusterQueue": run.cluster_queue,
        "user": run.user,
        "from": timestamp(run.start),
        "to": timestamp(run.end),
        "held": {flavor: held._asdict() for flavor, held in run.held.items()},
        "waited": round(run.wait),
        "preempted": run.was_preempted,
    }


def run_in(line: Obj) -> Run | None:
    """This gives None if the line does not say when the run began and ended."""
    start, end = time_at(line, "from"), time_at(line, "to")
    if not (start and end and start <= end):
        return None
    held = {
        flavor: Held(*(int_at(amounts, field) for field in Held._fields))
        for flavor, amounts in map_at(line, "held").items()
    }
    names = (text_at(line, key) for key in ("job", "namespace", "clusterQueue", "user"))
    job, namespace, queue, user = names
    is_lost = line.get("preempted") is True
    return Run(job, namespace, queue, user, start, end, held, int_at(line, "waited"), is_lost)
