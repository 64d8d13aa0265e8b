"""`make archive` freezes the plugin for this machine's system and architecture."""

import platform
import tarfile
import tempfile
from pathlib import Path

import PyInstaller.__main__

from raykueue import __version__

ROOT = Path(__file__).parents[1]
NAME = "kubectl-raykueue"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# The plugin only imports these where they happen to be installed.
_LEFT_OUT = ("uvloop", "mypy", "pytest", "setuptools", "tkinter", "pygments")


def freeze(folder: Path) -> Path:
    """One folder starts at once, where one file would unpack itself at each start."""
    PyInstaller.__main__.run(
        [
            str(ROOT / "release/frozen.py"),
            f"--name={NAME}",
            "--onedir",
            "--log-level=WARN",
            *(f"--{place}path={folder / place}" for place in ("dist", "work", "spec")),
            *(f"--paths={ROOT / source}" for source in ("core", "plugin")),
            "--collect-all=kubectl_raykueue",
            "--collect-submodules=kubernetes.client",
            "--collect-data=pygal",
            "--copy-metadata=pygal",
            *(f"--exclude-module={module}" for module in _LEFT_OUT),
        ]
    )
    return folder / "dist" / NAME


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    machine = _ARCHITECTURES.get(platform.machine(), platform.machine())
    archive = ROOT / "dist" / f"{NAME}_{__version__}_{platform.system().lower()}_{machine}.tar.gz"
    archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        frozen = freeze(Path(folder))
        extras = (
            ROOT / "release/kubectl_complete-raykueue",
            ROOT / "README.md",
            *ROOT.glob("LICENSE*"),
        )
        # krew refuses an archive that has a link in it.
        with tarfile.open(archive, "w:gz", dereference=True) as tar:
            for path in (*sorted(frozen.iterdir()), *extras):
                tar.add(path, path.name, filter=_anonymous)


if __name__ == "__main__":
    main()
