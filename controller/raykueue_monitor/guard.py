"""One object's oddity must not cost the others their answers, or stop a thread."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from raykueue.logs import log


class Guard:
    """`with guard("cannot ..."):` logs and counts whatever goes wrong in the block, and goes on."""

    def __init__(self, count_failure: Callable[[], None]) -> None:
        self._count_failure = count_failure

    @contextmanager
    def __call__(self, event: str, **fields: object) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._count_failure()
            stack = traceback.format_tb(error.__traceback__)
            log(event, "error", error=repr(error), stack=stack, **fields)
