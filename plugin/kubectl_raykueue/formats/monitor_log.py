"""This module reads the monitor's log, as `kubectl logs` or a log store gives it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import orjson

from kubectl_raykueue.formats.documents import BrokenFile
from raykueue.k8s.objects import Obj, int_at, text_at, time_at
from raykueue.k8s.quantities import BadQuantity, amount_at
from raykueue.state.runs import Held, Run
from raykueue.text import listed
from raykueue.watch import run_lines

LARGEST_LOG = 512 * 2**20


class Log(NamedTuple):
    # Each line comes with its number.
    lines: list[tuple[int, Obj]]
    # These look like the monitor's, and are cut off.
    broken: list[int]

    def notices(self) -> Iterator[str]:
        if self.broken:
            yield f"these lines are cut off, and left out: {listed(map(str, self.broken))}"


def read_log(text: str) -> Log:
    """kubectl can put a pod's name and a time before each line."""
    log = Log([], [])
    for number, line in enumerate(text.splitlines(), 1):
        if (start := line.find("{")) < 0:
            continue
        try:
            parsed = orjson.loads(line[start:])
        except orjson.JSONDecodeError:
            log.broken.append(number)
            continue
        if text_at(parsed, "event") and time_at(parsed, "time"):
            log.lines.append((number, parsed))
    return log


def times_in(log: Log) -> list[datetime]:
    return list(filter(None, (time_at(line, "time") for _, line in log.lines)))


def ended_lines(log: Log) -> Iterator[tuple[int, Obj]]:
    """Logs that were saved twice overlap. A deactivated job that is resumed ends twice."""
    ended = ((number, line) for number, line in log.lines if line["event"] == run_lines.ENDED)
    yield from {(text_at(line, "uid"), line["time"]): (n, line) for n, line in ended}.values()


def runs_in(file: str, log: Log) -> tuple[list[Run], int]:
    """This also counts the jobs that were evicted, and of which only the last run is known."""
    runs = {}
    for number, line in log.lines:
        if line["event"] == run_lines.RAN:
            if not (run := run_lines.run_in(line)):
                raise BrokenFile(
                    file,
                    number,
                    'its "from" and "to" are not two times in order, with its "changes" between',
                )
            runs[text_at(line, "uid"), run.start] = run
    with_runs = {uid for uid, _ in runs}
    partly_known = 0
    for number, line in ended_lines(log):
        if text_at(line, "uid") not in with_runs and line.get("duration") is not None:
            try:
                run = _last_run(line)
            except (BadQuantity, OverflowError) as error:
                raise BrokenFile(file, number, str(error)) from None
            runs[run.job, run.start] = run
            partly_known += run.is_partial
    return list(runs.values()), partly_known


def _last_run(ended: Obj) -> Run:
    """Work that ran before the monitor logged each run has only the line for its end."""
    length = timedelta(seconds=int_at(ended, "duration"))
    logged = time_at(ended, "time")
    assert logged
    start = time_at(ended, "admittedAt") or logged - length
    workers = int_at(ended, "workers", default=1)
    millicores = amount_at(ended, ("cpu",), "cpu") or 0
    return Run(
        job=text_at(ended, "uid"),
        namespace=text_at(ended, "namespace"),
        cluster_queue=text_at(ended, "clusterQueue"),
        user="",
        start=start,
        end=start + length,
        held={text_at(ended, "flavor"): Held(int_at(ended, "gpu") * workers, millicores * workers)},
        wait=max(0, (start - (time_at(ended, "submit") or start)).total_seconds()),
        # Work that ended with no admission lost that by the eviction of this very run.
        is_partial=int_at(ended, "evictions") > (not time_at(ended, "admittedAt")),
    )
