"""The forms that a dashboard's replies share.

Only the jobs API is a stable one. The rest has had this form from Ray 2.9 to 2.58, and a reply of
any other form is a failure, never an empty answer. Of a reply's text, only names are kept.
"""

import re
from collections.abc import Callable
from typing import Annotated, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct

from raykueue.errors import RayUnanswered

T = TypeVar("T")
# It takes a path of the dashboard, and gives the body of the reply.
Get = Callable[[str], bytes]

NAME = re.compile(r"[\w.:/-]{1,100}")
# It is by the clock of one of Ray's nodes, which may be far from ours.
Time = Annotated[float, Meta(ge=0, le=1e14)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]
Amounts = dict[str, Amount]


class Data(Struct, Generic[T]):
    data: T


class Listed(Struct, Generic[T]):
    result: list[T]
    total: int = 0
    num_after_truncation: int = 0
    num_filtered: int = 0
    partial_failure_warning: str | None = None
    warnings: list[str] | None = None


class _Result(Struct, Generic[T]):
    result: Listed[T]


def decoded(get: Get, path: str, form: type[T]) -> T:
    try:
        return msgspec.json.decode(get(path), type=form, strict=False)
    except (ValueError, RecursionError):
        name = path.partition("?")[0]
        raise RayUnanswered(
            f"its reply to {name} is not in a form that Ray is known to use"
        ) from None


def listed(get: Get, kind: str, form: type[T], limit: int, *filters: str) -> Listed[T]:
    """Ask the state API. Each filter is a field, a predicate and a value, with spaces between."""
    query = [("limit", str(limit)), ("detail", "1")]
    for words in filters:
        query += zip(
            ("filter_keys", "filter_predicates", "filter_values"), words.split(), strict=True
        )
    path = f"/api/v0/{kind}?{urlencode(query)}"
    reply = decoded(get, path, Data[_Result[form]]).data.result  # type: ignore[valid-type]
    if reply.partial_failure_warning or reply.warnings:
        raise RayUnanswered(f"it says that its list of {kind.replace('_', ' ')} is partial")
    return reply
