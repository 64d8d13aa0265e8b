"""The monitor logs a line for each run, and `usage` reads those back."""

from raykueue.history.runs import Held, Holding, Run
from raykueue.k8s.objects import Obj, dig, int_at, list_at, map_at, text_at, time_at
from raykueue.text import timestamp

RAN = "ran"
ENDED = "ended"


def line_of(run: Run) -> Obj:
    line: Obj = {
        "kind": run.kind,
        "job": run.job,
        "namespace": run.namespace,
        "clusterQueue": run.cluster_queue,
        "user": run.user,
        "from": timestamp(run.start),
        "to": timestamp(run.end),
        "held": _written(run.held),
        "waited": round(run.wait or 0),
        "preempted": run.was_preempted,
    }
    if run.changes:
        line["changes"] = [{"at": timestamp(at), "held": _written(to)} for at, to in run.changes]
    if run.least_held is not None:
        line["leastHeld"] = _written(run.least_held)
    return line


def run_in(line: Obj) -> Run | None:
    """Return None if the line's times are missing, or out of order."""
    start, end = time_at(line, "from"), time_at(line, "to")
    changes = [
        (at, _read(change, "held"))
        for change in list_at(line, "changes")
        if (at := time_at(change, "at"))
    ]
    if not (start and end) or len(changes) < len(list_at(line, "changes")):
        return None
    if (times := [start, *(at for at, _ in changes), end]) != sorted(times):
        return None
    names = (text_at(line, key) for key in ("job", "namespace", "clusterQueue", "user"))
    job, namespace, queue, user = names
    return Run(job, namespace, queue, user, start, end, _read(line, "held"))._replace(
        kind=text_at(line, "kind"),
        name=text_at(line, "name"),
        wait=int_at(line, "waited"),
        was_preempted=line.get("preempted") is True,
        changes=changes,
        least_held=_read(line, "leastHeld") if "leastHeld" in line else None,
    )


def _written(holding: Holding) -> Obj:
    return {
        flavor: {"gpus": held.gpus, "millicores": held.millicores}
        | ({"mayHaveMoreGpus": True} if held.may_have_more_gpus else {})
        for flavor, held in holding.items()
    }


def _read(obj: Obj, key: str) -> Holding:
    return {
        flavor: Held(
            int_at(held, "gpus"), int_at(held, "millicores"), dig(held, "mayHaveMoreGpus") is True
        )
        for flavor, held in map_at(obj, key).items()
    }
