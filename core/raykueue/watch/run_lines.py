"""The monitor logs a line for each run and each ending, and `usage` reads those back."""

from datetime import datetime, timedelta
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from raykueue.history.runs import Held, Holding, Run
from raykueue.k8s.objects import Obj, text_at, time_at
from raykueue.k8s.quantities import BadQuantity, amount_at
from raykueue.text import timestamp

RAN = "ran"
ENDED = "ended"

_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_Fields = TypeVar("_Fields")


class BadLine(Exception):
    """A line of the monitor's that does not say what it should."""


class Ending(Struct, frozen=True, gc=False):
    kind: str
    namespace: str
    name: str
    # Of its Workload.
    uid: str
    # As its runs have it: the UID of the job, or of the Workload if no run was logged.
    job: str
    submitted: datetime | None
    # When it was logged.
    ended: datetime
    outcome: str
    local_queue: str
    cluster_queue: str


class _Held(Struct, rename="camel"):
    gpus: _Count
    millicores: Annotated[int, Meta(ge=0, lt=2**53)]
    may_have_more_gpus: bool = False


class _Change(Struct):
    held: dict[str, _Held]


class _Ran(Struct, rename="camel"):
    job: str
    namespace: str
    held: dict[str, _Held]
    cluster_queue: str = ""
    user: str = ""
    kind: str = ""
    name: str = ""
    waited: Annotated[float, Meta(ge=0, lt=2**53)] = 0
    preempted: bool = False
    changes: list[_Change] = []
    least_held: dict[str, _Held] | None = None


class _Ended(Struct, rename="camel"):
    uid: str
    namespace: str
    duration: Annotated[float, Meta(ge=0, lt=2**31)]
    kind: str = ""
    name: str = ""
    cluster_queue: str = ""
    flavor: str = ""
    workers: _Count = 1
    gpu: _Count = 0
    evictions: _Count = 0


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


def run_in(line: Obj) -> Run:
    ran = _checked(line, _Ran)
    start, end = time_at(line, "from"), time_at(line, "to")
    changes = [
        (at, _read(change.held))
        for index, change in enumerate(ran.changes)
        if (at := time_at(line, "changes", index, "at"))
    ]
    is_dated = start and end and len(changes) == len(ran.changes)
    times = [start, *(at for at, _ in changes), end] if start and end else []
    if not is_dated or times != sorted(times):
        raise BadLine('its "from" and "to" are not two times in order, with its "changes" between')
    return Run(
        ran.job,
        ran.namespace,
        ran.cluster_queue,
        ran.user,
        times[0],
        times[-1],
        _read(ran.held),
        wait=ran.waited,
        was_preempted=ran.preempted,
        changes=changes,
        least_held=None if ran.least_held is None else _read(ran.least_held),
        kind=ran.kind,
        name=ran.name,
    )


def last_run_in(line: Obj, logged: datetime) -> Run:
    """Return the run of an `ended` line, for work from before the monitor logged each run."""
    ended = _checked(line, _Ended)
    try:
        millicores = amount_at(line, ("cpu",), "cpu") or 0
    except BadQuantity as error:
        raise BadLine(str(error)) from None
    length, admitted = timedelta(seconds=ended.duration), time_at(line, "admittedAt")
    start = admitted or logged - length
    held = Held(ended.gpu * ended.workers, min(millicores * ended.workers, 2**53))
    return Run(
        ended.uid,
        ended.namespace,
        ended.cluster_queue,
        "",
        start,
        start + length,
        {ended.flavor: held},
        wait=max(0, (start - (time_at(line, "submit") or start)).total_seconds()),
        # Work that ended with no admission lost that by the eviction of this very run.
        is_partial=ended.evictions > (not admitted),
        kind=ended.kind,
        name=ended.name,
    )


def ending_in(line: Obj, logged: datetime, job: str) -> Ending:
    return Ending(
        kind=text_at(line, "kind"),
        namespace=text_at(line, "namespace"),
        name=text_at(line, "name"),
        uid=text_at(line, "uid"),
        job=job,
        submitted=time_at(line, "submit"),
        ended=logged,
        outcome=text_at(line, "outcome"),
        local_queue=text_at(line, "queue"),
        cluster_queue=text_at(line, "clusterQueue"),
    )


def _checked(line: Obj, shape: type[_Fields]) -> _Fields:
    try:
        # Some log stores make a string of every number.
        return msgspec.convert(line, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadLine(f"it is not as the monitor writes it: {error}") from None


def _written(holding: Holding) -> Obj:
    return {
        flavor: {"gpus": held.gpus, "millicores": held.millicores}
        | ({"mayHaveMoreGpus": True} if held.may_have_more_gpus else {})
        for flavor, held in holding.items()
    }


def _read(holding: dict[str, _Held]) -> Holding:
    return {
        flavor: Held(held.gpus, held.millicores, held.may_have_more_gpus)
        for flavor, held in holding.items()
    }
