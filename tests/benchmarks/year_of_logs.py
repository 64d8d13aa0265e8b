"""The time and the memory that `usage --log` takes for a year of 500,000 jobs."""

import json
import subprocess
import sys
import tempfile
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson

from raykueue.history.runs import Held, Run
from raykueue.watch.run_lines import line_of
from tests.benchmarks.fixtures import report, seeded
from tests.support import scenes as s

JOBS = 500_000
TEAMS = [f"team-{number}" for number in range(20)]
NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC)


def lines(chance):
    """Each job has a `ran` and an `ended` line, and one in ten was preempted before."""
    for number in range(JOBS):
        team, user = chance.choice(TEAMS), f"user-{chance.randrange(200)}@example.com"
        uid, job = (str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(2))
        submit = end = NEW_YEAR + timedelta(seconds=number * 365 * 86400 // JOBS)
        held, evictions = Held(chance.randint(1, 8), 3500), int(chance.random() < 0.1)
        about = {"level": "info", "name": f"job-{number}", "uid": uid, "kind": "RayJob"}
        for attempt in range(evictions + 1):
            wait, duration = chance.randrange(600), chance.randrange(60, 4 * 3600)
            start = end + timedelta(seconds=wait)
            end = start + timedelta(seconds=duration)
            run = Run(job, team, team, user, start, end, {"a100": held}, wait, attempt < evictions)
            yield {"time": end, "event": "ran"} | line_of(run) | about
        yield (
            {"time": end, "event": "ended"}
            | about
            | {
                "namespace": team,
                "queue": "main",
                "submit": submit,
                "duration": duration,
                "priority": 0,
                "workers": 1,
                "gpu": held.gpus,
                "cpu": "3500m",
                "memory": "6344Mi",
                "flavor": "",
                "outcome": "Finished",
                "clusterQueue": team,
                "admittedAt": start,
                "evictions": evictions,
            }
        )


def measure():
    with tempfile.TemporaryDirectory() as folder:
        log, queues = Path(folder, "monitor.log"), Path(folder, "queues.json")
        with log.open("wb") as file:
            file.writelines(orjson.dumps(line) + b"\n" for line in lines(seeded()))
        objects = [*s.basics(), *(obj for team in TEAMS for obj in s.team(team, 24))]
        queues.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        report("the log", log.stat().st_size / 2**20, "MiB")
        launcher = sys.executable, "-I", Path(__file__).with_name("measure.py")
        plugin = Path(sys.executable).with_name("kubectl-raykueue")
        command = *launcher, plugin, "usage", "-A", "--by=user", "--snapshot", queues, "--log=-"
        with subprocess.Popen(["cat", log], stdout=subprocess.PIPE) as pipe:
            seconds, kib = map(float, subprocess.check_output(command, stdin=pipe.stdout).split())
        report("usage --log - --by user, from a pipe", seconds, "s")
        report("its peak memory", kib / 1024, "MiB")
