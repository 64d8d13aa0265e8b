"""Answers that may be slow. Each is worked out on a thread, and a page shows the last one."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import click
from cachetools import TTLCache

from raykueue.client.network import in_background
from raykueue.errors import RaykueueError

T = TypeVar("T")

_MOST_KEPT = 64
# An answer that no page has asked for in this long is too old to show, even for a moment.
_KEPT_SECONDS = 20
# An open page asks more often than this.
_LEFT_AFTER_SECONDS = 5


@dataclass
class _Slot:
    basis: Hashable = None
    running: Future[Any] | None = None
    last: Future[Any] | None = None
    asked_at: float = 0
    rests_until: float = 0


class Answer(Generic[T]):
    """The new answer if it comes by the deadline, or else the last one, if there is any."""

    def __init__(self, running: Future[T], last: Future[T] | None, deadline: float) -> None:
        self._running = running
        self._last = last
        self._deadline: float | None = deadline

    @property
    def _done(self) -> Future[T] | None:
        if self._deadline is not None:
            if wait([self._running], max(0, self._deadline - time.monotonic())).done:
                self._last = self._running
            self._deadline = None
        return self._last

    @property
    def is_pending(self) -> bool:
        return not self._done

    @property
    def error(self) -> BaseException | None:
        return self._done.exception() if self._done else None

    @property
    def value(self) -> T | None:
        return self._done.result() if self._done and not self.error else None


class Later:
    def __init__(self) -> None:
        self._slots: TTLCache[Hashable, _Slot] = TTLCache(_MOST_KEPT, _KEPT_SECONDS)
        self._lock = threading.Lock()
        self._one_at_a_time = threading.Lock()

    def ask(
        self,
        question: Hashable,
        basis: Hashable,
        work: Callable[[], T],
        deadline: float,
        *,
        is_long: bool = False,
    ) -> Answer[T]:
        """Do the work again if what it rests on has changed, and never twice at once.

        Work that `is_long` takes turns, as threads share one core and pages would crawl.
        """
        with self._lock:
            slot = self._slots[question] = self._slots.get(question) or _Slot()
            slot.asked_at = time.monotonic()
            is_due = slot.basis != basis and slot.asked_at >= slot.rests_until
            if not slot.running or (slot.running.done() and is_due):
                slot.basis, slot.last = basis, slot.running
                run = partial(self._in_turn, question) if is_long else _timed
                slot.running = in_background(lambda: run(slot, work))
            elif slot.last:
                # It has been waited for once, and is slow.
                deadline = 0
            return Answer(slot.running, slot.last, deadline)

    def _in_turn(self, question: Hashable, slot: _Slot, work: Callable[[], T]) -> T:
        with self._one_at_a_time:
            with self._lock:
                if time.monotonic() - slot.asked_at > _LEFT_AFTER_SECONDS:
                    self._slots.pop(question, None)
                    raise CancelledError
            return _timed(slot, work)


def _timed(slot: _Slot, work: Callable[[], T]) -> T:
    began = time.thread_time()
    try:
        return work()
    except RaykueueError:
        raise
    except click.UsageError as error:
        raise RaykueueError(error.format_message()) from None
    except Exception as error:
        logging.exception("raykueue failed")
        raise RaykueueError(
            f"raykueue failed, and its terminal has the details: {error!r}"
        ) from None
    finally:
        # It takes at most a third of a core, which leaves the rest for following the cluster.
        slot.rests_until = time.monotonic() + 2 * (time.thread_time() - began)
