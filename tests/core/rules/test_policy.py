"""A queue's policy: time limits, priority classes, owners, and who submitted the work."""

import pytest

from raykueue.k8s.objects import annotation, label
from raykueue.kueue import labels
from raykueue.rules import engine
from raykueue.rules.review import Review
from raykueue.rules.settings import DEFAULT_MODES, RuleSettings
from raykueue.state.facts import StateFacts
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.states import state_of

LIMIT, WHO = labels.MAX_EXECUTION_LABEL, labels.SUBMITTER_ANNOTATION
DEFAULT, MOST = labels.DEFAULT_LIMIT_ANNOTATION, labels.MAX_LIMIT_ANNOTATION
CLASSES = labels.PRIORITY_CLASSES_ANNOTATION
POLICY = {DEFAULT: "1h", MOST: "8h", CLASSES: "low, normal"}
KUBERAY = "system:serviceaccount:ray-system:kuberay-operator"


def set_up(cohort=POLICY, queue=None):
    return [
        b.cohort("top", annotations=cohort),
        b.cohort("org", "top"),
        b.with_metadata(s.queue("cq", 4), annotations=queue or {}),
        b.local_queue("main", "team", "cq", default="true"),
        b.cluster_queue("free"),
        b.local_queue("free", "team", "free"),
    ]


def admit(obj, old=None, user="ann", objects=None, modes=None):
    facts = StateFacts(state_of(objects or set_up()))
    settings = RuleSettings(DEFAULT_MODES | (modes or {}))
    return engine.admit(Review(obj["kind"], "team", obj, old, facts, settings, user=user))


def job(limit=None, priority=None, pods=None, queue="main", kind="RayJob", who=None, **spec):
    given = {key: it for key, it in {LIMIT: limit, b.PRIORITY: priority}.items() if it}
    groups = [b.group(template=b.pod_template(**{"priorityClassName": pods} if pods else {}))]
    notes = {WHO: who} if who else None
    return b.ray(kind, queue=queue, groups=groups, labels=given, annotations=notes, **spec)


def denials(outcome):
    return [finding.rule for finding in outcome.errors]


@pytest.mark.parametrize(
    ("cohort", "queue", "obj", "limit"),
    [
        (POLICY, None, job(), "3600"),
        (POLICY, None, job(queue=None, kind="RayCluster"), "3600"),
        (POLICY, None, job("7200"), "7200"),
        (POLICY, None, job(activeDeadlineSeconds=7200), ""),
        (POLICY, None, job(kind="RayService"), ""),
        (POLICY, None, job(queue="free"), ""),
        (POLICY, None, b.with_metadata(b.borrowing_job(), labels={b.QUEUE: "main"}), ""),
        (POLICY, {DEFAULT: "2h"}, job(), "7200"),
        (POLICY, {MOST: "30m"}, job(), "1800"),
        (POLICY, {DEFAULT: "none", MOST: "none"}, job(), ""),
        ({MOST: "2d"}, None, job(), "172800"),
        ({}, None, job(), ""),
    ],
)
def test_new_work_gets_the_limit_in_force(cohort, queue, obj, limit):
    outcome = admit(obj, objects=set_up(cohort, queue))
    assert (label(outcome.obj, LIMIT), outcome.errors) == (limit, [])
    again = admit(outcome.obj, outcome.obj, "bob", set_up(cohort, queue))
    assert (again.patch, again.findings) == ([], [])


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (job("28801"), "for 8h1s, and Cohort top allows 8h at most"),
        (job(activeDeadlineSeconds=30000), "for 8h20m, and Cohort top allows 8h"),
        (job(activeDeadlineSeconds=20000, backoffLimit=1), "with its retries"),
        (
            job(priority="high"),
            'Cohort top does not allow the priority class "high"; use low, normal',
        ),
        (job(pods="high"), "priorityClassName: Cohort top does not allow"),
        (job(priority="low", pods="high"), "priorityClassName: Cohort top does not allow"),
        (job(priority="high", kind="RayService"), "does not allow"),
    ],
)
def test_work_beyond_the_policy_is_denied(obj, words):
    [error] = admit(obj).errors
    assert words in str(error)
    assert not admit(obj, modes={error.rule: "warn"}).errors


@pytest.mark.parametrize(
    ("old", "new", "denied_by"),
    [
        (job("3600"), job("99999"), ["time-limit"]),
        (job(activeDeadlineSeconds=60), job(activeDeadlineSeconds=99999), ["time-limit"]),
        (
            job("60", activeDeadlineSeconds=99999, suspend=True),
            job(activeDeadlineSeconds=99999, suspend=True),
            ["time-limit"],
        ),
        (job("60", "low"), job("60", "high"), ["priority-class"]),
        (job("60", "low", "high"), job("60", None, "high"), ["priority-class"]),
        (
            job("99999", "high", queue="free"),
            job("99999", "high"),
            ["time-limit", "priority-class"],
        ),
        # These are from before the policy.
        (job("99999", "high"), job("99999", "high", suspend=True), []),
        (job(), job(suspend=True), []),
        (job("99999"), job("50000"), []),
        (job(None, "high"), job(None, "low"), []),
    ],
)
def test_an_update_is_judged_only_by_what_it_changes(old, new, denied_by):
    assert denials(admit(new, old)) == denied_by


