"""`raykueue-history`, which an admin runs in the monitor's pod."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from raykueue.client.monitor_log import lines_of, pieces_in, read_log
from raykueue.errors import RaykueueError
from raykueue.server_cli import parsed_by, run_server, setting
from raykueue.text import counted, printable
from raykueue_monitor.store.backups import back_up, stage_restore
from raykueue_monitor.store.database import Database
from raykueue_monitor.store.importing import import_log


@click.group()
@setting(
    "--history",
    required=True,
    callback=parsed_by(Database),
    help="The path of a SQLite file, or a PostgreSQL URL.",
)
@click.pass_context
def upkeep(context: click.Context, history: Database) -> None:
    """Look after the monitor's history. Each file is stdin or stdout unless it is named."""
    context.obj = history


@upkeep.command("import")
@click.argument("log_file", metavar="[LOG]", type=click.File("rb"), default="-")
@click.pass_obj
def import_command(database: Database, log_file: BinaryIO) -> None:
    """Add the runs and endings of a monitor's log that the history lacks."""
    with read_log(lines_of(pieces_in(log_file))) as log:
        for notice in log.notices():
            _say(f"notice: {notice}; so the log's time stays a gap")
        runs, known_runs, jobs = import_log(database, log)
    _say(f"Added {counted(runs, 'run')} and {counted(jobs, 'job')}.")
    if known_runs:
        _say(f"The history already had {counted(known_runs, 'run')} of that log.")


@upkeep.command()
@click.argument("target", metavar="[FILE]", type=click.File("wb"), default="-")
@click.pass_obj
def backup(database: Database, target: BinaryIO) -> None:
    """Write a copy of the SQLite file."""
    if target.isatty():
        raise click.UsageError("a terminal would garble it; send it to a file, and leave out -t")
    with _file_of(database) as path:
        back_up(path, target)


@upkeep.command()
@click.argument("source", metavar="[FILE]", type=click.File("rb"), default="-")
@click.pass_obj
def restore(database: Database, source: BinaryIO) -> None:
    """Have a backup replace the SQLite file when the monitor next starts."""
    with _file_of(database) as path:
        stage_restore(path, source)
    _say("The backup is whole. Restart the monitor, and it will replace the history.")


@contextmanager
def _file_of(database: Database) -> Iterator[Path]:
    if not database.file:
        raise RaykueueError("this history is in PostgreSQL; use pg_dump and pg_restore")
    try:
        yield database.file
    except (OSError, sqlite3.Error) as error:
        raise RaykueueError(f"{database.file}: {error}") from None


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def main() -> None:
    run_server(upkeep)
