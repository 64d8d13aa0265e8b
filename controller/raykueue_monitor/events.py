"""Events are written soon after a cause changes, seldom otherwise, and never twice."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from raykueue.causes import Seen, cause_named
from raykueue.client.api import Api
from raykueue.errors import ApiError, RaykueueError
from raykueue.k8s.installation import MONITOR
from raykueue.k8s.objects import NO_TIME, Obj, int_at, namespace_of, text_at, time_at, uid_of
from raykueue.k8s.resources import EVENTS
from raykueue.kueue.workloads import ENDED
from raykueue.logs import log
from raykueue.state.work import Work
from raykueue.text import printable
from raykueue.watch.monitor_events import Saying, about, event_of, plain_event, saying_in
from raykueue_monitor.metrics import Metrics

# The API server drops an Event an hour after its last write.
RENEWED_AFTER = timedelta(minutes=30)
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
    wanted: Saying | None = None
    # The newest Event, while that holds.
    written: Saying | None = None
    # How often it has had each cause, and when first.
    counts: dict[str, tuple[int, datetime]] = field(default_factory=dict)
    writes: tuple[float, ...] = ()

    @property
    def has_news(self) -> bool:
        return _gist(self.wanted) != _gist(self.written)

    def is_due(self, now: datetime) -> bool:
        if self.has_news:
            return True
        if not (self.wanted and self.written) or self.is_left_to_age:
            return False
        if self.wanted.message == self.written.message:
            return now - self.written.at > RENEWED_AFTER
        patience = max(_NUMBERS_AFTER, _FOR_EACH_PLACE * (self.wanted.position or 0))
        return now - self.written.at > min(patience, RENEWED_AFTER)


class EventWriter:
    def __init__(self, api: Api, is_up_to_date: Callable[[], bool], metrics: Metrics) -> None:
        self._api = api
        self._is_up_to_date = is_up_to_date
        self._guard = metrics.guard
        self._lock = threading.Condition()
        self._subjects: dict[_Key, _Subject] = {}
        self._has_recalled = self._has_all = False
        self._posted: deque[tuple[Obj, Future[bool]]] = deque()
        # When each is due.
        self._news: dict[_Key, float] = {}
        self._upkeep: deque[_Key] = deque()
        self._scan_due = 0.0
        self.fault = ""

    def recall(self) -> None:
        """Read the Events in the cluster, which are all the memory that a restart needs."""
        if self._has_recalled:
            return
        pages = self._api.pages(EVENTS, None, {"fieldSelector": f"source={MONITOR}"}, _recalled)
        events = [event for page in pages for event in page.items if event]
        for key, saying, count in sorted(events, key=lambda event: event[1].at):
            subject = self._subjects.setdefault(key, _Subject())
            subject.written = saying if saying.verdict else None
            subject.counts[saying.cause] = count
        self._has_recalled = True

    def has_all(self) -> None:
        """Take what is wanted from now on as news, which goes before what the start found."""
        with self._lock:
            if not self._has_all:
                self._subjects = {
                    key: subject for key, subject in self._subjects.items() if subject.about
                }
                self._has_all = True
                self._scan_due = time.monotonic() + _SETTLES_SECONDS
                self._lock.notify()

    def want(self, work: Work, saying: Saying | None, *, has_ray_answered: bool) -> None:
        key = _key_of(work)
        with self._lock:
            if not (saying or key in self._subjects):
                return
            subject = self._subjects.setdefault(key, _Subject())
            subject.about = about(work)
            last = subject.wanted
            said = subject.written
            # What Ray last showed is not over just because it is silent. The Event is left to age.
            cause = cause_named(said.cause) if said else None
            is_unsure = not (saying or has_ray_answered) and cause and cause.seen == Seen.RAY
            subject.wanted = saying = said if is_unsure else saying
            subject.is_left_to_age = bool(work.state in ENDED or is_unsure)
            if not subject.has_news:
                self._news.pop(key, None)
            elif self._has_all and _gist(last) != _gist(saying):
                self._news[key] = time.monotonic() + _SETTLES_SECONDS
                if len(subject.writes) == _MOST_WRITES:
                    self._news[key] = max(self._news[key], subject.writes[0] + _WITHIN_SECONDS)
                self._lock.notify()

    def forget(self, work: Work) -> None:
        key = _key_of(work)
        with self._lock:
            self._subjects.pop(key, None)
            self._news.pop(key, None)

    def post(
        self, subject: Obj, reason: str, message: str, *, is_warning: bool = True
    ) -> Future[bool]:
        """Have an Event that tells of no cause tried next, and return whether it was written."""
        now = datetime.now(UTC)
        event = plain_event(subject, reason, printable(message), now, is_warning=is_warning)
        is_written = Future[bool]()
        with self._lock:
            self._posted.append((event, is_written))
            self._lock.notify()
        return is_written

    def run(self) -> None:
        while True:
            turn = self._next()
            # Those that are posted meanwhile wait a turn, so that they cannot crowd causes out.
            for _ in range(len(self._posted)):
                self._write_posted(*self._posted.popleft())
            if turn:
                self._write_cause(*turn)

    def _next(self) -> tuple[_Key, _Subject, int] | None:
        """Return the subject whose turn it is, or else wait until there may be one."""
        with self._lock:
            now = time.monotonic()
            if self._has_all and not self._upkeep and now >= self._scan_due:
                self._scan()
            if key := next((job for job, due in self._news.items() if due <= now), None):
                del self._news[key]
                rate = _NEWS_RATE
            elif self._upkeep:
                key, rate = self._upkeep.popleft(), _UPKEEP_RATE
            else:
                self.fault = ""
                wake = min([self._scan_due, *self._news.values()])
                if not self._posted:
                    self._lock.wait(wake - now if self._has_all else None)
                return None
            subject = self._subjects.get(key)
            is_due = subject and subject.is_due(datetime.now(UTC)) and key not in self._news
            return (key, subject, rate) if subject and is_due else None

    def _write_posted(self, event: Obj, is_written: Future[bool]) -> None:
        has_succeeded = False
        with self._guard("cannot write an Event", namespace=namespace_of(event)):
            has_succeeded = not self._apply(event)
        is_written.set_result(has_succeeded)

    def _write_cause(self, key: _Key, subject: _Subject, rate: int) -> None:
        started = time.monotonic()
        namespace, _ = key
        with self._guard("cannot write an Event", namespace=namespace):
            if not (self._is_up_to_date() and self._write(key, subject)):
                with self._lock:
                    self._news.setdefault(key, started)
                time.sleep(_RETRY_SECONDS)
        time.sleep(max(0, started + 1 / rate - time.monotonic()))

    def _scan(self) -> None:
        now = datetime.now(UTC)
        self._scan_due = time.monotonic() + _SCAN_SECONDS
        due = {
            key: subject.written.at if subject.written else NO_TIME
            for key, subject in self._subjects.items()
            if subject.is_due(now)
        }
        self._upkeep.extend(sorted(due, key=due.__getitem__))

    def _write(self, key: _Key, subject: _Subject) -> bool:
        """Return False if the write failed and is worth trying again."""
        now = datetime.now(UTC)
        wanted = subject.wanted
        written = subject.written
        if not (saying := wanted._replace(at=now) if wanted else written and written.withdrawn()):
            return True
        count, first_at = subject.counts.get(saying.cause, (0, now))
        count += not written or written.cause != saying.cause
        error = self._apply(event_of(saying, subject.about, count, first_at))
        if error and not _is_about_this_one(error):
            self.fault = str(error)
            return False
        with self._lock:
            self.fault = ""
            subject.written = saying if wanted else None
            subject.counts[saying.cause] = count, first_at
            subject.writes = (*subject.writes, time.monotonic())[-_MOST_WRITES:]
            # What is wanted may have gone back, meanwhile, to what this replaced.
            if subject.has_news:
                self._news.setdefault(key, time.monotonic() + _SETTLES_SECONDS)
        return True

    def _apply(self, event: Obj) -> RaykueueError | None:
        try:
            self._api.apply(EVENTS, event, MONITOR)
        except RaykueueError as error:
            if str(error) != self.fault:
                log("cannot write an Event", "warning", error=error)
            return error
        return None


def _key_of(work: Work) -> _Key:
    return work.namespace, uid_of(work.subject)


def _gist(saying: Saying | None) -> object:
    return saying and (saying.cause, saying.verdict)


def _recalled(event: Obj) -> tuple[_Key, Saying, tuple[int, datetime]] | None:
    if not (saying := saying_in(event)) or saying.at > datetime.now(UTC):
        return None
    count = int_at(event, "count", default=1), time_at(event, "firstTimestamp") or saying.at
    return (namespace_of(event), text_at(event, "involvedObject", "uid")), saying, count


def _is_about_this_one(error: RaykueueError) -> bool:
    """Return whether it concerns one namespace, as when that is ending or is out of quota."""
    is_refusal = isinstance(error, ApiError) and error.status in (400, 403, 404, 422)
    return is_refusal and not re.search("cannot (create|patch) resource", str(error))
