"""Durations as Go has them, such as `1h30m`, and days too."""

import re
from datetime import timedelta

# As long as Kueue itself waits for pods, where it is set to.
STUCK_AFTER = timedelta(minutes=30)

_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)(ns|us|µs|ms|s|m|h|d)")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_SECONDS = 10**8


def parse_duration(text: str) -> float | None:
    """Return the seconds of a duration or a bare whole number, or None if it is neither."""
    text += "s" if re.fullmatch("[0-9]+", text) else ""
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    return None if not text or _PART.sub("", text) or seconds > _LONGEST_SECONDS else seconds


def format_duration(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    parts = zip((hours, *divmod(rest, 60)), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"
