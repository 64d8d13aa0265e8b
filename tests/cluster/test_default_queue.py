import json

import pytest

from tests.support import builders as b
from tests.support.sandbox import store

WAYS = {
    "apply": ["apply"],
    "server-side": ["apply", "--server-side"],
    "generateName": ["create"],
    "replace": ["replace"],
    "dry-run": ["apply", "--dry-run=server"],
}
MARKED = [("main", "TRUE"), ("default", None)]
DENIED = object()

# The namespace's queues, the object's own label, and the result, with words of a denial.
ROWS = {
    "no-queue": ([], None, None, ()),
    "marked": (MARKED, None, "main", ()),
    "empty-label": (MARKED, "", "main", ()),
    "own-label": (MARKED, "default", "default", ()),
    "named-default": ([("default", None), ("other", "false")], None, "default", ()),
    "several": (
        [("a", "true"), ("b", "True"), ("default", None)],
        None,
        DENIED,
        ("several", "a, b"),
    ),
    "none": ([("a", None), ("b", None)], None, DENIED, ("a, b", f"{b.QUEUE}: a")),
    "unmanaged": (MARKED, None, None, ()),
    "child": (MARKED, None, None, ()),
}


def write(plane, way, objects):
    if way == "generateName":
        objects = [b.generated(obj) for obj in objects]
    elif way == "replace":
        plane.kubectl("create", objects=objects, check=False)
    result = plane.kubectl(*WAYS[way], "-o", "json", objects=objects, check=False)
    decoder, text, written = json.JSONDecoder(), result.stdout.strip(), []
    while text:
        value, end = decoder.raw_decode(text)
        written += value.get("items", [value])
        text = text[end:].strip()
    return written, result


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("row", ROWS)
def test_the_table(plane, unique, row, way):
    queues, label, expected, words = ROWS[row]
    store.create(
        plane, b.namespace(unique, labels={"unmanaged": "yes"} if row == "unmanaged" else None)
    )
    for name, mark in queues:
        store.create(plane, b.local_queue(name, unique, default=mark))
    objects = [b.ray(kind, namespace=unique, queue=label) for kind in b.RAY_KINDS]
    if row == "child":
        parents = [
            b.ray("RayJob"),
            b.ray("RayService"),
            b.make("workload.codeflare.dev/v1beta2", "AppWrapper", "w"),
        ]
        objects = list(map(b.owned_by, objects, parents))
    if expected is DENIED and way == "replace":
        # Only a forced replace creates anything.
        result = plane.kubectl("replace", "--force", objects=objects[:1], check=False)
        assert all(word in result.stderr for word in words)
        return
    written, result = write(plane, way, objects)
    if expected is DENIED:
        assert written == []
        assert all(result.stderr.count(word) >= 3 for word in words), result.stderr
    else:
        assert [b.queue_label(obj) for obj in written] == [expected] * 3, result.stderr


@pytest.fixture
def queued_ns(plane, ns):
    store.create(plane, b.local_queue("main", ns, default="true"))
    return ns


@pytest.mark.parametrize("way", WAYS)
def test_jobs_on_another_cluster_and_cron_runs(plane, queued_ns, way):
    labelled = store.create(plane, b.ray("RayCronJob", "nightly", queued_ns, queue="batch"))
    plain = store.create(plane, b.ray("RayCronJob", "hourly", queued_ns))
    runs = [
        b.owned_by(b.ray("RayJob", f"run-{n}", queued_ns), cron)
        for n, cron in enumerate([labelled, plain])
    ]
    written, _ = write(plane, way, [b.borrowing_job("guest", queued_ns), *runs])
    assert [b.queue_label(obj) for obj in written] == [None, "batch", "main"]


@pytest.mark.parametrize("kind", b.RAY_KINDS)
def test_v1alpha1(plane, queued_ns, kind):
    assert (
        b.queue_label(store.create(plane, b.ray(kind, namespace=queued_ns, version="v1alpha1")))
        == "main"
    )


@pytest.mark.parametrize("way", ["apply", "server-side"])
def test_applying_twice_changes_nothing(plane, queued_ns, way):
    objects = [b.ray(kind, namespace=queued_ns) for kind in b.RAY_KINDS]
    assert write(plane, way, objects)[0] == write(plane, way, objects)[0] != []


@pytest.mark.parametrize("kind", b.RAY_KINDS)
def test_replacing_a_suspended_object_leaves_it_suspended(plane, queued_ns, kind):
    obj = b.ray(kind, namespace=queued_ns)
    suspend = {"rayClusterConfig": {"suspend": True}} if kind == "RayService" else {"suspend": True}
    before = store.patch(plane, store.create(plane, obj), {"spec": suspend})
    assert "raykueue kept" in plane.kubectl("replace", objects=[obj]).stderr
    after = store.read(plane, obj)
    assert (after["spec"], b.queue_label(after)) == (before["spec"], "main")


def test_a_namespace_its_queue_and_a_cluster_in_one_apply(plane, unique):
    objects = []
    for name in (f"{unique}-{n}" for n in range(30)):
        objects += [
            b.namespace(name),
            b.local_queue("main", name, default="true"),
            b.ray(namespace=name),
        ]
    written, _ = write(plane, "apply", objects)
    assert [b.queue_label(obj) for obj in written[2::3]] == ["main"] * 30


def test_a_label_that_names_no_queue_warns_with_the_nearest(plane, queued_ns):
    assert 'did you mean "main"' in plane.apply(b.ray(namespace=queued_ns, queue="mian")).stderr


def test_a_job_cannot_gain_a_cluster_outside_quota(plane, queued_ns):
    plane.apply(b.borrowing_job(namespace=queued_ns))
    result = plane.kubectl("replace", objects=[b.ray("RayJob", namespace=queued_ns)], check=False)
    assert "needs a queue" in result.stderr


def test_a_cron_job_whose_runs_would_be_refused_warns(plane, ns):
    store.create(plane, b.local_queue("a", ns))
    assert "every run will be refused" in plane.apply(b.ray("RayCronJob", namespace=ns)).stderr
    lingering = b.ray("RayCronJob", "other", ns, queue="a", shutdownAfterJobFinishes=False)
    assert "Kueue will refuse every run" in plane.apply(lingering).stderr


def test_a_second_default_warns(plane, queued_ns):
    assert (
        "already has the default queue main"
        in plane.apply(b.local_queue("b", queued_ns, default="true")).stderr
    )


def test_a_namespace_can_opt_out(plane, unique):
    plane.apply(
        b.namespace(unique, labels={"raykueue.io/ignore": "true"}),
        b.local_queue("main", unique, default="true"),
    )
    assert (
        b.queue_label(store.create(plane, b.ray(namespace=unique, labels={"rayNodeType": "x"})))
        is None
    )
