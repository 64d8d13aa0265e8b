"""Each replica's keeper, which renews the Secret, publishes its CA and serves its leaf.

There is no leader. Each write is guarded by a resourceVersion, and the loser reads again.
"""

import base64
import threading
import time
from datetime import UTC, datetime

from raykueue.client.api import Api
from raykueue.client.informer import Informer
from raykueue.errors import ApiError, RaykueueError, Unreachable
from raykueue.k8s import installation
from raykueue.k8s.history_api import API_SERVICE
from raykueue.k8s.installation import CONFIGURATIONS
from raykueue.k8s.objects import Obj, label, map_at, text_at
from raykueue.k8s.resources import API_SERVICES, SECRETS
from raykueue.logs import log
from raykueue_certs.renewal import renewed
from raykueue_certs.serving import ServingCertificate
from raykueue_certs.trust import FIELD_MANAGER, Trust, publish_for_history

OWNER_LABEL = "raykueue.io/certificates"
OWNED = "managed"

# API servers learn of a new bundle through a watch of their own, and nothing tells us when.
_SETTLE_SECONDS = 2.0
_RECHECK_SECONDS = 600.0
_RETRY_SECONDS = 2.0


class Keeper:
    def __init__(
        self, api: Api, namespace: str, serving: ServingCertificate, monitor_host: str = ""
    ) -> None:
        self._monitor_host = monitor_host
        self._api = api
        self._namespace = namespace
        self._serving = serving
        self._changed = threading.Event()
        self._published = b""
        self._settles_at = 0.0

    def start(self) -> None:
        """Return once a trusted certificate is being served, and go on in the background."""
        while not self._serving.expires:
            try:
                wait = self._step()
            except Unreachable as error:
                log("waiting for the API server", "warning", error=error)
                wait = _RETRY_SECONDS
            if not self._serving.expires:
                time.sleep(wait)
        watched = {**CONFIGURATIONS, installation.CERTIFICATE_SECRET: SECRETS}
        if self._monitor_host:
            watched[API_SERVICE] = API_SERVICES
        for name, resource in watched.items():
            Informer(
                self._api,
                resource,
                lambda obj: text_at(obj, "metadata", "resourceVersion"),
                namespace=self._namespace,
                query={"fieldSelector": f"metadata.name={name}"},
                on_change=lambda *_: self._changed.set(),
            ).start()
        threading.Thread(target=self._run, name="certificates", daemon=True).start()

    def _run(self) -> None:
        while True:
            self._changed.clear()
            try:
                wait = self._step()
            except Exception as error:  # A keeper that died would let the certificate expire.
                log("cannot keep the certificate", "error", error=error)
                wait = 5 * _RETRY_SECONDS
            self._changed.wait(wait)

    def _step(self) -> float:
        """Return the seconds to wait before the next step."""
        try:
            # In this order: a bundle that is newer than our Secret then makes `publish` conflict.
            trust = Trust(self._api)
            data = self._renew(self._own_secret(), trust)
            repaired = trust.publish(data["ca.crt"])
            if self._monitor_host:
                publish_for_history(self._api, data["ca.crt"])
        except ApiError as error:
            if error.status == 409:
                return 0.05
            raise
        if repaired:
            log("published the CA bundle")
        if repaired or data["ca.crt"] != self._published:
            self._published = data["ca.crt"]
            self._settles_at = time.monotonic() + _SETTLE_SECONDS
        if (unsettled := self._settles_at - time.monotonic()) > 0:
            return unsettled
        self._serving.serve(data["tls.crt"], data["tls.key"], data["ca.crt"])
        return _RECHECK_SECONDS

    def _own_secret(self) -> Obj:
        name = installation.CERTIFICATE_SECRET
        metadata = {"name": name, "namespace": self._namespace, "labels": {OWNER_LABEL: OWNED}}
        # RBAC can limit creation to one name only when it is done by apply.
        secret = self._api.get(SECRETS, self._namespace, name) or self._api.apply(
            SECRETS, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}, FIELD_MANAGER
        )
        if label(secret, OWNER_LABEL) != OWNED:
            raise RaykueueError(
                f"Secret {self._namespace}/{name} is not raykueue's, as it lacks the label "
                f"{OWNER_LABEL}={OWNED}; delete it, or mount it and use --cert-dir"
            )
        return secret

    def _renew(self, secret: Obj, trust: Trust) -> dict[str, bytes]:
        stored = {
            key: base64.b64decode(value or "") for key, value in map_at(secret, "data").items()
        }
        hosts = {f"{installation.SERVICE}.{self._namespace}.svc", *trust.hosts}
        data = renewed(stored, hosts, trust.bundle, datetime.now(UTC), self._monitor_host)
        if data != stored:
            encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
            path = self._api.path(SECRETS, self._namespace, installation.CERTIFICATE_SECRET)
            self._api.client.send(
                "PUT", path, secret | {"data": encoded}, {"fieldManager": FIELD_MANAGER}
            )
            log("renewed the Secret", keys=[key for key in data if data[key] != stored.get(key)])
        return data
