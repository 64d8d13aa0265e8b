"""The monitor's log is read however it was stored, and nothing in it is dropped unsaid."""

import csv
import io
import json
import random
import sys

import click
import pytest

from kubectl_raykueue.cli import usage_keys
from raykueue.client.monitor_log import read_log
from raykueue.views.usage_report import Key
from raykueue.watch.run_lines import line_of, run_in
from tests.support.cases import CASES

LOGS = CASES / "logs"
QUEUES = "--snapshot", LOGS / "queues.json"
RAN, ENDED = map(json.loads, (LOGS / "two-pods.log").read_text().splitlines()[:2])
LISTENING = {"time": "2026-11-01T00:00:00Z", "event": "listening"}
OTHER = RAN | {"uid": "2", "job": "second"}


@pytest.fixture
def written(tmp_path):
    def call(*lines, encoding="utf-8", end="\n"):
        texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        (path := tmp_path / "log").write_bytes(end.join(texts).encode(encoding))
        return path

    return call


@pytest.fixture
def used(plugin):
    return lambda log, *flags: plugin("usage", "-A", "--log", log, *QUEUES, "-o", "json", *flags)


def hours(answer):
    return {row["name"]: (row["gpuHours"], row["gpuHoursBound"]) for row in answer.items}


def test_a_period_that_is_asked_for_begins_with_the_log(used):
    answer = used(LOGS / "short.log", "--since", "2026-11")
    assert answer.data["covers"]["from"] == "2026-11-30T01:00:00Z"
    assert hours(answer) == {"b": (pytest.approx(92, abs=0.001), None)}


def test_the_time_before_the_first_line_is_a_gap_in_every_format(used):
    log, gap = LOGS / "short.log", "2026-11-01T00:00:00Z to 2026-11-30T01:00:00Z"
    answer = used(log)
    assert hours(answer) == {"a": (697, "atLeast"), "b": (96, "atLeast")}
    assert [" to ".join(it.values()) for it in answer.data["covers"]["gaps"]] == [gap]
    assert gap in used(log, "-o", "html").out
    sheet = used(log, "-o", "csv")
    assert gap in sheet.err
    assert {row["gapSeconds"] for row in csv.DictReader(sheet.out.splitlines())} == {"2509200"}


def test_a_cohort_that_was_full_borrowed_nothing(used):
    [row] = used(LOGS / "cohort-full.log", "--by", "cohort").items
    assert (round(row["ownQuotaUsed"], 4), row["borrowedGpuHours"]) == (1, 0)


WRAPPINGS = {
    "docker": lambda line: {"log": json.dumps(line) + "\n", "time": line["time"]},
    "cri": lambda line: f"{line['time']} stderr F {json.dumps(line)}",
    "loki": lambda line: {"labels": {"app": "monitor"}, "line": json.dumps(line)},
    "elastic": lambda line: {"_source": {"event": {"kind": "log"}, "message": json.dumps(line)}},
    "splunk": lambda line: {"time": line["time"], "event": json.dumps(line)},
    "google": lambda line: {"timestamp": line["time"], "jsonPayload": line | {"time": None}},
    "twice": lambda line: {"message": json.dumps({"log": json.dumps(line)})},
    "array": lambda line: [{"message": json.dumps(it)} for it in (LISTENING, line)],
    "coloured": lambda line: f"\x1b[32mpod\x1b[0m {json.dumps(line)}\x1b[0m",
}


@pytest.mark.parametrize("store", WRAPPINGS)
def test_a_log_stores_wrapping_is_taken_off(used, written, plugin, store):
    log = written(LISTENING, OTHER, *map(WRAPPINGS[store], (RAN, ENDED)))
    answer = used(log)
    assert (hours(answer), answer.err) == ({"a": (192, None)}, "")
    assert len(plugin("simulate", "--trace", log, *QUEUES, "-o", "json").items) == 1


def test_a_log_of_which_half_is_wrapped(used):
    assert used(LOGS / "half-wrapped.log").items[0]["gpuHours"] == 192


@pytest.mark.parametrize("seed", range(40))
def test_a_line_that_is_cut_anywhere_is_told_of_and_marks_the_figures(used, written, seed):
    chance, text = random.Random(seed), json.dumps(RAN)
    head, tail = text[: chance.randrange(2, len(text))], text[chance.randrange(1, len(text) - 20) :]
    wrapped = {"log": text[: chance.randrange(80, len(text))], "time": RAN["time"], "event": "log"}
    answer = used(written(LISTENING, OTHER, chance.choice([head, tail, wrapped])))
    assert hours(answer) == {"a": (96, "atLeast")}
    assert "left out 1 line, cut off or not JSON: 3" in answer.err


