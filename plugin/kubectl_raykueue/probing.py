"""Knocking on a dashboard's door, with no credentials of any kind."""

import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import urllib3

from raykueue.errors import RaykueueError
from raykueue.kube.transport import failure_reason, pool_manager

_MOST_REDIRECTS = 4
_LOGIN_PATH = re.compile(r"/(oauth2?|auth|authorize|login|sign_?in|sso|dex)(/|$)")


class Answer(NamedTuple):
    status: int
    asks_for_login: bool


def tls_context(verify: bool, ca_file: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise RaykueueError(f"--ca-file {ca_file}: {failure_reason(error)}") from None
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    return context


def probe(url: str, tls: ssl.SSLContext, seconds: float | None) -> Answer:
    # On a thread, because a socket's timeout starts again with every byte that trickles in.
    asking = ThreadPoolExecutor(1).submit(_follow, url, tls, seconds)
    try:
        return asking.result(seconds)
    except (TimeoutError, urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        reason = failure_reason(error)
        if not reason or "timed out" in reason:
            reason = f"timed out, with no answer in {seconds:g} s"
        elif "certificate is not trusted" in reason:
            reason += "; name its CA with --ca-file, or debug with --no-verify-tls"
        raise RaykueueError(f"{url}: {reason}") from None


def _follow(url: str, tls: ssl.SSLContext, seconds: float | None) -> Answer:
    """Redirects are followed only on the same host. One that leaves it is a login."""
    for _ in range(_MOST_REDIRECTS):
        options = {"ssl_context": tls, "cert_reqs": tls.verify_mode}
        pools = pool_manager(urllib3.util.parse_url(url), options)
        response = pools.request("GET", url, retries=False, timeout=seconds, preload_content=False)
        response.close()
        if not (location := response.get_redirect_location()):
            break
        here, there = urlsplit(url), urlsplit(url := urljoin(url, location))
        if there.hostname != here.hostname or _LOGIN_PATH.search(there.path):
            return Answer(response.status, asks_for_login=True)
    return Answer(response.status, asks_for_login=response.status in (401, 403))
