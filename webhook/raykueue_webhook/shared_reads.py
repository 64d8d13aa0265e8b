"""Live reads that are shared by the reviews which need them at about the same time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

T = TypeVar("T")

# Once reviews overlap, those that come within this long wait for one read.
_GATHER_SECONDS = 0.2
# A read that hangs must not hold up those after it.
_PATIENCE_SECONDS = 1


class SharedReads(Generic[T]):
    """Reads that start after all who share one have asked, and so show all that came before."""

    def __init__(self, read: Callable[[str], T], threads: Executor) -> None:
        self._read = read
        self._threads = threads
        self._askers: dict[str, list[asyncio.Future[Future[T]]]] = {}
        self._servers: dict[str, asyncio.Task[None]] = {}

    async def next(self, key: str) -> Future[T]:
        """Return the next read, once it has ended, well or badly."""
        turn: asyncio.Future[Future[T]] = asyncio.Future()
        self._askers.setdefault(key, []).append(turn)
        if key not in self._servers:
            self._servers[key] = asyncio.create_task(self._serve(key))
        await _ended(read := await turn, None)
        return read

    async def _serve(self, key: str) -> None:
        while askers := self._askers.pop(key, None):
            read = self._threads.submit(self._read, key)
            for turn in (future for future in askers if not future.cancelled()):
                turn.set_result(read)
            await _ended(read, _PATIENCE_SECONDS)
            if len(askers) > 1 or key in self._askers:
                await asyncio.sleep(_GATHER_SECONDS)
        del self._servers[key]


async def _ended(read: Future[T], timeout: float | None) -> None:
    await asyncio.wait(
        [asyncio.gather(asyncio.wrap_future(read), return_exceptions=True)], timeout=timeout
    )
