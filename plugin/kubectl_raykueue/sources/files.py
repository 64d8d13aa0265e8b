"""The manifests that `-f` names."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kubectl_raykueue.formats.documents import (
    STDIN,
    BrokenFile,
    Document,
    parse_documents,
    read_bytes,
    text_of,
)

LARGEST_MANIFEST = 32 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")


class ManifestFile(NamedTuple):
    name: str
    data: bytes
    documents: list[Document]


def read_files(
    names: Sequence[str], *, recursive: bool, notify: Callable[[str], None]
) -> list[ManifestFile | BrokenFile]:
    """Return each file, or what is wrong with it, so that one does not spoil the others."""
    files: list[ManifestFile | BrokenFile] = []
    paths = dict.fromkeys(
        file for given in names for file in _expanded(given, recursive=recursive, notify=notify)
    )
    if any(_is_of_a_chart(Path(name)) for name in paths):
        notify("a Helm chart is left out; check what `helm template` prints of it")
    for name in paths:
        if _is_of_a_tool(Path(name)):
            continue
        try:
            if name != STDIN and Path(name).is_dir():
                hint = "" if recursive else "; -R looks in subfolders"
                raise BrokenFile(name, None, f"the folder has no .yaml, .yml or .json file{hint}")
            data = read_bytes(name, LARGEST_MANIFEST)
            files.append(ManifestFile(name, data, parse_documents(name, text_of(name, data))))
        except BrokenFile as error:
            files.append(error)
    return files


def _is_of_a_tool(path: Path) -> bool:
    """Return whether Helm or kustomize reads it, and kubectl does not."""
    is_values = re.fullmatch(r"(.*[-.])?values([-.].*)?", path.stem) and not _has_a_kind(path)
    return path.stem.lower() == "kustomization" or bool(is_values) or _is_of_a_chart(path)


def _has_a_kind(path: Path) -> bool:
    with suppress(BrokenFile):
        text = text_of(str(path), read_bytes(str(path), LARGEST_MANIFEST))
        return any("apiVersion" in document.obj for document in parse_documents(str(path), text))
    return True


def _is_of_a_chart(path: Path) -> bool:
    folders = [folder.parent for folder in path.parents if folder.name in ("templates", "files")]
    is_template = any((folder / "Chart.yaml").is_file() for folder in folders)
    return is_template or (path.name == "Chart.yaml" and path.is_file())


def _expanded(name: str, *, recursive: bool, notify: Callable[[str], None]) -> Iterator[str]:
    folder = Path(name)
    if name == STDIN or not folder.is_dir():
        yield name
        return
    every = sorted(
        path for path in folder.rglob("*") if path.suffix in _SUFFIXES and not path.is_dir()
    )
    wanted = [path for path in every if recursive or path.parent == folder]
    if wanted and len(wanted) < len(every):
        notify(f"{name} has manifests in subfolders; -R includes them")
    yield from [str(path) for path in wanted] or [name]
