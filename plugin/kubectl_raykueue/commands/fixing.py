"""`check --fix` and `--diff`: writing a migration out, or showing it."""

import difflib
import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from kubectl_raykueue.manifests.migration import Migration, migrate
from kubectl_raykueue.printing.terminal import notify, print_diff
from kubectl_raykueue.sources.documents import parse_documents
from kubectl_raykueue.sources.files import ManifestFile
from raykueue.objects import describe
from raykueue.ray.label_uses import uses_of
from raykueue.rules.legacy_labels import LEGACY_KEY
from raykueue.text import counted, printable


def needs_fixing(file: ManifestFile) -> bool:
    return any(uses_of(each.obj, LEGACY_KEY) for each in file.documents)


def fix(file: ManifestFile, preview: bool) -> ManifestFile:
    """The file as it is afterwards."""
    if not needs_fixing(file):
        return file
    migration = migrate(file)
    notify(
        f"{file.name}:{each.first_line}: left {describe(each.obj)} as it is: its "
        f"{LEGACY_KEY} cannot "
        "be edited safely, as when an anchor shares it; mend it by hand"
        for each in migration.left
    )
    if not migration.edits:
        return file
    if preview:
        print_diff(_diff(file.name, migration))
        return file
    data = migration.after.encode(migration.encoding)
    try:
        _replace_atomically(Path(file.name).resolve(), data)
    except OSError as error:
        notify([f"{file.name}: left as it is, because it cannot be replaced: {error.strerror}"])
        return file
    notify([f"{file.name}: migrated {counted(migration.edits, 'use')} of {LEGACY_KEY}"], "")
    return ManifestFile(file.name, data, parse_documents(file.name, data))


def _diff(name: str, migration: Migration) -> list[str]:
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in migration[:2])
    name = printable(name)
    return [
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(before, after, name, name)
    ]


def _replace_atomically(path: Path, data: bytes) -> None:
    original = path.stat()
    if not (stat.S_ISREG(original.st_mode) and os.access(path, os.W_OK)):
        raise PermissionError(0, "it is not a writable file")
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".raykueue-")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        with suppress(PermissionError):
            os.chown(temporary, original.st_uid, original.st_gid)
        temporary.chmod(stat.S_IMODE(original.st_mode))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
