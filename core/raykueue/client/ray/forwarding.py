"""One HTTP request to a pod's port, as if `kubectl port-forward` were running.

The `kubernetes` package forwards on a thread that buffers all that the pod sends, and that prints a
traceback if its reader leaves early. A tenant's head could bring about both.
"""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPResponse
from typing import Any

from websocket import WebSocket

from raykueue.client.http import Client

# Each frame starts with its channel, and the first of each channel only names the port.
_DATA = b"\x00"


class _Port(io.RawIOBase):
    """As much of a socket as `http.client` uses."""

    def __init__(self, connection: WebSocket, deadline: float) -> None:
        self._connection = connection
        self._deadline = deadline
        self._unread = b""
        self._opened_channels: set[bytes] = set()

    def sendall(self, data: bytes) -> None:
        self._connection.send_binary(_DATA + data)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def close(self) -> None:
        """`http.client` may call this before the reply has been read."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            if (left := self._deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._connection.settimeout(left)
            if not isinstance(frame := self._connection.recv(), bytes):
                return 0
            channel, data = frame[:1], frame[1:]
            if channel not in self._opened_channels:
                self._opened_channels.add(channel)
            elif channel == _DATA:
                self._unread = data
            else:
                raise ConnectionRefusedError
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size


@contextmanager
def forwarded(
    client: Client, pod_path: str, port: int, path: str, headers: Mapping[str, str], deadline: float
) -> Iterator[HTTPResponse]:
    tunnel = client.websocket(f"{pod_path}/portforward?ports={port}", deadline - time.monotonic())
    try:
        connection = HTTPConnection("localhost", port)
        connection.sock = _Port(tunnel, deadline)
        connection.request("GET", path, headers=headers)
        yield connection.getresponse()
    finally:
        tunnel.shutdown()
