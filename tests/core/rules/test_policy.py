"""A queue's policy: time limits, priority classes, owners, and who submitted the work."""

import copy
import random

import pytest

from raykueue.k8s.objects import annotation, dotted, label
from raykueue.kueue import labels
from raykueue.ray.validation.kueue import validate_update_for_kueue
from raykueue.rules import engine
from raykueue.rules.facts import Facts
from raykueue.rules.review import Review, RuleSettings
from raykueue.rules.settings import DEFAULT_MODES, parse_modes
from tests.support import builders as b
from tests.support import scenes as s
from tests.support.policies import (
    CLASSES,
    DEFAULT,
    LIMIT,
    MOST,
    POLICY,
    UNJUDGED,
    WHO,
    job,
    metadata,
    patched,
    set_up,
    spec,
)
from tests.support.random_edits import random_edit
from tests.support.states import state_of

KUBERAY = "system:serviceaccount:ray-system:kuberay-operator"
COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"


def admit(obj, old=None, user="ann", objects=None, modes=None):
    facts = Facts(state_of(objects or set_up()))
    settings = RuleSettings(DEFAULT_MODES | (modes or {}))
    return engine.admit(Review(obj["kind"], "team", obj, old, facts, settings, user=user))


def denials(outcome):
    return [finding.rule for finding in outcome.errors]


