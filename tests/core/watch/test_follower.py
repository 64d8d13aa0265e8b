"""What follows a cluster must always say what a fresh look says, and do little to get there."""

import copy
import random
from datetime import datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from kubectl_raykueue.printing.work import row_item
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.k8s import resources
from raykueue.k8s.durations import STUCK_AFTER
from raykueue.k8s.history_api import item_of
from raykueue.k8s.objects import namespaced_name, uid_of
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden, Listing, Read
from raykueue.state.work import joined_work
from raykueue.watch.follower import Follower
from raykueue.watch.monitor_events import report_of, saying_of
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.sandbox.store import recording
from tests.support.states import state_of

START = datetime.fromisoformat("2026-01-01T00:01:00Z")
RECORDED = ["example-0.19", "stuck-0.19", "stuck-0.11", "running-0.19"]


class Cluster:
    """Like a watch, it keeps the listing of a kind that has not changed."""

    def __init__(self, objects):
        self.objects, self.now, self.rows = {}, START, {}
        self._listings = {Read(each): Listing() for each in resources.EVERY}
        self._follower = Follower(None, STUCK_AFTER)
        self.put(*objects)

    def put(self, *objects):
        self.objects |= {(each["kind"], *namespaced_name(each)): each for each in objects}

    def follow(self):
        """The names of the work that was diagnosed again."""
        for read, last in self._listings.items():
            own = {key[1:]: it for key, it in self.objects.items() if read.resource.holds(it)}
            if own != last.values(dict) or not last.versions:
                self._listings[read] = last.followed_by(own, "v1beta2")
        self.state = ClusterState(listings=dict(self._listings), taken_at=self.now)
        names = set()
        for part in self._follower.parts(self.state):
            for before, after in self._follower.review(part).changes:
                names.add((after or before).work.name)
                self.rows[uid_of((after or before).work.obj)] = after
        return names


def company():
    """Teams a and b share a cohort, and c has a queue in none."""
    *own, alone = s.team("c", 4, queueingStrategy="StrictFIFO")
    del alone["spec"]["cohortName"]
    policy = {"preemption": s.LOWER | s.RECLAIM}
    kueue = b.kueue_deployment("kueue:v0.19.2")
    return [kueue, *s.basics(), *s.team("a", 4, **policy), *s.team("b", 4), *own, alone]


def up(work):
    return [work[0] | {"status": {"state": "ready"}}, work[1]]


def said(row):
    return row_item(row), row.explanation and row.explanation.message


def random_change(chance, cluster):
    team, name, gpus = chance.choice("abc"), f"w{chance.randrange(4)}", chance.choice([1, 2, 4, 9])
    priority, obj = chance.choice([None, "high"]), cluster.objects.get(("RayCluster", team, name))
    queue = copy.deepcopy(cluster.objects["ClusterQueue", "", team])
    match chance.randrange(12):
        case 0 | 1 | 2:
            cluster.put(*s.waiting(name, team, gpus, priority))
        case 3 | 4:
            cluster.put(*s.running(name, team, gpus, priority))
        case 5 if obj:
            cluster.put(obj | {"status": {"state": chance.choice(["ready", "failed"])}})
        case 6 if obj:
            waiting = {"waiting": {"reason": "ImagePullBackOff"}}
            status = {"phase": "Pending", "containerStatuses": [{"name": "ray", "state": waiting}]}
            cluster.put(b.ray_pod(obj, name, status=chance.choice([status, None])))
        case 7:
            kinds = ("RayCluster", "Workload", "Pod", "LocalQueue", "ResourceFlavor")
            if doomed := [
                key for key in cluster.objects if key[0] in kinds[: chance.choice([3, 5])]
            ]:
                del cluster.objects[chance.choice(doomed)]
        case 8:
            queue["spec"]["stopPolicy"] = chance.choice(["Hold", "None", "None"])
            queue["spec"]["cohortName"] = chance.choice(["org", "other", ""])
            cluster.put(queue)
        case 9:
            quota = [b.resource_group(a100={b.GPU: gpus})]
            cluster.put(b.cohort("other", chance.choice(["org", None]), groups=quota))
        case 10:
            cluster.put(b.local_queue("main", team, chance.choice("abcx")), b.flavor("a100"))
        case 11:
            cluster.now += timedelta(minutes=chance.choice([1, 20]))


@pytest.mark.parametrize("seed", range(12))
def test_it_agrees_with_a_fresh_look_after_any_change(seed):
    chance, cluster = random.Random(seed), Cluster(company())
    for _ in range(80):
        for _ in range(chance.choice([1, 1, 3])):
            random_change(chance, cluster)
        cluster.follow()
        fresh = map(Diagnoser(cluster.state).diagnose, joined_work(cluster.state, None))
        assert {uid: said(row) for uid, row in cluster.rows.items() if row} == {
            uid_of(row.work.obj): said(row) for row in fresh
        }


