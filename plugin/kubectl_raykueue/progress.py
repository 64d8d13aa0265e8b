"""A line on the terminal while something slow is under way."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from raykueue.text import printable

T = TypeVar("T")

_TICK_SECONDS = 0.5
# A tick with less CPU time than this was spent waiting, as in a watch.
_BUSY_SECONDS = 0.08


class _Line:
    def __init__(self) -> None:
        self.doing: Callable[[], str] | None = None
        self._lock = threading.Lock()
        self._length = 0
        self._quiet_since = time.monotonic()
        self._is_stopped = False

    def start(self) -> None:
        """Show the line whenever the program has worked for half a second, and printed nothing."""
        if sys.stderr.isatty():
            threading.Thread(target=self._run, daemon=True).start()

    def make_way(self) -> None:
        """Wipe the line for other output."""
        with self._lock:
            self._quiet_since = time.monotonic()
            self._put("")

    def stop(self) -> None:
        self._is_stopped = True
        self.make_way()

    def _run(self) -> None:
        started = time.monotonic()
        while True:
            computed = time.process_time()
            time.sleep(_TICK_SECONDS)
            is_busy = time.process_time() - computed > _BUSY_SECONDS
            with self._lock:
                if self._is_stopped:
                    return
                now, doing = time.monotonic(), self.doing
                if (doing or is_busy) and now - self._quiet_since >= _TICK_SECONDS:
                    self._put(f"{doing() if doing else 'Working'}... {now - started:.0f}s")
                else:
                    self._put("")

    def _put(self, text: str) -> None:
        if text or self._length:
            # A daemon thread must not hold the stream's lock when the program ends, or forks.
            os.write(sys.stderr.fileno(), f"\r{printable(text):<{self._length}}\r".encode())
            self._length = len(text)


_LINE = _Line()
start, make_way, stop = _LINE.start, _LINE.make_way, _LINE.stop


def waiting_for(future: Future[T], doing: str | Callable[[], str]) -> T:
    with _doing((lambda: doing) if isinstance(doing, str) else doing):
        return future.result()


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
