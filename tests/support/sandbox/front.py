"""A mock server on loopback. It records requests, and passes on those it is not told to answer."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


class Front:
    """`intercept(request)` answers through `request.reply`, or else the API server does."""

    def __init__(self, plane, tls=True):
        self.requests = []
        self.intercept = lambda request: None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Request)
        self._server.front, self._server.plane = self, plane
        self._server.handle_error = lambda *_: None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(plane.cert_dir / "tls.crt", plane.cert_dir / "tls.key")
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def take(self, header):
        """The values that a header has had since the last call."""
        taken, self.requests = self.requests, []
        return {", ".join(each.headers.get_all(header, ())) for each in taken}


class _Request(BaseHTTPRequestHandler):
    answered = False

    def do_GET(self):
        front, plane = self.server.front, self.server.plane
        front.requests.append(self)
        with suppress(OSError):
            front.intercept(self)
        if not self.answered:
            answer = urllib3.PoolManager(ca_certs=str(plane.folder / "ca.crt")).request(
                "GET",
                f"https://127.0.0.1:{plane.port}{self.path.removeprefix('/moved')}",
                headers={"Authorization": f"Bearer {plane.tokens['admin']}"},
            )
            self.reply(answer.status, answer.data)

    def do_POST(self):
        """Only `intercept` answers a write."""
        self.server.front.requests.append(self)
        self.server.front.intercept(self)

    def do_CONNECT(self):
        self.server.front.requests.append(self)
        self.reply(502)

    def reply(self, status, body=None, headers=()):
        self.answered = True
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        refusal = {"kind": "Status", "apiVersion": "v1", "code": status, "message": "staged"}
        self.wfile.write(json.dumps(refusal).encode() if body is None else body)

    def log_message(self, *_):
        pass
