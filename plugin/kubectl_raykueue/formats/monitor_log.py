"""The monitor's log, as `kubectl logs` or a log store gives it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import orjson

from kubectl_raykueue.formats.documents import BrokenFile
from raykueue.history.runs import Held, Run
from raykueue.k8s.objects import Obj, int_at, text_at, time_at
from raykueue.k8s.quantities import BadQuantity, amount_at
from raykueue.text import listed
from raykueue.watch import run_lines

LARGEST_LOG = 512 * 2**20


class Line(NamedTuple):
    number: int
    time: datetime
    event: str
    uid: str
    fields: Obj


class Log(NamedTuple):
    lines: list[Line]
    # The numbers of lines that look like the monitor's, and are cut off.
    broken: list[int]

    def notices(self) -> Iterator[str]:
        if self.broken:
            yield f"these lines are cut off, and left out: {listed(map(str, self.broken))}"


def read_log(text: str) -> Log:
    log = Log([], [])
    for number, line in enumerate(text.splitlines(), 1):
        # kubectl can put a pod's name and a time before each line.
        if (start := line.find("{")) < 0:
            continue
        try:
            parsed = orjson.loads(line[start:])
        except orjson.JSONDecodeError:
            log.broken.append(number)
            continue
        if (event := text_at(parsed, "event")) and (time := time_at(parsed, "time")):
            log.lines.append(Line(number, time, event, text_at(parsed, "uid"), parsed))
    return log


def ended_runs(log: Log) -> list[Line]:
    """Return each `ended` line of work that ran, once, as logs that were saved twice overlap."""
    # A deactivated job that is resumed ends twice.
    ended = {(line.uid, line.time): line for line in log.lines if line.event == run_lines.ENDED}
    return [line for line in ended.values() if line.fields.get("duration") is not None]


def runs_in(file: str, log: Log) -> list[Run]:
    runs = {}
    for line in log.lines:
        if line.event == run_lines.RAN:
            if not (run := run_lines.run_in(line.fields)):
                fault = 'its "from" and "to" are not two times in order, with its "changes" between'
                raise BrokenFile(file, line.number, fault)
            runs[line.uid, run.start] = run
    with_runs = {uid for uid, _ in runs}
    for line in ended_runs(log):
        if line.uid not in with_runs:
            try:
                run = _last_run(line.fields, line.time)
            except (BadQuantity, OverflowError) as error:
                raise BrokenFile(file, line.number, str(error)) from None
            runs[line.uid, run.start] = run
    return list(runs.values())


def _last_run(ended: Obj, logged: datetime) -> Run:
    """Return the run of work from before the monitor logged each, which has only its end."""
    length = timedelta(seconds=int_at(ended, "duration"))
    start = time_at(ended, "admittedAt") or logged - length
    workers = int_at(ended, "workers", default=1)
    millicores = amount_at(ended, ("cpu",), "cpu") or 0
    return Run(
        job=text_at(ended, "uid"),
        namespace=text_at(ended, "namespace"),
        cluster_queue=text_at(ended, "clusterQueue"),
        user="",
        kind=text_at(ended, "kind"),
        name=text_at(ended, "name"),
        start=start,
        end=start + length,
        held={text_at(ended, "flavor"): Held(int_at(ended, "gpu") * workers, millicores * workers)},
        wait=max(0, (start - (time_at(ended, "submit") or start)).total_seconds()),
        # Work that ended with no admission lost that by the eviction of this very run.
        is_partial=int_at(ended, "evictions") > (not time_at(ended, "admittedAt")),
    )
