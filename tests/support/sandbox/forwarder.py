"""A TCP forwarder on loopback: a Service in front of replicas, or a link that can fail."""

import itertools
import socket
import threading
from contextlib import suppress

from tests.support.sandbox.processes import free_port


class Forwarder:
    """New connections go to `backends` in turn. As with a Service, open ones stay put."""

    def __init__(self, *backends):
        self.backends = list(backends)
        self.port = free_port()
        self._turn = itertools.count()
        self._sockets = []
        self._silenced = set()
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=128)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def silence(self):
        """Open connections stay open, and carry nothing more."""
        self._silenced.update(self._sockets)

    def cut(self):
        for each in list(self._sockets):
            _shut(each)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=[client], daemon=True).start()

    def _connect(self, client):
        backends = list(self.backends)
        with client, suppress(OSError):
            if not backends:
                return
            port = backends[next(self._turn) % len(backends)]
            with socket.create_connection(("127.0.0.1", port)) as server:
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(each)
                back = threading.Thread(target=self._pump, args=[server, client], daemon=True)
                back.start()
                self._pump(client, server)
                back.join()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            _shut(sink)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