@pytest.mark.parametrize(
    ("cohort", "queue", "obj", "limit"),
    [
        (POLICY, None, job(), "3600"),
        (POLICY, None, job(queue=None, kind="RayCluster"), "3600"),
        (POLICY, None, job("7200"), "7200"),
        (POLICY, None, job(activeDeadlineSeconds=7200), "7200"),
        (POLICY, None, job(activeDeadlineSeconds=600, backoffLimit=2), "1800"),
        (POLICY, None, job("60", activeDeadlineSeconds=99999), "60"),
        (POLICY, None, job(ttlSecondsAfterFinished=7 * 3600 + 600), "3600"),
        ({DEFAULT: "1h"}, None, job(activeDeadlineSeconds=2**31 - 1, backoffLimit=1), "2147483647"),
        ({DEFAULT: "8"}, None, job(), ""),
        ({DEFAULT: "28800"}, None, job(), "28800"),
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
            'Cohort top does not allow the priority class "high"; use low or normal',
        ),
        (job("28800", ttlSecondsAfterFinished=601), "make this 600 at most"),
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
        (job("3600", suspend=True), job("99999", suspend=True), ["time-limit"]),
        (job(activeDeadlineSeconds=60), job(), ["time-limit"]),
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
        (job("99999", suspend=True), job("50000", suspend=True), []),
        (job(activeDeadlineSeconds=60), job(activeDeadlineSeconds=600), []),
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
    parent = b.with_metadata(job(who="bob"), name="parent") | {"status": {"rayClusterName": named}}
    child = b.owned_by(job(kind="RayCluster", priority="high", who="bob"), parent)
    parent = b.with_metadata(parent, uid=child["metadata"]["ownerReferences"][0]["uid"])
    outcome = admit(child, user=user, objects=[*set_up(), parent])
    assert denials(outcome) == ["true-owner"] * is_forged
    assert annotation(outcome.obj, WHO) == (user if is_forged else "bob")
    assert not label(outcome.obj, LIMIT)
    assert not admit(child, user=user, objects=[*set_up({}), parent]).errors


def test_running_work_cannot_be_given_an_owner_to_shed_its_limit():
    old = job("3600", kind="RayCluster")
    assert denials(admit(b.owned_by(job(kind="RayCluster"), job()), old)) == [
        "true-owner",
        "keeps-workload",
    ]


def test_a_selector_proves_no_ownership():
    parent = b.borrowing_job("parent") | {"status": {"rayClusterName": "work"}}
    child = b.owned_by(job(kind="RayCluster"), parent)
    assert denials(admit(child, objects=[*set_up(), parent])) == ["true-owner"]


@pytest.mark.parametrize("is_queued", [True, False])
def test_work_cannot_hide_behind_queued_work_of_another_kind(is_queued):
    owner = b.job()
    hidden = b.owned_by(job(kind="RayCluster"), owner)
    objects = [*set_up(), *([b.workload(owner)] if is_queued else [])]
    assert denials(admit(hidden, objects=objects)) == (["true-owner"] if is_queued else [])


@pytest.mark.parametrize(
    ("user", "is_deleting", "denied_by"),
    [(COLLECTOR, True, []), ("ann", False, ["time-limit", "priority-class"])],
)
def test_a_child_of_deleted_work_is_let_go_as_it_is(user, is_deleting, denied_by):
    parent = b.with_metadata(job(), deletionTimestamp=is_deleting and "2026-01-01T00:00:00Z")
    freed = job(kind="RayCluster", priority="high")
    outcome = admit(freed, b.owned_by(freed, parent), user, [*set_up(), parent])
    assert (outcome.patch, denials(outcome)) == ([], denied_by)


@pytest.mark.parametrize(
    ("patch", "rule"),
    [
        (metadata(labels={LIMIT: None}), "keeps-workload"),
        (metadata(labels={b.QUEUE: None}), "keeps-workload"),
        (metadata(labels={b.PRIORITY: "high"}), "priority-class"),
        (metadata(finalizers=["example.com/stay"]), "time-limit"),
        (metadata(ownerReferences=None), "time-limit"),
        (metadata(finalizers=["ray.io/gcs-ft-redis-cleanup-finalizer"]), "time-limit"),
        (metadata(annotations={"ray.io/ft-enabled": "true"}), "time-limit"),
        (spec(headGroupSpec={"template": spec(terminationGracePeriodSeconds=9999)}), "time-limit"),
    ],
)
def test_a_child_cannot_be_stripped_of_what_would_bind_it(patch, rule):
    child = b.owned_by(job("60", kind="RayCluster"), parent := job())
    assert denials(admit(patched(child, patch), child, objects=[*set_up(), parent])) == [rule]
    assert not admit(patched(child, patch), child, KUBERAY).errors


def test_a_limited_jobs_cluster_can_be_scaled_and_suspended():
    child = b.owned_by(job("60", kind="RayCluster"), job())
    [group] = child["spec"]["workerGroupSpecs"]
    scaled = group | {"replicas": 0, "scaleStrategy": {"workersToDelete": ["pod"]}}
    assert not admit(patched(child, spec(suspend=True, workerGroupSpecs=[scaled])), child).errors


def test_a_submitter_does_not_arrive_by_way_of_a_child():
    child = b.owned_by(job(kind="RayCluster", queue="free"), job())
    assert not annotation(admit(patched(child, metadata(annotations={WHO: "bob"})), child).obj, WHO)
    wrapper = b.make("workload.codeflare.dev/v1beta2", "AppWrapper", "wrapper", "team")
    wrapped = b.owned_by(job(kind="RayCluster", who="bob"), wrapper)
    operator = "system:serviceaccount:appwrapper-system:controller"
    assert annotation(admit(wrapped, user=operator).obj, WHO) == operator


RUNNING = job("60", activeDeadlineSeconds=60) | {"status": {"jobDeploymentStatus": "Running"}}
MORE_WORKERS = spec(rayClusterSpec={"workerGroupSpecs": [b.group(replicas=2)]})
DELETION = {"onSuccess": {"policy": "DeleteNone"}, "onFailure": {"policy": "DeleteNone"}}


@pytest.mark.parametrize(
    ("patch", "field", "is_denied_with_no_policy"),
    [
        (spec(activeDeadlineSeconds=-1), "spec.activeDeadlineSeconds", True),
        (spec(backoffLimit=-1), "spec.backoffLimit", True),
        (spec(runtimeEnvYAML="pip: ["), "spec.runtimeEnvYAML", True),
        (
            spec(clusterSelector={"ray.io/cluster": "x"}, rayClusterSpec=None),
            "clusterSelector",
            True,
        ),
        (metadata(annotations={labels.PREBUILT_KEY: "other"}), "prebuilt-workload-name", True),
        (spec(ttlSecondsAfterFinished=3600), "spec.ttlSecondsAfterFinished", False),
        (MORE_WORKERS, "would start again", False),
        (spec(submissionMode="HTTPMode"), "would start again", False),
        (spec(suspend=True) | metadata(labels={b.QUEUE: "free"}), "would stay in queue", False),
    ],
)
def test_an_edit_cannot_lift_the_limit_of_running_work(patch, field, is_denied_with_no_policy):
    edited = patched(RUNNING, patch)
    assert field in " ".join(map(str, admit(edited, RUNNING).errors))
    assert bool(admit(edited, RUNNING, objects=set_up({})).errors) == is_denied_with_no_policy


@pytest.mark.parametrize(
    "patch",
    [
        metadata(labels={"team": "blue"}, finalizers=["example.com/mine"]),
        spec(suspend=True),
        spec(activeDeadlineSeconds=None),
        spec(ttlSecondsAfterFinished=30),
        spec(rayClusterSpec={"headGroupSpec": {"template": spec(nodeSelector={"gpu": "a100"})}}),
    ],
)
def test_an_edit_that_gains_no_time_is_allowed(patch):
    outcome = admit(patched(RUNNING, patch), RUNNING)
    assert (outcome.patch, outcome.errors) == ([], [])


@pytest.mark.parametrize(
    ("status", "resumes", "is_denied"),
    [
        (b.admitted(), False, True),
        ({"accumulatedPastExecutionTimeSeconds": 9}, False, False),
        ({"accumulatedPastExecutionTimeSeconds": 9}, True, True),
        (None, True, False),
    ],
)
def test_suspended_work_is_judged_by_its_workload(status, resumes, is_denied):
    old = job("60", suspend=True)
    objects = [*set_up(), b.workload(old, status=status)]
    edited = patched(patched(old, MORE_WORKERS), spec(suspend=not resumes))
    assert bool(admit(edited, old, objects=objects).errors) == is_denied


def test_an_elastic_job_scales_freely():
    old = patched(RUNNING, metadata(annotations={labels.ELASTIC_ANNOTATION: "true"}))
    assert not admit(patched(old, MORE_WORKERS), old).errors


def test_what_an_edit_through_v1alpha1_drops_is_seen():
    stored = b.with_metadata(patched(RUNNING, spec(submissionMode="HTTPMode")), uid="1")
    pruned = patched(stored, spec(submissionMode=None)) | {"apiVersion": "ray.io/v1alpha1"}
    [error] = admit(pruned, pruned, objects=[*set_up(), stored]).errors
    assert "use ray.io/v1" in error.message


def test_a_job_that_waits_for_its_id_gets_the_one_deadline_that_ends_it():
    stored = admit(job(submissionMode="InteractiveMode", activeDeadlineSeconds=600)).obj
    assert (label(stored, LIMIT), stored["spec"]["preRunningDeadlineSeconds"]) == ("600", 600)
    for seconds, kept in ((None, 600), (9999, 600), (60, 60)):
        edited = patched(stored, spec(preRunningDeadlineSeconds=seconds))
        assert admit(edited, stored).obj["spec"]["preRunningDeadlineSeconds"] == kept
    waiting = stored | {"status": {"jobDeploymentStatus": "Waiting"}}
    outcome = admit(patched(waiting, MORE_WORKERS), waiting, objects=set_up({}))
    assert denials(outcome) == ["keeps-workload"]


@pytest.mark.parametrize(("suspend", "limit"), [(True, "900"), (False, "600")])
def test_the_label_follows_the_deadline_until_the_job_starts(suspend, limit):
    old = job("600", activeDeadlineSeconds=600, suspend=suspend)
    outcome = admit(patched(old, spec(activeDeadlineSeconds=900)), old)
    assert label(outcome.obj, LIMIT) == limit
    assert ("still stops it after 10m" in str(outcome.findings)) != suspend


@pytest.mark.parametrize("seed", range(20))
def test_no_update_is_given_what_kueue_holds_immutable(seed):
    chance = random.Random(seed)
    kind, limit = chance.choice(["RayJob", "RayCluster"]), chance.choice([None, "60"])
    old = job(limit, kind=kind, queue=chance.choice(["main", "free", "late"]))
    old = b.owned_by(old, job()) if kind == "RayCluster" and chance.random() < 0.5 else old
    for _ in range(30):
        edited = patched(old, random_edit(chance, copy.deepcopy(old))[1])
        outcome = admit(edited, old)
        refused = set(validate_update_for_kueue(edited, old))
        assert set(validate_update_for_kueue(outcome.obj, old)) <= refused
        if not (outcome.errors or refused or "clusterSelector" in edited["spec"]):
            old = outcome.obj


@pytest.mark.parametrize("part", ["labels", "annotations"])
def test_a_copy_of_multikueues_is_never_changed(part):
    copied = patched(job(who="bob"), metadata(labels={labels.MULTIKUEUE_ORIGIN_LABEL: "manager"}))
    copied = patched(copied, metadata(**{part: {labels.PREBUILT_KEY: "workload"}}))
    outcome = admit(copied, modes={"dashboard-auth": "enforce"})
    assert (outcome.patch, outcome.errors) == ([], [])
    own = patched(copied, metadata(**{part: {labels.PREBUILT_KEY: None}}))
    assert "keeps-workload" in denials(admit(own, copied))


def test_an_annotation_that_this_kueue_ignores_makes_no_copy():
    marks = {labels.MULTIKUEUE_ORIGIN_LABEL: "manager"}
    copied = patched(job(), metadata(labels=marks, annotations={labels.PREBUILT_KEY: "workload"}))
    objects = [*set_up(), b.kueue_deployment("kueue:v0.17.1")]
    assert label(admit(copied, objects=objects).obj, LIMIT) == "3600"


@pytest.mark.parametrize(
    ("installed", "is_denied"),
    [
        ([], False),
        ([b.kueue_config()], True),
        ([b.kueue_config(featureGates={"WorkloadPriorityClassDefaulting": True})], False),
        ([b.kueue_config(), b.kueue_deployment("kueue:v0.20.0")], False),
        ([b.kueue_deployment("kueue:v0.19.2")], True),
    ],
)
def test_the_class_that_kueue_defaults_is_nobodys_choice(installed, is_denied):
    outcome = admit(job(priority="default"), objects=[*set_up(), *installed])
    assert denials(outcome) == (["priority-class"] if is_denied else [])


def test_a_class_that_appears_after_mutation_is_kueues():
    facts = Facts(state_of([*set_up(), b.kueue_config()]))
    review = Review("RayJob", "team", job("60", "default"), None, facts, RuleSettings())
    assert not engine.validate(review).errors


def test_work_that_came_before_its_queue_is_judged_at_its_owners_next_edit():
    early = admit(job(priority="high", queue="late", suspend=True)).obj
    assert (annotation(early, UNJUDGED), label(early, LIMIT)) == ("true", "")
    queue = b.local_queue("late", "team", "cq")
    [warning] = admit(queue, objects=[*set_up(), b.workload(early, queue="late")]).findings
    assert "has not judged 1 Workload" in warning.message

    def edit(patch):
        return admit(patched(early, patch), early, objects=[*set_up(), queue])

    for of_a_controller in (metadata(finalizers=["ray.io/rayjob-finalizer"]), spec(suspend=False)):
        assert (edit(of_a_controller).patch, edit(of_a_controller).errors) == ([], [])
    assert denials(edit(metadata(annotations={UNJUDGED: None}))) == ["priority-class"]
    judged = edit(metadata(labels={b.PRIORITY: "low"}))
    assert (annotation(judged.obj, UNJUDGED), label(judged.obj, LIMIT)) == ("", "3600")


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({"activeDeadlineSeconds": 86400}, ["spec.jobTemplate.activeDeadlineSeconds"]),
        (
            {"activeDeadlineSeconds": 86400, "queue": None},
            ["spec.jobTemplate.activeDeadlineSeconds"],
        ),
        ({"activeDeadlineSeconds": 86400, "queue": "free"}, []),
        ({"activeDeadlineSeconds": 600}, []),
    ],
)
def test_a_cron_job_is_warned_that_its_runs_will_be_denied(options, fields):
    outcome = admit(job(kind="RayCronJob", **options))
    assert not outcome.errors
    assert [dotted(it.path) for it in outcome.findings if it.is_of_runs] == fields


def test_a_default_mode_is_for_the_rules_that_are_not_named():
    modes = DEFAULT_MODES | parse_modes(["time-limit=enforce,default=warn"])
    assert {rule: mode for rule, mode in modes.items() if mode != "warn"} == {
        "time-limit": "enforce",
        "dashboard-auth": "off",
    }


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
        "RayJob", "team", obj, None, Facts(state_of(set_up())), RuleSettings(), user="ann"
    )
    assert denials(engine.validate(review)) == ["submitted-by"]


@pytest.mark.parametrize(
    ("annotations", "words"),
    [
        ({DEFAULT: "8 hours"}, "is not a duration"),
        ({DEFAULT: "8"}, "needs a unit, as in 8h"),
        ({labels.IDLE_TIMEOUT_ANNOTATION: "3600"}, "needs a unit"),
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
