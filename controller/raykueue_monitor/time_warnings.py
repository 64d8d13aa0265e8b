"""This thread warns work by an Event before its time limit runs out."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from raykueue.client.api import Api
from raykueue.diagnosis.deadlines import time_left_in_words
from raykueue.k8s.objects import Obj, uid_of
from raykueue.state.time_limits import TimeLimit
from raykueue.state.work import Work
from raykueue.watch.monitor_events import about
from raykueue_monitor.guard import Guard
from raykueue_monitor.plain_events import write_event

_REASON = "TimeLimitApproaching"
_LEAST_NOTICE = 60
_MOST_NOTICE = 1800
_RETRY_SECONDS = 10


class TimeWarnings:
    def __init__(self, api: Api, is_up_to_date: Callable[[], bool], guard: Guard) -> None:
        self._api = api
        self._is_up_to_date = is_up_to_date
        self._guard = guard
        # The monitor's loop writes this, and only `run` touches those that were told.
        self._limited: dict[str, tuple[Obj, TimeLimit]] = {}
        self._told: dict[str, TimeLimit] = {}

    def note(self, work: Work, limit: TimeLimit | None) -> None:
        if limit and limit.ends_at:
            self._limited[uid_of(work.obj)] = about(work), limit
        else:
            self._limited.pop(uid_of(work.obj), None)

    def run(self) -> None:
        while True:
            time.sleep(1)
            limited, now = self._limited.copy(), datetime.now(UTC)
            self._told = {uid: limit for uid, limit in self._told.items() if uid in limited}
            for uid, (subject, limit) in limited.items():
                if _is_due(limit, now) and self._told.get(uid) != limit and self._is_up_to_date():
                    with self._guard("cannot warn of a time limit"):
                        self._warn(uid, subject, limit)

    def _warn(self, uid: str, subject: Obj, limit: TimeLimit) -> None:
        message = f"{time_left_in_words(limit, datetime.now(UTC))} Save what you need before then."
        if write_event(self._api, subject, _REASON, message, is_warning=True):
            self._told[uid] = limit
        else:
            time.sleep(_RETRY_SECONDS)


def _is_due(limit: TimeLimit, now: datetime) -> bool:
    notice = timedelta(seconds=min(_MOST_NOTICE, max(_LEAST_NOTICE, limit.seconds / 10)))
    return bool(limit.ends_at and limit.ends_at - notice <= now < limit.ends_at)
