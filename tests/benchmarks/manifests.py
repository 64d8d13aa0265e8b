"""How the cost of `check` grows with its input."""

import contextlib
import statistics
import tempfile
from pathlib import Path

import yaml

from tests.benchmarks.fixtures import in_process, report, seconds_of
from tests.support import builders as b


def legacy(count):
    """The first shares its labels through an anchor, and so cannot be edited."""
    objects = [
        b.ray(name=f"w{n}", head=b.pod_template(labels={"rayNodeType": "head"}))
        for n in range(count)
    ]
    objects[0]["metadata"]["annotations"] = objects[0]["spec"]["headGroupSpec"]["template"][
        "metadata"
    ]["labels"]
    return objects


def queues(count):
    quota = [b.resource_group(standard={"cpu": 1})]
    return [b.cluster_queue(f"q{n}", f"cohort-{n // 2}", groups=quota) for n in range(count)]


def measure():
    def check(*arguments):
        # `--diff` fails while there is something to fix.
        with contextlib.suppress(RuntimeError):
            in_process("check", "--offline", *arguments)

    for name, make, flags in (
        ("--diff, documents", legacy, ["--diff"]),
        ("queues in implicit cohorts", queues, []),
    ):
        times = []
        for count in (200, 2000):
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "input.yaml")).write_text(yaml.safe_dump_all(make(count)))
                runs = [seconds_of(lambda: check(*flags, path)) for _ in range(5)]  # noqa: B023
            times.append(statistics.median(runs))
            report(f"{name}: {count:,}", times[-1], "s", times[0] if count > 200 else None)
