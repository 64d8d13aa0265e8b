"""The monitor's ledger, given each version of a Workload."""

import copy
import json
from datetime import datetime

import pytest

from raykueue_monitor import ledger
from raykueue_monitor.history.holdings import Holdings
from raykueue_monitor.metrics import Metrics
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.lives import Life, at
from tests.support.states import state_of


@pytest.fixture
def follow(monkeypatch, capsys):
    """Return a function that gives the logged lines by their event, and the lost seconds."""

    def call(life, *steps, config=()):
        class Clock(datetime):
            minute = 0

            @classmethod
            def now(cls, tz=None):
                return datetime.fromisoformat(at(cls.minute))

        monkeypatch.setattr(ledger, "datetime", Clock)
        metrics = Metrics(lambda: True)
        book, state = (
            ledger.Ledger(metrics, Holdings(lambda news: None)),
            state_of([*s.team("a", 8), *config]),
        )
        for Clock.minute, step in steps:
            step()
            book.enter(
                state, ledger.Version(("a", "job"), copy.deepcopy(life.workload), Clock.now())
            )
        lines = map(json.loads, capsys.readouterr().err.splitlines())
        samples = (it for family in metrics.collect() for it in family.samples)
        lost = sum(it.value for it in samples if "lost_resource" in it.name)
        return {line["event"]: line for line in lines}, lost

    return call


def test_a_scale_down_is_logged_with_its_time_and_lost_at_each_size(follow):
    life = Life()
    lines, lost = follow(
        life,
        (0, lambda: life.admit(0)),
        (10, lambda: life.scale_down(1)),
        (30, lambda: life.evict(30)),
        (30, lambda: life.release(30)),
    )
    ran = lines["ran"]
    assert (ran["held"]["a100"]["gpus"], "leastHeld" in ran, lost) == (6, False, (60 + 20) * 60)
    assert ran["changes"] == [{"at": at(10), "held": {"a100": {"gpus": 1, "millicores": 0}}}]


def test_a_scale_down_that_was_not_seen_leaves_the_start_open(follow):
    life = Life().admit(0).scale_down(0)
    lines, _ = follow(life, (20, lambda: None), (30, lambda: life.finish(30)))
    assert (lines["ran"]["leastHeld"], lines["ran"]["changes"]) == (
        {},
        [{"at": at(20), "held": {}}],
    )
    assert lines["ended"]["gpu"] == 6


def test_time_spent_deactivated_is_no_wait(follow):
    life = Life()
    lines, _ = follow(
        life,
        (0, lambda: life.admit(0)),
        (10, lambda: life.evict(10, "Deactivated")),
        (10, lambda: life.release(10)),
        (50, lambda: life.requeue_as_reactivated(50)),
        (52, lambda: life.admit(52)),
        (55, lambda: life.finish(55)),
    )
    assert (lines["ran"]["from"], lines["ran"]["waited"]) == (at(52), 120)


def test_devices_under_an_admins_name_are_logged_as_gpus(follow):
    life = Life().admit(0)
    given = {"flavors": {"big": "a100"}, "resourceUsage": {"big": 6}}
    life.status["admission"]["podSetAssignments"][1] |= given
    mappings = [{"name": "big", "deviceClassNames": ["gpu.nvidia.com"]}]
    config = [b.kueue_config(resources={"deviceClassMappings": mappings})]
    lines, _ = follow(life, (0, lambda: None), (30, lambda: life.finish(30)), config=config)
    assert (lines["ran"]["held"]["a100"]["gpus"], lines["ended"]["gpu"]) == (6, 6)
