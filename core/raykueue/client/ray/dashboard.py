"""A way to one head's dashboard that the user has the right to take.

The head belongs to a tenant. It never gets the user's credentials, each reply has a limit of time
and of size, and no failure quotes what it wrote.
"""

import base64
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from typing import NamedTuple

import orjson
import urllib3
from websocket import WebSocketBadStatusException, WebSocketException, WebSocketTimeoutException

from raykueue.client.api import Api
from raykueue.client.ray.forwarding import forwarded
from raykueue.errors import ApiError, RaykueueError, RayRefused, RayUnanswered
from raykueue.k8s import resources
from raykueue.k8s.objects import list_at, map_at, text_at
from raykueue.ray.runtime.heads import Head

LARGEST_REPLY = 16 * 2**20
_PIECE = 2**16
_TOKEN = re.compile(r"[!-~]{1,4096}")
_TIMEOUTS = (TimeoutError, urllib3.exceptions.TimeoutError, WebSocketTimeoutException)
_FAILURES = (OSError, ValueError, HTTPException, urllib3.exceptions.HTTPError, WebSocketException)

_Response = HTTPResponse | urllib3.BaseHTTPResponse
_Way = Callable[[str], AbstractContextManager[_Response]]


class _Reply(NamedTuple):
    status: int
    body: bytes


class _Closed(Exception):
    """One way does not lead to the dashboard, and another may."""

    def __init__(self, *, is_forbidden: bool) -> None:
        self.is_forbidden = is_forbidden


class Dashboard:
    def __init__(self, api: Api, head: Head, seconds: float) -> None:
        """All its requests together may take `seconds`, until `renew` is called."""
        self._api = api
        self._head = head
        self._seconds = seconds
        self._headers: dict[str, str] = {}
        self._ways: list[_Way] = [] if head.is_fenced else [self._by_service]
        if head.pod:
            self._ways += [self._forwarded] if head.is_fenced else [self._by_pod, self._forwarded]
        self.renew()

    def renew(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def get(self, path: str, largest: int = LARGEST_REPLY) -> bytes:
        status, body = self._reply(path, largest)
        if status == 401 and not self._headers:
            # The API server keeps the usual header for itself.
            self._headers = {"X-Ray-Authorization": f"Bearer {self._token()}"}
            status, body = self._reply(path, largest)
        if status in (401, 403):
            raise RayRefused("its dashboard refuses the token in its head's environment")
        if status != 200:
            raise RayUnanswered(
                f"its dashboard answers {path.partition('?')[0]} with HTTP {status}"
            )
        return body

    def _reply(self, path: str, largest: int) -> _Reply:
        refusals = []
        for way in self._ways:
            try:
                reply = self._by(way, path, largest)
            except _Closed as closed:
                refusals.append(closed.is_forbidden)
            else:
                self._ways = [way]
                return reply
        if not (refusals and all(refusals)):
            raise RayUnanswered(f"its dashboard cannot be reached on port {self._head.port}")
        right = "create pods/portforward" if self._head.is_fenced else "get services/proxy"
        raise RayRefused(f"that takes the right to {right} in namespace {self._head.namespace}")

    def _by(self, way: _Way, path: str, largest: int) -> _Reply:
        try:
            self._time_left()
            with way(path) as response:
                reply = _Reply(response.status, self._body(response, largest))
        except _TIMEOUTS:
            raise RayUnanswered(f"its head did not answer in {self._seconds:g} s") from None
        except WebSocketBadStatusException as error:
            raise _Closed(is_forbidden=error.status_code == 403) from None
        except _FAILURES:
            raise _Closed(is_forbidden=False) from None
        if _is_from_api_server(reply):
            raise _Closed(is_forbidden=reply.status == 403)
        return reply

    def _body(self, response: _Response, largest: int) -> bytes:
        body = bytearray()
        while piece := response.read1(_PIECE):
            self._time_left()
            body += piece
            if len(body) > largest:
                raise RayUnanswered(f"its reply is larger than {largest // 2**20} MiB")
        return bytes(body)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _by_service(self, path: str) -> AbstractContextManager[_Response]:
        return self._proxied(resources.SERVICES, self._head.service, path)

    def _by_pod(self, path: str) -> AbstractContextManager[_Response]:
        return self._proxied(resources.PODS, self._head.pod, path)

    @contextmanager
    def _proxied(self, resource: resources.Resource, name: str, path: str) -> Iterator[_Response]:
        target = f"{self._api.path(resource, self._head.namespace, name)}:{self._head.port}"
        with self._api.client.proxied(
            f"{target}/proxy{path}", self._headers, self._time_left()
        ) as response:
            yield response

    def _forwarded(self, path: str) -> AbstractContextManager[_Response]:
        pod = self._api.path(resources.PODS, self._head.namespace, self._head.pod)
        return forwarded(
            self._api.client, pod, self._head.port, path, self._headers, self._deadline
        )

    def _token(self) -> str:
        """The head's environment names it, whether KubeRay put it there or the user did."""
        namespace = self._head.namespace
        with self._reading(f"pod {self._head.pod}"):
            pod = self._head.pod and self._api.get(resources.PODS, namespace, self._head.pod)
        entries = list_at(pod, "spec", "containers", 0, "env")
        variables = {text_at(entry, "name"): entry for entry in entries}
        token = text_at(variables, "RAY_AUTH_TOKEN", "value")
        reference = map_at(variables, "RAY_AUTH_TOKEN", "valueFrom", "secretKeyRef")
        if name := text_at(reference, "name"):
            with self._reading(f"Secret {name}"):
                secret = self._api.get(resources.SECRETS, namespace, name)
            encoded = text_at(secret, "data", text_at(reference, "key"))
            token = base64.b64decode(encoded).decode(errors="replace")
        if _TOKEN.fullmatch(token.strip()):
            return token.strip()
        if "RAY_ENABLE_K8S_TOKEN_AUTH" in variables:
            raise RayRefused(
                "its dashboard wants a Kubernetes token, which raykueue never gives to a head"
            )
        raise RayRefused("its dashboard wants a token, and its head's environment names none")

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except RaykueueError as error:
            is_forbidden = isinstance(error, ApiError) and error.status == 403
            lack = "takes the right to get" if is_forbidden else "failed at"
            raise RayRefused(
                f"its dashboard wants a token, and finding that {lack} {what}"
            ) from None


def _is_from_api_server(reply: _Reply) -> bool:
    if reply.status >= 400:
        with suppress(orjson.JSONDecodeError):
            return text_at(orjson.loads(reply.body), "kind") == "Status"
    return False
