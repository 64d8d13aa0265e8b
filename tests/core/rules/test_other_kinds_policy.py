"""A queue's policy, for work that is not Ray's."""

import pytest

from raykueue.k8s.objects import annotation, dotted, label
from raykueue.kueue.labels import MANAGED_LABEL, MULTIKUEUE_ORIGIN_LABEL, PREBUILT_KEY
from raykueue.rules import engine
from raykueue.rules.facts import Facts
from raykueue.rules.review import Review, RuleSettings
from tests.support import builders as b
from tests.support import other_kinds as k
from tests.support.policies import LIMIT, WHO, metadata, patched, set_up, spec
from tests.support.states import state_of

POD, URGENT_POD = b.pod_template(), b.pod_template(priorityClassName="urgent")
URGENT, MANAGED = {b.PRIORITY: "urgent"}, {MANAGED_LABEL: "true"}
COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"


def one(make, template=POD, **options):
    return make("work", "team", template, **options)[0]


def queued(api_version, kind, **body):
    return b.make(api_version, kind, "work", "team", {b.QUEUE: "main"}, spec=body)


def wrapping(*objects):
    components = [{"template": obj} for obj in objects]
    return queued("workload.codeflare.dev/v1beta2", "AppWrapper", components=components)


def review(obj, old=None, user="ann", beside=()):
    facts = Facts(state_of([*set_up(), *beside]))
    return Review(obj["kind"], "team", obj, old, facts, RuleSettings(), user=user)


def admit(*arguments, **options):
    return engine.admit(review(*arguments, **options))


def faults(outcome):
    return [dotted(finding.path) for finding in outcome.errors]


@pytest.mark.parametrize(
    ("obj", "limit"),
    [
        (one(k.job), "3600"),
        (one(k.job, activeDeadlineSeconds=600, backoffLimit=6), "660"),
        (one(k.job, activeDeadlineSeconds=8 * 3600 - 10), str(8 * 3600)),
        (one(k.job, ttlSecondsAfterFinished=10**6), "3600"),
        (one(k.job, queue="free"), ""),
        (one(k.job, queue=None), ""),
        (one(k.job, labels={PREBUILT_KEY: "w", MULTIKUEUE_ORIGIN_LABEL: "hub"}), ""),
        (one(k.pod), "3600"),
        (one(k.pod_group), "3600"),
        (one(k.deployment), ""),
        (one(k.stateful_set), ""),
        (queued("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"), ""),
        (queued("kubeflow.org/v1", "TFJob"), "3600"),
        (queued("trainer.kubeflow.org/v1alpha1", "TrainJob"), "3600"),
        (wrapping(one(k.deployment), b.make("v1", "Service", "web")), ""),
        (wrapping(one(k.deployment), one(k.job)), "3600"),
    ],
)
def test_new_work_gets_its_limit_and_no_queue(obj, limit):
    outcome = admit(obj)
    assert (label(outcome.obj, LIMIT), outcome.errors) == (limit, [])
    assert b.queue_label(outcome.obj) == b.queue_label(obj)
    again = admit(outcome.obj, outcome.obj, "bob")
    assert (again.patch, again.findings) == ([], [])


def in_template(obj, labels):
    return patched(obj, spec(template=metadata(labels=labels)))


@pytest.mark.parametrize(
    ("obj", "path"),
    [
        (one(k.job, labels=URGENT), f"metadata.labels[{b.PRIORITY}]"),
        (one(k.job, labels={LIMIT: "99999"}), f"metadata.labels[{LIMIT}]"),
        (one(k.job, activeDeadlineSeconds=99999), "spec.activeDeadlineSeconds"),
        (one(k.job, URGENT_POD), "spec.template.spec.priorityClassName"),
        (one(k.pod, URGENT_POD), "spec.priorityClassName"),
        (in_template(one(k.deployment), URGENT), f"spec.template.metadata.labels[{b.PRIORITY}]"),
        (
            in_template(one(k.deployment, URGENT_POD, queue=None), {b.QUEUE: "main"}),
            "spec.template.spec.priorityClassName",
        ),
        (
            queued(
                "kubeflow.org/v2beta1",
                "MPIJob",
                runPolicy={"schedulingPolicy": {"priorityClass": "urgent"}},
            ),
            "spec.runPolicy.schedulingPolicy.priorityClass",
        ),
        (
            wrapping(one(k.pod, URGENT_POD)),
            "spec.components[0].template.spec.priorityClassName",
        ),
    ],
)
def test_what_the_queue_forbids_is_denied(obj, path):
    assert faults(admit(obj)) == [path]
    assert not admit(patched(obj, metadata(labels={"a": "b"})), obj).errors


def test_a_pod_may_have_the_class_that_kubernetes_gave_it():
    default = b.make("scheduling.k8s.io/v1", "PriorityClass", "urgent", globalDefault=True)
    assert not admit(one(k.pod, URGENT_POD), beside=[default]).errors
    assert admit(one(k.pod, labels=URGENT), beside=[default]).errors


def test_a_kind_that_kueue_does_not_queue_has_no_policy():
    assert not admit(one(k.job, labels=URGENT), beside=[b.kueue_config()]).errors