def test_other_programs_lines_change_nothing(used, written):
    others = "Defaulted container", {"msg": "hello", "uid": "7"}, "", "a {brace}"
    answer = used(written(LISTENING, *others, RAN))
    assert (hours(answer), answer.err) == ({"a": (96, None)}, "")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (RAN | {"held": {"f": {"gpus": "four"}}}, "gpus"),
        (RAN | {"held": {"f": {"gpus": -4}}}, "gpus"),
        (RAN | {"held": {"f": {"millicores": 1}}}, "gpus"),
        ({key: value for key, value in RAN.items() if key != "held"}, "held"),
        (RAN | {"to": "2020-01-01T00:00:00Z"}, "not two times in order"),
        (ENDED | {"duration": "long"}, "duration"),
        (ENDED | {"cpu": "lots"}, "lots"),
        (ENDED | {"uid": None}, '"uid"'),
    ],
)
def test_a_whole_line_that_is_wrong_is_an_error(used, written, line, words):
    answer = used(written(LISTENING, line))
    assert (answer.status, "log:2: " in answer.err, words in answer.err) == (1, True, True)


def test_a_log_that_was_indented_is_refused_with_the_remedy(used, written, plugin):
    log = written(json.dumps(ENDED, indent=2))
    assert "jq -c" in used(log).err
    assert "jq -c" in plugin("simulate", "--trace", log, *QUEUES).err


def test_a_run_is_read_as_it_was_written():
    run = run_in(RAN | {"kind": "Job"})
    assert (run.kind, run_in(line_of(run) | {"name": "job-1"})) == ("Job", run)


def test_two_monitors_log_one_job(used, plugin):
    assert used(LOGS / "two-pods.log").items[0]["gpuHours"] == 96
    replayed = plugin("simulate", "--trace", LOGS / "two-pods.log", *QUEUES, "-o", "json")
    assert len(replayed.items) == 1


def test_work_that_is_resumed_ends_twice_however_many_monitors_say_so():
    stopped = ENDED | {"outcome": "Deactivated", "admittedAt": None, "evictions": 1}
    later = {"time": "2026-11-02T00:00:09Z"}
    lines = stopped, stopped | later, RAN, ENDED, ENDED | later
    with read_log(map(json.dumps, lines)) as log:
        endings, [run] = list(log.endings()), log.runs()
    assert [ending.outcome for ending in endings] == ["Deactivated", "Finished"]
    assert {(it.kind, it.name, it.job) for it in (*endings, run)} == {
        ("RayJob", "job-1", RAN["job"])
    }


def test_an_ending_stands_for_a_run_only_where_none_was_logged(used, written):
    assert hours(used(written(LISTENING, ENDED, ENDED | {"uid": "old"}, RAN))) == {"a": (192, None)}


@pytest.mark.parametrize(("encoding", "end"), [("utf-16", "\r\n"), ("utf-8-sig", "\r")])
def test_a_pipe_is_read_in_pieces_of_any_size(used, written, monkeypatch, encoding, end):
    named = json.dumps(OTHER | {"user": "Zoë\u2028"}, ensure_ascii=False)
    data = written(LISTENING, RAN, named, encoding=encoding, end=end).read_bytes()
    monkeypatch.setattr("raykueue.client.monitor_log._MIB", 7)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert hours(used("-", "--by", "user")) == {"u": (96, None), "Zoë\u2028": (96, None)}


@pytest.fixture
def by(plugin, written):
    """Return a function that sums two jobs of one name and a third, by several keys."""
    third = RAN | {"uid": "3", "job": "third", "user": "v", "name": "=1", "kind": "Job"}
    log = written(LISTENING, RAN, ENDED, OTHER, third)

    def call(keys, *flags):
        return plugin("usage", "-A", "--log", log, "--by", keys, *QUEUES, *flags)

    return call


def test_the_flag_takes_every_key_once_and_no_other():
    assert list(usage_keys.KEYS) == list(Key)
    assert usage_keys.keys_in("Queue, user,queue") == ["queue", "user"]
    with pytest.raises(click.UsageError, match='did you mean "user"'):
        usage_keys.keys_in("queue,users")


def test_rows_by_job_add_up_to_the_rows_by_user(by):
    jobs = by("user,job", "-o", "json").items
    assert [[job[key] for key in ("user", "namespace", "kind", "job", "uid")] for job in jobs] == [
        ["u", "a", "RayJob", "job-1", RAN["job"]],
        ["u", "a", "(not known)", "job-1", "second"],
        ["v", "a", "Job", "=1", "third"],
    ]
    for user in by("user", "-o", "json").items:
        for key in ("jobs", "gpuHours", "cpuHours", "borrowedGpuHours"):
            assert sum(job[key] for job in jobs if job["user"] == user["name"]) == user[key]


def test_each_format_has_a_column_for_each_key(by):
    assert [line.split()[:3] for line in by("queue,user").out.splitlines()[:2]] == [
        ["QUEUE", "USER", "JOBS"],
        ["a", "u", "2"],
    ]
    assert by("namespace,job").out.split()[:5] == ["NAMESPACE", "KIND", "JOB", "UID", "JOBS"]
    rows = csv.DictReader(by("job", "-o", "csv").out.splitlines())
    assert [row["job"] for row in rows] == ["'=1", "job-1", "job-1"]
    assert by("job", "-o", "html").out.count("<figcaption>a/job-1 (") == 2
