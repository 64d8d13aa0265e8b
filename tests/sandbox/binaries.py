"""etcd, kube-apiserver, kube-controller-manager, kubectl and helm, from conda-forge."""

import asyncio
import fcntl
import os
import sys
from functools import cache
from pathlib import Path

_SPECS = ["kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "etcd", "kubernetes-helm 4.*"]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raykueue"


def binary(name):
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and Path(assets, name).exists():
        return str(Path(assets, name).absolute())
    return str(_installed() / "bin" / name)


@cache
def _installed():
    prefix = _CACHE / "kubernetes-1.34"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            print(f"Installing Kubernetes from conda-forge into {prefix}", file=sys.stderr)
            asyncio.run(_install(prefix))
            (prefix / ".complete").touch()
    return prefix


async def _install(prefix):
    import rattler

    records = await rattler.solve(
        ["conda-forge"], _SPECS, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=_CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"):
        binary(name)
