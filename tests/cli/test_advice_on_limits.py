"""What `check` and `doctor` advise about a policy has to work when it is followed."""

import pytest

from tests.support import builders as b
from tests.support import other_kinds as k
from tests.support import scenes as s
from tests.support.policies import CLASSES, LIMIT, job, metadata, patched, set_up

HOURS = 3600


@pytest.fixture
def check(plugin, saved):
    def run(obj):
        cluster = saved(*s.basics(), *set_up(), b.namespace("team"), whole=True)
        return " ".join(plugin("check", "-f", saved(obj), "--snapshot", cluster).out.split())

    return run


@pytest.fixture
def doctor(plugin, saved):
    def run(*objects):
        cluster = saved(*s.basics(), b.namespace("team"), *objects, whole=True)
        return " ".join(plugin("doctor", "--snapshot", cluster).out.split())

    return run


def test_the_deadline_that_is_advised_allows_for_the_retries(check):
    assert "ask for 9600 seconds or fewer" in check(
        job(activeDeadlineSeconds=4 * HOURS, backoffLimit=2)
    )
    assert "ask for" not in check(job(activeDeadlineSeconds=9600, backoffLimit=2))


@pytest.mark.parametrize(("ttl", "would_help"), [(8 * HOURS, True), (9 * HOURS, False)])
def test_a_lower_limit_is_advised_only_where_it_would_help(check, ttl, would_help):
    said = check(job(ttlSecondsAfterFinished=ttl))
    assert ("past its time limit" in said, "lower the label" in said) == (True, would_help)


def test_a_limit_with_a_unit_is_not_taken_for_none(check):
    said = check(job(limit="2m"))
    assert ("positive integer" in said, "has no time limit" in said) == (True, False)


@pytest.mark.parametrize(
    ("obj", "key", "value", "said"),
    [
        (b.cohort("other"), "raykueue.io/max-timelimit", "1h", 'did you mean "max-time-limit"?'),
        (b.local_queue("other"), "raykueue.io/max-time-limit", "1h", "no effect on a LocalQueue"),
        (b.cohort("other"), CLASSES, "lwo", 'did you mean "low"?'),
    ],
)
def test_a_setting_that_does_nothing_is_pointed_out(check, doctor, obj, key, value, said):
    obj = patched(obj, metadata(annotations={key: value}))
    assert said in check(obj)
    assert said in doctor(obj)


def test_work_that_has_started_is_not_told_to_add_a_label(doctor):
    obj = b.with_metadata(job(), uid="job")
    said = doctor(*set_up(), obj, b.workload(obj, status=b.admitted()))
    assert LIMIT in said
    assert "delete it and submit it again" in said
    assert "kubectl edit rayjob" not in said


def test_a_namespace_that_opted_out_needs_no_default_queue(doctor):
    queues = b.local_queue("a", "other"), b.local_queue("b", "other")
    assert "in namespace other" in doctor(b.namespace("other"), *queues)
    opted_out = b.namespace("other", labels={"raykueue.io/ignore": "true"})
    assert "in namespace other" not in doctor(opted_out, *queues)


@pytest.mark.parametrize(
    ("template", "labels", "said"),
    [
        (s.gpu_pod(), {}, "Pod team/p runs 1 pod with 1 GPU outside quota"),
        (b.pod_template(), {"kueue.x-k8s.io/podset": "head"}, "outlived their Workload"),
        (b.pod_template(), {}, "No work runs outside quota."),
    ],
)
def test_pods_outside_quota_are_listed(doctor, template, labels, said):
    [pod] = k.pod("p", "team", template, queue=None, labels=labels)
    pod = patched(pod, {"spec": {"nodeName": "n"}, "status": {"phase": "Running"}})
    assert said in doctor(*set_up(), pod)
