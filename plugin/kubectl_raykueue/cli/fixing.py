"""The migration that `check --fix` writes out, and that `check --diff` shows."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from kubectl_raykueue.formats.documents import BrokenFile, Document, decoded, parse_documents
from kubectl_raykueue.manifests.label_ties import tied_down
from kubectl_raykueue.manifests.migration import Migration, Splice, migrate, spliced
from kubectl_raykueue.printing.diff import diff_lines
from kubectl_raykueue.printing.terminal import notify, print_diff
from kubectl_raykueue.sources.files import ManifestFile
from raykueue.k8s.objects import describe
from raykueue.ray.label_uses import LEGACY_KEY, uses_of
from raykueue.text import counted

Files = list[ManifestFile | BrokenFile]

_UNSAFE = f"its {LEGACY_KEY} cannot be edited safely, as when an anchor shares it"


def preview(files: Files) -> int:
    # Like `git diff --exit-code`, it fails while there is something left to fix.
    broken = [file for file in files if isinstance(file, BrokenFile)]
    notify(map(str, broken), "error: ")
    plans, is_left = _plan(files, in_place=False)
    for file, migration in plans:
        text, codec = decoded(file.data)
        has_mark = len(codec.encode(text, "surrogateescape")[0]) < len(file.data)
        mark = "\ufeff" if has_mark else ""
        moved = [
            Splice(start + len(mark), end + len(mark), new) for start, end, new in migration.splices
        ]
        print_diff(diff_lines(file.name, mark + text, moved))
    return int(bool(is_left or plans or broken))


def fix(files: Files) -> tuple[Files, bool]:
    """Return the files as they are afterwards, and whether anything had to be left."""
    plans, is_left = _plan(files, in_place=True)
    fixed = {}
    # Selectors go first. Pods have both labels until theirs go, so a failure leaves no gap.
    for file, migration in sorted(plans, key=lambda plan: _drops_labels(plan[1])):
        text, codec = decoded(file.data)
        after = spliced(text, migration.splices)
        mark = file.data[: len(file.data) - len(codec.encode(text, "surrogateescape")[0])]
        data = mark + codec.encode(after, "surrogateescape")[0]
        try:
            _replace_atomically(Path(file.name).resolve(), data)
        except OSError as error:
            notify(
                [f"{file.name} cannot be replaced, so it and the rest are left: {error.strerror}"]
            )
            is_left = True
            break
        uses = counted(sum(migration.done.values()), "use")
        notify([f"{file.name}: migrated {uses} of {LEGACY_KEY}"], "")
        fixed[file.name] = ManifestFile(file.name, data, parse_documents(file.name, after))
    now = [fixed.get(file.name, file) if isinstance(file, ManifestFile) else file for file in files]
    return now, is_left


def _plan(files: Files, *, in_place: bool) -> tuple[list[tuple[ManifestFile, Migration]], bool]:
    sound = [file for file in files if isinstance(file, ManifestFile)]
    broken = [file for file in files if isinstance(file, BrokenFile)]
    unread = f"the unreadable {broken[0].file}" if broken else ""
    unwritable = {file.name for file in sound if in_place and not _is_writable(file.name)}
    documents = [document for file in sound for document in file.documents]
    users = [document for document in documents if uses_of(document.obj)]
    left: dict[Document, str] = {
        document: "its file cannot be replaced" for document in users if document.file in unwritable
    }
    while True:
        left = tied_down(documents, left, unread)
        plans = [(file, migrate(file, left)) for file in sound]
        done = {document for _, migration in plans for document in migration.done}
        unsafe = [document for document in users if document not in done and document not in left]
        if not unsafe:
            break
        left |= dict.fromkeys(unsafe, _UNSAFE)
    notify(
        f"{document.file}:{document.first_line}: left {describe(document.obj)} as it is: "
        f"{left[document]}; change it by hand"
        for document in users
        if document in left
    )
    return [(file, migration) for file, migration in plans if migration.done], bool(left)


def _drops_labels(migration: Migration) -> bool:
    return any(use.role == "label" for document in migration.done for use in uses_of(document.obj))


def _is_writable(name: str) -> bool:
    path = Path(name).resolve()
    return path.is_file() and os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def _replace_atomically(path: Path, data: bytes) -> None:
    original = path.stat()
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
