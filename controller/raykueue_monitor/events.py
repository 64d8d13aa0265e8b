"""Events are written soon after a cause changes, seldom otherwise, and never twice."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from raykueue.causes import Cause, Seen
from raykueue.client.api import Api
from raykueue.diagnosis.monitor_reports import RENEWED_AFTER, Report, read_report
from raykueue.errors import ApiError, RaykueueError
from raykueue.k8s.installation import MONITOR
from raykueue.k8s.objects import NO_TIME, Obj, int_at, namespace_of, text_at, time_at, uid_of
from raykueue.k8s.resources import EVENTS
from raykueue.kueue.workloads import ENDED
from raykueue.logs import log
from raykueue.state.work import Work
from raykueue.watch.monitor_events import about, event_of
from raykueue_monitor.guard import Guard

# A cause has to last this long. Every new job lacks a Workload for a moment.
_SETTLES_SECONDS = 1
# Writes a second, of changes of cause and of all the rest.
_NEWS_RATE = 50
_UPKEEP_RATE = 20
# For one object.
_MOST_WRITES = 10
_WITHIN_SECONDS = 600
_SCAN_SECONDS = 10
_RETRY_SECONDS = 1
# Newer numbers are written after a minute, and later the further back in line the work is.
_NUMBERS_AFTER = timedelta(minutes=1)
_FOR_EACH_PLACE = timedelta(seconds=10)

# A namespace and a UID. Anyone can write an Event that gives the UID of another namespace's work.
_Key = tuple[str, str]


@dataclass(slots=True)
class _Subject:
    about: Obj = field(default_factory=dict)
    is_left_to_age: bool = False
    wanted: Report | None = None
    # The newest Event, while that holds.
    written: Report | None = None
    # How often it has had each cause, and when first.
    counts: dict[Cause, tuple[int, datetime]] = field(default_factory=dict)
    writes: tuple[float, ...] = ()

    @property
    def has_news(self) -> bool:
        return _gist(self.wanted) != _gist(self.written)

    def needs_upkeep(self, now: datetime) -> bool:
        if not (self.wanted and self.written) or self.is_left_to_age:
            return False
        if self.wanted.message == self.written.message:
            return now - self.written.at > RENEWED_AFTER
        patience = max(_NUMBERS_AFTER, _FOR_EACH_PLACE * (self.wanted.position or 0))
        return now - self.written.at > min(patience, RENEWED_AFTER)


class EventWriter:
    def __init__(self, api: Api, is_up_to_date: Callable[[], bool], guard: Guard) -> None:
        self._api = api
        self._is_up_to_date = is_up_to_date
        self._guard = guard
        self._lock = threading.Condition()
        self._subjects: dict[_Key, _Subject] = {}
        self._has_recalled = self._has_all = False
        # When each is due.
        self._news: dict[_Key, float] = {}
        self._upkeep: deque[_Key] = deque()
        self._scan_due = 0.0
        self.fault = ""

    def recall(self) -> None:
        """The Events in the cluster are all the memory that a restart needs."""
        if self._has_recalled:
            return
        pages = self._api.pages(EVENTS, None, {"fieldSelector": f"source={MONITOR}"}, _recalled)
        found = [event for page in pages for event in page.items if event]
        for key, report, count in sorted(found, key=lambda entry: entry[1].at):
            subject = self._subjects.setdefault(key, _Subject())
            subject.written = report if report.basis else None
            subject.counts[report.cause] = count
        self._has_recalled = True

    def has_all(self) -> None:
        """What is wanted from now on is news, and goes before what was found at the start."""
        with self._lock:
            if not self._has_all:
                self._subjects = {
                    key: subject for key, subject in self._subjects.items() if subject.about
                }
                self._has_all = True
                self._scan_due = time.monotonic() + _SETTLES_SECONDS
                self._lock.notify()

    def want(self, work: Work, report: Report | None, *, has_ray_answered: bool) -> None:
        key = _key_of(work)
        with self._lock:
            if not (report or key in self._subjects):
                return
            subject = self._subjects.setdefault(key, _Subject())
            subject.about = about(work)
            last = subject.wanted
            said = subject.written
            # What Ray last showed is not over just because it is silent. The Event is left to age.
            is_unsure = (
                not (report or has_ray_answered)
                and said
                and said.cause
                and said.cause.seen == Seen.RAY
            )
            subject.wanted = report = said if is_unsure else report
            subject.is_left_to_age = bool(work.state in ENDED or is_unsure)
            if not subject.has_news:
                self._news.pop(key, None)
            elif self._has_all and _gist(last) != _gist(report):
                spent = subject.writes[-_MOST_WRITES : -_MOST_WRITES + 1]
                due = [
                    time.monotonic() + _SETTLES_SECONDS,
                    *(posted_at + _WITHIN_SECONDS for posted_at in spent),
                ]
                self._news[key] = max(due)
                self._lock.notify()

    def forget(self, work: Work) -> None:
        key = _key_of(work)
        with self._lock:
            self._subjects.pop(key, None)
            self._news.pop(key, None)

    def run(self) -> None:
        while True:
            key, subject, rate = self._next()
            started = time.monotonic()
            with self._guard("cannot write an Event", namespace=key[0]):
                if not (self._is_up_to_date() and self._write(key, subject)):
                    with self._lock:
                        self._news.setdefault(key, started)
                    time.sleep(_RETRY_SECONDS)
            time.sleep(max(0, started + 1 / rate - time.monotonic()))

    def _next(self) -> tuple[_Key, _Subject, int]:
        with self._lock:
            while True:
                now = time.monotonic()
                if self._has_all and not self._upkeep and now >= self._scan_due:
                    self._scan()
                if key := next((job for job, due in self._news.items() if due <= now), None):
                    del self._news[key]
                    rate = _NEWS_RATE
                elif self._upkeep:
                    key = self._upkeep.popleft()
                    rate = _UPKEEP_RATE
                else:
                    self.fault = ""
                    wake = min([self._scan_due, *self._news.values()])
                    self._lock.wait(wake - now if self._has_all else None)
                    continue
                subject = self._subjects.get(key)
                is_due = subject and (subject.has_news or subject.needs_upkeep(datetime.now(UTC)))
                if subject and is_due and key not in self._news:
                    return key, subject, rate

    def _scan(self) -> None:
        now = datetime.now(UTC)
        self._scan_due = time.monotonic() + _SCAN_SECONDS
        due = {
            key: subject.written.at if subject.written else NO_TIME
            for key, subject in self._subjects.items()
            if subject.has_news or subject.needs_upkeep(now)
        }
        self._upkeep.extend(sorted(due, key=due.__getitem__))

    def _write(self, key: _Key, subject: _Subject) -> bool:
        """This gives False if the write failed and is worth trying again."""
        now = datetime.now(UTC)
        wanted = subject.wanted
        written = subject.written
        if not (report := wanted._replace(at=now) if wanted else written and written.withdrawn()):
            return True
        count, first_at = subject.counts.get(report.cause, (0, now))
        count += not written or written.cause != report.cause
        try:
            self._api.apply(EVENTS, event_of(report, subject.about, count, first_at), MONITOR)
        except RaykueueError as error:
            if str(error) != self.fault:
                log("cannot write an Event", "warning", error=error)
            if not _is_about_this_one(error):
                self.fault = str(error)
                return False
        with self._lock:
            self.fault = ""
            subject.written = report if wanted else None
            subject.counts[report.cause] = count, first_at
            subject.writes = (*subject.writes, time.monotonic())[-_MOST_WRITES:]
            # What is wanted may have gone back, meanwhile, to what this replaced.
            if subject.has_news:
                self._news.setdefault(key, time.monotonic() + _SETTLES_SECONDS)
        return True


def _key_of(work: Work) -> _Key:
    return work.namespace, uid_of(work.obj)


def _gist(report: Report | None) -> object:
    return report and (report.cause, report.verdict, report.basis)


def _recalled(event: Obj) -> tuple[_Key, Report, tuple[int, datetime]] | None:
    if not (report := read_report(event, datetime.now(UTC))):
        return None
    count = int_at(event, "count", default=1), time_at(event, "firstTimestamp") or report.at
    return (namespace_of(event), text_at(event, "involvedObject", "uid")), report, count


def _is_about_this_one(error: RaykueueError) -> bool:
    """An error is about one Event if its namespace is being deleted, or is out of quota for
    Events.
    """
    is_refusal = isinstance(error, ApiError) and error.status in (400, 403, 404, 422)
    return is_refusal and not re.search("cannot (create|patch) resource", str(error))
