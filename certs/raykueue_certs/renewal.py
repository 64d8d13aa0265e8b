"""What the certificate Secret should hold, given what it holds now.

`ca.crt` is the trust bundle: the signing CA, then any that it replaced within the last hour.
`ca.key` is the signing CA's key. `tls.crt` and `tls.key` are what every replica serves.
`monitor.crt` and `monitor.key` are what the monitor serves, if there is one.
"""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from raykueue_certs import issuing
from raykueue_certs.issuing import KeyPair

# Long enough for every replica to have moved to the new CA's leaf.
OVERLAP = timedelta(hours=1)


def renewed(
    data: Mapping[str, bytes],
    hosts: Collection[str],
    published: bytes,
    now: datetime,
    monitor_host: str = "",
) -> dict[str, bytes]:
    """Return `data` with what is due renewed. `published` is what API servers trust today."""
    trusted = issuing.certificates_in(data.get("ca.crt", b""))
    ca = KeyPair.read(data.get("ca.crt", b""), data.get("ca.key", b""))
    if not ca or issuing.is_due(ca.certificate, now):
        # Replicas may still serve a leaf whose CA is gone from a corrupt or deleted Secret.
        ca = issuing.new_ca(now)
        trusted = trusted + issuing.certificates_in(published)
    elif now > ca.certificate.not_valid_before_utc + issuing.BACKDATING + OVERLAP:
        trusted = []
    return {
        **data,
        "ca.crt": issuing.bundle_of(dict.fromkeys([ca.certificate, *trusted])),
        "ca.key": ca.key_pem,
        **_leaf(data, "tls", ca, hosts, now),
        **(_leaf(data, "monitor", ca, [monitor_host], now) if monitor_host else {}),
    }


def _leaf(
    data: Mapping[str, bytes], stem: str, ca: KeyPair, hosts: Collection[str], now: datetime
) -> dict[str, bytes]:
    leaf = KeyPair.read(data.get(f"{stem}.crt", b""), data.get(f"{stem}.key", b""))
    if (
        not leaf
        or issuing.is_due(leaf.certificate, now)
        or not issuing.vouches_for(ca.certificate, leaf.certificate, hosts)
    ):
        leaf = issuing.new_leaf(ca, hosts, now)
    return {f"{stem}.crt": leaf.certificate_pem, f"{stem}.key": leaf.key_pem}
