import pytest

from tests.support import builders as b
from tests.support.sandbox import crds, store
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.installation import Installation

CHILD_WEIGHT = "raykueue.io/default-child-weight"


def weight(plane, obj):
    return store.read(plane, obj)["spec"].get("fairSharing", {}).get("weight")


def test_children_in_the_same_apply_get_the_parents_weight(plane, unique):
    objects = []
    for parent in (f"{unique}-{n}" for n in range(15)):
        objects.append(b.cohort(parent, annotations={CHILD_WEIGHT: "3"}))
        objects += [b.cohort(f"{parent}-c", parent), b.cluster_queue(f"{parent}-q", parent)]
    plane.apply(*objects)
    assert [weight(plane, obj) for obj in objects] == ["1", "3", "3"] * 15


@pytest.mark.parametrize(("given", "stored"), [(0, 0), (0.5, "500m"), ("2", "2")])
def test_explicit_weights(plane, unique, given, stored):
    result = plane.apply(obj := b.cohort(unique, weight=given))
    assert weight(plane, obj) == stored
    assert ("borrows last, is preempted first" in result.stderr) is (given == 0)


@pytest.mark.parametrize(
    "fields",
    [{"weight": -1}, {"weight": -0.5}, {"weight": "1n"}, {"annotations": {CHILD_WEIGHT: "x"}}],
)
def test_bad_weights_are_denied(plane, unique, fields):
    assert "[fair-sharing-weight]" in plane.apply(b.cohort(unique, **fields), check=False).stderr


def test_removing_a_weight_gives_the_default(plane, unique):
    plane.apply(b.cluster_queue(unique, weight=5))
    plane.apply(obj := b.cluster_queue(unique))
    assert weight(plane, obj) == "1"


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_cycle_in_one_apply_is_denied_with_its_path(plane, unique, size):
    names = [f"{unique}-{n}" for n in range(size)]
    result = plane.apply(
        *(b.cohort(name, names[(n + 1) % size]) for n, name in enumerate(names)), check=False
    )
    assert result.stdout.count("created") == size - 1
    assert " -> ".join([names[-1], *names]) in result.stderr


def test_structure_warnings(plane, unique):
    plane.apply(b.cohort(f"research-{unique}"))
    queue = b.cluster_queue(unique, f"reserch-{unique}")
    del queue["spec"]["namespaceSelector"]
    warnings = plane.apply(queue).stderr
    assert f'did you mean "research-{unique}"' in warnings
    assert "admits nobody" in warnings


@pytest.mark.parametrize(("release", "cohort_api"), [("0.11", "v1alpha1"), ("0.13", "v1beta1")])
def test_older_apis_and_objects_from_before_the_webhook(release, cohort_api):
    def cohort(*arguments, **fields):
        return b.cohort(*arguments, api=f"kueue.x-k8s.io/{cohort_api}", **fields)

    beta1 = "kueue.x-k8s.io/v1beta1"
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane, release)
        plane.apply(cohort("a", "b"), cohort("b", "a"))
        Installation(plane, "--set=defaultWeight=2").apply().start_webhook().ready()

        store.patch(plane, cohort("a"), {"metadata": {"labels": {"unrelated": "edit"}}})
        assert weight(plane, cohort("a")) is None
        plane.apply(cohort("b", annotations={CHILD_WEIGHT: "7"}))
        assert "b -> a -> b" in plane.apply(cohort("b", "a"), check=False).stderr

        made = [cohort("new"), b.cluster_queue("cq", "b", api=beta1)]
        plane.apply(*made, b.local_queue("main", "default", default="true", api=beta1))
        assert [weight(plane, obj) for obj in made] == ["2", "7"]
        assert b.queue_label(store.create(plane, b.ray(namespace="default"))) == "main"
        assert plane.plugin_json("version")["cohort"] == [f"kueue.x-k8s.io/{cohort_api}"]
        assert [each["name"] for each in plane.plugin_json("cohorts", "b")["items"]] == [
            "b",
            "a",
            "cq",
        ]
