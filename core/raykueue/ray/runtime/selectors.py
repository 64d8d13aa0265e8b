"""Ray's label selectors. Each value is `a`, `!a`, `in(a,b)` or `!in(a,b)`."""

import re
from collections.abc import Mapping

from raykueue.ray.runtime.dashboard_api import NAME

Selector = Mapping[str, str]

# Ray gives a node labels with this prefix by itself, such as the model of its accelerator.
OWN_PREFIX = "ray.io/"

_MOST_TERMS = 16
_TERM = re.compile(r"(!?)(?:in\(([\w., -]{1,500})\)|([\w.-]{1,63}))")


def is_readable(selector: Selector) -> bool:
    return len(selector) <= _MOST_TERMS and all(
        NAME.fullmatch(key) and _TERM.fullmatch(term) for key, term in selector.items()
    )


def meets(term: str, label: str | None) -> bool:
    """A node that lacks the label meets a negation. What cannot be read may be met."""
    if not (match := _TERM.fullmatch(term)):
        return True
    values = [value.strip() for value in (match[2] or match[3]).split(",")]
    return (label in values) != bool(match[1])


def in_words(selector: Selector) -> str:
    return ", ".join(f"{key}={term}" for key, term in selector.items())
