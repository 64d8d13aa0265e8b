"""Each filter chooses the same rows in each output."""

import csv
import json
import re

import pytest
import yaml

from kubectl_raykueue.sources.snapshot import SnapshotSource
from raykueue.kueue.labels import SUBMITTER_ANNOTATION
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.ray_replies import recorded_at, report, running_cluster

OUTPUTS = [
    "",
    "wide",
    "name",
    "json",
    "yaml",
    "jsonpath={.items[*].name}",
    "custom-columns=N:.name",
]


def work(make, name, team, gpus, user, minute, tier, **options):
    job, workload = make(name, team, gpus, minute=minute, **options)
    job["metadata"]["annotations"] = {SUBMITTER_ANNOTATION: user}
    job["metadata"]["labels"]["tier"] = tier
    workload["spec"]["maximumExecutionTimeSeconds"] = 7200
    return job, workload


@pytest.fixture
def cluster(saved, monkeypatch):
    monkeypatch.setattr(SnapshotSource, "user", lambda _: "ann")
    other_kind = b.workload(b.job("w-etl", "a"), status=b.admitted("a", "2026-01-01T00:09:00Z"))
    return saved(
        *s.basics(),
        *s.team("a", 4),
        *s.team("b", 4),
        b.local_queue("side", "a", "a"),
        *work(s.running, "w-one", "a", 4, "ann", 1, "gold"),
        *work(s.running, "w-two", "b", 4, "bob", 2, "gold"),
        *work(s.waiting, "w-three", "a", 3, "ann", 3, "tin"),
        *work(s.waiting, "w-four", "a", 1, "bob", 4, "gold", queue="side"),
        *work(s.waiting, "w-five", "b", 2, "ann", 5, "tin"),
        b.with_metadata(other_kind, creationTimestamp="2026-01-01T00:09:00Z"),
        whole=True,
    )


def names_in(out, output):
    """Return the names of the work, without the prefix by which a table's are found."""
    if output in ("json", "yaml"):
        names = s.names(yaml.safe_load(out)["items"])
    elif output == "csv":
        names = [row["name"] for row in csv.DictReader(out.splitlines())]
    else:
        names = re.findall(r"(?<![\w-])w-\w+", out)
    return [name.removeprefix("w-") for name in names]


FILTERS = {
    "-A": "one two three four five",
    "-n a": "one three four",
    "-A --mine": "one three five",
    "-n b --mine": "five",
    "-A -l tier=gold": "one two four",
    "-A -q side": "four",
    "-A -q b": "two five",
    "-A --state Admitted": "one two",
    "-A --state Queued": "three four five",
    "-A --mine -l tier=tin -q a --state Queued": "three",
    "-A -l tier=none": "",
}


@pytest.mark.parametrize("output", [*OUTPUTS, "csv"])
@pytest.mark.parametrize(("flags", "chosen"), [*FILTERS.items(), ("-n a w-one w-four", "one four")])
def test_status(plugin, cluster, flags, chosen, output):
    ran = plugin("status", *flags.split(), "--snapshot", cluster, *(["-o", output] * bool(output)))
    # Work of other kinds is part of a whole trace.
    others = ["etl"] if output == "csv" and flags in ("-A", "-n a") else []
    assert (ran.status, sorted(names_in(ran.out, output))) == (0, sorted(chosen.split() + others))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize(("flags", "chosen"), FILTERS.items())
def test_queued(plugin, cluster, flags, chosen, output):
    ran = plugin("queued", *flags.split(), "--snapshot", cluster, *(["-o", output] * bool(output)))
    waiting = set(chosen.split()) - {"one", "two"}
    assert (ran.status, sorted(names_in(ran.out, output))) == (0, sorted(waiting))


@pytest.mark.parametrize(
    ("command", "output"),
    [("status", "csv"), *((c, o) for c in ("status", "queued") for o in OUTPUTS)],
)
def test_the_order(plugin, cluster, command, output):
    flags = "-A", "--state", "Queued", "--sort-by", "gpu", *(["-o", output] * bool(output))
    out = plugin(command, *flags, "--snapshot", cluster).out
    assert names_in(out, output) == ["four", "five", "three"]


@pytest.fixture
def varied(saved):
    """Return a snapshot in which each team has its own flavor, node and idle cluster."""
    objects = [b.kueue_config()]
    for name, resource in (("w-one", b.GPU), ("w-two", "amd.com/gpu")):
        cluster, workload = running_cluster(name, name)
        cluster["metadata"]["labels"]["of"] = name
        queue = b.with_metadata(b.local_queue(name, name, name), labels={"of": name})
        objects += [
            b.namespace(name),
            b.flavor(name, nodeLabels={"of": name}),
            b.node(name, {resource: 4}, {"of": name}),
            b.cluster_queue(name, groups=[b.resource_group(**{name: {resource: 4}})]),
            *(queue, cluster, workload, report(cluster, "fresh")),
        ]
    path = saved(*objects, whole=True)
    data = json.loads(path.read_text())
    data["raykueue"]["capturedAt"] = recorded_at("fresh").isoformat()
    path.write_text(json.dumps(data))
    return path


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (f"{name} {flags}", output)
        for name, filters, outputs in (
            ("queues", ["-n w-one", "-A -l of=w-one"], OUTPUTS),
            ("idle", ["-n w-one", "-A -l of=w-one"], [it for it in OUTPUTS if it != "wide"]),
            ("cohorts", ["w-one"], OUTPUTS),
            ("usage", ["-n w-one"], ["", "csv", "html", *OUTPUTS[3:]]),
            ("capacity", ["--flavor w-one", f"--resource {b.GPU}"], ["", "json", "yaml"]),
        )
        for flags in filters
        for output in outputs
    ],
)
def test_other_commands(plugin, varied, command, output):
    out = plugin(*command.split(), "--snapshot", varied, *(["-o", output] * bool(output))).out
    assert ("w-one" in out, "w-two" in out) == (True, False)


@pytest.mark.parametrize("output", ["", "wide", "json", "yaml"])
@pytest.mark.parametrize("flags", ["--flavor w-one", f"--resource {b.GPU}"])
def test_cohorts_shows_only_the_chosen_quota(plugin, varied, flags, output):
    out = plugin(
        "cohorts", *flags.split(), "--snapshot", varied, *(["-o", output] * bool(output))
    ).out
    assert (b.GPU in out, "amd.com/gpu" in out) == (True, False)


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} -A -o csv" for name in ("status", "usage")),
        *(
            f"{name} -A -o custom-columns=N:.name"
            for name in ("status", "queued", "queues", "idle", "cohorts", "capacity", "usage")
        ),
    ],
)
def test_no_headers_leaves_out_only_the_header(plugin, varied, command):
    full, bare = (
        plugin(*command.split(), "--snapshot", varied, *flags).out.splitlines()
        for flags in ([], ["--no-headers"])
    )
    assert (len(full) > 0, bare) == (True, full[1:])
