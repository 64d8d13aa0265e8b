"""JSON requests through the `kubernetes` client. A failure names its request."""

import ssl
import threading
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import orjson
import urllib3
from kubernetes.client import ApiClient, Configuration
from websocket import WebSocket

from raykueue import __version__
from raykueue.client.flags import ConnectionFlags
from raykueue.client.kubeconfig import Kubeconfig
from raykueue.client.network import failure_reason, proxy_for, root_cause, websocket_proxy, within
from raykueue.errors import ApiError, RaykueueError, Unreachable
from raykueue.k8s.objects import Obj, list_at, map_at, text_at

T = TypeVar("T")
Query = Mapping[str, str | int | None]

_CONNECT_SECONDS = 10
# As many Ray heads are asked at once.
POOL_SIZE = 64
# The server may close a pooled connection just as we use it, and a busy one asks us to retry.
# The first is a `read` error once the request is sent, and an `other` one, from TLS, before that.
# Each of our writes is safe to repeat.
_RETRIES = urllib3.Retry(
    total=10,
    connect=0,
    read=1,
    other=1,
    allowed_methods=None,
    raise_on_status=False,
    retry_after_max=2,
)


class Page(NamedTuple, Generic[T]):
    items: list[T]
    version: str
    metadata: Obj


class _List(msgspec.Struct, rename="camel"):
    api_version: str = ""
    metadata: Obj = {}
    items: list[msgspec.Raw] | None = None


