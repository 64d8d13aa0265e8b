"""This module shows a line on the terminal while something slow is under way."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from raykueue.text import printable

T = TypeVar("T")

_TICK_SECONDS = 0.5


def waiting_for(future: Future[T], doing: str | Callable[[], str]) -> T:
    started = time.monotonic()
    with _line() as show:
        while not wait([future], _TICK_SECONDS).done:
            what = doing if isinstance(doing, str) else doing()
            show(f"{what}... {time.monotonic() - started:.0f}s")
    return future.result()


def counting(items: Sequence[T], doing: str) -> Iterator[T]:
    due = time.monotonic() + _TICK_SECONDS
    with _line() as show:
        for done, item in enumerate(items):
            if time.monotonic() > due:
                show(f"{doing}... {done} of {len(items)}")
                due = time.monotonic() + _TICK_SECONDS
            yield item


@contextmanager
def _line() -> Iterator[Callable[[str], None]]:
    longest = 0

    def show(text: str) -> None:
        nonlocal longest
        if sys.stderr.isatty():
            longest = max(longest, len(text))
            print(f"\r{printable(text):<{longest}}\r", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if longest:
            show("")
