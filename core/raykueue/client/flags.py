"""kubectl's connection flags."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class ConnectionFlags:
    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    namespace: str | None = None
    server: str | None = None
    token: str | None = None
    certificate_authority: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool = False
    disable_compression: bool = False
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
    # For a whole request, in seconds. 0 waits for ever.
    request_timeout: float | None = None

    @classmethod
    def taken_from(cls, values: dict[str, Any]) -> Self:
        """Remove the connection flags from all that click has parsed, and return them."""
        return cls(**{field.name: values.pop(field.name) for field in fields(cls)})

    @property
    def kubeconfig_files(self) -> list[Path]:
        if self.kubeconfig:
            return [Path(self.kubeconfig)]
        listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
        return listed or [Path.home() / ".kube" / "config"]
