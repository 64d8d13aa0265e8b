"""This module reads the manifests that `-f` names."""

from collections.abc import Callable, Iterator, Sequence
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
    """One broken file does not keep the others from being read."""
    files: list[ManifestFile | BrokenFile] = []
    found = [
        file for given in names for file in _expanded(given, recursive=recursive, notify=notify)
    ]
    for name in dict.fromkeys(found):
        try:
            if name != STDIN and Path(name).is_dir():
                hint = "" if recursive else "; -R looks in subfolders"
                raise BrokenFile(name, None, f"the folder has no .yaml, .yml or .json file{hint}")
            data = read_bytes(name, LARGEST_MANIFEST)
            files.append(ManifestFile(name, data, parse_documents(name, text_of(name, data))))
        except BrokenFile as error:
            files.append(error)
    return files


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
