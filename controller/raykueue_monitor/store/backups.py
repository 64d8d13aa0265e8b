"""Backups of the SQLite file. PostgreSQL has its own tools."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from raykueue.errors import RaykueueError
from raykueue.logs import log
from raykueue_monitor.store import sight
from raykueue_monitor.store.database import Database, Unavailable


def back_up(path: Path, target: BinaryIO) -> None:
    """Write one moment of the history, while the monitor goes on."""
    with (
        tempfile.NamedTemporaryFile(dir=path.parent, prefix="backup-") as copy,
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as source,
    ):
        source.execute("VACUUM INTO ?", [copy.name])
        shutil.copyfileobj(copy, target)


def stage_restore(path: Path, source: BinaryIO) -> None:
    """Check a backup, and leave it for the next monitor, which then settles it with the cluster."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix="restore-") as folder:
        copy = Path(folder, "history.db").absolute()
        with copy.open("wb") as file:
            shutil.copyfileobj(source, file)
        database = Database(str(copy))
        try:
            with database.reading() as connection:
                verdict = connection.exec_driver_sql("PRAGMA quick_check").scalar()
                has_begun = sight.beginning(connection)
        except Unavailable as error:
            raise RaykueueError(f"that is not a whole backup: {error}") from None
        finally:
            database.close()
        if verdict != "ok" or not has_begun:
            raise RaykueueError("that is not a whole backup of a history")
        copy.replace(_staged(path))


def finish_restore(path: Path) -> None:
    """Put a staged backup in place, and keep what it replaces beside it."""
    if not _staged(path).exists():
        return
    for suffix in ("", "-wal", "-shm"):
        if (old := Path(f"{path}{suffix}")).exists():
            old.replace(f"{path}.replaced{suffix}")
    _staged(path).replace(path)
    log("restored the history", replaced=f"{path}.replaced")


def _staged(path: Path) -> Path:
    return Path(f"{path}.restore")
