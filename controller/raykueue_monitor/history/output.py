"""The end of each job's output, read while its pods are still there."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from raykueue.client.api import Api
from raykueue.client.logs import reader_of
from raykueue.diagnosis.admitted.output import without_colours
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.diagnosis.history import record_uid
from raykueue.diagnosis.log_sources import LogSource, RayLog, is_over, log_sources
from raykueue.errors import RaykueueError
from raykueue.history.records import KeptOutput
from raykueue.k8s.objects import NO_TIME
from raykueue_monitor.history.writer import Writer
from raykueue_monitor.metrics import Metrics
from raykueue_monitor.store.news import OutputSeen

KEPT_BYTES = 32 * 2**10
_TAIL_LINES = 1000
# A pod can go with no warning, as with its node.
_READ_EVERY = timedelta(minutes=2)
_SHORTEST_PAUSE = timedelta(seconds=10)
# Work that is about to be stopped is followed to its last line.
_FOLLOWED_BEFORE_A_LIMIT = timedelta(seconds=10)
_FOLLOWED_FOR = timedelta(minutes=2)
_READERS, _FOLLOWERS = 4, 64


class _Job(NamedTuple):
    namespace: str
    sources: tuple[LogSource, ...]
    # When its pods will be stopped, if that is known.
    stops_at: datetime | None
    began: datetime


class OutputKeeper:
    def __init__(self, api: Api, writer: Writer, metrics: Metrics, *, asks_ray: bool) -> None:
        self._api = api
        self._writer = writer
        self._guard = metrics.guard
        self._asks_ray = asks_ray
        self._wake = threading.Event()
        self._readers = ThreadPoolExecutor(_READERS)
        self._followers = ThreadPoolExecutor(_FOLLOWERS)
        # Each of these is by the UID of a job's record.
        self._jobs: dict[str, _Job] = {}
        self._read_at: dict[str, datetime] = {}
        self._followed: dict[str, tuple[LogSource, ...]] = {}
        self._kept: dict[str, int] = {}

    def note(self, diagnoser: Diagnoser, row: Diagnosis) -> None:
        work, uid = row.work, record_uid(row.work)
        every = log_sources(diagnoser.state, diagnoser.chains.of(work), row)
        sources = tuple(it for it in every if self._asks_ray or not isinstance(it, RayLog))
        if not (sources and uid):
            self.is_gone(uid)
            return
        is_stopping = is_over(work) or bool(work.workload and work.workload.eviction)
        stops_at = NO_TIME if is_stopping else row.time_limit and row.time_limit.ends_at
        if not is_stopping and uid not in self._jobs:
            self._followed.pop(uid, None)
        self._jobs[uid] = _Job(work.namespace, sources, stops_at, work.admitted_at or NO_TIME)
        if is_stopping:
            self._wake.set()

    def is_gone(self, uid: str) -> None:
        """Read its pods once more, as they outlast it by their grace period."""
        if job := self._jobs.pop(uid, None):
            self._follow(uid, job)
        for known in (self._read_at, self._followed, self._kept):
            known.pop(uid, None)

    def run(self) -> None:
        while True:
            self._wake.wait(1)
            self._wake.clear()
            now = datetime.now(UTC)
            for uid, job in self._jobs.copy().items():
                if job.stops_at and now + _FOLLOWED_BEFORE_A_LIMIT >= job.stops_at:
                    self._follow(uid, job)
                elif now >= self._read_at.get(uid, NO_TIME) and not self._writer.fault:
                    # The reader sets the next time, so that slow ones cannot pile up.
                    self._read_at[uid] = datetime.max.replace(tzinfo=UTC)
                    self._readers.submit(self._read, uid, job)

    def _follow(self, uid: str, job: _Job) -> None:
        if self._followed.get(uid) != job.sources:
            self._followed[uid] = job.sources
            self._followers.submit(self._keep, uid, job, follow=True)

    def _read(self, uid: str, job: _Job) -> None:
        if uid in self._jobs and uid not in self._followed:
            self._keep(uid, job, follow=False)
        if uid in self._jobs:
            # Much work fails young, and Ray's copy of its output goes with its cluster.
            now = datetime.now(UTC)
            self._read_at[uid] = now + min(_READ_EVERY, max(_SHORTEST_PAUSE, (now - job.began) / 4))

    def _keep(self, uid: str, job: _Job, *, follow: bool) -> None:
        with self._guard("cannot keep a job's output", namespace=job.namespace):
            for source in job.sources:
                if output := self._end_of(job.namespace, source, follow=follow):
                    if self._kept.get(uid) != hash(output.text):
                        self._writer.add(OutputSeen(uid, output))
                    if uid in self._jobs:
                        self._kept[uid] = hash(output.text)
                    return

    def _end_of(self, namespace: str, source: LogSource, *, follow: bool) -> KeptOutput | None:
        kept, began = bytearray(), datetime.now(UTC)
        is_cut = False
        # What was read before a pod went is still its latest output.
        with suppress(RaykueueError):
            reader = reader_of(self._api, namespace, source, _TAIL_LINES)
            for line in reader.lines(follow=follow, silence=_FOLLOWED_FOR.total_seconds()):
                kept += without_colours(line).removesuffix("\n").encode(errors="replace") + b"\n"
                is_cut |= len(kept) > KEPT_BYTES
                del kept[:-KEPT_BYTES]
                if datetime.now(UTC) - began > _FOLLOWED_FOR:
                    break
        # A line that was cut is left out, unless it is all there is.
        whole = (is_cut and kept.partition(b"\n")[2]) or kept
        if not whole or reader.is_lost:
            return None
        return KeptOutput(reader.title, datetime.now(UTC), whole.decode(errors="ignore"))
