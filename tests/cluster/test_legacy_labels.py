import pytest

from tests.support import builders as b
from tests.support.sandbox import chart, store
from tests.support.sandbox.processes import wait_for

HEAD = "headGroupSpec.template.metadata.labels.rayNodeType"
WORKER = "workerGroupSpecs[0].template.metadata.labels.rayNodeType"


def apply_sample(plane, ns, text):
    return plane.kubectl(
        "apply", "-n", ns, "--validate=warn", "--dry-run=server", "-f", "-", stdin=text, check=False
    )


@pytest.mark.parametrize(
    ("file", "places"),
    [
        ("ray-cluster.complete.yaml", [HEAD, WORKER]),
        ("ray-cluster.external-redis.yaml", [HEAD, WORKER]),
        ("ray-cluster.mini.yaml", [HEAD]),
        ("ray_v1alpha1_rayjob.yaml", [HEAD]),
        ("ray-cluster.autoscaler.yaml", []),
    ],
)
def test_kuberay_0_3_samples(plane, ns, samples, file, places):
    result = apply_sample(plane, ns, (samples / "kuberay-0.3" / file).read_text())
    assert result.returncode == bool(places), result.stderr
    assert result.stderr.count("[legacy-labels]") == len(places)
    for place in places:
        assert f"{place}: delete this legacy label; KubeRay sets ray.io/node-type" in result.stderr


def test_no_current_sample_is_refused(plane, samples):
    paths = [*(samples / "kuberay-1.7").iterdir(), *(samples / "codeflare").iterdir()]
    texts = (
        path.read_text().replace("${image}", "ray").replace("${ray_version}", "2.52.0")
        for path in paths
    )
    objects = [
        obj for text in texts for obj in chart.objects_in(text) if obj["kind"].startswith("Ray")
    ]
    moved = [b.with_metadata(b.generated(obj), namespace="default") for obj in objects]
    result = plane.kubectl(
        "create", "--validate=warn", "--dry-run=server", objects=moved, check=False
    )
    assert "raykueue.io" not in result.stderr
    # The CRD itself refuses one of CodeFlare's, for a repeated volume mount.
    assert result.stdout.count("created") >= len(objects) - 1 > 40


@pytest.mark.parametrize("kind", [*b.RAY_KINDS, "RayCronJob"])
def test_the_exact_key_is_refused_in_every_kind(plane, ns, kind):
    def obj(key):
        return b.ray(kind, namespace=ns, head=b.pod_template(labels={key: "head"}))

    assert HEAD in plane.apply(obj("rayNodeType"), check=False).stderr
    assert plane.apply(obj("RayNodeType")).stderr == ""


def test_an_object_from_before_can_be_scaled_and_deleted(plane, unique):
    space = store.create(plane, b.namespace(unique, labels={"raykueue.io/ignore": "true"}))
    obj = b.ray(
        namespace=unique,
        groups=[b.group(template=b.pod_template(labels={"rayNodeType": "worker"}))],
    )
    store.create(plane, b.with_metadata(obj, finalizers=["example.com/hold"]))
    store.patch(plane, space, {"metadata": {"labels": None}})
    wait_for(
        lambda: (
            plane.kubectl(
                "create", "--dry-run=server", objects=[b.generated(obj)], check=False
            ).returncode
        )
    )

    obj["spec"]["workerGroupSpecs"][0]["replicas"] = 5
    assert (
        store.patch(plane, obj, {"spec": obj["spec"]})["spec"]["workerGroupSpecs"][0]["replicas"]
        == 5
    )
    store.delete(plane, obj)
    store.patch(plane, obj, {"metadata": {"finalizers": None}})
    assert store.read(plane, obj) is None
