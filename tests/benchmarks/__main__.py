"""`make bench`, or `make bench ONLY="webhook cohorts"`. docs/performance.md has the method."""

import os
import platform
import sys

from tests.benchmarks import (
    crowded,
    deep_queue,
    following,
    history,
    idle,
    manifests,
    plugin,
    scheduler,
    ui,
    webhook,
    year_of_logs,
)
from tests.support.sandbox.control_plane import exit_on_signals
from tests.support.sandbox.crds import TEST_DATA

BENCHMARKS = {
    "deep-queue": deep_queue.measure,
    "questions": crowded.measure_questions,
    "crowded": crowded.measure,
    "suggest": crowded.measure_suggest,
    "stuck": crowded.measure_stuck,
    "reclaim": crowded.measure_reclaim,
    "crowded-monitor": crowded.measure_monitor,
    "watch": following.measure_watch,
    "monitor": following.measure_monitor,
    "live-reads": webhook.measure_live_reads,
    "replay": scheduler.measure_replay,
    "webhook": webhook.measure,
    "status": plugin.measure_status,
    "idle": idle.measure,
    "help": plugin.measure_help,
    "cohorts": plugin.measure_cohorts,
    "capacity": plugin.measure_capacity,
    "manifests": manifests.measure,
    "check": scheduler.measure,
    "ui": ui.measure,
    "history": history.measure,
    "history-in-postgres": history.measure_in_postgres,
    "year-of-logs": year_of_logs.measure,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
exit_on_signals()
# An installed program does not compile itself at each start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
if not TEST_DATA:
    print("Without RAYKUEUE_TEST_DATA, the CRDs are schemaless and the RayCluster is a small one.")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}", flush=True)
    BENCHMARKS[name]()
