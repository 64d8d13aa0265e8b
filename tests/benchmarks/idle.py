"""How long it takes to ask 200 heads, also when a tenth of them never answer."""

import subprocess

from tests.benchmarks.fixtures import release, report, seconds_of
from tests.support import scenes as s
from tests.support.sandbox.heads import plane_with_heads


def measure():
    with plane_with_heads() as heads:
        plane = heads.plane
        plane.apply(*(each for each in s.basics() if each["kind"] == "ResourceFlavor"))
        plane.apply(*s.team("lab", 400))
        every = [heads.start(f"nb-{number:03}", "lab", "after-a-job") for number in range(200)]

        def idle(unanswered=0):
            listed = plane.plugin_json("idle", "-A")
            assert (len(listed["items"]), len(listed["unanswered"])) == (
                200 - unanswered,
                unanswered,
            )

        def efficiency():
            listed = plane.plugin_json("efficiency", "-A", "--samples=1")
            assert {item["gpus"]["utilization"] for item in listed["items"]} == {0}

        earlier = [*release(plane.folder), "idle", "-A", "-o", "json"]

        def as_released():
            subprocess.run(earlier, env=plane.env(), capture_output=True, check=True)

        as_released()
        for _ in range(3):
            report("idle -A: 200 heads, as released", before := seconds_of(as_released), "s")
            report("idle -A: 200 heads", seconds_of(idle), "s", before)
            report("efficiency -A --samples 1: 200 heads", seconds_of(efficiency), "s")
        # They are asked in order of name, so this is the worst place for the silent ones.
        for head in every[180:]:
            head.answer = heads.keep_silent
        for _ in range(3):
            report("idle -A: 200 heads, 20 of them silent", seconds_of(lambda: idle(20)), "s")
