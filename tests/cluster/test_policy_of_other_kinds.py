"""A queue's policy for Jobs, Pods and the rest, on a real API server with the chart."""

import json

import pytest

from raykueue.k8s import resources
from raykueue.k8s.objects import annotation, label
from raykueue.k8s.resources import Resource
from tests.support import builders as b
from tests.support import other_kinds as k
from tests.support.policies import LIMIT, POLICY, WHO, metadata, patched, spec
from tests.support.sandbox import crds, store
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import wait_for

POD, URGENT = b.pod_template(), {b.PRIORITY: "urgent"}
CUSTOM = Resource("Job", "batch.example.com", "jobs")
TF_JOBS = Resource("TFJob", "kubeflow.org", "tfjobs")


@pytest.fixture(scope="module")
def plane(own_plane):
    crds.install_schemaless(own_plane, CUSTOM, TF_JOBS, resources.JOB_SETS)
    own_plane.apply(
        b.namespace("team"),
        b.with_metadata(b.cluster_queue(), annotations=POLICY),
        b.local_queue(default="true"),
    )
    custom = f"--set=customKinds[0].group={CUSTOM.group},customKinds[0].resource=jobs"
    own_plane.webhook = Installation(own_plane, custom).apply().start_webhook().ready()
    own_plane.start_controller_manager("garbage-collector-controller")
    wait_for(lambda: LIMIT in dry_run(own_plane, k.job("probe", "team", POD)).stdout)
    return own_plane


def dry_run(plane, objects):
    return plane.kubectl("create", "--dry-run=server", "-o=json", objects=objects, check=False)


def calls(plane):
    counted = "raykueue_review_duration_seconds_count"
    return sum(count for name, count in plane.webhook.metrics().items() if counted in name)


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
@pytest.mark.parametrize(("make", "limit"), [(k.job, "3600"), (k.pod, "3600"), (k.deployment, "")])
def test_applying_twice_changes_nothing(plane, unique, make, limit, flags):
    [work] = make(unique, "team", POD)
    plane.kubectl("apply", *flags, objects=[work])
    stored = store.read(plane, work)
    assert (label(stored, LIMIT), annotation(stored, WHO)) == (limit, "admin")
    assert not plane.kubectl("apply", *flags, objects=[work]).stderr
    assert store.read(plane, work) == stored
    assert annotation(store.patch(plane, work, metadata(annotations={WHO: "bob"})), WHO) == "admin"
    raised = "label", "-f", "-", f"{b.PRIORITY}=urgent"
    refusal = plane.kubectl(*raised, stdin=json.dumps(work), check=False).stderr
    assert 'does not allow the priority class "urgent"' in refusal


@pytest.mark.parametrize("resource", [CUSTOM, TF_JOBS])
def test_a_kind_with_no_adapter(plane, resource):
    work = b.make(resource.api_version(), resource.kind, "work", "team", {b.QUEUE: "main"})
    assert label(json.loads(dry_run(plane, [work]).stdout), LIMIT) == "3600"
    urgent = patched(work, spec(workers=[b.pod_template(priorityClassName="urgent")]))
    assert "spec.workers[0].spec.priorityClassName" in dry_run(plane, [urgent]).stderr


def test_it_is_not_called_outside_kueue_or_for_a_pods_other_updates(plane):
    [pod] = k.pod("queued", "team", POD)
    store.create(plane, pod)
    before = calls(plane)
    for make in (k.job, k.pod, k.deployment):
        created = store.create(plane, *make("plain", "team", POD, queue=None, labels=URGENT))
        assert b.queue_label(created) is None
    store.patch(plane, pod, metadata(labels={"a": "b"}, finalizers=["example.com/hold"]))
    store.delete(plane, pod)
    store.patch(plane, pod, metadata(finalizers=None))
    assert calls(plane) == before


def test_templates_are_judged(plane):
    [job] = k.job("nightly", "team", POD, labels=URGENT)
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    body = {"schedule": "@daily", "jobTemplate": template}
    answer = dry_run(plane, [b.make("batch/v1", "CronJob", "nightly", "team", spec=body)])
    assert not answer.returncode
    assert f"spec.jobTemplate.metadata.labels[{b.PRIORITY}]: every run will be" in answer.stderr
    [served] = k.deployment("served", "team", POD, queue=None)
    served = patched(served, spec(template=metadata(labels=URGENT | {b.QUEUE: "main"})))
    assert "does not allow" in dry_run(plane, [served]).stderr


@pytest.mark.parametrize("cascade", ["background", "foreground", "orphan"])
def test_a_part_is_left_alone_and_its_owner_can_be_deleted(plane, cascade):
    owner = b.make(resources.JOB_SETS.api_version(), "JobSet", cascade, "team", {b.QUEUE: "main"})
    [job] = k.job(cascade, "team", POD, labels=URGENT)
    part = store.create(plane, b.owned_by(job, store.create(plane, owner)))
    assert not label(part, LIMIT)
    plane.kubectl("delete", f"--cascade={cascade}", "--timeout=60s", objects=[owner])
    wait_for(lambda: bool(store.read(plane, job)) == (cascade == "orphan"))


def test_while_it_is_down_only_new_top_level_work_is_refused(plane):
    [job] = k.job("before", "team", POD)
    stored = store.create(plane, job)
    plane.webhook.process.kill()
    assert "new-other-work.raykueue.io" in dry_run(plane, k.job("new", "team", POD)).stderr
    store.create(plane, *k.pod("during", "team", POD))
    store.create(plane, *k.job("unqueued", "team", POD, queue=None))
    store.create(plane, b.owned_by(*k.job("part", "team", POD), stored))
    store.patch(plane, job, spec(suspend=True))
    store.delete(plane, job)
