"""What sacct writes, and a replay under a time limit."""

import pytest

from tests.support import builders as b
from tests.support import scenes as s
from tests.support.cases import CASES

TRACES = CASES / "traces"
STEPS = "sacct-steps-with-columns.txt"
HEADER = "JobID|Account|Submit|Start|Elapsed|NNodes|AllocCPUS|ReqMem|AllocTRES"
TIMES = "lab|2026-03-02T09:00:00|2026-03-02T09:00:05"
MOST, DEFAULT = "raykueue.io/max-time-limit", "raykueue.io/default-time-limit"


@pytest.fixture
def replayed(plugin, tmp_path):
    def call(trace, *flags):
        path = TRACES / trace if trace.endswith(".txt") else tmp_path / "trace"
        if not trace.endswith(".txt"):
            path.write_text(trace)
        set_up = "--offline", "-f", TRACES / "sacct-queues.yaml"
        return plugin("simulate", *set_up, "--trace", path, "-o", "json", *flags)

    return call


@pytest.mark.parametrize(
    ("trace", "columns", "jobs", "hours"),
    [
        (STEPS, None, 1, 6),
        (STEPS, "cpu=AllocCPUS", 1, 6),
        (STEPS, "submit=Submit,duration=Elapsed,cpu=AllocCPUS", 1, 6),
        (STEPS, "name=JobName,submit=Submit,start=Start,end=End,cpu=AllocCPUS,memory=ReqMem", 1, 6),
        (STEPS, "submit=Start,end=End,cpu=AllocCPUS", 1, 6),
        ("sacct-empty-tres.txt", "cpu=NCPUS", 2, 14),
        (f"{HEADER}\n1|{TIMES}|01:00:00|2|8|2Gc|cpu=8\n2|{TIMES}|00:00:00|1|1|0n|", None, 1, 8),
        ("JobID,at,s,cores\na.1,0,3600,2\na.2,0,3600,2", "submit=at,duration=s,cpu=cores", 2, 4),
    ],
)
def test_a_job_of_slurms_counts_once_whichever_columns_are_named(
    replayed, trace, columns, jobs, hours
):
    [queue] = replayed(trace, *(("--columns", columns) if columns else ())).data["queues"]
    assert (queue["jobs"], queue["cpuHours"]["used"]) == (jobs, hours)


@pytest.mark.parametrize(
    ("trace", "status", "words"),
    [
        ("sacct-empty-tres.txt", 1, "AllocTRES is empty for every job"),
        ("sacct-no-header.txt", 1, "leave out --noheader"),
        ("JobID    Submit\n-------- ------\n1        2026-0+\n", 1, "--parsable2"),
        ("JobID|Submit|AllocTRES\n1|2026-03-02T09:00:00|cpu=1", 1, "lacks Elapsed;"),
        (STEPS, 0, "no job is taken to have GPUs"),
        (
            f"{HEADER}\n1|{TIMES}|01:00:00|1|1||cpu=1\n2|{TIMES}|01:00:00|1|1||",
            0,
            "left out 1 job whose AllocTRES is empty",
        ),
    ],
)
def test_the_message_names_what_sacct_left_out(replayed, trace, status, words):
    answer = replayed(trace)
    assert (answer.status, words in answer.err) == (status, True)


@pytest.fixture
def limited(plugin, saved, tmp_path):
    def call(limits, rows, *flags):
        queue = s.queue("a", 8, preemption={"withinClusterQueue": "LowerPriority"})
        queue = b.with_metadata(queue, annotations=limits)
        snapshot = saved(*s.basics(), *s.team("a", 8)[:2], queue, whole=True)
        lines = (f"{name},a,main,{rest}" for name, rest in rows.items())
        header = "name,namespace,queue,submit,duration,gpu,priority"
        (trace := tmp_path / "trace.csv").write_text("\n".join([header, *lines]))
        return plugin("simulate", "--trace", trace, "--snapshot", snapshot, *flags)

    return call


@pytest.mark.parametrize(
    ("limits", "hours", "state"),
    [
        ({}, 9, "Finished"),
        ({MOST: "8h"}, 8, "Deactivated"),
        ({MOST: "9h"}, 9, "Finished"),
        ({DEFAULT: "2h"}, 2, "Deactivated"),
        ({DEFAULT: "2h", MOST: "8h"}, 8, "Deactivated"),
    ],
)
def test_a_replay_applies_the_queues_time_limit(limited, limits, hours, state):
    answer = limited(limits, {"long": "0,9h,8,0", "next": "60,1h,4,0"}, "-o", "json")
    long, following = answer.items
    assert (long["after"], long["finishedAt"]) == (state, hours * 3600)
    assert following["startedAt"] == hours * 3600
    assert answer.data["policies"][0]["neverEnded"] == (state == "Deactivated")


def test_a_preempted_run_counts_against_the_limit(limited):
    rows = {"long": "0,6h,8,0", "urgent": "3h,1h,8,9"}
    long, _ = limited({MOST: "8h"}, rows, "-o", "json").items
    assert (long["after"], long["finishedAt"]) == ("Deactivated", (3 + 1 + 5) * 3600)
    assert "A time limit stopped 1 job: a/long." in limited({MOST: "8h"}, rows).out
