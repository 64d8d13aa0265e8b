"""Proxies and deadlines as kubectl has them, and plain words for a failed connection."""

import ipaddress
import os
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar
from urllib.parse import unquote

import urllib3

T = TypeVar("T")


def proxy_for(url: str, chosen: str = "") -> tuple[str, dict[str, str]]:
    """Return the proxy, if any, and the headers that log in to it. `chosen` beats NO_PROXY."""
    target = urllib3.util.parse_url(url)
    exceptions = f"localhost,127.0.0.0/8,::1,{_variable('no_proxy')}".lower().split(",")
    if not chosen and not any(_covers(entry.strip(), target) for entry in exceptions):
        chosen = _variable(f"{target.scheme}_proxy")
    if not chosen:
        return "", {}
    proxy = urllib3.util.parse_url(chosen if "://" in chosen else f"http://{chosen}")
    if (proxy.scheme or "").startswith("socks"):
        # Go lets a SOCKS proxy resolve the name.
        return proxy.url.replace("socks5:", "socks5h:", 1), {}
    return proxy.url, urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))


def websocket_proxy(url: str) -> dict[str, object]:
    if not url:
        return {"http_no_proxy": ["*"]}
    proxy = urllib3.util.parse_url(url)
    return {
        "proxy_type": "socks5h" if url.startswith("socks") else "http",
        "http_proxy_host": proxy.host,
        "http_proxy_port": proxy.port or 80,
        "http_proxy_auth": proxy.auth and tuple(map(unquote, proxy.auth.split(":", 1))),
        # It would look at the environment again if this were empty.
        "http_no_proxy": ["none.invalid"],
    }


def _variable(name: str) -> str:
    # Python prefers the lower-case variable, and Go the upper-case one.
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, url: urllib3.util.Url) -> bool:
    host = (url.host or "").strip("[]")
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    port = url.port or (443 if url.scheme == "https" else 80)
    name = entry.removesuffix(f":{port}").removeprefix("*").strip("[]")
    # `.corp.test` and `*.corp.test` stand for what is beneath that name, and not for it.
    return entry == "*" or host == name or host.endswith("." + name.removeprefix("."))


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run the work on a thread that, unlike an executor's, does not hold up the exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within(seconds: float | None, work: Callable[[], T]) -> T:
    """Raise TimeoutError when time is up. A socket's timeout starts again with each byte."""
    return in_background(work).result(seconds) if seconds else work()


def root_cause(error: BaseException) -> BaseException:
    inner = error.__cause__ or next((arg for arg in error.args if isinstance(arg, Exception)), None)
    return root_cause(inner) if inner else error


def failure_reason(error: BaseException) -> str:
    """Word the root cause, without the object addresses that urllib3 puts in its messages."""
    cause = root_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message})"
    if isinstance(cause, TimeoutError):
        return "timed out"
    return str(getattr(cause, "strerror", None) or cause)