def test_a_change_touches_only_what_it_bears_on():
    work = {team: up(s.running(f"{team}-runs", team, 4)) for team in "abc"}
    waiting = [each for team in "abc" for each in s.waiting(f"{team}-waits", team, 4)]
    cluster = Cluster([*company(), *waiting, *(it for each in work.values() for it in each)])
    assert len(cluster.follow()) == 6
    cluster.now += timedelta(minutes=5)
    assert cluster.follow() == set()
    cluster.put(b.ray_pod(work["a"][0], "worker"))
    assert cluster.follow() == {"a-runs"}
    cluster.put(*s.waiting("new", "b", 1))
    assert cluster.follow() == {"new", "a-waits", "b-waits"}


def reports(state):
    diagnoser = Diagnoser(state, is_discreet=True)
    for row in map(diagnoser.diagnose, joined_work(state, None)):
        if row.cause:
            yield row.work, report_of(state, row)


def shared_queue():
    """The work of `secret` is stuck in the way of that of `b`, and of the head of its queue."""
    stuck, workload = s.running("private-run", "secret", 4)
    waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": "no private-key"}}
    status = {"phase": "Pending", "containerStatuses": [{"name": "ray", "state": waiting}]}
    return [
        *s.basics(),
        *s.team("secret", 4, queueingStrategy="StrictFIFO"),
        b.local_queue("main", "b", "secret"),
        stuck,
        workload,
        b.ray_pod(stuck, "private-pod", status=status),
        *s.waiting("private-head", "secret", 4, minute=1),
        *s.waiting("mine", "b", 1, minute=59),
    ]


def test_a_report_names_nothing_of_another_namespace():
    state = state_of(shared_queue())
    found = {work.name: saying_of(report, state.taken_at) for work, report in reports(state)}
    assert found["mine"].message == (
        "ClusterQueue secret starts work strictly in order (StrictFIFO), and work of another "
        "namespace is first in line. Work of another namespace is in its way and is stuck "
        "(ContainerConfigInvalid). It is number 2 in ClusterQueue secret. "
        "Next: kubectl raykueue why raycluster/mine -n b"
    )
    assert "private-key" in found["private-head"].message


@pytest.mark.parametrize("name", RECORDED)
def test_nor_does_one_in_any_recording(name):
    state = state_of(recording(name))
    for work, report in reports(state):
        others = [it for it in state.workloads if it.namespace != work.namespace]
        words = {word for it in others for word in (f"{it.namespace}/{it.owner.name}", it.uid)}
        assert not [each for each in words if each in report.message]
        assert len(saying_of(report, state.taken_at).message) <= 1024


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda item, workload: None, "BlockedByQueueHead"),
        (lambda item, workload: item["status"].update(generation=7), None),
        (lambda item, workload: item["metadata"].update(name="namesake"), None),
        (lambda item, workload: item["status"].update(cause="FromALaterRelease"), None),
        (lambda item, workload: workload["spec"].update(active=False), "Deactivated"),
    ],
)
def test_a_tenant_takes_a_report_only_if_it_is_of_the_job_as_they_see_it(change, cause):
    state = state_of(objects := shared_queue())
    [(work, report)] = [each for each in reports(state) if each[0].name == "mine"]
    item = item_of(resources.WORK_REPORTS, "b", uid_of(work.obj), msgspec.to_builtins(report))
    change(item, objects[-1])
    own = state_of([it for it in objects if it["metadata"].get("namespace") == "b"])
    listings = {
        Read(resources.CLUSTER_QUEUES): Listing(hidden=Hidden.FORBIDDEN),
        Read(resources.WORK_REPORTS, "b"): Listing([item]),
    }
    own = replace(own, listings=own.listings | listings)
    assert Diagnoser(own).diagnose(joined_work(own, "b")[0]).cause == cause


def test_a_quantity_out_of_range_costs_only_its_own_job_its_answer():
    cluster, workload = s.waiting("odd", "a", 1)
    workload["spec"]["podSets"][0]["template"] = b.pod_template({"cpu": "1e999"})
    state = state_of([*company(), cluster, workload, *s.waiting("plain", "a", 9)])
    assert [report.cause for _, report in reports(state)] == ["InvalidResources", "ExceedsMaxQuota"]


@pytest.mark.parametrize("order", ["ac", "ca"])
def test_the_tree_that_has_waited_longest_comes_first(order):
    follower = Follower(None, timedelta(minutes=30))
    parts = follower.parts(state_of(company()), [(team, "work") for team in order * 2])
    assert [min(part.namespaces) for part in parts] == list(order)
