"""A plain Event tells of no cause, and is written at once by the thread that has it to tell."""

from datetime import UTC, datetime

from raykueue.client.api import Api
from raykueue.errors import RaykueueError
from raykueue.k8s.installation import MONITOR
from raykueue.k8s.objects import Obj
from raykueue.k8s.resources import EVENTS
from raykueue.logs import log
from raykueue.text import printable
from raykueue.watch.monitor_events import plain_event


def write_event(api: Api, subject: Obj, reason: str, message: str, *, is_warning: bool) -> bool:
    """This logs a failure, and gives False for it."""
    now = datetime.now(UTC)
    event = plain_event(subject, reason, printable(message), now, is_warning=is_warning)
    try:
        api.apply(EVENTS, event, MONITOR)
    except RaykueueError as error:
        log("cannot write an Event", "warning", error=error)
        return False
    return True
