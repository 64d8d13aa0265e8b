"""A TLS context whose certificate can be replaced while it serves."""

import ssl
import tempfile
import threading
import time
from datetime import datetime
from pathlib import Path

from cryptography import x509

from raykueue.errors import RaykueueError
from raykueue.logs import log

_POLL_SECONDS = 1


class ServingCertificate:
    def __init__(self) -> None:
        self.context = self._current = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        # OpenSSL calls this on every handshake, with or without a server name.
        self.context.sni_callback = self._use_current
        self.expires: datetime | None = None
        self._pair = (b"", b"")

    def serve(self, certificate: bytes, key: bytes) -> None:
        """Serve the pair, or if it is not whole, raise and leave the old one serving."""
        if (certificate, key) == self._pair and self.expires:
            return
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            expires = x509.load_pem_x509_certificates(certificate)[0].not_valid_after_utc
            # OpenSSL loads a pair only from a file. The password keeps it from prompting.
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(certificate + b"\n" + key)
                context.load_cert_chain(file.name, password="")
        except (ssl.SSLError, ValueError):
            raise RaykueueError("tls.crt and tls.key are not a certificate and its key") from None
        self._current = context
        self._pair = (certificate, key)
        self.expires = expires
        log("serving certificate", expires=expires)

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._current


def follow_directory(folder: Path, serving: ServingCertificate) -> None:
    """Serve the folder's pair, and follow its contents however the files are replaced."""

    def load() -> None:
        try:
            serving.serve((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes())
        except OSError as error:
            raise RaykueueError(f"--cert-dir: {error.filename}: {error.strerror}") from None
        except RaykueueError as error:
            raise RaykueueError(f"--cert-dir: {folder}: {error}") from None

    def poll() -> None:
        last_problem = ""
        while True:
            time.sleep(_POLL_SECONDS)
            try:
                load()
                last_problem = ""
            except RaykueueError as error:
                if str(error) != last_problem:
                    log("kept the old certificate", "warning", error=error)
                last_problem = str(error)

    load()
    threading.Thread(target=poll, name="cert-dir", daemon=True).start()
