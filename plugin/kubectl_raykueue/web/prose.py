"""Sentences that were written for a terminal, as a page shows them."""

import re
from contextlib import suppress
from datetime import datetime

from markupsafe import Markup, escape

from raykueue.text import printable

_CODE_OR_TIME = re.compile(r"(`[^`]+`|(?<!\S)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")


def prose(text: object) -> Markup:
    """Set what is in backticks as code, and give each time in the reader's zone."""
    parts = _CODE_OR_TIME.split(printable(str(text)))
    return Markup().join(
        _marked_up(part) if index % 2 else part for index, part in enumerate(parts)
    )


def _marked_up(part: str) -> Markup:
    if part.startswith("`"):
        return Markup("<code>{}</code>").format(part[1:-1])
    # A job's own message can have anything that looks like a time.
    with suppress(ValueError, OverflowError):
        local = datetime.fromisoformat(part).astimezone()
        return Markup('<time title="{}">{}</time>').format(part, f"{local:%b %d %H:%M:%S %Z}")
    return escape(part)
