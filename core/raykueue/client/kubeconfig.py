"""The kubeconfig as the `kubernetes` package reads it, corrected where kubectl differs."""

import base64
import copy
import math
import os
import sys
import threading
import time
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config, load_incluster_config
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from raykueue.client.flags import ConnectionFlags
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj, map_at, text_at, time_at

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_POD_TOKEN = Path(incluster_config.SERVICE_TOKEN_FILENAME)
# Tokens are replaced on disk, and client-go looks again this often.
_REREAD_SECONDS = 60


class Kubeconfig:
    """The cluster, user and namespace that the files and the flags choose between them."""

    def __init__(self, flags: ConnectionFlags) -> None:
        self._files = _merged(flags)
        # The library lets the last file name the context, and so can address another cluster.
        named = (text_at(config, "current-context") for config in self._files.config_files.values())
        context = self._entry("context", flags.context or next(filter(None, named), ""))
        cluster = self._entry("cluster", flags.cluster or text_at(context, "cluster"))
        user = self._entry(
            "user", flags.user or text_at(context, "user"), required=bool(flags.user)
        )
        self.cluster, self.user = _with_flags(cluster, user, flags)
        in_pod = bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and _POD_TOKEN.exists()
        if not (self.cluster.get("server") or in_pod):
            where = ", ".join(map(str, flags.kubeconfig_files))
            lack = (
                "no current context is set in" if self._files.paths else "there is no kubeconfig at"
            )
            raise RaykueueError(f"{lack} {where}; set KUBECONFIG, --kubeconfig or --context")
        chosen = flags.namespace or text_at(context, "namespace")
        self.namespace = chosen or (_pod_namespace() if in_pod else "") or "default"

    def log_in(self) -> tuple[Configuration, float]:
        """Return a configuration with fresh credentials, and the time at which they run out."""
        configuration = Configuration()
        cluster = self.cluster
        try:
            if not cluster.get("server"):
                load_incluster_config(configuration)
                if self.user.get("token"):
                    configuration.refresh_api_key_hook = None
                cluster = cluster | {"server": configuration.host}
                cluster.setdefault("certificate-authority", configuration.ssl_ca_cert)
            # kubectl sends no credential in the clear.
            user, expires = self._credentials() if "https:" in cluster["server"] else ({}, math.inf)
            chosen = {"context": {"cluster": "it", "user": "it"}, "cluster": cluster, "user": user}
            config = {f"{key}s": [{"name": "it", key: entry}] for key, entry in chosen.items()}
            loader = KubeConfigLoader(config, "it", config_persister=self._files.save_changes)
            loader.load_and_set(configuration)
        except RaykueueError:
            raise
        except Exception as error:  # It lets through what its HTTP and OAuth libraries raise.
            raise RaykueueError(f"cannot use the kubeconfig's credentials: {error}") from None
        return configuration, expires

    def _credentials(self) -> tuple[Obj, float]:
        user = dict(self.user)
        plugin = user.pop("exec", None)
        if path := user.pop("tokenFile", None):
            # The library prefers `token`, keeps the file's newline, and reads it only once.
            with suppress(OSError) if "token" in user else nullcontext():
                user["token"] = Path(path).read_text().strip()
        if plugin and not user.keys() & {"token", "client-certificate", "client-certificate-data"}:
            return _run_plugin(plugin, self.cluster)
        is_renewed = path or "auth-provider" in user
        return user, time.time() + _REREAD_SECONDS if is_renewed else math.inf

    def _entry(self, section: str, name: str, *, required: bool = True) -> Obj:
        """Return the entry with absolute paths. They are relative to the file that holds it."""
        merged = self._files.config
        node = name and merged and merged[f"{section}s"].get_with_name(name, safe=True)
        if not node:
            if name and required:
                raise RaykueueError(f'the kubeconfig has no {section} "{name}"')
            return {}
        entry = map_at(node.value, section)
        folder = Path(node.path).absolute().parent
        entry = entry | {
            key: str(folder / entry[key]) for key in _FILE_FIELDS if text_at(entry, key)
        }
        if os.sep in (command := text_at(entry, "exec", "command")):
            entry["exec"] = entry["exec"] | {"command": str(folder / command)}
        return entry


