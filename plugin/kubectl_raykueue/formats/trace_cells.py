"""Numbers, lengths of time and dates as people and spreadsheets write them."""

import re
import warnings
from contextlib import suppress
from datetime import datetime

from dateutil import parser

from raykueue.k8s.durations import parse_duration
from raykueue.k8s.quantities import BadQuantity, parse_nanos, to_amount
from raykueue.text import in_utc

_LARGEST = 10**11
_MIB = 2**20
_SPACES = re.compile(r"(?<=[0-9])[ '\u00a0\u202f](?=[0-9]{3}\b)")
_PLAIN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:[{0}][0-9]{{3}})+(?:[{1}][0-9]+)?"
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_DAYS = re.compile(r"([0-9]{1,5})(?:d|-(?=[0-9]+:))")
_DAY_OR_MONTH_FIRST = re.compile(r"[0-9]{1,2}([/-])[0-9]{1,2}\1[0-9]{2,4}\b")


class BadCell(Exception):
    """A fault, whose message reads on from the cell's value."""


def _number(text: str, *, has_commas: bool) -> float | None:
    """Return None for what is no number. Where commas part the cells, a point is decimal."""
    text = _SPACES.sub("", text).replace("\u2212", "-")
    readings = set()
    for group, point in (",.", ".,"):
        if re.fullmatch(_GROUPED.format(group, point), text):
            readings.add(float(text.replace(group, "").replace(point, ".")))
        elif group not in text and _PLAIN.fullmatch(plain := text.replace(point, ".")):
            readings.add(float(plain))
    if len(readings) > 1 and has_commas and "," not in text:
        return float(text)
    if len(readings) > 1:
        low, high = (f"{reading:g}" for reading in sorted(readings))
        raise BadCell(
            f"could be {low} or {high}; save it with no thousands separator, and with a point for "
            "decimals"
        )
    return next(iter(readings), None)


def whole(text: str, *, has_commas: bool, least: int = 0) -> int:
    # No count has a fraction, so a separator before three digits is one of thousands.
    is_grouped = re.fullmatch(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+", text)
    value = _number(text.replace(",", "") if is_grouped else text, has_commas=has_commas)
    if value is None or not value.is_integer() or not least <= value < 2**31:
        bound = f" of {least} or more" if least >= 0 else ""
        raise BadCell(f"is not a whole number{bound}")
    return int(value)


def devices(text: str, *, has_commas: bool) -> float:
    """Return a count of devices. It may be a fraction, also in thousandths such as `460m`."""
    with suppress(BadCell):
        return whole(text, has_commas=has_commas)
    value = _number(text.removesuffix("m"), has_commas=has_commas)
    if value is None or not 0 <= value < 2**31:
        raise BadCell("is not a number of 0 or more")
    return value / 1000 if text.endswith("m") else value


def amount(text: str, *, has_commas: bool, resource: str) -> int:
    digits, unit = re.fullmatch(r"(.*?)\s*([A-Za-z]*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
    with suppress(BadQuantity):
        value = _number(digits, has_commas=has_commas)
        if value is not None and value >= 0:
            size = to_amount(resource, parse_nanos(f"{value:f}{unit}"))
            if resource == "memory" and 0 < size < _MIB:
                raise BadCell(f"would be {size:,} bytes; give its unit, as in {digits}Mi")
            return size
    raise BadCell("is not a quantity, such as 2, 500m or 16Gi")


def seconds(text: str, *, has_commas: bool) -> float | None:
    """Read a number, a duration such as `1h30m` or `2d`, or a clock's `1:30:00`."""
    value = _number(text, has_commas=has_commas)
    if value is None:
        value = _duration(text.replace(" ", "").lower())
    if value is not None and not 0 <= value < _LARGEST:
        raise BadCell("is negative" if value < 0 else "is too large for seconds")
    return value


def _duration(text: str) -> float | None:
    days = 0
    if prefix := _DAYS.match(text):
        days = int(prefix[1])
        text = text[prefix.end() :] or "0"
    if re.fullmatch("[0-9]+:[0-9]{2}", text):
        raise BadCell(
            "could be hours and minutes, or minutes and seconds; write it as 1:30:00 or 1h30m"
        )
    rest = parse_duration(text)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, secs = map(float, clock.groups())
        rest = hours * 3600 + minutes * 60 + secs
    return None if rest is None else days * 86400 + rest


def times(text: str) -> dict[bool, datetime]:
    """Return the time if dates have the day first, and if not. With no zone, it is in UTC."""
    with suppress(ValueError, OverflowError):
        return dict.fromkeys((True, False), in_utc(datetime.fromisoformat(text)))
    readings = {}
    is_open = _DAY_OR_MONTH_FIRST.match(text)
    for day_first in (True, False):
        with (
            suppress(ValueError, OverflowError, parser.UnknownTimezoneWarning),
            warnings.catch_warnings(action="error"),
        ):
            # Dates with points have the day first wherever they are written.
            first = day_first if is_open else bool(re.match(r"[0-9]{1,2}\.", text))
            time = parser.parse(text[:64], default=datetime.min, dayfirst=first)
            # The parser falls back on the other order where the one that is asked for cannot be.
            leading = time.day if first else time.month
            if time.year > 1900 and (not is_open or int(re.split("[/-]", text)[0]) == leading):
                readings[day_first] = in_utc(time)
    return readings
