"""Choosing the cluster, user and namespace as kubectl does (client-go's `clientcmd`).

The Python client merges several files the other way round, and so can address another cluster.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from raykueue.errors import RaykueueError
from raykueue.objects import Obj, list_at, map_at, text_at

_IN_POD = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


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


@dataclass(frozen=True)
class Target:
    """`cluster` and `user` have the fields of their kubeconfig entries, with absolute paths."""

    cluster: Obj
    user: Obj
    namespace: str
    context: str = ""
    files: tuple[Path, ...] = ()


def resolve(flags: ConnectionFlags) -> Target:
    files = _files(flags)
    name = flags.context or next(
        filter(None, (text_at(config, "current-context") for config in files.values())), ""
    )
    context = _entry(files, "context", name, required=True)
    cluster = _entry(files, "cluster", flags.cluster or text_at(context, "cluster"), required=True)
    user = _entry(files, "user", flags.user or text_at(context, "user"), required=bool(flags.user))
    namespace = text_at(context, "namespace")
    if not (cluster.get("server") or flags.server):
        if not (os.environ.get("KUBERNETES_SERVICE_HOST") and (_IN_POD / "token").exists()):
            where = ", ".join(map(str, _candidates(flags)))
            problem = "no current context is set in" if files else "there is no kubeconfig at"
            raise RaykueueError(f"{problem} {where}; set KUBECONFIG, --kubeconfig or --context")
        cluster, user, namespace = _pod_identity()
    return Target(
        _overridden_cluster(cluster, flags),
        _overridden_user(user, flags),
        flags.namespace or namespace or "default",
        name,
        tuple(files),
    )


def entry_names(flags: ConnectionFlags, section: str) -> list[str]:
    configs = _files(flags).values()
    return [text_at(entry, "name") for each in configs for entry in list_at(each, f"{section}s")]


def _files(flags: ConnectionFlags) -> dict[Path, Obj]:
    return {path: _read(path) for path in _candidates(flags) if flags.kubeconfig or path.exists()}


def _candidates(flags: ConnectionFlags) -> list[Path]:
    if flags.kubeconfig:
        return [Path(flags.kubeconfig)]
    listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    return listed or [Path.home() / ".kube" / "config"]


def _read(path: Path) -> Obj:
    try:
        config = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except OSError as error:
        raise RaykueueError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f" (line {mark.line + 1})" if mark else ""
        raise RaykueueError(f"the kubeconfig {path} is not valid YAML{line}") from None
    if not isinstance(config, dict | None):
        raise RaykueueError(f"{path} is not a kubeconfig")
    return config or {}


def _entry(files: dict[Path, Obj], section: str, name: str, required: bool) -> Obj:
    """The first file to define a name wins, and paths are relative to that file."""
    for path, config in files.items():
        for named in list_at(config, f"{section}s"):
            if name and text_at(named, "name") == name:
                return _anchored(map_at(named, section), path.absolute().parent)
    if name and required:
        raise RaykueueError(f'the kubeconfig has no {section} "{name}"')
    return {}


def _anchored(entry: Obj, folder: Path) -> Obj:
    entry = entry | {key: str(folder / entry[key]) for key in _FILE_FIELDS if text_at(entry, key)}
    if os.sep in (command := text_at(entry, "exec", "command")):
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry


def _pod_identity() -> tuple[Obj, Obj, str]:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(_IN_POD / "ca.crt"),
    }
    namespace = os.environ.get("POD_NAMESPACE") or (_IN_POD / "namespace").read_text().strip()
    return cluster, {"tokenFile": str(_IN_POD / "token")}, namespace


def _overridden_cluster(cluster: Obj, flags: ConnectionFlags) -> Obj:
    cluster = dict(cluster)
    if flags.certificate_authority or flags.insecure_skip_tls_verify:
        cluster["certificate-authority"] = flags.certificate_authority
        cluster["certificate-authority-data"] = None
        cluster["insecure-skip-tls-verify"] = flags.insecure_skip_tls_verify
    if flags.server or flags.tls_server_name:
        cluster["server"] = flags.server or cluster["server"]
        cluster["tls-server-name"] = flags.tls_server_name
    if flags.disable_compression:
        cluster["disable-compression"] = True
    return cluster


def _overridden_user(user: Obj, flags: ConnectionFlags) -> Obj:
    user = dict(user)
    if flags.token:
        user |= {"token": flags.token, "tokenFile": None}
    for key, path in (
        ("client-certificate", flags.client_certificate),
        ("client-key", flags.client_key),
    ):
        if path:
            user |= {key: path, f"{key}-data": None}
    impersonation = {
        "as": flags.as_user,
        "as-groups": list(flags.as_groups),
        "as-uid": flags.as_uid,
    }
    return user | {key: value for key, value in impersonation.items() if value}
