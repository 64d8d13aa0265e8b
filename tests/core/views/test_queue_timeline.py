from datetime import timedelta

import pytest
from msgspec.structs import replace

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.history.records import QueueHistory
from raykueue.history.runs import Held, Run
from raykueue.state.work import joined_work
from raykueue.views.queue_plan import plan_for
from raykueue.views.queue_timeline import Measure, Phase, tracks_of
from tests.support import scenes as s
from tests.support.states import state_of

HOUR = timedelta(hours=1)


def limited(objects, hours):
    objects[1]["spec"]["maximumExecutionTimeSeconds"] = 3600 * hours
    return objects


def tracks_in(state, runs=None, change=lambda row: row):
    diagnoser = Diagnoser(state)
    rows = diagnoser.with_starts(list(map(diagnoser.diagnose, joined_work(state, None))))
    history = runs and QueueHistory(runs, False, [], [], [])
    plan = plan_for(state, "lab")
    tracks = tracks_of(state, "lab", list(map(change, rows)), history, plan, Measure(True))
    return {track.job.name: track for track in tracks}


def phases(track):
    return [stretch.phase for stretch in track.stretches]


def lab(*work, **spec):
    return state_of([*s.basics(), *s.team("lab", 4, **spec), *(obj for it in work for obj in it)])


def test_a_start_that_is_a_bound_is_drawn_as_one_when_its_holder_must_end():
    state = lab(limited(s.running("old", "lab", 4), 5), limited(s.waiting("new", "lab", 4), 1))
    old, new = tracks_in(state).values()
    assert (phases(old), phases(new)) == ([Phase.RUNNING, Phase.BOUND], [Phase.BOUND])
    assert old.stretches[-1].end == new.stretches[0].start == new.row.expected_start.at


def test_nothing_is_drawn_behind_work_that_has_no_end():
    old, new = tracks_in(lab(s.running("old", "lab", 4), s.waiting("new", "lab", 4))).values()
    assert (phases(old), phases(new)) == ([Phase.RUNNING, Phase.ENDLESS], [])
    assert new.waits[0][1] is None


def test_a_forecast_preemption_names_its_cause():
    holders = limited(s.running("top", "lab", 2, "high"), 5), s.running("low", "lab", 2, "low")
    tracks = tracks_in(lab(*holders, s.waiting("new", "lab", 4, "high"), preemption=s.LOWER))
    [cut] = tracks["low"].cuts
    assert (cut.by.name, cut.is_planned) == ("new", True)
    assert cut.at == tracks["top"].stretches[-1].end == tracks["new"].stretches[0].start


def test_no_bar_contradicts_the_start_that_the_list_gives():
    def an_hour_sooner(row):
        start = row.expected_start
        return row._replace(expected_start=start and start._replace(at=start.at - HOUR))

    state = lab(limited(s.running("old", "lab", 4), 5), s.waiting("new", "lab", 4))
    assert phases(tracks_in(state, change=an_hour_sooner)["new"]) == []


@pytest.mark.parametrize("lead", [-5, 0, 5])
def test_a_run_is_drawn_once_whether_the_history_or_the_state_is_newer(lead):
    state = lab(s.running("old", "lab", 4))
    state = replace(state, taken_at=state.taken_at + HOUR)
    began, end = state.workloads[0].admitted_at, state.taken_at + timedelta(seconds=lead)
    run = Run("uid", "lab", "lab", "", began, end, {"a100": Held(4)}, kind="RayCluster", name="old")
    present, *ahead = tracks_in(state, [run])["old"].stretches
    assert [stretch.phase for stretch in ahead] == [Phase.ENDLESS]
    assert present == (began, state.taken_at, 4, Phase.RUNNING)
