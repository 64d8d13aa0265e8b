"""The connection to SQLite or PostgreSQL. Writers take turns, also across programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, event, func, select
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from raykueue.errors import RaykueueError

_MIGRATIONS = Path(__file__).with_name("migrations")
# Any number that nothing else locks in the same database.
_WRITERS_LOCK = 0x7261796B
_SQLITE = {"timeout": 30}
_POSTGRESQL = {
    "connect_timeout": 5,
    # A server that goes silent must fail the write, so that the alert fires.
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}


class Unavailable(RaykueueError):
    """A database that is down or full, so that trying again later may work."""


class Database:
    def __init__(self, address: str) -> None:
        """Take the path of a SQLite file, or a PostgreSQL URL. Nothing is opened yet."""
        # A Secret that is made from a file ends in a newline.
        address = address.strip()
        self.file = Path(address) if address.startswith("/") else None
        url = sqlalchemy.URL.create("sqlite", database=address)
        self._engine = sqlalchemy.create_engine(
            url if self.file else _postgresql_url(address),
            connect_args=_SQLITE if self.file else _POSTGRESQL,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        if self.file:
            event.listen(self._engine, "connect", _set_up_sqlite)
        self._is_migrated = False

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Give a connection that sees one moment throughout."""
        self._migrate()
        with self._failures_named(), self._engine.connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Give a transaction, of which all is kept or nothing."""
        self._migrate()
        with self._locked() as connection:
            yield connection

    @contextmanager
    def _locked(self) -> Iterator[Connection]:
        with self._failures_named(), self._engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # A monitor whose node dies must not keep the lock from the next one.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1min'")
                connection.execute(select(func.pg_advisory_xact_lock(_WRITERS_LOCK)))
            yield connection

    def _migrate(self) -> None:
        if self._is_migrated:
            return
        config = Config()
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with self._locked() as config.attributes["connection"]:
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise Unavailable(f"a later release has written this history: {error}") from None
        self._is_migrated = True

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except (sqlalchemy.exc.DataError, sqlalchemy.exc.IntegrityError):
            # These are about one record, and would come again.
            raise
        except SQLAlchemyError as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise Unavailable(str(cause).partition("\n")[0]) from None


def _postgresql_url(address: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(address)
    except (ArgumentError, ValueError):
        url = None
    # The message leaves the address out, as it has a password.
    if not (url and url.get_backend_name() in ("postgres", "postgresql")):
        raise RaykueueError(
            "the history's address is neither the full path of a SQLite file, nor a URL such as "
            "postgresql://USER:PASSWORD@HOST/DATABASE"
        )
    return url.set(drivername="postgresql+psycopg")


def _set_up_sqlite(connection: Any, _: object) -> None:
    # The driver would begin no transaction for a read or a migration.
    connection.isolation_level = None
    # Readers then never hold up the writer.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA journal_size_limit = 16777216")
