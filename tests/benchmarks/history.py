"""A year of 500,000 jobs in the history, read through the API server, and a flood of such reads."""

import ssl
import statistics
import subprocess
import threading
import time
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import urllib3
from msgspec.structs import replace
from sqlalchemy import insert

from raykueue.history.quota import Quota
from raykueue.history.records import WorkRecord
from raykueue.history.runs import Held, Run
from raykueue.k8s.history_api import ROOT
from raykueue_monitor.store import jobs, news, spans, tables, writing
from raykueue_monitor.store.database import Database
from tests.benchmarks.fixtures import report, seeded
from tests.benchmarks.webhook import cpu_seconds, load
from tests.support import builders as b
from tests.support.sandbox import crds
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.postgres import Postgres
from tests.support.sandbox.processes import SCRIPTS, wait_for

JOBS, TEAMS, YEAR = 500_000, [f"team-{number}" for number in range(20)], timedelta(days=365)


def rows_of_a_job(chance, created):
    """Each run starts idle, as its pods do, and one job in ten is preempted once."""
    uid, workload = (str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(2))
    team, user, name = chance.choice(TEAMS), f"user-{chance.randrange(200)}", f"job-{uid[:8]}"
    held, at = {"a100": Held(chance.choice((1, 1, 2, 4, 8)), 4000)}, created
    for is_last in (False, True) if chance.random() < 0.1 else (True,):
        start = at + timedelta(seconds=chance.randrange(600))
        running = start + timedelta(seconds=chance.randrange(10, 120))
        end = running + timedelta(seconds=round(chance.expovariate(1 / 7200)))
        run = Run(uid, team, team, user, start, end, held, (start - at).seconds, not is_last)
        starting = {"is_idle": False, "starting_seconds": (running - start).seconds}
        yield (
            tables.spans,
            spans.row_of(workload, run._replace(kind="RayJob", name=name, **starting)),
        )
        at = end
    record = WorkRecord(uid, "RayJob", team, name, created, "Finished", user, "main", team)
    yield tables.jobs, jobs.row_of(replace(record, finished_at=at, deleted_at=at))


def fill(address):
    chance, database = seeded(), Database(address)
    began = datetime.now(UTC).replace(microsecond=0) - YEAR - timedelta(days=2)
    quotas = [Quota("ClusterQueue", team, "company", {"a100": 16}) for team in TEAMS]
    with database.writing() as connection:
        for told in (news.Listed(began, True, set(), set()), news.QuotasSeen(began, quotas)):
            writing.write(connection, told)
        for first in range(0, JOBS, 10_000):
            rows = defaultdict(list)
            for number in range(first, first + 10_000):
                for table, row in rows_of_a_job(chance, began + YEAR * number / JOBS):
                    rows[table].append(row)
            for table, some in rows.items():
                connection.execute(insert(table), some)
        if not database.file:
            # PostgreSQL would have done so by itself within the year.
            connection.exec_driver_sql("ANALYZE")
    database.close()


def measure():
    _measure(lambda plane: str(plane.folder / "history.db"))


def measure_in_postgres():
    def address(plane):
        server = Postgres(plane.folder)
        server.start()
        plane.on_exit(server.stop)
        return server.new_database()

    _measure(address)


def _measure(address_in):
    with ControlPlane() as plane:
        crds.install_kueue(plane)
        fill(address := address_in(plane))
        if file := Database(address).file:
            report("the file, without steps and traces", file.stat().st_size / 2**20, "MiB")
        installation = Installation(plane, "--set=monitor.enabled=true").apply()
        webhook, monitor = installation.start_with_history(history=address)
        month = f"--since={datetime.now(UTC) - timedelta(days=180):%Y-%m}"

        def timed(*arguments):
            started = time.perf_counter()
            command = SCRIPTS / "kubectl-raykueue", *arguments
            subprocess.run(command, env=plane.env(), capture_output=True, check=True)
            return time.perf_counter() - started

        for words in (
            ["usage", "-A", month],
            ["usage", "-A", month, "--by=queue,user"],
            ["usage", "-n", "team-3", month],
            ["history", "-A"],
            ["history", "-n", "team-3", month, "--limit=100"],
            ["history", "-A", "--state=Failed"],
        ):
            report(" ".join(words), statistics.median(timed(*words) for _ in range(5)), "s")
        report("usage -A --by=job, of that month", timed("usage", "-A", month, "--by=job"), "s")
        report("usage -A, of the year", timed("usage", "-A"), "s")
        report("the monitor's peak", monitor.process.memory_mib("VmHWM"), "MiB")
        _measure_flood(plane, webhook)


def _measure_flood(plane, webhook):
    plane.apply(b.namespace("team"), b.local_queue("main", "team", default="true"))
    work = b.ray(namespace="team")

    def reviews():
        """Return the p99 of their latency, in milliseconds."""
        return statistics.median(load(webhook, "/mutate", work, 1008)[1] for _ in range(5))

    def keep_reading():
        headers = {"Authorization": f"Bearer {plane.tokens['admin']}"}
        path = f"https://127.0.0.1:{plane.port}{ROOT}/workrecords?limit=100"
        while not done.is_set():
            pools.request("GET", path, headers=headers)

    wait_for(
        lambda: (
            "patch"
            in webhook.request("POST", "/mutate", json=b.admission_review(work)).json()["response"]
        )
    )
    report("reviews on 16 connections: p99", calm := reviews(), "ms")
    pools, done = urllib3.PoolManager(cert_reqs=ssl.CERT_NONE, maxsize=64), threading.Event()
    readers = [threading.Thread(target=keep_reading) for _ in range(60)]
    for reader in readers:
        reader.start()
    # This sleep is the length that is measured.
    before = cpu_seconds(webhook)
    time.sleep(10)
    report(
        "60 readers that never pause: the webhook's CPU", (cpu_seconds(webhook) - before) * 10, "%"
    )
    report("reviews beside them: p99", reviews(), "ms", calm)
    done.set()
    for reader in readers:
        reader.join()
