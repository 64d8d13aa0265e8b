"""Who the API server says that a user is, believed only when it shows its own certificate."""

import json
import ssl
from urllib.parse import unquote

from starlette.datastructures import Headers

from raykueue.client.api import Api
from raykueue.client.informer import Informer
from raykueue.k8s.history_api import User
from raykueue.k8s.objects import map_at
from raykueue.k8s.resources import CONFIG_MAPS
from raykueue.logs import log
from raykueue_certs.serving import ServingCertificate

# The API server publishes here how an aggregated API is to know it.
_NAMESPACE, _NAME = "kube-system", "extension-apiserver-authentication"


class FrontProxy:
    def __init__(self, api: Api, certificate: ServingCertificate, watch_seconds: int) -> None:
        self._certificate = certificate
        self._settings: dict[str, str] = {}
        self.informer = Informer(
            api,
            CONFIG_MAPS,
            lambda obj: map_at(obj, "data"),
            namespace=_NAMESPACE,
            query={"fieldSelector": f"metadata.name={_NAME}"},
            on_change=self._reload,
            watch_seconds=watch_seconds,
        )

    def user_of(self, peer: str | None, headers: Headers) -> User | None:
        """Return None unless the peer is the API server, and names a user."""
        allowed = self._listed("allowed-names")
        # With no names, Kubernetes takes any certificate of that CA.
        if peer is None or (allowed and peer not in allowed):
            return None
        names, groups, uids = (
            [_text(value) for name in self._listed(key) for value in headers.getlist(name) if value]
            for key in ("username-headers", "group-headers", "uid-headers")
        )
        extra: dict[str, list[str]] = {}
        for prefix in map(str.lower, self._listed("extra-headers-prefix")):
            for name, value in headers.items():
                if name.startswith(prefix):
                    extra.setdefault(unquote(name.removeprefix(prefix)), []).append(_text(value))
        return User(names[0], groups, next(iter(uids), ""), extra) if names else None

    def _listed(self, key: str) -> list[str]:
        return list(json.loads(self._settings.get(f"requestheader-{key}") or "[]") or ())

    def _reload(self, namespace: str, name: str) -> None:
        self._settings = self.informer.get(namespace, name) or {}
        try:
            self._certificate.ask_clients_for(
                self._settings.get("requestheader-client-ca-file", "")
            )
        except ssl.SSLError as error:
            log("cannot read the API server's front-proxy CA", "error", error=error)


def _text(value: str) -> str:
    """Return a header as Go sent it, in UTF-8. Starlette reads headers as Latin-1."""
    return value.encode("latin-1").decode(errors="replace")
