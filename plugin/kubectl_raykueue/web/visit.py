"""One request for a page: the view that it shows, its address, and the answers that it asks for."""

import time
from collections.abc import Callable, Container, Hashable, Sequence
from math import ceil
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Request

from kubectl_raykueue.sources.followed import RecentSource, for_another_thread
from kubectl_raykueue.web.board import Board, View
from kubectl_raykueue.web.gate import TOKEN
from kubectl_raykueue.web.later import Answer
from raykueue.errors import RaykueueError
from raykueue.k8s.resources import Resource
from raykueue.state.cluster_state import ClusterState
from raykueue.text import listed, shown

T = TypeVar("T")

# For how long a page waits for all of its slow answers together.
_PATIENCE_SECONDS = 0.25
_FORECAST_LASTS_SECONDS = 30


class BadAddress(RaykueueError):
    """A value in the address that the page does not take."""


class Paged(NamedTuple, Generic[T]):
    items: Sequence[T]
    number: int
    pages: int
    first: int
    total: int
    # The name of its number in the address.
    name: str


class Visit:
    def __init__(self, request: Request, board: Board, view: View) -> None:
        self.board = board
        self.view = view
        self.now = view.state.taken_at
        self.path = quote(request.url.path)
        self.query = request.query_params
        self._deadline = time.monotonic() + _PATIENCE_SECONDS

    def get(self, name: str, default: str = "") -> str:
        return self.query.get(name, "").strip() or default

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """Return the value in the address, or else the first choice."""
        value = self.get(name, choices[0])
        if value not in choices:
            raise BadAddress(
                f"{name} is {shown(value)}, and not one of {listed(filter(None, choices), 20)}"
            )
        return value

    def link(self, **changes: str | int | Sequence[str] | None) -> str:
        """Return this page's address with those values, on its first page unless they say."""
        dropped = (TOKEN, "page", *changes)
        pairs = [pair for pair in self.query.multi_items() if pair[1] and pair[0] not in dropped]
        query = urlencode([*pairs, *((key, to) for key, to in changes.items() if to)], doseq=True)
        return f"{self.path}?{query}" if query else self.path

    def paged(self, items: Sequence[T], size: int, name: str = "page") -> Paged[T]:
        text = self.get(name, "1")
        if not (text.isascii() and text.isdecimal() and len(text) < 10):
            raise BadAddress(f"{name} is {shown(text)}, and not a number")
        pages = max(1, ceil(len(items) / size))
        # A list can shrink while its last page is open.
        number = max(1, min(int(text), pages))
        start = (number - 1) * size
        return Paged(items[start : start + size], number, pages, start + 1, len(items), name)

    def state(self) -> ClusterState:
        return for_another_thread(self.view.state)

    def source(self, afresh: Container[Resource] = ()) -> RecentSource:
        listings = self.view.state.listings.items()
        kept = (pair for pair in listings if pair[0].resource not in afresh)
        return RecentSource(self.board.source, kept)

    def later(self, question: Hashable, work: Callable[[], T], every: float = 0) -> Answer[T]:
        """Ask again at each change of the cluster, or else `every` so many seconds."""
        is_timed = every and not self.board.options.snapshot
        basis = time.monotonic() // every if is_timed else self.view.number
        return self.board.later.ask(question, basis, work, self._deadline)

    def forecast(
        self, question: Hashable, work: Callable[[], T], *, is_long: bool = False
    ) -> Answer[T]:
        """Ask again only when work or quota has changed, or the last answer has aged."""
        basis = self.view.changes, self.now.timestamp() // _FORECAST_LASTS_SECONDS
        return self.board.later.ask(question, basis, work, self._deadline, is_long=is_long)
