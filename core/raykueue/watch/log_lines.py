"""Find the monitor's own lines in what `kubectl logs` or a log store made of them."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import orjson

from raykueue.k8s.objects import Obj, text_at, time_at
from raykueue.watch.run_lines import ENDED, RAN

# These show through any quoting. The keys are in the tail of a line that has lost its head.
_EVENT = re.compile(rf"\bevent(\W|u0022){{1,12}}({RAN}|{ENDED})\b")
_LATE_KEYS = re.compile(r'\b(millicores|preempted|admittedAt|evictions)\\*"+\s*:')
# A log store may take the time out of a line, and put it here.
_TIME_KEYS = ("time", "timestamp", "@timestamp")
_DEEPEST = 16


class Line(NamedTuple):
    time: datetime
    event: str
    fields: Obj


class Found(NamedTuple):
    lines: list[Line]
    # It has something else that is the monitor's, or may be, and that cannot be read.
    has_unread: bool = False


def lines_in(text: str) -> Found:
    """Return the monitor's lines in one line of a file."""
    parsed = _parsed(text)
    lines = list(_found_in(parsed, None, _DEEPEST))
    if not lines:
        return Found([], tells_of_a_run(text) or (parsed is None and '{"' in text))
    if lines[0].fields is parsed and lines[0].event in (RAN, ENDED):
        return Found(lines)
    return Found(
        lines, len(_EVENT.findall(text)) > sum(line.event in (RAN, ENDED) for line in lines)
    )


def tells_of_a_run(text: str) -> bool:
    return bool(_EVENT.search(text) or _LATE_KEYS.search(text))


def _parsed(text: str) -> object:
    # kubectl can put a pod's name and a time before the line, and a store can give an array.
    for candidate in (text[text.find("{") : text.rfind("}") + 1], text):
        try:
            return orjson.loads(candidate)
        except orjson.JSONDecodeError:
            continue
    return None


def _found_in(value: object, time: datetime | None, depth: int) -> Iterator[Line]:
    """Look through the wrapping, whose keys differ from store to store."""
    if not depth:
        return
    if isinstance(value, str) and "{" in value:
        yield from _found_in(_parsed(value), time, depth - 1)
    elif isinstance(value, list):
        for item in value:
            yield from _found_in(item, time, depth - 1)
    elif isinstance(value, dict):
        time = next(filter(None, (time_at(value, key) for key in _TIME_KEYS)), time)
        event = text_at(value, "event")
        own = [Line(time, event, value)] if time and event else []
        if own and event in (RAN, ENDED):
            yield from own
        else:
            # A wrapping can have an event of its own.
            yield from list(_found_in(list(value.values()), time, depth - 1)) or own