def context_for(flags: ConnectionFlags, name: str) -> str | None:
    """Return the context of that name, or else the only one whose cluster has it."""
    config = _merged(flags).config
    entries = [entry.value for entry in config.value.get("contexts") or ()] if config else []
    contexts = {text_at(entry, "name"): text_at(entry, "context", "cluster") for entry in entries}
    of_cluster = [context for context, cluster in contexts.items() if cluster == name]
    if name in contexts:
        return name
    return of_cluster[0] if len(of_cluster) == 1 else None


def _merged(flags: ConnectionFlags) -> KubeConfigMerger:
    merger = KubeConfigMerger("")
    for path in flags.kubeconfig_files:
        try:
            # To the library an empty file is an error, and to kubectl it is not.
            with suppress(ConfigException):
                merger.load_config(str(path))
                merger.paths.append(str(path))
        except OSError as error:
            if flags.kubeconfig or path.exists():
                raise RaykueueError(
                    f"cannot read the kubeconfig {path}: {error.strerror}"
                ) from None
        except (yaml.YAMLError, ValueError):
            # The parser's message would quote the line, which may hold a token.
            raise RaykueueError(f"the kubeconfig {path} is not valid YAML") from None
        except (LookupError, TypeError, AttributeError):
            raise RaykueueError(f"{path} is not a kubeconfig") from None
    merger.config_saved = copy.deepcopy(merger.config_files)
    return merger


def _with_flags(cluster: Obj, user: Obj, flags: ConnectionFlags) -> tuple[Obj, Obj]:
    cluster = dict(cluster)
    user = dict(user)
    if flags.certificate_authority or flags.insecure_skip_tls_verify:
        cluster["certificate-authority"] = flags.certificate_authority
        cluster["certificate-authority-data"] = None
        cluster["insecure-skip-tls-verify"] = flags.insecure_skip_tls_verify
    if flags.server or flags.tls_server_name:
        cluster["tls-server-name"] = flags.tls_server_name
    server = flags.server or text_at(cluster, "server")
    cluster["server"] = server and (server if "://" in server else f"https://{server}")
    cluster["disable-compression"] = flags.disable_compression or cluster.get("disable-compression")
    for key, value, replaced in (
        ("token", flags.token, "tokenFile"),
        ("client-certificate", flags.client_certificate, "client-certificate-data"),
        ("client-key", flags.client_key, "client-key-data"),
        ("as", flags.as_user, ""),
        ("as-groups", list(flags.as_groups), ""),
        ("as-uid", flags.as_uid, ""),
    ):
        if value:
            user |= {key: value, replaced: None}
    # The library takes a key that is present for one that is set.
    return {k: v for k, v in cluster.items() if v}, {k: v for k, v in user.items() if v}


def _pod_namespace() -> str:
    with suppress(OSError):
        return os.getenv("POD_NAMESPACE") or _POD_TOKEN.with_name("namespace").read_text().strip()
    return ""


def _run_plugin(plugin: Obj, cluster: Obj) -> tuple[Obj, float]:
    # The library's loader logs a plugin's failure and carries on, which shows as a 403.
    name = f"the credential plugin {text_at(plugin, 'command')}"
    # The library hides a plugin's prompt unless stdout is a terminal, though it goes to stderr.
    is_first = threading.current_thread() is threading.main_thread()
    try:
        with redirect_stdout(sys.stderr) if is_first else nullcontext():
            nodes = ConfigNode("exec", plugin), None, ConfigNode("cluster", dict(cluster))
            status = ExecProvider(*nodes).run()
    except OSError as error:
        hint = " ".join(text_at(plugin, "installHint").split())
        raise RaykueueError(f"cannot run {name}: {error.strerror}. {hint}".strip()) from None
    except ConfigException as error:
        raise RaykueueError(f"{name} failed: {error}") from None
    except AttributeError:
        # On a terminal the plugin prints its own error, and the library trips over not having it.
        raise RaykueueError(f"{name} failed; any reason that it gave is above") from None
    except TypeError:
        # The library takes any JSON that it prints for a map.
        raise RaykueueError(f"{name} printed no credential") from None
    user = {"token": text_at(status, "token")}
    for key, field in (("certificate", "clientCertificateData"), ("key", "clientKeyData")):
        user[f"client-{key}-data"] = base64.b64encode(text_at(status, field).encode()).decode()
    if not any(user.values()):
        raise RaykueueError(f"{name} printed no credential")
    expiry = time_at(status, "expirationTimestamp")
    return user, expiry.timestamp() if expiry else math.inf