@pytest.mark.parametrize(("suspend", "limit"), [(True, "3600"), (False, "7200")])
def test_a_limit_that_is_removed_comes_back(suspend, limit):
    outcome = admit(job(suspend=suspend), job("7200", suspend=suspend))
    assert (label(outcome.obj, LIMIT), outcome.errors) == (limit, [])


@pytest.mark.parametrize(
    ("user", "named", "is_forged"),
    [
        (KUBERAY, "other", False),
        ("system:serviceaccount:ops:ray", "work", False),
        ("ann", "other", True),
        ("system:serviceaccount:team:kuberay-operator", "other", True),
        ("system:serviceaccount:argocd:controller", "other", True),
    ],
)
def test_only_a_true_child_is_left_alone(user, named, is_forged):
    parent = b.with_metadata(job(), name="parent") | {"status": {"rayClusterName": named}}
    child = b.owned_by(job(kind="RayCluster", priority="high", who="bob"), parent)
    parent = b.with_metadata(parent, uid=child["metadata"]["ownerReferences"][0]["uid"])
    outcome = admit(child, user=user, objects=[*set_up(), parent])
    assert denials(outcome) == ["true-owner"] * is_forged
    assert annotation(outcome.obj, WHO) == (user if is_forged else "bob")
    assert not label(outcome.obj, LIMIT)
    assert not admit(child, user=user, objects=[*set_up({}), parent]).errors


def test_running_work_cannot_be_given_an_owner_to_shed_its_limit():
    old = job("3600", kind="RayCluster")
    assert denials(admit(b.owned_by(job(kind="RayCluster"), job()), old)) == ["true-owner"]


@pytest.mark.parametrize(
    ("old", "new", "who"),
    [
        (None, job("60"), "ann"),
        (None, job("60", who="bob"), "ann"),
        (job("60", who="bob"), job("60", who="ann"), "bob"),
        (job("60", who="bob"), job("60"), "bob"),
        (job("60"), job("60", who="bob"), ""),
    ],
)
def test_nobody_can_choose_who_submitted_it(old, new, who):
    outcome = admit(new, old)
    assert (annotation(outcome.obj, WHO), outcome.errors) == (who, [])


def test_a_false_note_is_denied_where_mutation_missed_it():
    obj = job("60", who="bob")
    review = Review(
        "RayJob", "team", obj, None, StateFacts(state_of(set_up())), RuleSettings(), user="ann"
    )
    assert denials(engine.validate(review)) == ["submitted-by"]


@pytest.mark.parametrize(
    ("annotations", "words"),
    [
        ({DEFAULT: "8 hours"}, "is not a duration"),
        ({MOST: "0"}, "is not a duration"),
        ({MOST: "-1h"}, "is not a duration"),
        ({CLASSES: "low; high"}, "is not a list of classes"),
        ({labels.IDLE_TIMEOUT_ANNOTATION: "5s"}, "1m or more"),
        ({DEFAULT: "2h", MOST: "1h"}, "above the maximum of 1h, which ClusterQueue cq sets"),
        ({DEFAULT: "9h"}, "above the maximum of 8h, which Cohort top sets"),
    ],
)
def test_a_policy_that_makes_no_sense_is_denied(annotations, words):
    queue = b.with_metadata(s.queue("cq", 4), annotations=annotations)
    [error] = admit(queue).errors
    assert words in error.message
    assert not admit(queue, queue).errors


def test_the_commands_show_the_policy_and_the_time_left(plugin, saved):
    cluster, workload = s.running("nb", "team", 4)
    workload["spec"]["maximumExecutionTimeSeconds"] = 7200
    workload["status"]["admission"]["clusterQueue"] = "cq"
    work = (
        b.with_metadata(cluster, annotations={WHO: "ann"}),
        workload,
        *s.waiting("next", "team", 9),
    )
    where = "-n", "team", "--snapshot", saved(*s.basics(), *set_up(), *work, whole=True)

    def said(*command):
        return " ".join(plugin(*command, *where).out.split())

    for command in ("queues", "cohorts"):
        assert "a time limit of at most 8h (Cohort top)" in said(command)
    assert "It has 1h of its time limit left. Kueue stops it at 2026-01-01T02:00:00Z." in said(
        "why", "nb"
    )
    assert " ann 60m" in said("status", "-o", "wide")
    assert "RayCluster team/next will never start" in said("doctor")
    assert '"ann"' not in said("snapshot", "--with-messages")
