"""The socket on loopback, and the server on it."""

import os
import socket

import uvicorn
from fastapi import FastAPI

from raykueue.errors import RaykueueError

LOOPBACK = "127.0.0.1"


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise RaykueueError(f"cannot listen on port {port}: {reason}; try another --port") from None
    # Without this, each answer on a connection that is kept alive would be 40 ms late.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        # A line for each request would have the token in it.
        access_log=False,
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])