class Client:
    """A client whose requests fail after `silence`, unless `--request-timeout` is given."""

    def __init__(self, flags: ConnectionFlags, silence: float = 30) -> None:
        self._kubeconfig = Kubeconfig(flags)
        self.namespace = self._kubeconfig.namespace
        self.request_timeout = flags.request_timeout
        self._silence = silence if self.request_timeout is None else self.request_timeout or None
        self._lock = threading.Lock()
        # A credential plugin may prompt or fail, and should do so once, before anything else.
        self._log_in()

    def get(self, path: str, query: Query | None = None) -> Obj:
        return self.send("GET", path, None, query)

    def find(self, path: str, absent: Container[int] = (404,)) -> Obj | None:
        """Return what is at the path, or None if the answer has one of those statuses."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status in absent:
                return None
            raise

    def list(
        self, path: str, query: Query | None, keep: Callable[[Obj], T], parsed_as: type[Any] = dict
    ) -> Page[T]:
        # Items are parsed one at a time, as all of a long list would take gigabytes.
        data = self._bytes("GET", path, None, query, {})
        try:
            page = msgspec.json.decode(data, type=_List)
        except ValueError:
            raise self._stranger() from None
        items = list(map(keep, map(msgspec.json.Decoder(parsed_as).decode, page.items or ())))
        return Page(items, page.api_version.rpartition("/")[2], page.metadata)

    def send(
        self,
        method: str,
        path: str,
        body: object,
        query: Query | None = None,
        content_type: str = "application/json",
    ) -> Obj:
        headers = {"Content-Type": content_type} if body is not None else {}
        return self._parsed(self._bytes(method, path, body, query, headers))

    def stream(self, path: str, query: Query, silence: float) -> Iterator[Obj]:
        """Open a watch at once, and return its events. It fails after `silence` seconds of none."""
        return map(self._parsed, self.lines(path, query, silence, "application/json"))

    def lines(
        self, path: str, query: Query, silence: float | None, accept: str = "*/*"
    ) -> Iterator[bytes]:
        """Open a request at once, and return the lines of its body as they arrive."""
        with self._failures_named("GET", path):
            response = self._open("GET", path, query, None, {"Accept": accept}, silence)

        def read() -> Iterator[bytes]:
            with self._failures_named("GET", path), response:
                yield from response

        return read()

    def proxied(
        self, path: str, headers: Mapping[str, str], seconds: float
    ) -> urllib3.BaseHTTPResponse:
        """Get a reply that a tenant's program writes, with no redirect, retry or new login."""
        client = self._current()
        response: urllib3.BaseHTTPResponse = client.rest_client.pool_manager.request(
            "GET",
            f"{self.server}{path}",
            headers=self._identity(client) | headers,
            timeout=seconds,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        return response

    def websocket(self, path: str, seconds: float) -> WebSocket:
        # The `kubernetes` package opens one too, but with no timeout and no impersonation.
        client = self._current()
        configuration = client.configuration
        options = {
            "context": configuration.proxy_ssl_context,
            "cert_reqs": ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE,
            "check_hostname": configuration.verify_ssl,
            "certfile": configuration.cert_file,
            "keyfile": configuration.key_file,
            "server_hostname": configuration.tls_server_name,
        }
        headers = self._identity(client)
        del headers["Accept"]
        connection = WebSocket(
            sslopt={name: value for name, value in options.items() if value is not None}
        )
        connection.connect(
            f"ws{self.server.removeprefix('http')}{path}",
            header=[f"{name}: {value}" for name, value in headers.items()],
            subprotocols=["v4.channel.k8s.io"],
            timeout=seconds,
            redirect_limit=0,
            **websocket_proxy(configuration.proxy),
        )
        return connection

    def _bytes(
        self, method: str, path: str, body: object, query: Query | None, headers: dict[str, str]
    ) -> bytes:
        if not self._kubeconfig.cluster.get("disable-compression"):
            headers["Accept-Encoding"] = "gzip"
        request = method, path, query, body, headers, self._silence
        with self._failures_named(method, path):
            return within(self.request_timeout, lambda: self._open(*request).data)

    def _parsed(self, data: bytes) -> Obj:
        try:
            return dict(orjson.loads(data))
        except (ValueError, TypeError):
            raise self._stranger() from None

    def _stranger(self) -> Unreachable:
        return Unreachable(f"{self.server} does not answer as a Kubernetes API server")

    def _log_in(self) -> None:
        configuration, self._expires = self._kubeconfig.log_in()
        self.server: str = configuration.host
        configuration.retries, configuration.connection_pool_maxsize = _RETRIES, POOL_SIZE
        if not configuration.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        tls = configuration.proxy_ssl_context = _take_certificates(configuration)
        with self._failures_named("GET", "/"):
            proxy = proxy_for(self.server, text_at(self._kubeconfig.cluster, "proxy-url"))
            configuration.proxy, configuration.proxy_headers = proxy
            configuration.no_proxy = ""
            client = ApiClient(configuration)
        client.user_agent = f"raykueue/{__version__}"
        client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
        self._client = client

    def _current(self, refused: ApiClient | None = None) -> ApiClient:
        with self._lock:
            if refused is self._client or time.time() >= self._expires:
                self._log_in()
            return self._client

    def _open(
        self,
        method: str,
        path: str,
        query: Query | None,
        body: object,
        headers: Mapping[str, str],
        silence: float | None,
    ) -> urllib3.BaseHTTPResponse:
        parameters = urlencode({key: value for key, value in (query or {}).items() if value})
        url = f"{self.server}{path}?{parameters}".removesuffix("?")
        client = None
        # A 401 gets one more try, with the credential plugin run again.
        for _ in range(2):
            client = self._current(refused=client)
            sent = self._identity(client) | headers
            response: urllib3.BaseHTTPResponse = client.call_api(
                method, url, sent, body, _request_timeout=(_CONNECT_SECONDS, silence)
            ).response
            if response.status < 300:
                return response
            said = f"HTTP {response.status}"
            with suppress(ValueError):
                said = text_at(orjson.loads(response.data), "message") or said
            if response.status != 401:
                raise ApiError(
                    response.status, f"{method} {path} failed ({response.status}): {said}", said
                )
        raise ApiError(
            401, f"{self.server} refused your credentials (Unauthorized); they may have expired"
        )

    def _identity(self, client: ApiClient) -> urllib3.HTTPHeaderDict:
        user = self._kubeconfig.user
        headers = urllib3.HTTPHeaderDict(client.default_headers, Accept="application/json")
        values = {
            "Authorization": [client.configuration.get_api_key_with_prefix("BearerToken")],
            "Impersonate-User": [user.get("as")],
            "Impersonate-Uid": [user.get("as-uid")],
            "Impersonate-Group": list_at(user, "as-groups"),
        }
        for key in map_at(user, "as-user-extra"):
            values[f"Impersonate-Extra-{quote(key, safe='')}"] = list_at(user, "as-user-extra", key)
        for name, every in values.items():
            for value in filter(None, every):
                headers.add(name, str(value).strip())
        return headers

    @contextmanager
    def _failures_named(self, method: str, path: str) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            if isinstance(root_cause(error), TimeoutError):
                # Its other connections have probably gone silent too.
                self._client.rest_client.close()
            elif isinstance(root_cause(error), ssl.SSLCertVerificationError):
                # The cluster's CA may have been replaced, and its file with it.
                self._expires = 0
            reason = f"{failure_reason(error)} ({method} {path})"
            raise Unreachable(f"cannot reach the API server at {self.server}: {reason}") from None
        except ValueError:
            # The library's message would quote the header, which may be the token.
            raise RaykueueError(
                "the token or user name has a character that HTTP forbids"
            ) from None


def _take_certificates(configuration: Configuration) -> ssl.SSLContext | None:
    """Move the certificates into a TLS context, which all connections share.

    Given the files too, urllib3 would load them into it while other threads use it, and that
    crashes OpenSSL (urllib3#3036).
    """
    if not (configuration.verify_ssl and configuration.ssl_ca_cert):
        return None
    # Go trusts whatever is in the bundle, self-signed or not, and however old its form.
    tls = urllib3.util.create_urllib3_context(verify_flags=ssl.VERIFY_X509_PARTIAL_CHAIN)
    try:
        what = "CA certificate"
        tls.load_verify_locations(configuration.ssl_ca_cert)
        if configuration.cert_file:
            what = "client certificate and key, which must match and have no password"
            tls.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    except OSError as error:
        raise RaykueueError(f"cannot load the {what}: {failure_reason(error)}") from None
    configuration.ssl_ca_cert = configuration.cert_file = configuration.key_file = None
    return tls
