"""The values of `--since` and `--until`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click
from dateutil.relativedelta import relativedelta

from raykueue.k8s.durations import parse_duration
from raykueue.text import in_utc, shown

_MONTH = "[0-9]{4}-[0-9]{2}"
# ISO 8601 has each date with and without its hyphens.
_LENGTHS = {
    _MONTH: relativedelta(months=1),
    "[0-9]{4}-?W[0-9]{2}": relativedelta(weeks=1),
    "[0-9]{4}-?([0-9]{2}-?[0-9]{2}|W[0-9]{2}-?[0-9])": relativedelta(days=1),
}


def require_readable(since: str | None, until: str | None) -> None:
    """Refuse a value that is no time. Their order is known only once the source's clock is."""
    for flag, text in (("--since", since), ("--until", until)):
        if text:
            _span(flag, text, datetime.now(UTC))


def bounds(
    since: str | None, until: str | None, now: datetime
) -> tuple[datetime | None, datetime | None]:
    """Return the start and the end. A month in `--since` alone is that whole month."""
    start, end = _span("--since", since, now) if since else (None, None)
    if until:
        _, end = _span("--until", until, now)
    elif not (since and re.fullmatch(_MONTH, since)):
        end = None
    if start and end and end <= start:
        raise click.UsageError("--until has to come after --since")
    return start, end


def _span(flag: str, text: str, now: datetime) -> tuple[datetime, datetime]:
    if not text.isdecimal() and (seconds := parse_duration(text)) is not None:
        return now - timedelta(seconds=seconds), now - timedelta(seconds=seconds)
    lengths = (length for form, length in _LENGTHS.items() if re.fullmatch(form, text))
    length = next(lengths, relativedelta())
    # Python takes any character, even a digit, to stand between a date and a time.
    if length or not text.isdecimal():
        with suppress(ValueError, OverflowError):
            start = in_utc(datetime.fromisoformat(f"{text}-01" if length.months else text))
            return start, start + length
    raise click.UsageError(
        f"{flag}: {shown(text)} is not a duration, a date or a month, such as 7d, 2026-11-20 "
        "or 2026-11"
    )
