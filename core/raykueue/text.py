"""Helpers for wording, and guards for terminals and logs against other people's text."""

import difflib
import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot move a cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shown(value: object) -> str:
    """Return a value from a manifest, short, and with any invisible character spelt out."""
    text = json.dumps(value, default=str)
    return text if len(text) <= 70 else f"{text[:67]}..."


def nearest(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    matches = difflib.get_close_matches(name[:253], list(candidates), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    match = nearest(name, candidates)
    return f'; did you mean "{match}"?' if match else ""


def listed(names: Iterable[str], most: int = 10) -> str:
    every = list(names)
    rest = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def sentence(text: str) -> str:
    """Return another program's message on one line and ended, so that more can follow it."""
    text = " ".join(text.split())
    return text if not text or text.endswith((".", "?", "!")) else f"{text}."


def capitalised(subject: object) -> str:
    """Change only the first letter, unlike `str.capitalize`."""
    text = str(subject)
    return text[:1].upper() + text[1:]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def age(since: datetime | None, now: datetime) -> str:
    if not since:
        return "-"
    seconds = max(0, int((now - since).total_seconds()))
    for unit, size in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def in_utc(moment: datetime) -> datetime:
    """Return the time in UTC. One with no zone is taken to be in UTC already."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def timestamp(moment: datetime | None) -> str | None:
    """Write a time as Kubernetes does."""
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if moment else None


def clock(moment: datetime) -> str:
    """Return the time of day where the reader is."""
    return f"{moment.astimezone():%H:%M:%S}"


def moment(at: datetime, now: datetime) -> str:
    """Return the local time, rounded up to the minute, with the day if that is not today."""
    local = (at + timedelta(seconds=59)).astimezone()
    is_today = local.date() == now.astimezone().date()
    return f"{local:%H:%M %Z}" if is_today else f"{local:%b %d %H:%M %Z}"


def about(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size * (1 if unit == "minute" else 2):
            return f"in about {counted(round(seconds / size), unit)}"
    return "within a minute or so"
