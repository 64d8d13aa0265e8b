"""Kubernetes, etcd, helm, PostgreSQL and Firefox from conda-forge, and Prometheus from Debian."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

_SPECS = [
    "kubernetes-server 1.34.*",
    "kubernetes-client 1.34.*",
    "etcd",
    "kubernetes-helm 4.*",
]
# conda-forge's Firefox does not ask for the libraries that it links to.
_BROWSER_SPECS = ["firefox", "geckodriver", "gtk3", "alsa-lib", "dbus", "xorg-libxtst"]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "raykueue"


def binary(name):
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and Path(assets, name).exists():
        return str(Path(assets, name).absolute())
    return str(installed("kubernetes-1.34", *_SPECS) / "bin" / name)


def postgresql(name):
    return str(installed("postgresql", "postgresql") / "bin" / name)


def firefox():
    """Return the folder that has Firefox and geckodriver, with their libraries and fonts."""
    return installed("firefox", *_BROWSER_SPECS)


@cache
def prometheus(name="prometheus"):
    """conda-forge's has no promtool. None where it is not on PATH, and apt cannot fetch it."""
    folder = _CACHE / "prometheus"
    path = folder / "usr/bin" / name
    if not (shutil.which(name) or path.exists()) and shutil.which("apt-get"):
        folder.mkdir(parents=True, exist_ok=True)
        # Unpacked and not installed, which needs no root and starts no service.
        fetch = "apt-get download -qq prometheus && dpkg -x prometheus*.deb . && rm prometheus*.deb"
        subprocess.run(fetch, shell=True, cwd=folder, capture_output=True)
    return shutil.which(name) or (str(path) if path.exists() else None)


@cache
def installed(name, *specs):
    """Return the folder in which those packages are."""
    prefix = _CACHE / name
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = prefix / ".complete"
        if not (done.exists() and done.read_text() == str(list(specs))):
            print(f"Installing {name} from conda-forge into {prefix}", file=sys.stderr)
            asyncio.run(_install(prefix, specs))
            done.write_text(str(list(specs)))
    return prefix


async def _install(prefix, specs):
    import rattler

    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=_CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"):
        binary(name)
    postgresql("postgres")
    firefox()
    if not prometheus():
        print("Without prometheus and promtool on PATH, their tests are skipped.", file=sys.stderr)
