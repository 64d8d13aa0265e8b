"""Handing a key pair to OpenSSL, which loads one only from a file."""

import ssl
import tempfile
from pathlib import Path


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pair.pem")
        path.write_bytes(certificate + b"\n" + key)
        # The password keeps OpenSSL from prompting for an encrypted key.
        context.load_cert_chain(path, password="")
