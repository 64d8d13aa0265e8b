"""This module shows a line on the terminal while something slow is under way."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from raykueue.text import printable

T = TypeVar("T")

_TICK_SECONDS = 0.5
# A tick of CPU time that took longer than this was mostly spent waiting, as in a watch.
_BUSY_WITHIN_SECONDS = 3


class _Line:
    def __init__(self) -> None:
        self.doing: Callable[[], str] = lambda: "Working"
        self._length = 0
        self._started = self._ticked = time.monotonic()

    def show(self) -> None:
        self._put(f"{self.doing()}... {time.monotonic() - self._started:.0f}s")

    def show_if_busy(self, *_: object) -> None:
        last, self._ticked = self._ticked, time.monotonic()
        if self._ticked - last < _BUSY_WITHIN_SECONDS:
            self.show()

    def clear(self) -> None:
        if self._length:
            self._put("")

    def _put(self, text: str) -> None:
        if sys.stderr.isatty():
            # This can interrupt a write to the same stream, which its buffer would refuse.
            os.write(sys.stderr.fileno(), f"\r{printable(text):<{self._length}}\r".encode())
            self._length = len(text)


_LINE = _Line()


def start() -> None:
    """From now on, each half second of computing with nothing printed shows the line."""
    if sys.stderr.isatty():
        signal.signal(signal.SIGPROF, _LINE.show_if_busy)
        signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)


def make_way() -> None:
    """This clears the line for other output, and starts the half second again."""
    if signal.getitimer(signal.ITIMER_PROF)[1]:
        signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)
    _LINE.clear()


def stop() -> None:
    signal.setitimer(signal.ITIMER_PROF, 0)
    _LINE.clear()


def waiting_for(future: Future[T], doing: str | Callable[[], str]) -> T:
    with _doing((lambda: doing) if isinstance(doing, str) else doing):
        wait_until(future.done, partial(wait, [future]))
    return future.result()


def wait_until(is_done: Callable[[], bool], wait_for: Callable[[float], object]) -> None:
    """`wait_for` returns when it is done, or after that many seconds."""
    wait_for(_TICK_SECONDS)
    while not is_done():
        _LINE.show()
        wait_for(_TICK_SECONDS)


def counting(items: Sequence[T], doing: str) -> Iterator[T]:
    done = 0
    with _doing(lambda: f"{doing} {done} of {len(items)}"):
        for item in items:
            yield item
            done += 1


@contextmanager
def _doing(what: Callable[[], str]) -> Iterator[None]:
    before, _LINE.doing = _LINE.doing, what
    try:
        yield
    finally:
        _LINE.doing = before
