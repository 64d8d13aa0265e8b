"""How long `idle` takes when a tenth of the heads never answer."""

from tests.benchmarks.fixtures import report, seconds_of
from tests.support import scenes as s
from tests.support.sandbox.heads import plane_with_heads


def measure():
    with plane_with_heads() as heads:
        plane = heads.plane
        plane.apply(*(each for each in s.basics() if each["kind"] == "ResourceFlavor"))
        plane.apply(*s.team("lab", 400))
        for number in range(200):
            head = heads.start(f"nb-{number:03}", "lab", "after-a-job")
            # They are asked in order of name, so this is the worst place for the silent ones.
            if number >= 180:
                head.answer = heads.keep_silent

        def idle():
            listed = plane.plugin_json("idle", "-A")
            assert (len(listed["items"]), len(listed["unanswered"])) == (180, 20)

        for _ in range(3):
            report("idle -A: 200 heads, 20 of them silent", seconds_of(idle), "s")
