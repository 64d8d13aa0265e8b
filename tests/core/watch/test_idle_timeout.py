"""When an idle spell begins, goes on and ends, from recorded replies and a clock of the test's."""

import json
from datetime import timedelta

import pytest

from raykueue.errors import RayUnanswered
from raykueue.ray.runtime.report import read_report
from raykueue.text import timestamp
from raykueue.watch.idle_timeout import ReclaimRules, idle_spell
from tests.support import ray_replies
from tests.support.ray_replies import ACTIVITIES, SUMMARY
from tests.support.sampled import MINUTE, START, Sampled

HOUR = timedelta(hours=1)
KEEP = "raykueue.io/keep-until"


class Watched(Sampled):
    """Its queue has an idle timeout of an hour, which its owner may put off by two."""

    spell = None

    def __init__(self, scene="fresh"):
        super().__init__(scene)
        [queue] = (obj for obj in self.set_up if obj["kind"] == "ClusterQueue")
        queue["metadata"]["annotations"] = {"raykueue.io/idle-timeout": "1h"}

    def spell_after(self, *loads, times=1, **fields):
        for _ in range(times):
            row = self.look(*loads, **fields)
            self.spell = idle_spell(self.state, row, ReclaimRules(3 * MINUTE, 2 * HOUR), self.spell)
        return self.spell


def activities(**components):
    return {ACTIVITIES: json.dumps({"driver": {"is_active": "INACTIVE"}} | components).encode()}


@pytest.mark.parametrize("skew", [0, -5, 5])
def test_idleness_is_timed_by_our_clock_alone(skew):
    cluster = Watched()
    cluster.skew = skew * HOUR
    # Figures from a wrong clock are believed once they are seen to change.
    first = START + MINUTE * (2 if skew else 1)
    spell = cluster.spell_after(times=5)
    assert (spell.since, spell.due_at) == (first, first + HOUR)


def test_a_head_that_is_behind_has_not_been_idle_for_hours():
    cluster = Watched()
    cluster.skew = -5 * HOUR
    clock = (START + MINUTE + cluster.skew).timestamp()
    driver = {"is_active": "INACTIVE", "timestamp": clock, "last_activity_at": clock - 120}
    assert cluster.look(more=activities(driver=driver)).in_ray.idle_since == START - MINUTE


@pytest.mark.parametrize(
    ("loads", "fields"),
    [
        ([1], {}),
        ([0], {"cpu": 16}),
        ([-1], {}),
        ([], {}),
        ([0, 0, 90], {}),
        ([0], {"cpu": None}),
        # Ray gives 0 for a limit under one core, and where it can read no cgroup.
        ([0], {"cpu": 0, "cpus": [0, 2]}),
        ([0], {"cpu": 0, "cgroupMem": None}),
        ([0], {"raylet": {"state": "DEAD"}}),
        ([0], {"more": {SUMMARY: b"<html>"}}),
        ([0], {"more": {SUMMARY: ray_replies.summary()}}),
        ([0], {"more": activities(notebook={"is_active": "ACTIVE", "reason": "a busy kernel"})}),
    ],
)
def test_one_sample_that_is_not_known_to_be_quiet_starts_the_clock_again(loads, fields):
    cluster = Watched()
    before = cluster.spell_after(times=3)
    assert cluster.spell_after([0], loads, **fields) is None
    assert not before.is_confirmed_by(read_report(cluster.report))
    assert cluster.spell_after().since == START + 5 * MINUTE


def test_a_whole_node_at_0_shows_that_a_pods_own_gpus_are():
    assert Watched().spell_after([0], [0] * 8)


def test_a_pod_in_which_ray_does_not_run_keeps_the_cluster():
    cluster = Watched()
    cluster.pods.append(ray_replies.ray_pod(cluster.cluster, "nb-other"))
    assert cluster.spell_after() is None


def test_figures_that_have_stopped_changing_are_not_quiet():
    cluster = Watched()
    assert cluster.spell_after()
    assert cluster.spell_after(now=cluster.now.timestamp()) is None


def test_a_job_between_two_samples_starts_the_clock_again():
    cluster = Watched()
    before = cluster.spell_after(times=3)
    ended = {"is_active": "INACTIVE", "last_activity_at": cluster.now.timestamp() + 10}
    assert cluster.spell_after(more=activities(notebook=ended)).since == cluster.now
    assert not before.is_confirmed_by(read_report(cluster.report))


def test_a_time_with_no_sample_starts_the_clock_again():
    cluster = Watched()
    cluster.spell_after()
    cluster.now += 5 * MINUTE
    assert cluster.spell_after().since == cluster.now


def test_a_hook_that_fails_is_no_idleness():
    with pytest.raises(RayUnanswered, match="its activity hook has failed"):
        Watched().look(more=activities(external_component={"is_active": "ERROR"}))


@pytest.mark.parametrize("warning", [{"partial_failure_warning": "lost"}, {"warnings": ["lost"]}])
def test_a_list_that_says_it_is_partial_is_no_idleness(warning):
    body = json.dumps({"data": {"result": {"result": []} | warning}}).encode()
    partial = {path: body for path in ray_replies.replies("fresh") if "actors" in path}
    with pytest.raises(RayUnanswered, match="its list of actors is partial"):
        Watched().look(more=partial)


@pytest.mark.parametrize(
    ("wish", "hours"),
    [
        ("2027-06-01T02:01:00Z", 2),
        ("2027-06-01T04:01:00+02:00", 2),
        ("2099-01-01", 3),
        ("2020-01-01T00:00:00Z", 1),
        ("tomorrow", 1),
    ],
)
def test_an_owner_can_put_it_off_within_the_bound(wish, hours):
    cluster = Watched()
    cluster.cluster["metadata"]["annotations"] = {KEEP: wish}
    spell = cluster.spell_after()
    assert spell.due_at == spell.since + hours * HOUR
    warning = spell.warning(spell.warns_at)
    assert (f"{KEEP}={timestamp(spell.since + 3 * HOUR)}" in warning) == (hours < 3)
    assert ("is ignored" in warning) == (wish == "tomorrow")
    assert f"raykueue.io/resume={timestamp(spell.since)}" in warning


def test_multikueues_copy_is_never_reclaimed():
    cluster = Watched()
    cluster.cluster["metadata"]["labels"] |= {
        "kueue.x-k8s.io/multikueue-origin": "multikueue",
        "kueue.x-k8s.io/prebuilt-workload-name": cluster.workload["metadata"]["name"],
    }
    assert cluster.spell_after() is None
    assert cluster.row.in_ray.idle_since