def test_a_job_is_a_part_only_of_an_owner_that_is_queued():
    owner = queued("jobset.x-k8s.io/v1alpha2", "JobSet")
    job = b.owned_by(one(k.job, labels=URGENT), owner)
    outcome = admit(job, beside=[owner])
    assert (outcome.patch, outcome.errors) == ([], [])
    assert admit(job, beside=[patched(owner, metadata(labels=None))]).errors
    loose = patched(job, metadata(ownerReferences=None))
    assert admit(loose, job, beside=[owner]).errors
    outcome = admit(loose, job, COLLECTOR, beside=[owner])
    assert (outcome.patch, outcome.errors) == ([], [])


def test_a_pod_with_an_owner_is_judged_only_if_kueue_queues_it():
    job = one(k.job)
    assert not admit(b.owned_by(one(k.pod, labels=URGENT), job)).findings
    assert label(admit(b.owned_by(one(k.pod, labels=MANAGED), job)).obj, LIMIT) == "3600"


def test_a_deployment_from_before_the_policy_can_replace_its_pods():
    replicas = b.make("apps/v1", "ReplicaSet", "work-abc", "team")
    pod = b.owned_by(one(k.pod, labels=URGENT | MANAGED | {"pod-template-hash": "abc"}), replicas)
    outcome = admit(pod, beside=[one(k.deployment, labels=URGENT)])
    assert (outcome.patch, outcome.errors) == ([], [])
    assert admit(pod, beside=[one(k.deployment)]).errors


@pytest.mark.parametrize(("seconds", "limit"), [(None, ""), (99999, "99999")])
def test_a_new_pod_matches_the_workload_of_its_group(seconds, limit):
    body = {"queueName": "main", "maximumExecutionTimeSeconds": seconds}
    workload = b.make(b.KUEUE, "Workload", "work", "team", spec=body)
    outcome = admit(one(k.pod_group), beside=[workload])
    assert (label(outcome.obj, LIMIT), outcome.errors) == (limit, [])


def test_a_pod_that_the_mutating_hook_missed_is_not_refused():
    assert not engine.validate(review(one(k.pod))).errors
    assert engine.validate(review(one(k.job))).errors


def test_started_work_keeps_its_limit_and_gets_none():
    started = one(k.job, suspend=False)
    assert not admit(patched(started, spec(parallelism=2)), started).patch
    assert label(admit(started, admit(started).obj).obj, LIMIT) == "3600"


def test_a_note_from_outside_any_queue_is_not_believed():
    old = b.with_metadata(one(k.job, queue=None, suspend=True), annotations={WHO: "bob"})
    outcome = admit(patched(old, metadata(labels={b.QUEUE: "main"})), old)
    assert (annotation(outcome.obj, WHO), label(outcome.obj, LIMIT)) == ("ann", "3600")


def test_doctor_lists_work_that_breaks_the_policy(plugin, saved):
    job = b.with_metadata(one(k.job, labels=URGENT | {LIMIT: "999999"}), uid="1")
    running = b.workload(job, status=b.admitted())
    served = b.with_metadata(one(k.deployment), uid="2")
    out = plugin("doctor", "--snapshot", saved(*set_up(), job, running, served, whole=True)).out
    text = " ".join(out.split())
    assert text.count("rules: Job team/work") == text.count("delete it and submit it again") == 2
    assert "rules: Deployment" not in text


def test_doctor_lists_a_cron_job_and_a_kind_with_no_adapter(plugin, saved):
    job = one(k.job, labels=URGENT)
    template = {"metadata": job["metadata"], "spec": job["spec"]}
    cron_job = b.make("batch/v1", "CronJob", "nightly", "team", spec={"jobTemplate": template})
    training = b.with_metadata(queued("kubeflow.org/v1", "TFJob"), uid="1")
    workload = b.workload(training, maximumExecutionTimeSeconds=99999)
    out = plugin("doctor", "--snapshot", saved(*set_up(), cron_job, workload, whole=True)).out
    assert "rules: CronJob team/nightly" in out
    assert "rules: TFJob team/work" in out


def test_admitted_work_stays_under_its_policy():
    old = b.with_metadata(admit(one(k.job, suspend=True)).obj, uid="1")
    for labels in ({b.QUEUE: "free"}, {b.QUEUE: None}, {PREBUILT_KEY: "work"}):
        moved = patched(old, metadata(labels=labels))
        assert admit(moved, old, beside=[b.workload(old, status=b.admitted())]).errors
    assert not admit(patched(old, metadata(labels={b.QUEUE: "free"})), old).errors


def test_only_multikueue_makes_a_copy_of_what_serves():
    labels = URGENT | {PREBUILT_KEY: "w", MULTIKUEUE_ORIGIN_LABEL: "hub"}
    copy = b.with_metadata(one(k.stateful_set, labels=labels), annotations={WHO: "bob"})
    outcome = admit(copy, user="system:serviceaccount:kueue-system:multikueue-sa")
    assert (outcome.patch, outcome.errors) == ([], [])
    assert annotation(admit(copy).obj, WHO) == "ann"
    assert admit(copy).errors
