"""JSON over HTTPS to the API server, with failures that name their cause."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlencode

import orjson
import urllib3

from raykueue import __version__
from raykueue.errors import RaykueueError
from raykueue.kube.credentials import Credentials
from raykueue.kube.kubeconfig import Target
from raykueue.kube.transport import failure_reason, pool_manager
from raykueue.objects import Obj, text_at

Query = Mapping[str, str | int | None]

_CONNECT_SECONDS = 10.0
_POOL_SIZE = 16
_LONGEST_BACKOFF_SECONDS = 10.0


class ApiError(RaykueueError):
    """The API server answered, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(RaykueueError):
    """The API server gave no answer."""


class Client:
    def __init__(self, target: Target, timeout: float | None) -> None:
        self._timeout = timeout
        self._credentials = Credentials(target)
        # A credential plugin may prompt or fail, and should do so once, before anything else.
        self._credentials.headers()
        self._compresses = not target.cluster.get("disable-compression")
        server = str(target.cluster["server"]).rstrip("/")
        self.server = server if "://" in server else f"https://{server}"
        with self._failures_named():
            self._pools = self._connection_pools(target.cluster)

    def get(self, path: str, query: Query | None = None) -> Obj:
        return self.send("GET", path, None, query)

    def send(
        self,
        method: str,
        path: str,
        body: object,
        query: Query | None = None,
        content_type: str = "application/json",
    ) -> Obj:
        headers = {"Content-Type": content_type} if body is not None else {}
        if self._compresses:
            headers["Accept-Encoding"] = "gzip"
        with self._failures_named():
            data = self._open(method, path, query, body, headers, self._timeout).data
        return self._parsed(data)

    def stream(self, path: str, query: Query, silence: float) -> Iterator[Obj]:
        """Opens a watch at once, and gives its events. It fails after `silence` seconds of none."""
        with self._failures_named():
            response = self._open("GET", path, query, None, {}, silence)
        return self._events(response)

    def _events(self, response: urllib3.BaseHTTPResponse) -> Iterator[Obj]:
        try:
            with self._failures_named():
                for line in response:
                    yield self._parsed(line)
        finally:
            response.close()
            response.release_conn()

    def _parsed(self, data: bytes) -> Obj:
        try:
            return dict(orjson.loads(data))
        except (ValueError, TypeError):
            raise Unreachable(f"{self.server} does not answer as a Kubernetes API server") from None

    def _open(
        self,
        method: str,
        path: str,
        query: Query | None,
        body: object,
        extra_headers: Mapping[str, str],
        timeout: float | None,
    ) -> urllib3.BaseHTTPResponse:
        headers = self._credentials.headers()
        headers.update({"Accept": "application/json", "User-Agent": f"raykueue/{__version__}"})
        headers.update(extra_headers)
        parameters = urlencode({key: value for key, value in (query or {}).items() if value})
        url = f"{self.server}{path}?{parameters}".removesuffix("?")
        request = partial(
            self._pools.request,
            method,
            url,
            body=None if body is None else orjson.dumps(body),
            headers=headers,
            timeout=urllib3.Timeout(
                connect=min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS), read=timeout
            ),
            retries=False,
            preload_content=False,
        )
        patience = min(timeout or _LONGEST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
        while True:
            try:
                response = request()
            except urllib3.exceptions.ProtocolError:
                # The server may close a pooled connection just as we use it.
                if method != "GET":
                    raise
                response = request()
            if response.status < 300:
                return response
            refusal = self._refusal(response.status, response.data)
            # A busy server asks for a retry, and so does one that is still filling a cache.
            asked = response.headers.get("Retry-After", "")
            if not asked.isdecimal() or (patience := patience - max(int(asked), 1)) < 0:
                raise refusal
            time.sleep(int(asked))

    def _refusal(self, status: int, body: bytes) -> ApiError:
        if status == 401:
            message = (
                f"{self.server} refused your credentials (Unauthorized); they may have expired"
            )
            return ApiError(status, message)
        try:
            message = text_at(orjson.loads(body), "message")
        except ValueError:
            message = ""
        return ApiError(status, message or f"{self.server} answered HTTP {status}")

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.ReadTimeoutError:
            # Its other connections have probably gone silent too.
            self._pools.clear()
            raise Unreachable(f"the API server at {self.server} timed out") from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            reason = failure_reason(error)
            raise Unreachable(f"cannot reach the API server at {self.server}: {reason}") from None
        except ValueError:
            # The library's message would quote the header, which may be the token.
            raise RaykueueError(
                "the token or user name has a character that HTTP forbids"
            ) from None

    def _connection_pools(self, cluster: Obj) -> urllib3.PoolManager:
        url = urllib3.util.parse_url(self.server)
        options: Obj = {"maxsize": _POOL_SIZE}
        if url.scheme == "https":
            options["ssl_context"] = self._credentials.tls
            options["server_hostname"] = cluster.get("tls-server-name") or None
            if cluster.get("insecure-skip-tls-verify"):
                options["cert_reqs"] = "CERT_NONE"
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        return pool_manager(url, options, text_at(cluster, "proxy-url"))
