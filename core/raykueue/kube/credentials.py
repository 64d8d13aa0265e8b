"""Turning a kubeconfig's user into TLS settings and request headers."""

import base64
import binascii
import json
import os
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import quote

import urllib3

from raykueue.errors import RaykueueError
from raykueue.kube.kubeconfig import Target
from raykueue.objects import Obj, list_at, map_at, text_at, time_at
from raykueue.pem import load_key_pair

# Projected tokens are replaced on disk, and client-go looks again this often.
_REREAD_SECONDS = 60


class Credentials:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._lock = threading.Lock()
        self._token = ""
        self._expires = 0.0
        try:
            self.tls = self._tls_context()
        except (ssl.SSLError, binascii.Error, ValueError) as error:
            raise RaykueueError(
                f"the kubeconfig has an unusable certificate or key: {error}"
            ) from None

    def headers(self) -> urllib3.HTTPHeaderDict:
        user, headers = self._target.user, urllib3.HTTPHeaderDict()
        with self._lock:
            if time.time() >= self._expires:
                self._token, self._expires = self._fetch_token()
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        elif user.get("username"):
            headers.update(
                urllib3.make_headers(basic_auth=f"{user['username']}:{user.get('password')}")
            )
        for key, header in (("as", "User"), ("as-uid", "Uid")):
            if text_at(user, key):
                headers[f"Impersonate-{header}"] = user[key]
        for group in list_at(user, "as-groups"):
            headers.add("Impersonate-Group", group)
        for key, values in map_at(user, "as-user-extra").items():
            for value in values:
                headers.add(f"Impersonate-Extra-{quote(key, safe='')}", value)
        return headers

    def _tls_context(self) -> ssl.SSLContext:
        cluster, user = self._target.cluster, self._target.user
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Go trusts whatever is in the bundle, self-signed or not.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if cluster.get("insecure-skip-tls-verify"):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority := _pem(cluster, "certificate-authority"):
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if certificate := _pem(user, "client-certificate"):
            load_key_pair(context, certificate, _pem(user, "client-key"))
        return context

    def _fetch_token(self) -> tuple[str, float]:
        user = self._target.user
        if path := text_at(user, "tokenFile"):
            return _read(path).decode().strip(), time.time() + _REREAD_SECONDS
        has_certificate = user.get("client-certificate") or user.get("client-certificate-data")
        if text_at(user, "token") or has_certificate:
            return text_at(user, "token"), float("inf")
        if user.get("exec"):
            status = _run_plugin(map_at(user, "exec"), self._target.cluster)
            if certificate := text_at(status, "clientCertificateData"):
                key = text_at(status, "clientKeyData")
                load_key_pair(self.tls, certificate.encode(), key.encode())
            expiry = time_at(status, "expirationTimestamp")
            return text_at(status, "token"), expiry.timestamp() if expiry else float("inf")
        if user.get("auth-provider"):
            return _provider_token(self._target), time.time() + _REREAD_SECONDS
        return "", float("inf")


def _pem(entry: Obj, key: str) -> bytes:
    if data := text_at(entry, f"{key}-data"):
        return base64.b64decode(data)
    return _read(entry[key]) if text_at(entry, key) else b""


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise RaykueueError(f"cannot read the credential {path}: {error.strerror}") from None


def _run_plugin(plugin: Obj, cluster: Obj) -> Obj:
    """The Python client logs a plugin's failure and carries on, which shows as a puzzling 403."""
    command, mode = text_at(plugin, "command"), text_at(plugin, "interactiveMode")
    interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not interactive:
        raise RaykueueError(f"the credential plugin {command} needs a terminal")
    spec: Obj = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        spec["cluster"] = {key: cluster[key] for key in shared if cluster.get(key)}
        authority = _pem(cluster, "certificate-authority")
        spec["cluster"]["certificate-authority-data"] = base64.b64encode(authority).decode()
        for extension in list_at(cluster, "extensions"):
            if text_at(extension, "name") == "client.authentication.k8s.io/exec":
                spec["cluster"]["config"] = map_at(extension, "extension")
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    env = {text_at(each, "name"): text_at(each, "value") for each in list_at(plugin, "env")}
    try:
        ran = subprocess.run(
            [command, *map(str, list_at(plugin, "args"))],
            env={**os.environ, **env, "KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
            stdin=sys.stdin if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=True,
        )
        status = map_at(json.loads(ran.stdout), "status")
    except OSError as error:
        hint = " ".join(text_at(plugin, "installHint").split())
        message = f"cannot run the credential plugin {command}: {error.strerror}. {hint}"
        raise RaykueueError(message.strip()) from None
    except subprocess.CalledProcessError as error:
        message = f"the credential plugin {command} failed with status {error.returncode}"
        raise RaykueueError(message) from None
    except ValueError:
        status = {}
    if not (status.get("token") or status.get("clientCertificateData")):
        raise RaykueueError(f"the credential plugin {command} printed no credential")
    return status


def _provider_token(target: Target) -> str:
    """`auth-provider: oidc`. The client library refreshes the token, and saves it for kubectl."""
    # Only these users pay for the import, which takes longer than a whole command.
    import kubernetes

    configuration = kubernetes.client.Configuration()
    try:
        kubernetes.config.load_kube_config(
            config_file=os.pathsep.join(str(path) for path in target.files if path.stat().st_size),
            context=target.context,
            client_configuration=configuration,
        )
    except Exception as error:  # It lets through whatever its HTTP and OAuth libraries raise.
        raise RaykueueError(f"the kubeconfig's auth-provider gave no token: {error}") from None
    if not (header := configuration.api_key.get("BearerToken")):
        raise RaykueueError("the kubeconfig's auth-provider gave no token; log in again")
    return str(header).removeprefix("Bearer ")
