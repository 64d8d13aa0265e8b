"""A PostgreSQL server on loopback, in a temporary folder."""

import itertools
import os
import signal
import subprocess

import psycopg

from tests.support.sandbox.binaries import postgresql
from tests.support.sandbox.processes import Process, free_port

# PostgreSQL refuses to run as root, so root runs it under another number.
_AS_A_USER = ["unshare", "--user", "--map-user=1000"] if os.geteuid() == 0 else []


class Postgres:
    def __init__(self, folder):
        self._folder, self._port, self._serial = folder, free_port(), itertools.count()
        flags = "--username=raykueue", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        command = [*_AS_A_USER, postgresql("initdb"), f"--pgdata={folder}/data", *flags]
        subprocess.run(command, check=True, capture_output=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        settings = "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off"
        flags = f"-D{self._folder}/data", f"--port={self._port}", *(f"--{it}" for it in settings)
        self._process = Process([*_AS_A_USER, postgresql("postgres"), *flags], self._folder / "log")
        self._process.wait_until(self._answers, "PostgreSQL")

    def stop(self):
        self._process.popen.send_signal(signal.SIGINT)
        self._process.popen.wait()

    def new_database(self):
        name = f"history{next(self._serial)}"
        with psycopg.connect(self._address("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._address(name)

    def _address(self, database):
        return f"postgresql://raykueue:hunter2@127.0.0.1:{self._port}/{database}"

    def _answers(self):
        try:
            psycopg.connect(self._address("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
