"""Connection pools that treat proxies as kubectl does, and plain words for their failures."""

import ipaddress
import os
import ssl
from contextlib import suppress
from urllib.parse import unquote

import urllib3

from raykueue.objects import Obj


def pool_manager(url: urllib3.util.Url, options: Obj, proxy: str = "") -> urllib3.PoolManager:
    """Through `proxy`, or else the one that the environment names for that address."""
    proxy = proxy or _proxy_from_environment(url)
    if not proxy:
        return urllib3.PoolManager(**options)
    parsed = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(parsed.auth)) if parsed.auth else None
    if not (parsed.scheme or "").startswith("socks"):
        return urllib3.ProxyManager(parsed.url, proxy_headers=login, **options)
    from urllib3.contrib.socks import SOCKSProxyManager

    # Go lets a SOCKS proxy resolve the name.
    return SOCKSProxyManager(parsed.url.replace("socks5:", "socks5h:", 1), **options)


def _proxy_from_environment(url: urllib3.util.Url) -> str:
    """As Go reads NO_PROXY: address ranges count, and loopback is never proxied."""
    proxy, host = _variable(f"{url.scheme}_proxy"), (url.host or "").strip("[]")
    if not proxy or host == "localhost":
        return ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        for entry in ("127.0.0.0/8", "::1", *_variable("no_proxy").split(",")):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return ""
    # Slow to import, and most users have no proxy.
    from urllib.request import proxy_bypass

    return "" if proxy_bypass(url.netloc or "") else proxy


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def failure_reason(error: BaseException) -> str:
    """The innermost cause, without the object addresses that urllib3 puts in its messages."""
    while inner := error.__cause__ or next(
        (a for a in error.args if isinstance(a, Exception)), None
    ):
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    return str(getattr(error, "strerror", None) or error)
