"""This module reads the values of `--since` and `--until`."""

import re
from datetime import datetime, timedelta

import click
from dateutil.relativedelta import relativedelta

from raykueue.k8s.durations import parse_duration
from raykueue.text import in_utc, shown

_UNITS = {r"[0-9]{4}-[0-9]{2}": relativedelta(months=1), r"[0-9-]{10}": relativedelta(days=1)}


def bounds(
    since: str | None, until: str | None, now: datetime
) -> tuple[datetime | None, datetime | None]:
    """`--until` takes in the whole of a day or a month. A month in `--since` is that month."""
    start, end = _span("--since", since, now) if since else (None, None)
    if until:
        end = _span("--until", until, now)[1]
    elif not (since and re.fullmatch(next(iter(_UNITS)), since)):
        end = None
    if start and end and end <= start:
        raise click.UsageError("--until has to come after --since")
    return start, end


def _span(flag: str, text: str, now: datetime) -> tuple[datetime, datetime]:
    if not text.isdecimal() and (seconds := parse_duration(text)) is not None:
        return now - timedelta(seconds=seconds), now - timedelta(seconds=seconds)
    length = next((it for form, it in _UNITS.items() if re.fullmatch(form, text)), relativedelta())
    try:
        start = in_utc(datetime.fromisoformat(f"{text}-01" if length.months else text))
        return start, start + length
    except (ValueError, OverflowError):
        raise click.UsageError(
            f"{flag}: {shown(text)} is not a duration, a date or a month, such as 7d, 2026-11-20 "
            "or 2026-11"
        ) from None
