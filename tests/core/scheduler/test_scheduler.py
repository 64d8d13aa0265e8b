"""The model against what real Kueue did, and against what must hold on any tree."""

import random
from collections import Counter

import pytest

from tests.support import builders as b
from tests.support import scheduler_tests
from tests.support.cycles import begun, explanation, outcome, read_cases, recorded
from tests.support.random_runs import random_run
from tests.support.sandbox.store import RECORDINGS

FILES = sorted((RECORDINGS / "cycles-0.19").glob("*.jsonl.xz"))
every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)


@every_file
def test_it_does_what_kueue_did_and_every_miss_has_a_reason(path):
    cases = read_cases(path)
    missed = [each for each in cases if outcome(begun(each)) != recorded(each)]
    assert len(missed) <= 0.02 * len(cases)
    assert [each["id"] for each in missed if not explanation(each)] == []


@every_file
def test_the_order_of_the_input_changes_nothing(path):
    chance = random.Random(0)
    for case in chance.sample(read_cases(path), 60):
        expected = outcome(begun(case))
        chance.shuffle(case["before"]["items"])
        assert outcome(begun(case)) == expected, case["id"]


@every_file
def test_the_commands_say_what_kueue_did(plugin, saved, path):
    eventful = [
        each
        for each in read_cases(path)
        if each["first"]["preempted"] and outcome(begun(each)) == recorded(each)
    ]
    for case in eventful[:15]:
        first, end = case["first"], case.get("end")
        change = (
            ["-f", saved(case["submit"])]
            if not end
            else ["--delete", f"{end['kind']}/{end['name']}", "-n", end["namespace"]]
        )
        arguments = *change, "--snapshot", saved(*case["before"]["items"]), "-o", "json"
        answer = plugin("simulate", *arguments).data
        at_once = [each for each in answer["events"] if not each["round"]]
        preempted = [(it["name"], it["by"]["name"], it["reason"]) for it in at_once if it["by"]]
        assert sorted(preempted) == recorded(case)[1], case["id"]
        assert {it["name"]: it["flavors"] for it in at_once if not it["by"]} == first["admitted"]
        if not case["atRest"]:
            continue
        running = sorted(each["name"] for each in answer["items"] if each["after"] == "Admitted")
        assert running == recorded(case)[3], case["id"]
        if not end and (name := case["submit"]["metadata"]["name"]) in running:
            [item] = plugin("check", *arguments).items
            assert item["fit"] == "now"
            assert {it["name"] for it in item["preempts"]} >= {
                victim for victim, by, _ in preempted if by == name
            }


def taken_from_parent(obj, tree, usage, key):
    """Worked out from the objects alone. Negative for what it lends."""
    name, spec = obj["metadata"]["name"], obj["spec"]
    quotas = {
        (flavor["name"], each["name"]): each
        for group in spec.get("resourceGroups", ())
        for flavor in group["flavors"]
        for each in flavor["resources"]
    }
    below = [it for it in tree if name in map(it.get("spec", {}).get, ("parentName", "cohortName"))]
    quota = quotas.get(key, {})
    balance = usage[name, *key] - quota.get("nominalQuota", 0)
    balance += sum(taken_from_parent(each, tree, usage, key) for each in below)
    assert balance <= quota.get("borrowingLimit", balance), name
    return max(balance, -quota["lendingLimit"]) if "lendingLimit" in quota else balance


@pytest.mark.parametrize("seed", range(45))
def test_no_limit_is_ever_exceeded(seed):
    for simulation, tree, _ in random_run(seed):
        usage, on_nodes = Counter(), Counter()
        for info in filter(lambda each: each.admission, simulation.workloads.infos.values()):
            for (flavor, resource), amount in info.admission.usage.items():
                usage[info.queue.name, flavor, resource] += amount / (
                    1000 if resource == "cpu" else 1
                )
            for pod_set in info.pod_sets:
                for (node,), pods in info.admission.placements.get(pod_set.name, {}).items():
                    on_nodes[node] += pods * pod_set.per_pod.get(b.GPU, 0)
        root = next(each for each in tree if each["kind"] == "Cohort")
        for key in {key[1:] for key in usage}:
            assert taken_from_parent(root, tree, usage, key) <= 0
        for node in (each for each in tree if each["kind"] == "Node"):
            assert on_nodes[node["metadata"]["name"]] <= node["status"]["allocatable"][b.GPU]


def test_every_victim_is_needed():
    """Sparing one leaves too little, or has a queue borrow that was only reclaiming."""
    judged = 0
    for seed in (each for each in range(150) if each % 3 != 2):
        for simulation, _, workload in random_run(seed):
            info = simulation.workloads.info(workload)
            assignment, queue = simulation.assignments.alone(info), info.queue
            victims, usage = [each.victim for each in assignment.targets], assignment.usage.items()
            with simulation.snapshot.without(victims):
                assert not victims or all(size <= queue.available(key) for key, size in usage)
            for spared in victims:
                with simulation.snapshot.without(each for each in victims if each is not spared):
                    fits = all(size <= queue.available(key) for key, size in usage)
                    borrows = any(
                        queue.usage.get(key, 0) + size > queue.quota(key).nominal
                        for key, size in usage
                    )
                assert not fits or (borrows and not simulation.state.fair_sharing), seed
                judged += 1
    assert judged > 200


# No cluster reaches the first, as the CRD defaults its empty reclaimWithinCohort to Never. The
# second runs with an alpha gate that its suite sets, and that the case does not carry.
NOT_REACHED = [
    "multiple preemptions within cq when fair sharing",
    "with fair sharing: hierarchical nominal-first prefers non-borrowing leaf CQ",
]


def test_it_agrees_with_kueues_own_scheduler_tests(samples):
    cases = read_cases(samples / "kueue-scheduler-tests-0.19.jsonl.xz")
    assert scheduler_tests.unexplained(cases) == NOT_REACHED


@pytest.mark.parametrize("release", ["0.14", "0.16"])
def test_it_does_what_earlier_releases_did(samples, release):
    paths = (samples.parent / f"recordings/cycles-{release}").glob("*.xz")
    agrees = [outcome(begun(case)) == recorded(case) for path in paths for case in read_cases(path)]
    assert sum(agrees) >= 0.98 * len(agrees) > 0
