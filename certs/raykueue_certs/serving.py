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
        # Go takes whatever is in a bundle for a CA, however old its form.
        self.context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        # OpenSSL calls this on every handshake, with or without a server name.
        self.context.sni_callback = self._use_current
        self.expires: datetime | None = None
        # The CAs that vouch for it, and so for raykueue's other server too.
        self.authorities = b""
        self._pair = (b"", b"")
        self._client_authorities = ""
        self._lock = threading.Lock()

    def serve(self, certificate: bytes, key: bytes, authorities: bytes = b"") -> None:
        """Serve the pair, or if it is not whole, raise and leave the old one serving."""
        self.authorities = authorities
        with self._lock:
            if (certificate, key) == self._pair and self.expires:
                return
            try:
                expires = x509.load_pem_x509_certificates(certificate)[0].not_valid_after_utc
                self._current = _context(certificate, key, self._client_authorities)
            except (ssl.SSLError, ValueError):
                message = "tls.crt and tls.key are not a certificate and its key"
                raise RaykueueError(message) from None
            self._pair = (certificate, key)
            self.expires = expires
        log("serving certificate", expires=expires)

    def ask_clients_for(self, authorities: str) -> None:
        """Let clients show a certificate of these CAs. Those that show none are still served."""
        with self._lock:
            self._current = _context(*self._pair, authorities)
            self._client_authorities = authorities
            # A connection keeps the mode of the context that it began with.
            self.context.verify_mode = ssl.CERT_OPTIONAL if authorities else ssl.CERT_NONE

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._current


def _context(certificate: bytes, key: bytes, client_authorities: str) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # OpenSSL loads a pair only from a file. The password keeps it from prompting.
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(certificate + b"\n" + key)
        context.load_cert_chain(file.name, password="")
    if client_authorities:
        context.load_verify_locations(cadata=client_authorities)
        context.verify_mode = ssl.CERT_OPTIONAL
    return context


def follow_directory(folder: Path, serving: ServingCertificate) -> None:
    """Serve the folder's pair, and follow its contents however the files are replaced."""

    def load() -> None:
        try:
            pair = (folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes()
            authorities = folder / "ca.crt"
            serving.serve(*pair, authorities.read_bytes() if authorities.exists() else b"")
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
