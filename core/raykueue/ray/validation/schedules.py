"""Schedules, read as Go's `robfig/cron` reads them. Python's parsers accept more."""

import re
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from raykueue.k8s.durations import parse_duration
from raykueue.k8s.faults import Fault, forbidden
from raykueue.k8s.objects import Obj, dig, text_at
from raykueue.text import shown

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DAYS = "sun|mon|tue|wed|thu|fri|sat"
# The least and the most of each field, and the names of its values from the least on.
_FIELDS = ((0, 59, ""), (0, 23, ""), (1, 31, ""), (1, 12, _MONTHS), (0, 6, _DAYS))
_NAMED = re.compile("@(yearly|annually|monthly|weekly|daily|midnight|hourly)")
_RANGE = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/0*[1-9][0-9]*)?", re.ASCII)


def schedule_faults(cron_job: Obj) -> Iterator[Fault]:
    schedule = text_at(cron_job, "spec", "schedule")
    zone = dig(cron_job, "spec", "timeZone")
    if "TZ" in schedule:
        yield forbidden(("spec", "schedule"), "move its time zone to spec.timeZone")
    elif not _is_schedule(schedule):
        message = f'{shown(schedule)} is not a schedule, such as "0 3 * * 1-5"; Sunday is 0'
        yield Fault(("spec", "schedule"), message)
    if isinstance(zone, str) and zone != "Local":
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            yield Fault(("spec", "timeZone"), f"{shown(zone)} is not a zone, such as Europe/Paris")


def _is_schedule(text: str) -> bool:
    if text.startswith("@every "):
        return not text[-1].isdigit() and parse_duration(text.removeprefix("@every ")) is not None
    fields = text.lower().split()
    if len(fields) != len(_FIELDS):
        return bool(_NAMED.fullmatch(text))
    parts = zip(fields, _FIELDS, strict=True)
    return all(_is_range(span, *kind) for field, kind in parts for span in field.split(",") if span)


def _is_range(text: str, least: int, most: int, names: str) -> bool:
    if not (match := _RANGE.fullmatch(text)):
        return False
    named = {name: least + index for index, name in enumerate(names.split("|"))}
    ends = [int(end) if end.isdigit() else named.get(end, -1) for end in match.groups() if end]
    return [least, *ends, most] == sorted([least, *ends, most])
