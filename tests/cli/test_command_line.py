import random

import pytest
import yaml

from kubectl_raykueue.cli.definitions import cli
from tests.support import builders as b
from tests.support.damage import damaged
from tests.support.sandbox.store import RECORDINGS, recording

EXAMPLE = ["--snapshot", str(RECORDINGS / "example-0.19" / "cluster.json")]
STUCK = ["--snapshot", str(RECORDINGS / "stuck-0.19" / "cluster.json")]


def names(ran):
    return [line.rpartition("/")[2] for line in ran.out.splitlines()]


@pytest.mark.parametrize(
    "words",
    ["rayjob/twin", "rayjobs.ray.io/twin", "RayJob twin", "rayjobs.v1.ray.io/twin", "rayjobs"],
)
def test_kinds_are_accepted_as_by_kubectl(plugin, words):
    assert (
        plugin("status", *words.split(), "-n", "legal", "-o", "name", *STUCK).out
        == "rayjob.ray.io/twin\n"
    )


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("why twin -n legal", 1, "raycluster/twin or rayjob/twin"),
        ("why twim -n legal", 1, 'did you mean "twin"'),
        ("why rayservice/twin -n legal", 1, 'did you mean "raycluster/twin"'),
        ("why rayjb/twin", 1, 'did you mean "rayjob"'),
        ("why", 2, "name one object"),
        ("status --state Sleepy", 2, "Sleepy"),
        ("status --sort-by gpuu", 2, 'did you mean "gpu"'),
        ("status -l a=b=c", 2, "--selector"),
        ("status --request-timeout soon", 2, "not a duration"),
        ("status --watch", 2, "--snapshot"),
        ("check -f x --mode queue=warn", 2, "no rule"),
        ("check --fix -f -", 2, "--diff"),
    ],
)
def test_mistakes_are_explained(plugin, words, status, said):
    ran = plugin(*words.split(), *STUCK)
    assert (ran.status, ran.out) == (status, "")
    assert said in ran.err


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-n search -o=name status", ["reindex", "reranker"]),
        (
            "status -A=true -oname --state queued --sort-by gpu",
            ["ctr-model", "label-sweep", "reindex"],
        ),
        (
            "status -n vision -o name --sort-by {.metadata.creationTimestamp}",
            ["train-detector", "label-sweep"],
        ),
        ("status -n search -o name --sort-by .requests.cpu", ["reranker", "reindex"]),
        ("status -A -o name --queue vision --state Admitted,Finished", ["train-detector"]),
        (f"status -A -o name -l {b.QUEUE}=ad-queue", ["ctr-model"]),
        ("queued -A -o name", ["reindex", "label-sweep", "ctr-model"]),
    ],
)
def test_filters_and_order(plugin, words, expected):
    assert names(plugin(*words.split(), *EXAMPLE)) == expected


def test_the_table(plugin):
    header, _, row = (
        line.split() for line in plugin("status", "-n", "vision", *EXAMPLE).out.splitlines()
    )
    assert header == [
        "KIND",
        "NAME",
        "STATE",
        "RAY",
        "QUEUE",
        "WORKERS",
        "CPU",
        "MEMORY",
        "GPU",
        "AGE",
        "CAUSE",
    ]
    assert row[:9] == [
        "RayJob",
        "train-detector",
        "Admitted",
        "-",
        "vision-queue",
        "0/7",
        "57.5",
        "226.2Gi",
        "14",
    ]
    wide = plugin("status", "-n", "vision", "-o", "wide", "--no-headers", *EXAMPLE).out
    assert "a100" in wide
    assert "KIND" not in wide


def test_yaml_and_json_say_the_same_from_either_snapshot_format(plugin, tmp_path):
    (path := tmp_path / "s.yaml").write_text(
        yaml.safe_dump_all(recording("example-0.19")), "utf-16"
    )
    as_yaml = plugin("status", "-A", "-o", "yaml", "--snapshot", path).out
    assert yaml.safe_load(as_yaml) == plugin("status", "-A", "-o", "json", *EXAMPLE).data


@pytest.mark.parametrize(
    "content", ["", '{"items": [', "just words", '{"kind": "List", "items": [3]}', "a: b", None]
)
def test_a_broken_snapshot_gives_one_line(plugin, tmp_path, content):
    path = tmp_path / "snapshot"
    if content is not None:
        path.write_text(content)
    ran = plugin("status", "--snapshot", path)
    assert (ran.status, len(ran.err.splitlines())) == (1, 1)
    assert str(path) in ran.err


@pytest.mark.parametrize(
    "command",
    [
        "status -A -o wide",
        "queued -A",
        "why work",
        "queues",
        "cohorts",
        "doctor",
        "check",
        "why work -o json",
        "why work -o yaml",
    ],
)
def test_control_characters_never_reach_the_terminal(plugin, saved, command):
    hostile = "a\x1b[2J\x9b\x7f\r\u202e\nforged"
    obj = b.ray(queue=hostile, groups=[b.group(hostile)])
    said = {"conditions": [b.condition("QuotaReserved", "False", message=hostile)]}
    snapshot = saved(
        obj,
        b.workload(obj, queue=hostile, status=said),
        b.local_queue(hostile),
        b.cohort(hostile, hostile),
    )
    files = ["-f", saved(obj)] if command == "check" else []
    ran = plugin(*command.split(), *files, "--snapshot", snapshot)
    assert "forged" in ran.out
    for line in (ran.out + ran.err).split("\n"):
        assert line.isprintable()
        assert not line.startswith("forged")


@pytest.mark.parametrize("seed", range(4))
def test_damaged_objects_give_an_answer_or_an_error_and_never_a_traceback(plugin, saved, seed):
    chance, objects = random.Random(seed), recording("example-0.19")
    answered = 0
    for _ in range(12):
        path = saved(
            *(
                damaged(obj, chance, ("metadata", "name")) if chance.random() < 0.15 else obj
                for obj in objects
            )
        )
        for command in (
            "status -A -o wide",
            "queued -A",
            "why reindex -n search",
            "queues -A",
            "cohorts",
            "doctor",
            "dashboard notebook -n language",
        ):
            answered += plugin(*command.split(), "--snapshot", path).status == 0
        assert plugin("check", "--offline", "-f", path).status in (0, 1)
    assert answered > 20


@pytest.mark.parametrize(
    "name", [name for name, command in cli.commands.items() if not command.hidden]
)
def test_every_command_has_help_with_examples(plugin, name):
    assert f"Examples:\n    kubectl raykueue {name}" in plugin(name, "--help").out


@pytest.mark.parametrize(
    ("words", "same"), [([], ["--help"]), (["help"], ["--help"]), (["help", "why"], ["why", "-h"])]
)
def test_help_is_also_a_command(plugin, words, same):
    assert plugin(*words) == (0, plugin(*same).out, "")
