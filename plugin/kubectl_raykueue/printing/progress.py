"""A line on the terminal while a slow read is under way."""

import sys
import time
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

_TICK_SECONDS = 0.5


def waiting_for(future: Future[T], doing: str) -> T:
    if not sys.stderr.isatty():
        return future.result()
    started, shown = time.monotonic(), ""
    try:
        while not wait([future], _TICK_SECONDS).done:
            shown = f"{doing}... {time.monotonic() - started:.0f}s"
            print(f"\r{shown}", end="", file=sys.stderr, flush=True)
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
    return future.result()
