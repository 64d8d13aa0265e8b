"""Reading request bodies within fixed bounds of memory."""

from starlette.types import Receive, Scope

# Two objects at the API server's limit of 3 MiB, and an envelope.
LARGEST_BODY = 8 * 2**20
# Large bodies share one budget. Ordinary ones never wait on it, so large ones cannot starve them.
_ORDINARY_BODY = 128 * 2**10
_SHARED_BUDGET = 48 * 2**20


class BodyRefused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class BodyReader:
    def __init__(self) -> None:
        self._buffered = 0

    async def read(self, scope: Scope, receive: Receive) -> bytes:
        for name, value in scope["headers"]:
            if name == b"content-length":
                _check_size(int(value))
        chunks, size = [], 0
        try:
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise BodyRefused(408, "the request was never finished")
                chunks.append(chunk := message["body"])
                size += len(chunk)
                self._buffered += len(chunk)
                _check_size(size)
                if not message["more_body"]:
                    return b"".join(chunks)
                if size > _ORDINARY_BODY and self._buffered > _SHARED_BUDGET:
                    raise BodyRefused(503, "too many large requests are under way")
        finally:
            self._buffered -= size


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise BodyRefused(413, "the body is larger than 8 MiB")
