"""Connection pools that treat proxies as kubectl does, and plain words for their failures."""

import ipaddress
import ssl
import urllib.request
from contextlib import suppress
from urllib.parse import unquote

import urllib3

from raykueue.objects import Obj


def pool_manager(url: urllib3.util.Url, options: Obj, proxy: str = "") -> urllib3.PoolManager:
    """Through `proxy`, or else the one that the environment names for that address."""
    if not proxy and not _skips_proxy(url.host or ""):
        proxy = urllib.request.getproxies().get(url.scheme or "", "")
    if not proxy:
        return urllib3.PoolManager(**options)
    parsed = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(parsed.auth)) if parsed.auth else None
    if not (parsed.scheme or "").startswith("socks"):
        return urllib3.ProxyManager(parsed.url, proxy_headers=login, **options)
    from urllib3.contrib.socks import SOCKSProxyManager

    # Go lets a SOCKS proxy resolve the name.
    return SOCKSProxyManager(parsed.url.replace("socks5:", "socks5h:", 1), **options)


def _skips_proxy(host: str) -> bool:
    """As Go reads NO_PROXY: address ranges count, and loopback is never proxied."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host == "localhost" or bool(urllib.request.proxy_bypass(host))
    for entry in urllib.request.getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if entry.strip() == "*" or address in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return address.is_loopback


def failure_reason(error: BaseException) -> str:
    """The innermost cause, without the object addresses that urllib3 puts in its messages."""
    while inner := error.__cause__ or next(
        (a for a in error.args if isinstance(a, Exception)), None
    ):
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    return str(getattr(error, "strerror", None) or error)
