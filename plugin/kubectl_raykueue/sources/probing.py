"""A request to a dashboard, with no credentials of any kind."""

import re
import ssl
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3.contrib.socks import SOCKSProxyManager

from raykueue.client.network import failure_reason, proxy_for, root_cause, within
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj

_MOST_REDIRECTS = 4
_LOGIN_PATH = re.compile(r"/(oauth2?|auth|authorize|login|sign_?in|sso|dex)(/|$)")


class Answer(NamedTuple):
    status: int
    asks_for_login: bool


def tls_context(*, verify: bool, ca_file: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise RaykueueError(f"--ca-file {ca_file}: {failure_reason(error)}") from None
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    return context


def probe(url: str, tls: ssl.SSLContext, seconds: float | None) -> Answer:
    try:
        return within(seconds, lambda: _follow(url, tls, seconds))
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        reason = failure_reason(error)
        if seconds and isinstance(root_cause(error), TimeoutError):
            reason = f"timed out, with no answer in {seconds:g} s"
        elif isinstance(root_cause(error), ssl.SSLCertVerificationError):
            reason += "; name its CA with --ca-file, or debug with --no-verify-tls"
        raise RaykueueError(f"{url}: {reason}") from None


def _follow(url: str, tls: ssl.SSLContext, seconds: float | None) -> Answer:
    """Follow redirects on the same host. One that leaves it is a login."""
    for _ in range(_MOST_REDIRECTS):
        proxy, login = proxy_for(url)
        options: Obj = {"ssl_context": tls, "cert_reqs": tls.verify_mode}
        pools = urllib3.PoolManager(**options)
        if proxy.startswith("socks"):
            pools = SOCKSProxyManager(proxy, **options)
        elif proxy:
            pools = urllib3.ProxyManager(proxy, proxy_headers=login, **options)
        response = pools.request("GET", url, retries=False, timeout=seconds, preload_content=False)
        response.close()
        if not (location := response.get_redirect_location()):
            break
        here = urlsplit(url)
        there = urlsplit(url := urljoin(url, location))
        if there.hostname != here.hostname or _LOGIN_PATH.search(there.path):
            return Answer(response.status, asks_for_login=True)
    return Answer(response.status, asks_for_login=response.status in (401, 403))
