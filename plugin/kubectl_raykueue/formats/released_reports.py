"""The monitor's answers in a snapshot from before the history, which has them as Events."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import msgspec

from raykueue.history.records import WorkReport
from raykueue.k8s.history_api import item_of
from raykueue.k8s.installation import (
    AS_OF_ANNOTATION,
    MONITOR,
    POSITION_ANNOTATION,
    VERDICT_ANNOTATION,
)
from raykueue.k8s.objects import Obj, annotation, namespace_of, text_at, time_at
from raykueue.k8s.resources import WORK_REPORTS

_BASIS = re.compile(r"(?P<uid>\S+)/(?P<generation>[0-9]{1,18}) (?P<state>\w+)")
_POSITION_AND_STEP = re.compile(r" It is number \d+ in ClusterQueue \S+\.| Next: .*")


def reports_in_events(events: Iterable[Obj], now: datetime) -> Iterator[Obj]:
    """Yield each job's answers that held when it was saved, the newest last."""
    dated = [
        (at, event)
        for event in events
        if text_at(event, "source", "component") == MONITOR
        and (at := time_at(annotation(event, AS_OF_ANNOTATION)))
        and timedelta(minutes=-2) <= now - at < timedelta(minutes=40)
    ]
    for _, event in sorted(dated, key=lambda pair: pair[0]):
        if basis := _BASIS.match(annotation(event, "raykueue.io/basis")):
            position = annotation(event, POSITION_ANNOTATION)
            report = WorkReport(
                basis["state"],
                int(basis["generation"]),
                text_at(event, "reason"),
                annotation(event, VERDICT_ANNOTATION),
                _POSITION_AND_STEP.sub("", text_at(event, "message")),
                position=int(position) if re.fullmatch("[0-9]{1,9}", position) else None,
            )
            status = msgspec.json.decode(msgspec.json.encode(report))
            yield item_of(WORK_REPORTS, namespace_of(event), basis["uid"], status)
